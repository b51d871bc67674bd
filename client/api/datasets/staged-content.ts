// Filters whole chunks, and writes them to fresh space, before the operation that will show them.
import { type ChunkPart, countPieces, piecesOf } from "../../../shared/hdf5/datasets/chunk-grid.ts";
import { inParallel } from "../../../shared/hdf5/datasets/parallel.ts";
import { copyToStored, placeSlab, type Source, sourceRuns } from "../../../shared/hdf5/datasets/runs.ts";
import { product, type Slab, slabSize, wholeSlab } from "../../../shared/hdf5/datasets/selection.ts";
import type { Description } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import {
  assertFewPieces,
  covers,
  freshChunk,
  INLINE_LIMIT,
} from "../../../shared/hdf5/datasets/write-chunks.ts";
import { slabToWire } from "../../../shared/hdf5/operations/content.ts";
import type { Cargo } from "../../../shared/hdf5/operations/payload.ts";
import type { Unstored } from "../../../shared/hdf5/types/addresses.ts";
import { usesHeap } from "../../../shared/hdf5/types/datatype.ts";
import type { WireContent } from "../../../shared/protocol/operations.ts";
import type { Binding } from "../binding.ts";

/** Less than this is filtered within the operation, where calls in flight can share the work. */
export const STAGED_FROM = 16 * 1024;
const STAGED_CHUNK_BYTES = 1024;
/** The engine serves many, so it does not filter or copy more for one call of ours. */
const ENGINE_CHUNK_BYTES = 16 * 2 ** 20;
const ENGINE_CHUNKS = 1024;

export interface StagedContent {
  readonly content: WireContent;
  readonly cargo: Cargo;
  /** Whether what is left to the operation is too much for the engine. */
  readonly heavy: boolean;
}

export function isWorthStaging({ chunks, datatype }: Description, count: number): boolean {
  return chunks !== null && count * datatype.size >= STAGED_FROM && !usesHeap(datatype);
}

function areManyChunks({ pipeline }: Description, count: number): boolean {
  return count > ENGINE_CHUNKS || count * pipeline.chunkBytes > ENGINE_CHUNK_BYTES;
}

/** Whether writing the slab from its elements is too much for the engine. */
export function isHeavy(description: Description, slab: Slab): boolean {
  const { chunks, datatype } = description;
  if (!chunks) return slabSize(slab) * datatype.size > INLINE_LIMIT;
  return areManyChunks(description, countPieces(slab, chunks));
}

function packed(piece: ChunkPart, source: Source): Unstored {
  const { counts, elementSize } = piece;
  const bytes = Buffer.allocUnsafe(product(counts) * elementSize);
  const stored = placeSlab(wholeSlab(counts), counts, elementSize);
  const { runs, memory } = sourceRuns({ counts, elementSize, stored, memory: piece.memory }, source);
  copyToStored(runs, bytes, memory);
  return { bytes, pending: [] };
}

/** The part of the slab that a piece is. */
function slabOf({ offset, counts }: ChunkPart, slab: Slab): Slab {
  return slab.map(({ start, step }, axis) => ({
    start: start + Math.max(0, Math.ceil((offset[axis] - start) / step)) * step,
    count: counts[axis],
    step,
  }));
}

/**
 * A chunk is staged if the slab has all of it that lies within `limits`, past which the dataset can have no values.
 * Where there is no such chunk, `use` gets nothing.
 */
export async function withStagedContent<T>(
  binding: Binding,
  description: Description,
  { slab, limits, source }: { slab: Slab; limits: readonly number[]; source: Source },
  use: (staged?: StagedContent) => Promise<T>,
): Promise<T> {
  const { chunks, datatype, pipeline } = description;
  if (!chunks || description.provisional || !isWorthStaging(description, slabSize(slab))) return use();
  assertFewPieces(slab, chunks);
  // Such small chunks travel in the commit in any case.
  if (pipeline.chunkBytes < STAGED_CHUNK_BYTES) return use();
  const whole: ChunkPart[] = [];
  const rest: ChunkPart[] = [];
  for (const piece of piecesOf(slab, chunks, datatype.size)) {
    // A few rows at the start of a chunk are better left open for those that follow.
    const large = product(piece.counts) * datatype.size >= Math.min(pipeline.chunkBytes, INLINE_LIMIT);
    (large && covers(piece, chunks, limits) ? whole : rest).push(piece);
  }
  if (whole.length === 0) return use();

  const filtered: Uint8Array[] = [];
  // The chunks of a broadcast differ only in how far they reach.
  const alike = new Map<string, Promise<Uint8Array>>();
  await inParallel(whole.entries(), async ([index, piece]) => {
    const key = source.broadcast ? piece.counts.join() : undefined;
    const result = alike.get(key ?? "") ?? pipeline.encode(freshChunk(description, piece, source));
    if (key !== undefined) alike.set(key, result);
    filtered[index] = await result;
  });
  const slabs = rest.map((piece) => slabToWire(slabOf(piece, slab)));
  const content = { slabs, chunks: whole.map(({ offset }) => offset), blocks: [], origin: 0 };
  const values = rest.map((piece) => packed(piece, source));
  const heavy = areManyChunks(description, rest.length);
  return binding.stage(filtered, (pieces) => use({ content, cargo: { values, pieces }, heavy }));
}
