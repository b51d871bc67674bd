// Lets a command clean up after itself, where a signal would end its process at once.
import { H5CoordError } from "../../shared/errors.ts";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Cleaning up may wait for a coordinator that is down. */
const PATIENCE_MS = 10_000;

/** The same signal again ends the process. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const stop = (name: NodeJS.Signals): void => {
    controller.abort(new H5CoordError("ABORTED", "Interrupted. Nothing has changed."));
    setTimeout(() => process.kill(process.pid, name), PATIENCE_MS).unref();
  };
  for (const name of STOP_SIGNALS) process.once(name, stop);
  try {
    return await work(controller.signal);
  } finally {
    for (const name of STOP_SIGNALS) process.off(name, stop);
  }
}
