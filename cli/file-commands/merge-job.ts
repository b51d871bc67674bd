// One source of a merge, and the messages between the command and its worker processes.
import type { File } from "../../client/api/index.ts";
import type { Binding } from "../../client/api/binding.ts";
import { inSnapshot, untilSnapshotLasts } from "../../client/api/snapshots.ts";
import { hasCode, type WireError } from "../../shared/errors.ts";
import { ObjectCopy } from "../../shared/hdf5/copy/copy.ts";
import { parsePath } from "../../shared/hdf5/objects/paths.ts";
import { reading } from "./files.ts";
import { recordSource } from "./merge-mark.ts";
import type { Advance } from "./output.ts";
import { findSource } from "./source-list.ts";

export interface MergeJob {
  source: string;
  /** The path of the group that the source becomes. */
  group: string;
  size: number;
}

/** A worker answers each job with reports of progress, and then with one that has `done`. */
export type Report = { bytes: number } | { done: true; error?: WireError };

const REPORT_BYTES = 4 * 2 ** 20;

/** Advances by the source's size in all, however much of it has to be read. */
export async function copySource(
  destination: File,
  { source, group, size }: MergeJob,
  advance: Advance,
  signal: AbortSignal,
): Promise<void> {
  let read = 0;
  let reported = 0;
  const onRead = (bytes: number): void => {
    read = Math.min(size, read + bytes);
    if (read - reported < REPORT_BYTES) return;
    advance(read - reported);
    reported = read;
  };
  const { record } = await findSource(source, destination.filename);
  const into = destination.binding;
  const warn = (message: string): void => into.file.env.warn(message);
  const copyFrom = async (root: Binding): Promise<void> => {
    const copy = new ObjectCopy(root, into, parsePath(group), { signal }, warn);
    await copy.build();
    try {
      await into.update((ctx) => copy.link(ctx).then(() => recordSource(ctx, group, record)), { signal });
    } catch (error) {
      if (!hasCode(error, "OUTCOME_UNKNOWN")) await copy.discard();
      throw error;
    }
    copy.losses.forEach(warn);
  };
  await reading(
    source,
    (file) => untilSnapshotLasts(() => inSnapshot(file.binding, copyFrom, { signal })),
    onRead,
  );
  advance(size - reported);
}
