// Early allocation: a dataset that asks for it has a chunk for every part of its extent. Parallel HDF5 writes
// to those chunks without looking whether they exist.
import { H5CoordError } from "../../errors.ts";
import { usesHeap } from "../types/datatype.ts";
import { chunkOffset } from "./chunk-grid.ts";
import type { ChunkStore } from "./chunk-store.ts";
import { ownFillValues } from "./heap-values.ts";
import { repeated, repeatedBlocks } from "./runs.ts";
import { product, showShape } from "./selection.ts";
import { blankOf } from "./stored-dataset.ts";

/** The index entries of many more would not fit one commit. */
const MAX_NEW_CHUNKS = 2 ** 18;

/** The offsets of the chunks that `shape` has and `had` lacks. */
function newOffsets(chunks: readonly number[], had: readonly number[], shape: readonly number[]): number[][] {
  const covered = chunks.map((length, axis) => Math.ceil(had[axis] / length) * length);
  const offsets: number[][] = [];
  // Each chunk is counted under the first axis along which it lies outside the old ones.
  for (const [outside, start] of covered.entries()) {
    const block = shape
      .map((length, axis) => (axis < outside ? Math.min(length, covered[axis]) : length))
      .with(outside, Math.max(0, shape[outside] - start));
    const count = product(block.map((length, axis) => Math.ceil(length / chunks[axis])));
    if (offsets.length + count > MAX_NEW_CHUNKS) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `The dataset allocates its chunks early, and the shape ${showShape(shape)} needs more than ` +
          `${MAX_NEW_CHUNKS} new ones. Resize it in smaller steps.`,
      );
    }
    for (let number = 0; number < count; number++) {
      const offset = chunkOffset(number, chunks, block);
      offset[outside] += start;
      offsets.push(offset);
    }
  }
  return offsets;
}

/** Stores a chunk of fill values wherever `shape`, which the dataset is about to get, has a new one. */
export async function allocateNewChunks(store: ChunkStore, shape: readonly number[]): Promise<void> {
  const { dataset, pipeline } = store;
  const offsets = newOffsets(store.chunks, dataset.shape, shape);
  if (offsets.length === 0) return;
  const blankChunk = (): Uint8Array => repeated(blankOf(dataset), pipeline.chunkBytes);
  if (usesHeap(dataset.datatype) && blankOf(dataset)) {
    for (const offset of offsets) {
      const chunk = blankChunk();
      await ownFillValues(dataset, chunk);
      await store.set(await store.put(offset, await pipeline.encode(chunk)));
    }
    return;
  }
  // The chunks are alike, so they are filtered once and written as one stream, outside the commit.
  const stored = await pipeline.encode(blankChunk());
  const size = stored.length;
  const total = size * offsets.length;
  const first = await dataset.ctx.tx.putStream(dataset.address, total, repeatedBlocks(stored, total));
  for (const [index, offset] of offsets.entries()) {
    await store.set({ offset, address: first + index * size, size, filterMask: pipeline.filterMask });
  }
}
