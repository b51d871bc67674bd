// Where a source has its values. For a small file that is looked up with its check, which similar files then share.
import { ChunkStore } from "../../../shared/hdf5/datasets/chunk-store.ts";
import { sameNumbers } from "../../../shared/hdf5/datasets/selection.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import type { ChunkRecord } from "../../../shared/hdf5/structures/chunk-btree.ts";

export interface Places {
  readonly chunks?: readonly ChunkRecord[];
  /** Where all its elements lie one after another, if they do. */
  readonly address?: number;
}

/** None for a dataset that is not chunked. */
export async function storedChunks(dataset: StoredDataset): Promise<ChunkRecord[]> {
  const layout = dataset.storage();
  if (layout.kind !== "chunked") return [];
  const store = await ChunkStore.open(dataset, layout);
  return (await store.all()).filter(({ offset }) => store.isInside(offset));
}

/** Filtered chunks have other sizes in each file, so those are left for later. */
export async function placesOf(dataset: StoredDataset): Promise<Places> {
  const { shape, filters } = dataset;
  const layout = dataset.storage();
  if (layout.kind === "contiguous") return { address: layout.address };
  if (layout.kind !== "chunked" || filters.length > 0) return {};
  const chunks = await storedChunks(dataset);
  const isOneRun = layout.chunks[0] >= shape[0] && sameNumbers(layout.chunks.slice(1), shape.slice(1));
  return { chunks, address: isOneRun ? chunks.at(0)?.address : undefined };
}

/** All the elements of a dataset that has such an address. */
export async function readRun(
  { ctx, address: object, byteLength }: StoredDataset,
  address: number,
): Promise<Buffer> {
  const into = Buffer.allocUnsafe(byteLength);
  await ctx.tx.readData(object, [{ address, into }]);
  return into;
}
