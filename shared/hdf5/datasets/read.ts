// A user's `read`: from a selection to decoded values.
import { H5CoordError } from "../../errors.ts";
import { asBuffer, show } from "../types/numbers.ts";
import { arrayTypeOf, decodeValues, type NumericArray, type Values } from "../types/values.ts";
import { readElements, type ReadSettings } from "./read-elements.ts";
import { type Slab, slabSize } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";

/** Tells whether the stored bytes are the array's own. */
export function checkOut(
  { datatype }: Pick<StoredDataset, "datatype">,
  count: number,
  out: NumericArray,
): boolean {
  const kind = arrayTypeOf(datatype);
  if (!kind)
    throw new H5CoordError("TYPE_MISMATCH", "out can only be used with a dtype that reads as a typed array");
  if (!(out instanceof kind.Array)) {
    throw new H5CoordError(
      "TYPE_MISMATCH",
      `out must be a ${kind.Array.name} for this dtype, not ${show(out)}`,
    );
  }
  if (out.length !== count * kind.perElement) {
    const message = `out has ${out.length} entries, and the selection ${count * kind.perElement}. Pass a subarray of that length.`;
    throw new H5CoordError("SHAPE_MISMATCH", message);
  }
  return kind.direct;
}

/** The last thing that an attempt reads. */
export async function readValues(
  dataset: StoredDataset,
  slab: Slab,
  settings: ReadSettings,
  out?: NumericArray,
): Promise<Values> {
  const { ctx, datatype } = dataset;
  if (out !== undefined && checkOut(dataset, slabSize(slab), out)) {
    await readElements(dataset, slab, settings, asBuffer(out));
    return out;
  }
  const values = await decodeValues(ctx, datatype, await readElements(dataset, slab, settings));
  if (out === undefined || Array.isArray(values)) return values;
  asBuffer(out).set(asBuffer(values));
  return out;
}
