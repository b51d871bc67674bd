// Making a file anew that was removed while it had an owner, which may not know yet.
import { type Environment, sleep } from "../../shared/environment.ts";
import { hasCode } from "../../shared/errors.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import type { OpenMode } from "./open-options.ts";

/** How long a dumper may take to notice that its file was removed. */
const PATIENCE_MS = 5000;
const PAUSE_MS = 100;

async function isRemoved({ disk }: Environment, path: string): Promise<boolean> {
  return !(await disk.status(path)) && (await disk.status(ownerFolder(path))) !== undefined;
}

/** Tries an open again for as long as its failure may come of the removed file. */
export async function despiteRemoval<T>(
  env: Environment,
  path: string,
  mode: OpenMode,
  open: () => Promise<T>,
): Promise<T> {
  for (let waitedMs = 0; ; waitedMs += PAUSE_MS) {
    try {
      return await open();
    } catch (error) {
      const mayBeStale =
        mode !== "r" && mode !== "r+" && hasCode(error, "NOT_FOUND", "EXISTS", "FILE_IN_USE");
      if (!mayBeStale || waitedMs >= PATIENCE_MS || !(await isRemoved(env, path))) throw error;
    }
    await sleep(env.clock, PAUSE_MS);
  }
}
