// Default chunks are provisional until a write settles them.
//
// 1. Their shape changes only while at most the first chunk is stored, so the change is a small part of that write.
// 2. Settled chunks never change. A client cuts chunks ahead of an operation only for those.
import { H5CoordError } from "../../errors.ts";
import { ChunkStore } from "./chunk-store.ts";
import { chunksAcross, fullChunks, shortChunk } from "./default-chunks.ts";
import { ownFillValues } from "./heap-values.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import { repeated } from "./runs.ts";
import { product, sameNumbers, showShape, type Slab } from "./selection.ts";
import { blankOf, type StoredDataset } from "./stored-dataset.ts";

/** A stored chunk does not say what shape it has, so a program that moves one must know the present shape. */
export function assertChunksAsTold(
  { chunks }: StoredDataset,
  path: string,
  told: readonly number[] | null | undefined,
): void {
  if (!told || !chunks || sameNumbers(told, chunks)) return;
  throw new H5CoordError(
    "SHAPE_CHANGED",
    `A write has changed the default chunks of ${path} from ${showShape(told)} to ${showShape(chunks)}. ` +
      "Get the dataset again, or create it with the chunks that you will read and write.",
  );
}

/** Keeps the chunks as they are from now on. */
export async function settleAsTheyAre(dataset: StoredDataset, layout: ChunkedLayout): Promise<ChunkedLayout> {
  return layout.provisional ? dataset.setChunks(layout, layout.chunks, false) : layout;
}

/**
 * Suits provisional chunks to a write of the slab, or without one to an append. With `settle`, they are final even
 * if the dataset is still short.
 */
export async function fitChunks(
  dataset: StoredDataset,
  layout: ChunkedLayout,
  slab: Slab | undefined,
  { settle = false } = {},
): Promise<ChunkedLayout> {
  if (!layout.provisional) return layout;
  const { chunks } = layout;
  const store = await ChunkStore.open(dataset, layout);
  const records = await store.all();
  const short = settle ? undefined : shortChunk(dataset, chunks);
  const next = short ?? fullChunks(dataset, chunks);
  if (records.length === 0) {
    const across = slab && !short ? chunksAcross(dataset, next, slab) : undefined;
    return dataset.setChunks(layout, across ?? next, short !== undefined);
  }
  // Another program may have stored any chunks.
  const [first] = records;
  const isOnlyFirst = records.length === 1 && first.offset.every((start) => start === 0);
  if (!isOnlyFirst || dataset.filters.length > 0) return settleAsTheyAre(dataset, layout);
  if (next[0] <= chunks[0]) return short ? layout : settleAsTheyAre(dataset, layout);

  const longer = repeated(blankOf(dataset), product(next) * layout.elementSize);
  const kept = await store.load(first);
  longer.set(kept);
  await ownFillValues(dataset, longer.subarray(kept.length));
  // The index is emptied, since libhdf5 rejects keys that do not lie on the new grid.
  await store.remove(first);
  const changed = await dataset.setChunks(layout, next, short !== undefined);
  const lengthened = await ChunkStore.open(dataset, changed);
  await lengthened.set(await lengthened.put(first.offset, longer));
  dataset.ctx.tx.touch(dataset.guard);
  return changed;
}
