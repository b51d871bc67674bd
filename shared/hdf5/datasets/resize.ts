import { H5CoordError } from "../../errors.ts";
import type { ChunkRecord } from "../structures/chunk-btree.ts";
import { usesHeap } from "../types/datatype.ts";
import { allocateNewChunks } from "./allocate-chunks.ts";
import { clippedChunk } from "./chunk-grid.ts";
import { ChunkStore } from "./chunk-store.ts";
import { ownFillValues, releaseElements } from "./heap-values.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import { copyToStored, forEachRun, placeSlab, repeated, runsOf } from "./runs.ts";
import { sameNumbers, showShape, wholeSlab } from "./selection.ts";
import { blankOf, type StoredDataset, type Traits } from "./stored-dataset.ts";

export function beyondMaxShape({ maxShape }: Traits, shape: readonly number[]): H5CoordError {
  return new H5CoordError(
    "OUT_OF_BOUNDS",
    `The shape ${showShape(shape)} is beyond the dataset's maxShape ${showShape(maxShape)}. ` +
      "Create it with null in maxShape for an axis that is to grow without limit.",
  );
}

/** The layout of a dataset whose shape is about to change. */
export function resizableLayout(dataset: StoredDataset): ChunkedLayout {
  const layout = dataset.storage();
  dataset.assertEditable();
  if (layout.kind === "chunked") return layout;
  throw new H5CoordError(
    "OUT_OF_BOUNDS",
    `The dataset has no chunks, so its shape stays ${showShape(dataset.shape)}. Create it with a maxShape to change that.`,
  );
}

/** libhdf5 shows what lies past the extent when a dataset grows again, so that has to be the fill value. */
async function refill(store: ChunkStore, record: ChunkRecord, kept: readonly number[]): Promise<void> {
  const { dataset, pipeline, chunks } = store;
  const elementSize = dataset.datatype.size;
  const old = await store.load(record);
  const chunk = repeated(blankOf(dataset), old.length);
  const place = placeSlab(wholeSlab(kept), chunks, elementSize);
  const runs = runsOf({ counts: kept, elementSize, stored: place, memory: place });
  copyToStored(runs, chunk, old);
  if (usesHeap(dataset.datatype)) {
    forEachRun(runs, (at) => old.fill(0, at, at + runs.length));
    await releaseElements(dataset, old);
    await ownFillValues(dataset, chunk);
  }
  await store.set(await store.put(record.offset, await pipeline.encode(chunk, old)));
}

async function shrink(store: ChunkStore, shape: readonly number[]): Promise<void> {
  const { dataset, chunks } = store;
  const onlyRows = shape.every((length, axis) => axis === 0 || length >= dataset.shape[axis]);
  for (const record of await store.from(onlyRows ? shape[0] : 0)) {
    const had = clippedChunk(record.offset, chunks, dataset.shape);
    const kept = clippedChunk(record.offset, chunks, shape).map((length, axis) =>
      Math.min(length, had[axis]),
    );
    if (kept.includes(0)) {
      if (usesHeap(dataset.datatype)) await releaseElements(dataset, await store.load(record));
      await store.remove(record);
    } else if (!sameNumbers(kept, had)) await refill(store, record, kept);
  }
  dataset.ctx.tx.touch(dataset.guard);
}

/** Every change of shape comes through here. With `willWrite`, the caller goes on to write all that is added. */
export async function resize(
  dataset: StoredDataset,
  shape: readonly number[],
  { willWrite = false } = {},
): Promise<void> {
  if (shape.length !== dataset.shape.length) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `The shape ${showShape(shape)} does not have the ${dataset.shape.length} axes of ${showShape(dataset.shape)}`,
    );
  }
  if (sameNumbers(shape, dataset.shape)) return;
  const layout = resizableLayout(dataset);
  if (shape.some((length, axis) => length > (dataset.maxShape[axis] ?? Number.MAX_SAFE_INTEGER)))
    throw beyondMaxShape(dataset, shape);
  // The index is converted under the old shape, which tells which edge chunks are unfiltered.
  const store = await ChunkStore.edit(dataset, layout);
  if (shape.some((length, axis) => length < dataset.shape[axis])) await shrink(store, shape);
  if (dataset.fill.allocatesEarly && !willWrite) await allocateNewChunks(store, shape);
  await dataset.setShape(shape);
}
