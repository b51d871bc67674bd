// How a hyperslab falls on a dataset's chunks.
import { batches } from "./parallel.ts";
import { type Mapping, placeSlab } from "./runs.ts";
import { countsOf, type Slab, type Span } from "./selection.ts";

const WINDOW_PIECES = 1024;

/** The part of a hyperslab that lies in one chunk. */
export interface ChunkPart extends Mapping {
  /** The coordinates of the chunk's first element. */
  readonly offset: number[];
}

interface Cut {
  offset: number;
  inChunk: Span;
  inSlab: Span;
}

/** The part of the span that starts after `done` elements of it. */
function cutSpan({ start, count, step }: Span, chunkLength: number, done: number): Cut {
  const index = start + done * step;
  const within = index % chunkLength;
  const taken = Math.min(count - done, Math.ceil((chunkLength - within) / step));
  return {
    offset: index - within,
    inChunk: { start: within, count: taken, step },
    inSlab: { start: done, count: taken, step: 1 },
  };
}

/** The chunks that the slab falls on, at most. */
export function countPieces(slab: Slab, chunks: readonly number[]): number {
  let pieces = 1;
  slab.forEach(({ start, count, step }, axis) => {
    pieces *= Math.min(count, Math.floor(((start % chunks[axis]) + (count - 1) * step) / chunks[axis]) + 1);
  });
  return pieces;
}

/** In the order of their offsets. The memory side is the slab's elements, packed in C order. */
export function* piecesOf(slab: Slab, chunks: readonly number[], elementSize: number): Generator<ChunkPart> {
  const slabShape = countsOf(slab);
  if (slabShape.includes(0)) return;
  const here = slab.map((span, axis) => cutSpan(span, chunks[axis], 0));
  for (let axis = 0; axis >= 0;) {
    const inChunk = here.map((cut) => cut.inChunk);
    const inSlab = here.map((cut) => cut.inSlab);
    yield {
      offset: here.map((cut) => cut.offset),
      counts: countsOf(inChunk),
      elementSize,
      stored: placeSlab(inChunk, chunks, elementSize),
      memory: placeSlab(inSlab, slabShape, elementSize),
    };
    for (axis = slab.length - 1; axis >= 0; axis--) {
      const done = (inSlab[axis].start + inSlab[axis].count) % slabShape[axis];
      here[axis] = cutSpan(slab[axis], chunks[axis], done);
      if (done > 0) break;
    }
  }
}

/** As `piecesOf`, in lists that are short enough to be worked on at once. */
export function windowsOf(slab: Slab, chunks: readonly number[], elementSize: number): Iterable<ChunkPart[]> {
  return batches(piecesOf(slab, chunks, elementSize), WINDOW_PIECES, () => 1);
}

/** How much of a chunk lies inside the extent, along each axis. */
export function clippedChunk(
  offset: readonly number[],
  chunks: readonly number[],
  shape: readonly number[],
): number[] {
  return chunks.map((length, axis) => Math.max(0, Math.min(length, shape[axis] - offset[axis])));
}

/** A chunk's place among the chunks of `extent`, counted in C order. The first length is not used. */
export function chunkNumber(
  offset: readonly number[],
  chunks: readonly number[],
  extent: readonly number[],
): number {
  let number = offset[0] / chunks[0];
  for (let axis = 1; axis < chunks.length; axis++) {
    number = number * Math.ceil(extent[axis] / chunks[axis]) + offset[axis] / chunks[axis];
  }
  return number;
}

/** The inverse of {@link chunkNumber}. */
export function chunkOffset(number: number, chunks: readonly number[], extent: readonly number[]): number[] {
  const offset = chunks.map(() => 0);
  for (let axis = chunks.length - 1; axis > 0; axis--) {
    const across = Math.ceil(extent[axis] / chunks[axis]);
    offset[axis] = (number % across) * chunks[axis];
    number = Math.floor(number / across);
  }
  offset[0] = number * chunks[0];
  return offset;
}
