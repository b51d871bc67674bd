// Every stored variable-length value owns its heap objects, since libhdf5 frees those of a value that it
// overwrites. The fill value owns its own too, so copies of it must neither be stored nor released.
import { usesHeap } from "../types/datatype.ts";
import { duplicateValues, releaseValues } from "../types/values.ts";
import type { StoredDataset } from "./stored-dataset.ts";

/** The offsets of the elements that are, or are not, copies of the fill value. */
function offsetsOf(elements: Uint8Array, fill: Uint8Array, copies: boolean): number[] {
  const offsets: number[] = [];
  for (let at = 0; at < elements.length; at += fill.length) {
    if (fill.every((byte, index) => byte === elements[at + index]) === copies) offsets.push(at);
  }
  return offsets;
}

function gather(elements: Uint8Array, offsets: readonly number[], size: number): Uint8Array {
  return Buffer.concat(offsets.map((at) => elements.subarray(at, at + size)));
}

/** Gives each copy of the fill value among `elements` heap objects of its own. */
export async function ownFillValues(
  { ctx, datatype, fill }: StoredDataset,
  elements: Uint8Array,
): Promise<void> {
  if (!fill.value?.some(Boolean) || !usesHeap(datatype)) return;
  const { size } = datatype;
  const offsets = offsetsOf(elements, fill.value, true);
  const owned = await duplicateValues(ctx, datatype, gather(elements, offsets, size));
  offsets.forEach((at, index) => elements.set(owned.subarray(index * size, (index + 1) * size), at));
}

/** Gives back the heap space of values that are overwritten, cut off or deleted. */
export function releaseElements({ ctx, datatype, fill }: StoredDataset, elements: Uint8Array): Promise<void> {
  const owners = fill.value
    ? gather(elements, offsetsOf(elements, fill.value, false), datatype.size)
    : elements;
  return releaseValues(ctx, datatype, owners);
}
