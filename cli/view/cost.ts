// Refuses a view before it is read. A read that has begun runs to its end, and the page's other reads wait behind it.
import type { Dataset } from "../../client/api/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { runsOf, slabMapping, storedSpan } from "../../shared/hdf5/datasets/runs.ts";
import { product } from "../../shared/hdf5/datasets/selection.ts";
import { bytes as inBytes } from "../../shared/status/table.ts";
import { excessOf, lengthsOf, type Part } from "./messages.ts";
import { valueTypeOf } from "./types.ts";

const MAX_BYTES = 256 * 2 ** 20;
const MAX_PASSED_BYTES = 2 * 2 ** 30;
const MAX_CHUNKS = 1_000_000;
/** A read of its own takes as long as reading so many bytes more. */
const SEEK_BYTES = 16 * 1024;

function tooLarge(message: string): H5CoordError {
  return new H5CoordError("LIMIT_EXCEEDED", message);
}

export function assertBytes(path: string, size: number): void {
  if (size > MAX_BYTES)
    throw tooLarge(
      `This view of ${path} has ${inBytes(size)}, and at most ${inBytes(MAX_BYTES)} can be shown.`,
    );
}

/** The bytes that reading the part goes through in one block: a chunk, or the whole of a dataset without chunks. */
function passedBytes({ datatype, filters, isVirtual }: Dataset, part: Part, block: number[]): number {
  // A filtered chunk is decoded whole, so one pixel of each frame costs as much as all frames.
  if (filters.length > 0) return product(block) * datatype.size;
  const slab = part.map((entry, axis) => ({
    start: 0,
    step: 1,
    count: typeof entry === "number" ? 1 : Math.min(entry.first, block[axis]),
  }));
  const runs = runsOf(slabMapping(slab, block, datatype.size));
  // The sources of a virtual dataset may be filtered.
  if (isVirtual) return storedSpan(runs);
  return Math.min(storedSpan(runs), product(runs.counts) * (runs.length + SEEK_BYTES));
}

export function assertAffordable(dataset: Dataset, shape: number[], part: Part): void {
  const { path, datatype, chunks } = dataset;
  const excess = excessOf(path, valueTypeOf(datatype), part);
  if (excess !== undefined) throw tooLarge(excess);
  assertBytes(path, product(lengthsOf(part)) * datatype.size);
  const block = chunks ?? shape;
  const count = product(
    part.map((entry, axis) => (typeof entry === "number" ? 1 : Math.ceil(entry.first / block[axis]))),
  );
  const size = count * passedBytes(dataset, part, block);
  if (count > MAX_CHUNKS || size > MAX_PASSED_BYTES) {
    const what = chunks ? `${count.toLocaleString("en")} chunks` : "too much of the dataset";
    throw tooLarge(
      `This view of ${path} cuts across ${what}, which would take too long to read. Choose other axes.`,
    );
  }
}
