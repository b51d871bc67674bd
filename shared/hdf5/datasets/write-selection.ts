// Writes a user's values to a selection of the dataset as it is now.
import { H5CoordError } from "../../errors.ts";
import { storeValues, type Unstored } from "../types/addresses.ts";
import { usesHeap } from "../types/datatype.ts";
import { assertFits, type Shaped } from "./fit.ts";
import { repeated, type Source } from "./runs.ts";
import { resolveSelection, type Selection, type Slab, slabSize } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";
import { writeElements } from "./write-elements.ts";

/** Each copy of a variable-length value takes a heap object, and all must fit one commit. */
const MAX_HEAP_COPIES = 2 ** 20;

export function isLone(values: Shaped): boolean {
  return values.shape.length === 0;
}

/** Fails unless the values fit the selection. */
export function slabFor(selection: Selection, values: Shaped, extent: readonly number[]): Slab {
  const { slab, shape } = resolveSelection(selection, extent);
  if (!isLone(values)) assertFits(values, shape);
  return slab;
}

export async function storedSource(
  { ctx, datatype }: Pick<StoredDataset, "ctx" | "datatype">,
  values: Unstored & Shaped,
  count: number,
): Promise<Source> {
  if (!isLone(values) || count === 1) return { bytes: await storeValues(ctx, values) };
  if (!usesHeap(datatype)) return { bytes: values.bytes, broadcast: true };
  if (count > MAX_HEAP_COPIES) {
    const message = `One call stores a variable-length value at most ${MAX_HEAP_COPIES} times. Write in slices.`;
    throw new H5CoordError("LIMIT_EXCEEDED", message);
  }
  const pending = Array.from({ length: count }, (_, index) =>
    values.pending.map((object) => ({ ...object, at: index * datatype.size + object.at })),
  ).flat();
  return { bytes: await storeValues(ctx, { bytes: repeated(values.bytes, count * datatype.size), pending }) };
}

export async function writeSelection(
  dataset: StoredDataset,
  selection: Selection,
  values: Unstored & Shaped,
): Promise<void> {
  const slab = slabFor(selection, values, dataset.shape);
  const count = slabSize(slab);
  dataset.storage();
  dataset.assertEditable();
  if (count > 0) await writeElements(dataset, slab, await storedSource(dataset, values, count));
}
