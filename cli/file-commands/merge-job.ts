// One source of a merge, and the messages between the command and its worker processes.
import type { File } from "../../client/api/index.ts";
import type { WireError } from "../../shared/errors.ts";
import { reading } from "./files.ts";
import type { Advance } from "./output.ts";

export interface MergeJob {
  source: string;
  /** The group that the source becomes. */
  name: string;
  size: number;
}

/** A worker answers each job with reports of progress, and then with one that has `done`. */
export type Report = { bytes: number } | { done: true; error?: WireError };

const REPORT_BYTES = 4 * 2 ** 20;

/** Advances by the source's size in all, however much of it has to be read. */
export async function copySource(
  destination: File,
  { source, name, size }: MergeJob,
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
  await reading(source, (file) => destination.copy(file, `/${name}`, { signal }), onRead);
  advance(size - reported);
}
