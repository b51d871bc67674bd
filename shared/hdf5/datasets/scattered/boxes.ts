// Cuts a scattered selection into boxes: hyperslabs that are read, or read, patched and written, as a whole.
//
// 1. A box holds little beside what is selected, so the work grows with the selection and not with its bounds.
// 2. A chunk that has to be decoded or rewritten lies in one box alone.
// 3. A box is small, or a part of one chunk, so the memory is bounded and others get their turn between two.
import { countPieces } from "../chunk-grid.ts";
import { runsOf, slabMapping, storedSpan } from "../runs.ts";
import { countsOf, product, type Slab, slabSize, type Span } from "../selection.ts";
import type { StoredDataset } from "../stored-dataset.ts";
import { boundsOf, cutFactors, type Factor, lengthOf, type ListFactor } from "./factors.ts";

const MAX_BOX_BYTES = 4 * 1024 * 1024;
const MAX_BOX_CHUNKS = 1024;
/** What may go along with each run of selected elements, since a box of its own would cost about as much. */
const SLACK_BYTES = { read: 16 * 1024, write: 2 * 1024 };
/** What one more request to the disk is taken to cost. */
const REQUEST_BYTES = 2 * 1024;

export interface Box {
  readonly factors: readonly Factor[];
  readonly slab: Slab;
  /** The elements in it that are selected. */
  readonly count: number;
}

type Purpose = keyof typeof SLACK_BYTES;

function lastOf({ start, count, step }: Span): number {
  return start + (count - 1) * step;
}

function toWholeChunks(slab: Slab, chunks: readonly number[], shape: readonly number[]): Slab {
  return slab.map((span, axis) => {
    const [length, last] = [chunks[axis], lastOf(span)];
    const start = span.start - (span.start % length);
    return { start, count: Math.min(shape[axis], last - (last % length) + length) - start, step: 1 };
  });
}

/** Whether reading or writing all of the box costs much more than its selected elements would. */
function isSparse(
  dataset: StoredDataset,
  { factors, slab, count }: Box,
  purpose: Purpose,
  byChunk: boolean,
): boolean {
  const { chunks, shape, datatype, description } = dataset;
  if (count >= slabSize(slab)) return false;
  if (byChunk && description.pipeline.chunkBytes > SLACK_BYTES[purpose]) return true;
  const bytes = slabSize(slab) * datatype.size;
  const runs = runsOf(slabMapping(slab, shape, datatype.size));
  const cost = chunks
    ? bytes + countPieces(slab, chunks) * REQUEST_BYTES
    : Math.min(storedSpan(runs), bytes + product(runs.counts) * REQUEST_BYTES);
  const selectedRuns = product(
    factors.slice(0, factors.findLastIndex((each) => "rank" in each) + 1).map(lengthOf),
  );
  return cost > 2 * count * datatype.size + selectedRuns * SLACK_BYTES[purpose];
}

/** An index near the span's middle at which a block of `grain` starts, if the span has elements on both sides of one. */
function middleOf(span: Span, grain: number): number | undefined {
  const [first, last] = [Math.floor(span.start / grain), Math.floor(lastOf(span) / grain)];
  return first === last ? undefined : (first + Math.ceil((last - first) / 2)) * grain;
}

/** The selection must not be empty. */
export function* boxesOf(dataset: StoredDataset, all: readonly Factor[], purpose: Purpose): Generator<Box> {
  const listedAxes = all.flatMap((factor) =>
    "rank" in factor ? Array.from({ length: factor.rank }, (_, along) => factor.axis + along) : [],
  );
  const waiting = [all];
  for (let factors = waiting.pop(); factors; factors = waiting.pop()) {
    const { chunks, shape, datatype, filters, ctx } = dataset;
    const box = { factors, slab: boundsOf(factors), count: product(factors.map(lengthOf)) };
    const byChunk = chunks !== null && (purpose === "write" || filters.length > 0);
    // Small parts of chunks travel in the commit. Once that is full, whole chunks go to fresh space instead.
    const slab =
      chunks && purpose === "write" && ctx.tx.isFull ? toWholeChunks(box.slab, chunks, shape) : box.slab;
    const isLarge =
      slabSize(slab) * datatype.size > MAX_BOX_BYTES ||
      (chunks !== null && countPieces(slab, chunks) > MAX_BOX_CHUNKS);
    const axes = [
      ...(isSparse(dataset, box, purpose, byChunk) ? listedAxes : []),
      ...(isLarge ? shape.keys() : []),
    ];
    const cuts = axes.map((axis) => {
      const betweenChunks = chunks ? middleOf(box.slab[axis], chunks[axis]) : undefined;
      return betweenChunks ?? (byChunk ? undefined : middleOf(box.slab[axis], 1));
    });
    const place = cuts.findIndex((index) => index !== undefined);
    if (place < 0) yield { ...box, slab };
    else waiting.push(...cutFactors(factors, axes[place], cuts[place] as number).reverse());
  }
}

function stridesOf(slab: Slab): number[] {
  const counts = countsOf(slab);
  return counts.map((_, axis) => product(counts.slice(axis + 1)));
}

/** Where each entry lies in the box, in elements. */
export function placesOf({ axis, rank, indices, entries }: ListFactor, slab: Slab): Float64Array {
  const strides = stridesOf(slab);
  const places = new Float64Array(entries.length);
  for (let along = 0; along < rank; along++) {
    const [{ start }, stride] = [slab[axis + along], strides[axis + along]];
    for (let at = 0; at < entries.length; at++)
      places[at] += (indices[entries[at] * rank + along] - start) * stride;
  }
  return places;
}

type VisitRun = (inBox: number, inValues: number, length: number) => void;

/** Visits each run of elements that lie together both in the box and in the selection's values. */
export function forEachSelectedRun({ factors, slab }: Box, visit: VisitRun): void {
  const strides = stridesOf(slab);
  let length = 1;
  let isOneRun = true;
  let [boxStart, valuesStart] = [0, 0];
  let walk = (inBox: number, inValues: number): void => visit(inBox, inValues, length);
  for (const factor of factors.toReversed()) {
    const [inner, { axis, stride }] = [walk, factor];
    if ("rank" in factor) {
      const [places, { entries }] = [placesOf(factor, slab), factor];
      isOneRun = false;
      walk = (inBox, inValues) => {
        for (let at = 0; at < places.length; at++) inner(inBox + places[at], inValues + entries[at] * stride);
      };
      continue;
    }
    const { start, count, step } = factor.span;
    const boxStride = (step / slab[axis].step) * strides[axis];
    boxStart += ((start - slab[axis].start) / slab[axis].step) * strides[axis];
    valuesStart += factor.first * stride;
    if (count === 1) continue;
    isOneRun &&= boxStride === length && stride === length;
    if (isOneRun) length *= count;
    else {
      walk = (inBox, inValues) => {
        for (let at = 0; at < count; at++) inner(inBox + at * boxStride, inValues + at * stride);
      };
    }
  }
  walk(boxStart, valuesStart);
}
