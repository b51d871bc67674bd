// The commonest append, a few rows into the stored last chunk, with none of the general way's geometry.
import { ChunkBtree } from "../structures/chunk-btree.ts";
import { usesHeap } from "../types/datatype.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import type { StoredDataset } from "./stored-dataset.ts";
import { INLINE_LIMIT } from "./write-chunks.ts";

/** Gives false, and changes nothing, unless the rows are one short run of bytes in an unfiltered chunk. */
export async function appendToLastChunk(
  dataset: StoredDataset,
  { index, address, chunks, elementSize }: ChunkedLayout,
  shape: readonly number[],
  rows: Uint8Array,
): Promise<boolean> {
  const { ctx, filters, datatype } = dataset;
  if (index !== "btree1" || address === undefined) return false;
  if (filters.length > 0 || rows.length > INLINE_LIMIT || usesHeap(datatype)) return false;
  const rowsBefore = dataset.shape[0] % chunks[0];
  const offset = [dataset.shape[0] - rowsBefore];
  if (rowsBefore === 0 || shape[0] > offset[0] + chunks[0]) return false;
  let rowBytes = elementSize;
  for (let axis = 1; axis < shape.length; axis++) {
    if (chunks[axis] !== shape[axis]) return false;
    rowBytes *= chunks[axis];
    offset.push(0);
  }
  const record = await new ChunkBtree(ctx, dataset.address, address, chunks, elementSize).get(offset);
  if (record?.size !== rowBytes * chunks[0]) return false;
  ctx.tx.write(dataset.address, record.address + rowsBefore * rowBytes, rows);
  await dataset.setShape(shape);
  return true;
}
