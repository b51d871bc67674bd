// Chunks as they are stored, past the filters.
import { H5CoordError } from "../../errors.ts";
import { unsupported } from "../bytes/fields.ts";
import type { ChunkRecord } from "../structures/chunk-btree.ts";
import { checkShape } from "../types/dataspace.ts";
import { holdsAddresses } from "../types/datatype.ts";
import { chunkNumber } from "./chunk-grid.ts";
import { ChunkStore } from "./chunk-store.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import { settleAsTheyAre } from "./provisional-chunks.ts";
import { showShape } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";

/** A chunk's bytes as the file holds them. */
export interface StoredChunk {
  bytes: Uint8Array;
  /** Bit n is set where the dataset's nth filter was skipped for this chunk. */
  filterMask: number;
}

function chunkedLayout(dataset: StoredDataset): ChunkedLayout {
  const layout = dataset.storage();
  if (layout.kind === "chunked") return layout;
  throw new H5CoordError("INVALID_ARGUMENT", "The dataset has no chunks. Use read and write.");
}

function checkOffset(store: ChunkStore, given: readonly number[]): number[] {
  const { chunks, dataset } = store;
  const offset = checkShape(given, "A chunk's offset");
  if (offset.length !== chunks.length || offset.some((start, axis) => start % chunks[axis] !== 0)) {
    const message = `A chunk's offset is a multiple of ${showShape(chunks)} on each axis, not ${showShape(offset)}`;
    throw new H5CoordError("INVALID_ARGUMENT", message);
  }
  if (store.isInside(offset)) return offset;
  const message = `The chunk at ${showShape(offset)} lies outside the shape ${showShape(dataset.shape)}. Resize first.`;
  throw new H5CoordError("OUT_OF_BOUNDS", message);
}

/** Gives the mask without its bits for filters that are not there. */
function checkChunk({ pipeline }: ChunkStore, length: number, filterMask: number): number {
  const allSkipped = 2 ** pipeline.filters.length - 1;
  const mask = (filterMask & allSkipped) >>> 0;
  const [least, most] =
    mask === allSkipped ? [pipeline.chunkBytes, pipeline.chunkBytes] : [1, pipeline.maxStoredBytes];
  if (length >= least && length <= most) return mask;
  const due = least === most ? `${least} bytes without filters` : `${least} to ${most} bytes`;
  throw new H5CoordError("SHAPE_MISMATCH", `A chunk of this dataset is ${due}, not ${length}`);
}

/** With no bits in its mask for filters that are not there. */
function withOwnMask(record: ChunkRecord, { filters }: StoredDataset): ChunkRecord {
  return { ...record, filterMask: (record.filterMask & (2 ** filters.length - 1)) >>> 0 };
}

/** In C order. */
export async function listStoredChunks(dataset: StoredDataset): Promise<ChunkRecord[]> {
  const store = await ChunkStore.open(dataset, chunkedLayout(dataset));
  const numberOf = ({ offset }: ChunkRecord): number => chunkNumber(offset, store.chunks, dataset.shape);
  return (await store.all())
    .filter(({ offset }) => store.isInside(offset))
    .map((record) => withOwnMask(record, dataset))
    .toSorted((a, b) => numberOf(a) - numberOf(b));
}

export async function findStoredChunk(
  dataset: StoredDataset,
  offset: readonly number[],
): Promise<{ store: ChunkStore; record: ChunkRecord | undefined }> {
  const store = await ChunkStore.open(dataset, chunkedLayout(dataset));
  const [record] = await store.find([checkOffset(store, offset)]);
  return { store, record: record && withOwnMask(record, dataset) };
}

export async function readStoredChunk(
  dataset: StoredDataset,
  offset: readonly number[],
): Promise<StoredChunk | null> {
  const { store, record } = await findStoredChunk(dataset, offset);
  if (!record) return null;
  if (!store.isGrowing(offset)) await dataset.ctx.tx.narrow(dataset.guard);
  return { bytes: await store.readStored(record), filterMask: record.filterMask };
}

/** `put` makes the bytes a part of the dataset. */
export async function writeStoredChunk(
  dataset: StoredDataset,
  given: readonly number[],
  mask: number,
  put: () => Promise<{ address: number; size: number }>,
): Promise<void> {
  const layout = chunkedLayout(dataset);
  dataset.assertEditable();
  if (holdsAddresses(dataset.datatype)) {
    throw unsupported(
      "Chunks of variable-length values or references point into their own file. Use write or copy.",
    );
  }
  const store = await ChunkStore.edit(dataset, await settleAsTheyAre(dataset, layout));
  const offset = checkOffset(store, given);
  const { address, size } = await put();
  const record = { offset, address, size, filterMask: checkChunk(store, size, mask) };
  if (await store.set(record)) dataset.ctx.tx.touch(dataset.guard);
}
