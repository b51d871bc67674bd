// For work of many reads whose result must be one moment of its source.
import { hasCode } from "../../shared/errors.ts";
import { ignore, type WaitOptions } from "../../shared/wait.ts";
import { Binding } from "./binding.ts";

const TRIES = 5;

/**
 * Starts `work` again when a coordinator's restart has ended its snapshot. It takes that itself, and leaves
 * nothing behind when it fails.
 */
export async function untilSnapshotLasts<T>(work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (tries === TRIES || !hasCode(error, "SNAPSHOT_ENDED")) throw error;
    }
  }
}

/** Gives `use` the same object in a snapshot of its file. The file must stay open meanwhile. */
export async function inSnapshot<T>(
  object: Binding,
  use: (frozen: Binding) => Promise<T>,
  options?: WaitOptions,
): Promise<T> {
  const snapshot = await object.file.takeSnapshot({ ...options, inCall: true });
  try {
    // An object that was there before the snapshot and is there after it is the one that the snapshot shows.
    if (object.position !== undefined) await object.view(async () => {}, options);
    const root = new Binding(snapshot);
    return await use(await root.view(async (ctx) => root.reach(ctx, object.address, object.path), options));
  } finally {
    await snapshot.close(options).catch(ignore);
  }
}
