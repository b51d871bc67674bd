// Scale-offset's stored parameters: how it scales, the datatype, and the dataset's fill value.
import { H5CoordError } from "../../../errors.ts";
import { show } from "../../types/numbers.ts";
import { product } from "../selection.ts";
import type { ChunkForm } from "./chunk-form.ts";
import { type Filter, FILTER } from "./codec.ts";

export const SCALING = { decimal: 0, exponent: 1, integer: 2 };
const PARAMETER_COUNT = 20;
const FILL_AT = 8;
/** By the size of a float. Past these, the power of ten is infinite. */
const MAX_DECIMALS: Record<number, number> = { 4: 38, 8: 308 };

/** With a fill value of zero. */
export function scaleOffsetParameters(factor: number, { datatype, chunks }: ChunkForm): number[] {
  const { size } = datatype;
  const isFloat = datatype.class === "float";
  if ((datatype.class !== "integer" && !isFloat) || !(isFloat ? [4, 8] : [1, 2, 4, 8]).includes(size)) {
    throw new H5CoordError("TYPE_MISMATCH", "scaleOffset takes integers, and floats of 4 or 8 bytes");
  }
  const most = isFloat ? MAX_DECIMALS[size] : 8 * size;
  if (!Number.isInteger(factor) || factor < 0 || factor > most) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `scaleOffset is from 0 to ${most} ${isFloat ? "decimal places" : "bits"} for this dtype, not ${show(factor)}`,
    );
  }
  const type = [Number(isFloat), size, Number(!isFloat && datatype.signed), Number(datatype.bigEndian)];
  const start = [isFloat ? SCALING.decimal : SCALING.integer, factor, product(chunks), ...type, 1];
  return Array.from({ length: PARAMETER_COUNT }, (_, at) => start[at] ?? 0);
}

/** Puts a new dataset's fill value, as it is stored, among the parameters of its scale-offset filter. */
export function withFillValue(filters: readonly Filter[], fill: Uint8Array | undefined): readonly Filter[] {
  const [first, ...others] = filters;
  if (!fill || first?.id !== FILTER.scaleoffset) return filters;
  const isBigEndian = first.parameters[6] === 1;
  const words = new Uint32Array(2);
  new Uint8Array(words.buffer).set(isBigEndian ? fill.toReversed() : fill);
  return [{ ...first, parameters: first.parameters.toSpliced(FILL_AT, 2, ...words) }, ...others];
}
