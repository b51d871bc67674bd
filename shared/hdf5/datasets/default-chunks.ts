import { product } from "./selection.ts";

/** A new chunk is written whole, so those of a growing dataset are smaller. */
const GROWING_BYTES = 64 * 1024;
const FIXED_BYTES = 256 * 1024;
/** A row this large is a chunk of its own, which a writer can store without reading anything. */
const OWN_CHUNK_FROM = 32 * 1024;
const LARGEST_BYTES = 8 * 1024 * 1024;
/** The length taken for an empty axis, other than the first, that can grow. */
const UNKNOWN_LENGTH = 64;

/** Whole rows wherever they fit, since writers mostly add rows, and each different ones. */
export function defaultChunks(
  shape: readonly number[],
  maxShape: readonly (number | null)[],
  elementSize: number,
): number[] {
  const limit = (axis: number): number => Math.max(1, maxShape[axis] ?? Infinity);
  const row = shape.slice(1).map((length, index) => Math.min(length || UNKNOWN_LENGTH, limit(index + 1)));
  while (product(row) > 1 && product(row) * elementSize > LARGEST_BYTES) {
    const axis = row.findIndex((length) => length > 1);
    row[axis] = Math.ceil(row[axis] / 2);
  }
  const rowBytes = product(row) * elementSize;
  const target = maxShape[0] === shape[0] ? FIXED_BYTES : GROWING_BYTES;
  const rows = rowBytes >= OWN_CHUNK_FROM ? 1 : 2 ** Math.floor(Math.log2(target / rowBytes));
  return [Math.min(rows, limit(0)), ...row];
}
