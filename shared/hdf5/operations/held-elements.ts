// The values for a filtered chunk that is larger than a message come in several. They wait here for the last one, so that
// the chunk is filtered and stored once.
import { H5CoordError } from "../../errors.ts";
import type { StoredDataset } from "../datasets/stored-dataset.ts";
import { usesHeap } from "../types/datatype.ts";

/** By transaction. */
const waiting = new WeakMap<object, Uint8Array[]>();

/** Takes the `count` elements that wait. */
export function takeHeld({ ctx, datatype }: StoredDataset, count: number): Uint8Array[] {
  const parts = count > 0 ? (waiting.get(ctx.tx) ?? []) : [];
  waiting.delete(ctx.tx);
  if (parts.reduce((sum, { length }) => sum + length, 0) !== count * datatype.size)
    throw new H5CoordError("PROTOCOL", `This transaction does not hold ${count} elements`);
  return parts;
}

/** Keeps the elements, after the `held` ones that wait already. */
export function hold(dataset: StoredDataset, held: number, elements: Uint8Array): void {
  const { ctx, datatype, description } = dataset;
  const parts = takeHeld(dataset, held);
  if (usesHeap(datatype) || held * datatype.size + elements.length > description.pipeline.chunkBytes)
    throw new H5CoordError("PROTOCOL", "Only elements of a fixed size can be held, and one chunk's at most");
  waiting.set(ctx.tx, [...parts, Buffer.from(elements)]);
}
