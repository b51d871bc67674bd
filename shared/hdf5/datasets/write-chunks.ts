// Writes a hyperslab of a chunked dataset. A chunk is patched by bytes that go inline in the commit, or else
// written whole to fresh space: never in place.
import { H5CoordError } from "../../errors.ts";
import { OPERATION_LIMITS } from "../../limits.ts";
import type { ChunkRecord } from "../structures/chunk-btree.ts";
import { usesHeap } from "../types/datatype.ts";
import { type ChunkPart, clippedChunk, countPieces, windowsOf } from "./chunk-grid.ts";
import { ChunkStore } from "./chunk-store.ts";
import { ownFillValues } from "./heap-values.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import { OpenChunks } from "./open-chunk.ts";
import { inParallel } from "./parallel.ts";
import { copyToStored, forEachRun, repeated, type Runs, type Source, sourceRuns } from "./runs.ts";
import { product, sameNumbers, type Slab } from "./selection.ts";
import { blankOf, type Description, type StoredDataset } from "./stored-dataset.ts";

/** Up to this many bytes go inline in a commit, for one chunk or one contiguous dataset. */
export const INLINE_LIMIT = 64 * 1024;
/** More may go inline where it is no more than this share of the chunk that would be copied otherwise. */
const INLINE_SHARE = 1 / 16;
/** For all the chunks of one operation. */
const INLINE_BUDGET = 4 * 1024 * 1024;
/** About what a run costs in a commit, beyond its bytes. */
const RUN_OVERHEAD = 16;
/** A run in a commit costs the coordinator and the dumper about as much as copying this many bytes of its chunk. */
const RUN_COST = 4096;
/** So many runs cost less than fresh space and a change of the index, however small the chunk. */
const CHEAP_RUNS = 32;
/** A growable dataset of no more rows may never get many, and its compressed chunk is far smaller than an open one. */
const FEW_ROWS = 16;
/** An open chunk of this size is too small to be worth compressing over and over. */
const SLIGHT_BYTES = 8192;

/** Writes to stored data at `address`, in the commit. */
export function inlineRuns(dataset: StoredDataset, address: number, runs: Runs, memory: Uint8Array): void {
  forEachRun(runs, (storedAt, memoryAt) =>
    dataset.ctx.tx.write(
      dataset.address,
      address + storedAt,
      memory.subarray(memoryAt, memoryAt + runs.length),
    ),
  );
}

/** The piece in a chunk that is otherwise blank. One that is all of its chunk may be a view of the source. */
export function freshChunk(description: Description, piece: ChunkPart, source: Source): Uint8Array {
  const { chunkBytes } = description.pipeline;
  const { runs, memory } = sourceRuns(piece, source);
  if (runs.length === chunkBytes) return memory.subarray(runs.memory.offset, runs.memory.offset + chunkBytes);
  const whole = product(piece.counts) * piece.elementSize === chunkBytes;
  const chunk = whole ? Buffer.allocUnsafeSlow(chunkBytes) : repeated(blankOf(description), chunkBytes);
  copyToStored(runs, chunk, memory);
  return chunk;
}

/** Whether the piece is all of its chunk that lies inside the extent. */
export function covers(piece: ChunkPart, chunks: readonly number[], shape: readonly number[]): boolean {
  return sameNumbers(piece.counts, clippedChunk(piece.offset, chunks, shape));
}

/** Whether the slab has the chunk's last element, with which writes in any usual order finish the chunk. */
function finishes(slab: Slab, store: ChunkStore, offset: readonly number[]): boolean {
  const lengths = clippedChunk(offset, store.chunks, store.dataset.shape);
  const reaches = ({ start, count, step }: Slab[number], axis: number): boolean => {
    const steps = (offset[axis] + lengths[axis] - 1 - start) / step;
    return Number.isInteger(steps) && steps < count;
  };
  return !store.isGrowing(offset) && slab.every(reaches);
}

export function assertFewPieces(slab: Slab, chunks: readonly number[]): void {
  const count = countPieces(slab, chunks);
  if (count <= OPERATION_LIMITS.writtenChunks) return;
  throw new H5CoordError(
    "LIMIT_EXCEEDED",
    `One call may write ${OPERATION_LIMITS.writtenChunks} chunks, and this one writes ${count}. Write in slices, or use larger chunks.`,
  );
}

/** Whether more small writes to a gzip chunk are likely. Unless it is growing, only an engine would compress it later. */
function isWorthOpening(store: ChunkStore, offset: readonly number[], old: ChunkRecord | undefined): boolean {
  const { ctx, address, shape } = store.dataset;
  if (!store.isGrowing(offset)) return ctx.rewrites?.expectsMore(address, offset) ?? false;
  if (offset[0] > 0 || store.pipeline.chunkBytes <= SLIGHT_BYTES) return true;
  return old !== undefined && shape[0] > FEW_ROWS;
}

/** The dataset's shape already includes the slab. Tells whether any stored chunk changed. */
export async function writeChunks(
  dataset: StoredDataset,
  layout: ChunkedLayout,
  slab: Slab,
  source: Source,
): Promise<boolean> {
  const { chunks, elementSize } = layout;
  assertFewPieces(slab, chunks);
  const store = await ChunkStore.edit(dataset, layout);
  const { pipeline } = store;
  const openChunks = OpenChunks.of(pipeline, elementSize);
  const heap = usesHeap(dataset.datatype);
  const inlineLimit = Math.max(INLINE_LIMIT, pipeline.chunkBytes * INLINE_SHARE);
  const patchLimit = Math.max(CHEAP_RUNS, pipeline.chunkBytes / RUN_COST);
  const { tx, rewrites } = dataset.ctx;
  let budget = INLINE_BUDGET;

  /** Gives nothing where the stored chunk was patched. */
  const writePiece = async (
    piece: ChunkPart,
    old: ChunkRecord | undefined,
  ): Promise<ChunkRecord | undefined> => {
    await tx.giveWay();
    // Variable-length values past the extent own heap objects too, so their chunk is not thrown away.
    const replaces = !old || (!heap && covers(piece, chunks, dataset.shape));
    const bytes = product(piece.counts) * elementSize;
    const { offset } = piece;
    const { runs, memory } = sourceRuns(piece, source);
    const patches = product(runs.counts) * (openChunks?.planes ?? 1);
    const small = bytes <= inlineLimit && bytes < pipeline.chunkBytes;
    const mayBeOpen = openChunks && small && !finishes(slab, store, offset);
    const isOpen = mayBeOpen && old && (await openChunks.isOpen(dataset, old));
    const open = mayBeOpen && (isOpen || isWorthOpening(store, offset, old)) ? openChunks : undefined;
    if (open && !store.isGrowing(offset))
      rewrites?.noteOpen(tx, dataset.address, offset, pipeline.chunkBytes);
    else if (openChunks && !open) rewrites?.noteCompressed(tx, dataset.address, offset);
    const patchable = small && patches <= patchLimit && (isOpen || pipeline.filters.length === 0);
    let chunk: Uint8Array;
    if (!old || (replaces && !patchable)) {
      chunk = freshChunk(dataset.description, piece, source);
      await ownFillValues(dataset, chunk);
    } else {
      const cost = bytes + patches * RUN_OVERHEAD;
      if (patchable && cost <= budget) {
        budget -= cost;
        if (open) await open.patch(dataset, old, runs, memory);
        else inlineRuns(dataset, old.address, runs, memory);
        return undefined;
      }
      chunk = await store.load(old);
      copyToStored(runs, chunk, memory);
    }
    if (pipeline.canStayExact(old?.filterMask) && !finishes(slab, store, offset)) {
      const exact = await pipeline.encodeExactly(chunk);
      return store.put(offset, exact.bytes, exact.filterMask);
    }
    return store.put(offset, open ? open.encode(chunk) : await pipeline.encode(chunk));
  };

  let changed = false;
  for (const pieces of windowsOf(slab, chunks, elementSize)) {
    const stored = await store.find(pieces.map((piece) => piece.offset));
    const written: (ChunkRecord | undefined)[] = [];
    const work = async ([index, piece]: [number, ChunkPart]): Promise<void> => {
      written[index] = await writePiece(piece, stored[index]);
    };
    await inParallel(pieces.entries(), work, heap ? 1 : undefined);
    for (const record of written) if (record) await store.set(record);
    changed ||= stored.some(Boolean);
  }
  return changed;
}
