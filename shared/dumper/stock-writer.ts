// Whether the program that marked a file as open for writing is still there. It may hold no lock: libhdf5 takes none
// with locking off, and gives it up in SWMR mode.
import { type Environment, sleep } from "../environment.ts";
import { H5CoordError } from "../errors.ts";

const PATIENCE_MS = 1000;
const RETRY_MS = 100;
/** Where nothing can say, a writer that has written nothing for this long is taken for gone. */
const QUIET_MS = 24 * 3600 * 1000;

/** Undefined if it is gone. `names` is absent where it only may be there. */
export type StockWriter = { names?: string } | undefined;

/** For a marked file that this process does not have open for writing. */
export async function findStockWriter({ clock, disk }: Environment, path: string): Promise<StockWriter> {
  const writers = await disk.writers(path);
  if (writers) return writers.length > 0 ? { names: writers.join(", ") } : undefined;
  const modifiedAt = (await disk.status(path))?.modifiedAt ?? -Infinity;
  return clock.wall() - modifiedAt < QUIET_MS ? {} : undefined;
}

export function stockWriterError(path: string, { names }: NonNullable<StockWriter>): H5CoordError {
  return new H5CoordError(
    "FILE_IN_USE",
    names
      ? `${path} is open for writing in ${names}. Close it there, and try again.`
      : `${path} is marked as open for writing by libhdf5, and has changed within the last day. Nothing here can tell ` +
          `whether that program still runs. If it does not, run "h5coord recover --force" on the file.`,
  );
}

/** With `force`, it fails only for a writer that is known to be there. */
export async function assertNoStockWriter(env: Environment, path: string, force: boolean): Promise<void> {
  for (const began = env.clock.now(); ; await sleep(env.clock, RETRY_MS)) {
    const writer = await findStockWriter(env, path);
    if (!writer || (force && !writer.names)) return;
    if (!writer.names || env.clock.now() - began >= PATIENCE_MS) throw stockWriterError(path, writer);
  }
}

export function leftUnclosed(path: string): H5CoordError {
  return new H5CoordError(
    "NEEDS_RECOVERY",
    `${path} was never closed by the libhdf5 program that wrote it. "h5coord recover" verifies and repairs it.`,
  );
}
