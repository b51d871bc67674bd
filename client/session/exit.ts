// Closes the files that a script leaves open. No event loop runs once a process exits, so a child does it meanwhile.
import { createRequire } from "node:module";
import type { Cancel } from "../../shared/environment.ts";
import { messageOf } from "../../shared/errors.ts";
import { programPath } from "../../shared/node/programs.ts";
import type { LeftOpen } from "./environment.ts";

/** The commits are safe in the journal, so an exit is not held up for ever. */
const PATIENCE_MS = 60_000;

const openFiles = new Set<() => LeftOpen | undefined>();

function closeAll(): void {
  const files = [...openFiles].flatMap((describe) => describe() ?? []);
  if (files.length === 0) return;
  // Loaded late, since most programs close their files.
  const { spawnSync } = createRequire(import.meta.url)(
    "node:child_process",
  ) as typeof import("node:child_process");
  const entry = programPath("processes/closer");
  const { error } = spawnSync(process.execPath, [entry], {
    // Any user can read a process's arguments, and these hold tokens.
    input: JSON.stringify(files),
    stdio: ["pipe", "ignore", "inherit"],
    // The application's debugger and preloads are its own. Only uncompiled source needs its loader.
    env: {
      ...process.env,
      H5COORD_URL: undefined,
      ...(entry.endsWith(".js") && { NODE_OPTIONS: undefined }),
    },
    timeout: PATIENCE_MS,
    killSignal: "SIGKILL",
  });
  if (!error) return;
  const paths = files.map(({ path }) => path).join(", ");
  console.error(`h5coord: Cannot close ${paths}, whose commits are safe in the journal. ${messageOf(error)}`);
}

/** `describe` is asked when the process or its worker thread exits, unless this is cancelled first. */
export function closeAtExit(describe: () => LeftOpen | undefined): Cancel {
  if (openFiles.size === 0) process.on("exit", closeAll);
  openFiles.add(describe);
  return () => {
    if (openFiles.delete(describe) && openFiles.size === 0) process.off("exit", closeAll);
  };
}
