// Moving a hyperslab's elements between two arrays in C order, as runs of adjacent bytes.
import { countsOf, type Slab, wholeSlab } from "./selection.ts";

/** Where a block of elements lies in an array: its first byte, and the bytes from one index to the next. */
export interface Placement {
  readonly offset: number;
  readonly strides: readonly number[];
}

/** The same block of elements in stored data and in the caller's memory. */
export interface Mapping {
  readonly counts: readonly number[];
  readonly elementSize: number;
  readonly stored: Placement;
  readonly memory: Placement;
}

/** A mapping whose innermost axes are merged into runs of `length` bytes. */
export interface Runs extends Omit<Mapping, "elementSize"> {
  readonly length: number;
}

/** Below this, a loop is faster than making a view for `set`. */
const SHORT_RUN = 48;

export function placeSlab(slab: Slab, shape: readonly number[], elementSize: number): Placement {
  const strides = shape.map(() => 0);
  let offset = 0;
  for (let axis = shape.length - 1, stride = elementSize; axis >= 0; stride *= shape[axis--]) {
    offset += slab[axis].start * stride;
    strides[axis] = slab[axis].step * stride;
  }
  return { offset, strides };
}

/** Between a slab of a stored array and the same elements packed in memory. */
export function slabMapping(slab: Slab, shape: readonly number[], elementSize: number): Mapping {
  const counts = countsOf(slab);
  const memory = placeSlab(wholeSlab(counts), counts, elementSize);
  return { counts, elementSize, stored: placeSlab(slab, shape, elementSize), memory };
}

export function runsOf({ counts, elementSize, stored, memory }: Mapping): Runs {
  let length = elementSize;
  let rank = counts.length;
  for (; rank > 0; rank--) {
    const adjacent = stored.strides[rank - 1] === length && memory.strides[rank - 1] === length;
    if (!adjacent && counts[rank - 1] !== 1) break;
    length *= counts[rank - 1];
  }
  return { counts: counts.slice(0, rank), length, stored, memory };
}

/** Visits the runs in order of their stored offsets. */
export function forEachRun(runs: Runs, visit: (stored: number, memory: number) => void): void {
  const { counts, stored, memory } = runs;
  const walk = (axis: number, storedAt: number, memoryAt: number): void => {
    const next = axis === counts.length - 1 ? visit : walk.bind(undefined, axis + 1);
    const storedStride = stored.strides[axis];
    const memoryStride = memory.strides[axis];
    for (let index = 0; index < counts[axis]; index++) {
      next(storedAt + index * storedStride, memoryAt + index * memoryStride);
    }
  };
  if (counts.length === 0) visit(stored.offset, memory.offset);
  else walk(0, stored.offset, memory.offset);
}

/** The stored bytes from the start of the first run to the end of the last. */
export function storedSpan({ counts, length, stored }: Runs): number {
  return counts.reduce((span, count, axis) => span + (count - 1) * stored.strides[axis], length);
}

/** Cuts runs, along their outer axes, into parts that each span at most `limit` stored bytes or are one run. */
export function* splitRuns(runs: Runs, limit: number): Generator<Runs> {
  const { counts, stored, memory } = runs;
  const axis = counts.findIndex((count) => count > 1);
  if (axis < 0 || storedSpan(runs) <= limit) return yield runs;
  const step = Math.max(1, Math.floor(limit / stored.strides[axis]));
  for (let first = 0; first < counts[axis]; first += step) {
    const part = {
      length: runs.length,
      counts: counts.with(axis, Math.min(step, counts[axis] - first)),
      stored: { ...stored, offset: stored.offset + first * stored.strides[axis] },
      memory: { ...memory, offset: memory.offset + first * memory.strides[axis] },
    };
    yield* splitRuns(part, limit);
  }
}

export function copyRun(
  from: Uint8Array,
  fromAt: number,
  to: Uint8Array,
  toAt: number,
  length: number,
): void {
  if (length >= SHORT_RUN) to.set(from.subarray(fromAt, fromAt + length), toAt);
  else for (let index = 0; index < length; index++) to[toAt + index] = from[fromAt + index];
}

/** `stored` holds the stored bytes from offset `origin` on. */
export function copyToMemory(runs: Runs, stored: Uint8Array, memory: Uint8Array, origin = 0): void {
  forEachRun(runs, (storedAt, memoryAt) => copyRun(stored, storedAt - origin, memory, memoryAt, runs.length));
}

export function copyToStored(runs: Runs, stored: Uint8Array, memory: Uint8Array): void {
  forEachRun(runs, (storedAt, memoryAt) => copyRun(memory, memoryAt, stored, storedAt, runs.length));
}

/** `size` bytes of one element over and over, or of zeros. */
export function repeated(element: Uint8Array | undefined, size: number): Buffer {
  return element ? Buffer.alloc(size, element) : Buffer.alloc(size);
}

const BLOCK_BYTES = 4 * 1024 * 1024;

/** The size of the blocks in which long stretches of values are handled: a whole number of elements. */
export function blockSize(elementSize: number): number {
  return Math.max(1, Math.floor(BLOCK_BYTES / elementSize)) * elementSize;
}

/** `total` bytes of one element over and over, from one block of memory. */
export function* repeatedBlocks(element: Uint8Array | undefined, total: number): Generator<Uint8Array> {
  const block = repeated(element, Math.min(total, blockSize(element?.length ?? 1)));
  for (let done = 0; done < total; done += block.length) yield block.subarray(0, total - done);
}

/** Elements to be written: one for each selected, packed in C order, or one alone for them all. */
export interface Source {
  readonly bytes: Uint8Array;
  readonly broadcast?: boolean;
}

/** The runs of a mapping, and the memory that they refer to. A broadcast element is repeated for one run. */
export function sourceRuns(
  mapping: Mapping,
  { bytes, broadcast }: Source,
): { runs: Runs; memory: Uint8Array } {
  if (!broadcast) return { runs: runsOf(mapping), memory: bytes };
  const runs = runsOf({ ...mapping, memory: mapping.stored });
  const memory = { offset: 0, strides: runs.counts.map(() => 0) };
  return { runs: { ...runs, memory }, memory: repeated(bytes, runs.length) };
}
