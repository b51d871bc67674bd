// How much of a dataset a command holds in memory at a time.
import { product } from "../../shared/hdf5/datasets/selection.ts";
import type { Datatype } from "../../shared/hdf5/types/datatype.ts";
import { arrayTypeOf } from "../../shared/hdf5/types/values.ts";

const BATCH_BYTES = 16 * 2 ** 20;
/** Roughly what a string or an object's field costs beside its bytes. */
const OBJECT_BYTES = 128;

/** The memory that one element takes as a JavaScript value. */
export function valueBytes(type: Datatype): number {
  if (arrayTypeOf(type)) return type.size;
  if (type.class === "array") return product(type.shape) * valueBytes(type.base);
  if (type.class !== "compound") return type.size + OBJECT_BYTES;
  return type.members.reduce((sum, member) => sum + valueBytes(member.type) + OBJECT_BYTES, 0);
}

/** As many slices as fit a batch, at least one, and whole chunks where one fits. */
export function slicesPerBatch(sliceBytes: number, chunk = 1): number {
  const fitting = Math.max(1, Math.floor(BATCH_BYTES / Math.max(1, sliceBytes)));
  return fitting < chunk ? fitting : fitting - (fitting % chunk);
}
