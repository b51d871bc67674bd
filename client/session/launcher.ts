// Starts the local coordinator and dumpers, as processes that outlive the application and hold nothing of it.
import type { ChildProcess } from "node:child_process";
import { closeSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { sleep } from "../../shared/environment.ts";
import { fromWireError, H5CoordError, messageOf, type WireError } from "../../shared/errors.ts";
import { auxiliaryName } from "../../shared/node/account.ts";
import { buildId } from "../../shared/node/build-id.ts";
import { nodeClock } from "../../shared/node/clock.ts";
import { diskError } from "../../shared/node/disk.ts";
import {
  inHome,
  isListening,
  localHome,
  localUrl,
  openLog,
  READY,
  REPORT_FD,
} from "../../shared/node/local-home.ts";
import { ensureOwnFolder, PRIVATE_FILE } from "../../shared/node/own-folder.ts";
import { pidExists } from "../../shared/node/processes.ts";
import { programPath } from "../../shared/node/programs.ts";
import { savedToken } from "../../shared/node/serve-state.ts";
import { loadWs } from "../../shared/node/ws.ts";
import { ignore } from "../../shared/wait.ts";
import type { Endpoint, Launcher } from "./environment.ts";

/** After this long, a start that has not ended is taken for stuck. */
const START_MS = 20_000;
/** How long a starter, which may be paused, makes the others wait. */
const TURN_MS = 5000;
const POLL_MS = 10;

async function spawnDetached(
  program: "local-coordinator" | "dumper",
  args: string[],
  home: string,
  variables: NodeJS.ProcessEnv = {},
): Promise<ChildProcess> {
  const { spawn } = await import("node:child_process");
  const entry = programPath(`processes/${program}`);
  const { NODE_OPTIONS, H5COORD_CA } = process.env;
  const env = {
    ...process.env,
    // The application's debugger, heap limit and preloads are its own. Only uncompiled source needs its loader.
    NODE_OPTIONS: entry.endsWith(".js") ? undefined : NODE_OPTIONS,
    H5COORD_CA: H5COORD_CA && resolve(H5COORD_CA),
    H5COORD_HOME: home,
    H5COORD_URL: undefined,
    H5COORD_TOKEN: undefined,
    ...variables,
  };
  const log = openLog(home);
  try {
    const child = spawn(process.execPath, [entry, ...args], {
      cwd: "/",
      env,
      detached: true,
      stdio: ["ignore", log, log, program === "dumper" ? "ignore" : "pipe"],
    });
    child.unref();
    return await new Promise((started, failed) =>
      child.once("spawn", () => started(child)).on("error", failed),
    );
  } catch (error) {
    throw diskError(error, "start", entry);
  } finally {
    closeSync(log);
  }
}

function readReport(child: ChildProcess, home: string): Promise<void> {
  const pipe = (child.stdio[REPORT_FD] as Socket).setEncoding("utf8").unref();
  const where = `Its log is ${inHome(home, "log")}`;
  let report = "";
  return new Promise<void>((ready, fail) => {
    pipe.setTimeout(START_MS, () =>
      fail(new H5CoordError("UNREACHABLE", `it has not started in time. ${where}`)),
    );
    pipe.on("data", (text: string) => (report += text)).on("error", ignore);
    pipe.on("end", () => {
      if (report === READY) ready();
      else if (report !== "") fail(fromWireError(JSON.parse(report) as WireError));
    });
    child.on("close", (status) => {
      // One that was killed is worth another try. One that failed would fail again.
      fail(
        new H5CoordError(
          status ? "INTERNAL" : "UNREACHABLE",
          `The local coordinator ended as it started. ${where}`,
        ),
      );
    });
  }).finally(() => pipe.destroy());
}

/**
 * Whether it is our turn to start the coordinator. The marker holds the pid of the starter.
 * It only saves work: the coordinator's flock is what keeps it single.
 */
function takeTurn(marker: string): boolean {
  try {
    writeFileSync(marker, String(process.pid), { flag: "wx", mode: PRIVATE_FILE });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw diskError(error, "write", marker);
  }
  try {
    const pid = Number(readFileSync(marker, "utf8"));
    if ((pid > 0 && !pidExists(pid)) || Math.abs(Date.now() - statSync(marker).mtimeMs) > TURN_MS)
      rmSync(marker);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw diskError(error, "examine", marker);
  }
  return false;
}

async function startLocal(home: string): Promise<void> {
  const marker = inHome(home, "starting");
  while (!takeTurn(marker)) {
    await sleep(nodeClock, POLL_MS, true);
    if (await isListening(home)) return;
  }
  try {
    if (await isListening(home)) return;
    const started = readReport(await spawnDetached("local-coordinator", [home], home), home);
    loadWs();
    await started;
  } finally {
    rmSync(marker, { force: true });
  }
}

async function startDumper(endpoint: Endpoint, path: string): Promise<void> {
  const home = localHome();
  ensureOwnFolder(home, "H5COORD_HOME");
  // Any user can read a process's arguments, but not its environment.
  await spawnDetached("dumper", [path], home, { H5COORD_DUMPER_ENDPOINT: JSON.stringify(endpoint) });
}

export function nodeLauncher(warn: (message: string) => void): Launcher {
  return {
    localHome,
    build: buildId,
    auxiliaryName,
    localUrl,
    startLocal,
    startDumper(endpoint, path) {
      startDumper(endpoint, path).catch((error: unknown) =>
        warn(`No dumper for ${path}: ${messageOf(error)}`),
      );
    },
    savedToken,
  };
}
