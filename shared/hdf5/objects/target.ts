// The object that a handle stands for, and the checks that it still is the one at that address.
import { H5CoordError, hasCode } from "../../errors.ts";
import type { CommitPosition } from "../../transactions/transaction.ts";
import type { Context } from "../context.ts";
import { sameNumbers } from "../datasets/selection.ts";
import { signatureOf, StoredDataset } from "../datasets/stored-dataset.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { Hdf5File } from "./hdf5-file.ts";
import { isAt, wrongKind } from "./paths.ts";

export interface Target {
  readonly file: Hdf5File;
  readonly address: number;
  /** The path by which the object was reached. */
  readonly path: string;
  /** A moment at which the object was at its address. The root always is. */
  readonly position: CommitPosition | undefined;
  /** What a dataset's handle knows of it. Values are encoded for that, so they must go to no other. */
  readonly signature?: number;
  /** Whether the caller has made it anonymous and never linked it, so that nobody can have deleted it. */
  readonly unlinked?: boolean;
  /** The chunk shape that the handle counts on, once that is settled. */
  readonly chunks?: readonly number[];
}

export function replaced(path: string): H5CoordError {
  return new H5CoordError("NOT_FOUND", `${path} has been replaced by a different object. Get it again.`);
}

/** Another program may have replaced the file's contents between two open periods. */
async function hasNoLink(ctx: Context, address: number): Promise<boolean> {
  try {
    return (await ObjectHeader.load(ctx, address)).linkCount === 0;
  } catch (error) {
    if (hasCode(error, "CORRUPT")) return false;
    throw error;
  }
}

/** Fails if the object has been deleted. */
export async function assertLive(ctx: Context, target: Target): Promise<void> {
  const { file, address, path, position, signature } = target;
  if (position === undefined) return;
  const liveness = await ctx.tx.liveness(address, position);
  if (liveness === "live") return;
  const isThere = (): Promise<boolean> =>
    target.unlinked ? hasNoLink(ctx, address) : isAt(ctx, path, address);
  const deleted = `${path} has been deleted from ${file.path}`;
  if (liveness === "retired") throw new H5CoordError("NOT_FOUND", deleted);
  if (!(await isThere())) throw new H5CoordError("NOT_FOUND", `${deleted}, or moved within it`);
  if (signature !== undefined) await loadDataset(ctx, target);
}

export async function loadDataset(ctx: Context, target: Omit<Target, "position">): Promise<StoredDataset> {
  const { file, address, path, signature, chunks } = target;
  const header = await ObjectHeader.load(ctx, address);
  if (header.kind !== "dataset")
    throw signature === undefined ? wrongKind(path, header.kind, "dataset") : replaced(path);
  const known = file.descriptions.get(address);
  const dataset = await StoredDataset.load(header, known, file.env.threads);
  if (dataset.description !== known) file.descriptions.set(address, dataset.description);
  if (signature !== undefined && signature !== signatureOf(dataset.description)) throw replaced(path);
  if (chunks && !sameNumbers(chunks, dataset.chunks ?? [])) throw replaced(path);
  return dataset;
}
