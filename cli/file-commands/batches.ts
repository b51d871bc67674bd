// How much of a dataset a command holds in memory at a time.
import { product, type Selection, slice } from "../../shared/hdf5/datasets/selection.ts";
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

export interface ReadBlock {
  selection: Selection;
  elements: number;
}

export interface ReadRegion {
  /** The first row. Other axes are whole. */
  first: number;
  shape: readonly number[];
  chunks?: readonly number[] | null;
}

/** Cuts a region into blocks that follow each other in C order, also where one row is too large. */
export function* blocksOf(
  region: ReadRegion,
  elementBytes: number,
  outer: number[] = [],
): Generator<ReadBlock> {
  const { shape, chunks } = region;
  const axis = outer.length;
  if (axis === shape.length) {
    yield { selection: outer, elements: 1 };
    return;
  }
  if (shape.includes(0)) return;
  const first = axis === 0 ? region.first : 0;
  const inner = product(shape.slice(axis + 1));
  const step = slicesPerBatch(inner * elementBytes, chunks?.[axis]);
  for (let done = 0; done < shape[axis]; done += step) {
    const count = Math.min(step, shape[axis] - done);
    if (inner * elementBytes > BATCH_BYTES) yield* blocksOf(region, elementBytes, [...outer, first + done]);
    else yield { selection: [...outer, slice(first + done, first + done + count)], elements: count * inner };
  }
}
