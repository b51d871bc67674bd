// Copies a dataset's values to a new header, in the same file or another, with bounded memory.
import { ChunkBtree, type ChunkRecord } from "../structures/chunk-btree.ts";
import { MessageType } from "../structures/messages.ts";
import type { ObjectHeader } from "../structures/object-header.ts";
import { ChunkStore } from "./chunk-store.ts";
import { storageMessages } from "./create.ts";
import { contiguousBlocks } from "./extents.ts";
import type { ExternalAccess } from "./external-files.ts";
import { Pipeline, UNFILTERED } from "./filters/pipeline.ts";
import { mendFilter } from "./filters/set-local.ts";
import type { ChunkedLayout, WritableLayout } from "./messages/layout.ts";
import { inParallel } from "./parallel.ts";
import { readElements } from "./read-elements.ts";
import { product, rowSlab } from "./selection.ts";
import { StoredDataset } from "./stored-dataset.ts";
import { blockSize } from "./runs.ts";

/** The messages that {@link copyDatasetStorage} makes anew. */
export const STORAGE_MESSAGES: ReadonlySet<number> = new Set([
  MessageType.layout,
  MessageType.fillValue,
  MessageType.oldFillValue,
  MessageType.filters,
  MessageType.externalFiles,
]);

/** Covers a message's own header, and wider addresses in the copy. */
const MESSAGE_SLACK = 32;

/** For elements that hold heap ids or references, which mean nothing elsewhere. */
export interface Rewrite {
  /** In the copy. */
  readonly elementSize: number;
  elements(bytes: Uint8Array): Promise<Uint8Array>;
}

interface ValuesCopy {
  readonly source: StoredDataset;
  readonly target: ObjectHeader;
  readonly rewrite?: Rewrite;
  readonly external?: ExternalAccess;
}

/** About how much room the messages of a copy take. */
export function storageMessageRoom(source: ObjectHeader): number {
  const messages = source.messages.filter(({ type }) => STORAGE_MESSAGES.has(type));
  return messages.reduce((room, { body }) => room + body.length + MESSAGE_SLACK, 0);
}

async function copyChunks(
  { source, target, rewrite }: ValuesCopy,
  layout: ChunkedLayout,
): Promise<WritableLayout> {
  const { chunks, provisional } = layout;
  const store = await ChunkStore.open(source, layout);
  const elementSize = rewrite?.elementSize ?? layout.elementSize;
  const pipeline = new Pipeline(source.filters, product(chunks) * elementSize, false);
  const records = (await store.all()).filter(({ offset }) => store.isInside(offset));
  const copies: ChunkRecord[] = [];
  const copyChunk = async ([index, record]: [number, ChunkRecord]): Promise<void> => {
    let bytes = await store.readStored(record);
    let { filterMask } = record;
    if (rewrite || filterMask === UNFILTERED) {
      const elements = await store.pipeline.decode(bytes, filterMask);
      bytes = await pipeline.encode(rewrite ? await rewrite.elements(elements) : elements);
      filterMask = pipeline.filterMask;
    }
    const address = await target.ctx.tx.put(target.address, bytes);
    copies[index] = { offset: record.offset, address, size: bytes.length, filterMask };
  };
  await inParallel(records.entries(), copyChunk, rewrite ? 1 : undefined);
  const copy = {
    kind: "chunked",
    chunks,
    elementSize,
    index: "btree1",
    address: undefined,
    provisional,
  } as const;
  if (copies.length === 0) return copy;
  const tree = await ChunkBtree.create(target.ctx, target.address, chunks, elementSize);
  for (const record of copies) await tree.set(record);
  return { ...copy, address: tree.address };
}

/** External files have no addresses, so their values are read as rows. */
async function* externalBlocks({ source, external }: ValuesCopy): AsyncGenerator<Uint8Array> {
  const { shape, byteLength } = source;
  if (shape.length === 0) return yield readElements(source, [], { external });
  const rowBytes = byteLength / shape[0];
  const step = blockSize(rowBytes) / rowBytes;
  for (let row = 0; row < shape[0]; row += step) {
    yield readElements(source, rowSlab(shape, row, Math.min(step, shape[0] - row)), { external });
  }
}

async function* rewritten(blocks: AsyncIterable<Uint8Array>, rewrite?: Rewrite): AsyncGenerator<Uint8Array> {
  for await (const block of blocks) yield rewrite ? rewrite.elements(block) : block;
}

async function copyValues(copy: ValuesCopy, size: number): Promise<WritableLayout> {
  const { source, target, rewrite } = copy;
  const layout = source.storage();
  if (layout.kind === "chunked") return copyChunks(copy, layout);
  if (layout.kind === "compact") {
    const data = layout.data.subarray(0, source.byteLength);
    return { kind: "compact", data: rewrite ? await rewrite.elements(data) : data };
  }
  const stored = layout.address === undefined ? undefined : contiguousBlocks(source, layout.address);
  const blocks = source.isExternal ? externalBlocks(copy) : stored;
  if (!blocks || size === 0) return { kind: "contiguous", address: undefined };
  return {
    kind: "contiguous",
    address: await target.ctx.tx.putStream(target.address, size, rewritten(blocks, rewrite)),
  };
}

/**
 * Adds the {@link STORAGE_MESSAGES} to `target`. Without `rewrite`, chunks are copied as they are stored, under
 * any filter, whose parameters are finished if they were not. Values in external files come into the copy.
 */
export async function copyDatasetStorage(
  header: ObjectHeader,
  target: ObjectHeader,
  { rewrite, external }: Pick<ValuesCopy, "rewrite" | "external"> = {},
): Promise<void> {
  const source = await StoredDataset.load(header);
  const size = product(source.shape) * (rewrite?.elementSize ?? source.datatype.size);
  const layout = await copyValues({ source, target, rewrite, external }, size);
  const { value } = source.fill;
  const fill = { ...source.fill, value: value && rewrite ? await rewrite.elements(value) : value };
  const form = { datatype: source.datatype, chunks: source.chunks ?? [] };
  const filters = source.filters.map((filter) => mendFilter(filter, form));
  for (const message of storageMessages({ fill, filters }, layout, size, target.ctx)) {
    await target.add(message);
  }
}
