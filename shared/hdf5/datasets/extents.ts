// All of a dataset's storage at once: listing it, visiting it and freeing it.
import { hasCode } from "../../errors.ts";
import type { Extent } from "../context.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { usesHeap } from "../types/datatype.ts";
import { HeapReader } from "../types/global-heap.ts";
import { ChunkStore } from "./chunk-store.ts";
import { externalExtents } from "./external-files.ts";
import { releaseElements } from "./heap-values.ts";
import { StoredDataset } from "./stored-dataset.ts";
import { blockSize } from "./runs.ts";

async function extentsOf(dataset: StoredDataset): Promise<Extent[]> {
  if (dataset.layout.kind === "virtual") return [];
  const layout = dataset.storage();
  if (layout.kind === "compact") return [];
  if (layout.kind === "chunked") {
    const store = await ChunkStore.open(dataset, layout);
    const chunks = (await store.all()).map(({ address, size }) => ({ address, size }));
    return [...(await store.index.extents()), ...chunks];
  }
  const { address, size = dataset.byteLength } = layout;
  if (dataset.isExternal) return externalExtents(dataset.header);
  return address === undefined || size === 0 ? [] : [{ address, size }];
}

/** The chunk index and the raw data. Verifies the index on the way. */
export async function datasetExtents(header: ObjectHeader): Promise<Extent[]> {
  return extentsOf(await StoredDataset.load(header));
}

/** The contiguous values at `address`, a block at a time. */
export async function* contiguousBlocks(dataset: StoredDataset, address: number): AsyncGenerator<Uint8Array> {
  const { ctx, datatype, byteLength } = dataset;
  const size = blockSize(datatype.size);
  for (let done = 0; done < byteLength; done += size) {
    const into = Buffer.allocUnsafe(Math.min(size, byteLength - done));
    await ctx.tx.readData(dataset.address, [{ address: address + done, into }]);
    yield into;
  }
}

/** Visits all the elements that this file stores, those past the extent too. */
export async function forEachStoredBlock(
  dataset: StoredDataset,
  visit: (elements: Uint8Array) => Promise<void>,
): Promise<void> {
  if (dataset.layout.kind === "virtual") return;
  const layout = dataset.storage();
  if (layout.kind === "compact") await visit(layout.data.subarray(0, dataset.byteLength));
  else if (layout.kind === "chunked") {
    const store = await ChunkStore.open(dataset, layout);
    for (const record of await store.all()) await visit(await store.load(record));
  } else if (layout.address !== undefined) {
    for await (const block of contiguousBlocks(dataset, layout.address)) await visit(block);
  }
}

/**
 * Frees the values, their heap objects and the chunk index, but not the header. The fill value's heap objects
 * stay: a copy that libhdf5 made shares them, and nothing in the file says whether there is one.
 */
export async function freeDatasetStorage(header: ObjectHeader): Promise<void> {
  const dataset = await StoredDataset.load(header);
  const { ctx, datatype, layout } = dataset;
  if (layout.kind === "virtual" && layout.mappings) {
    const heap = new HeapReader(ctx);
    await heap.load([layout.mappings]);
    heap.remove([layout.mappings]);
  }
  if (usesHeap(datatype)) {
    try {
      await forEachStoredBlock(dataset, (elements) => releaseElements(dataset, elements));
    } catch (error) {
      // Heap objects behind a filter that we lack stay, as libhdf5 leaves them all.
      if (!hasCode(error, "UNSUPPORTED")) throw error;
    }
  }
  for (const { address, size } of await extentsOf(dataset)) ctx.tx.free(header.address, address, size);
  ctx.tx.touch(dataset.guard);
}
