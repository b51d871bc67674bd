// The operations that tell how a dataset's values are stored, past the filters.
import { OPERATION_LIMITS } from "../../limits.ts";
import { ChunkStore } from "../datasets/chunk-store.ts";
import { findStoredChunk, listStoredChunks } from "../datasets/stored-chunks.ts";
import { loadDataset } from "../objects/target.ts";
import { view } from "./operation.ts";

/** So many of the greatest rank fit in one answer. */
const LISTED_CHUNKS = 65_536;

/** The stored bytes from `start` on, as many as fit in an answer. One with no bytes says that it was never written. */
export const readChunk = view({
  args: ({ z, shape, count }) => z.object({ offset: shape, start: count }),
  async run({ ctx, at }, { offset, start }): Promise<object> {
    const dataset = await loadDataset(ctx, at);
    const { store, record } = await findStoredChunk(dataset, offset);
    if (!record) return {};
    const { address, size, filterMask } = record;
    const length = Math.max(0, Math.min(size - start, OPERATION_LIMITS.valueBytes));
    const part = { ...record, address: address + Math.min(start, size), size: length };
    return { size, filterMask, bytes: await store.readStored(part) };
  },
});

/** The `count` of stored chunks, and up to `most` of them from the `first` on. With an `offset`, only that one counts. */
export const listChunks = view({
  args: ({ z, shape, count }) => z.object({ first: count, most: count.optional(), offset: shape.optional() }),
  async run({ ctx, at }, { first, most = LISTED_CHUNKS, offset }) {
    const dataset = await loadDataset(ctx, at);
    const records = offset
      ? [(await findStoredChunk(dataset, offset)).record].filter((record) => record !== undefined)
      : await listStoredChunks(dataset);
    const numbers = records
      .slice(first, first + Math.min(most, LISTED_CHUNKS))
      .flatMap((record) => [...record.offset, record.filterMask, record.address + ctx.base, record.size]);
    return { count: records.length, bytes: new Uint8Array(Float64Array.from(numbers).buffer) };
  },
});

/** The bytes that the values take, and for a contiguous dataset their address in the whole file. */
export const storage = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }): Promise<{ size: number; address?: number }> {
    const dataset = await loadDataset(ctx, at);
    if (dataset.layout.kind === "virtual") return { size: 0 };
    const layout = dataset.storage();
    if (layout.kind === "chunked") {
      const records = await (await ChunkStore.open(dataset, layout)).all();
      return { size: records.reduce((sum, { size }) => sum + size, 0) };
    }
    if (layout.kind === "compact" || dataset.isExternal) return { size: dataset.byteLength };
    if (layout.address === undefined) return { size: 0 };
    return { size: dataset.byteLength, address: layout.address + ctx.base };
  },
});
