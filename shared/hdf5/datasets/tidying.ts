// The steps by which an engine makes a file small again after rewrites. None of them changes a value.
import type { Extent } from "../context.ts";
import type { Rewritten } from "../rewrites.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { ChunkStore } from "./chunk-store.ts";
import { OpenChunks } from "./open-chunk.ts";
import { StoredDataset } from "./stored-dataset.ts";

/** A chunk is moved through memory. */
const MAX_MOVED_BYTES = 64 * 2 ** 20;

/** A chunk, or without an offset a node of the chunk index. */
export interface Movable extends Extent {
  readonly offset?: readonly number[];
}

/** Undefined if the dataset may have been deleted since. */
export async function findRewritten(
  ctx: HeapContext,
  { address, position }: Rewritten,
  threads: boolean,
): Promise<ChunkStore | undefined> {
  if ((await ctx.tx.liveness(address, position)) !== "live") return undefined;
  const dataset = await StoredDataset.load(await ObjectHeader.load(ctx, address), undefined, threads);
  const layout = dataset.storage();
  return layout.kind === "chunked" && layout.index === "btree1"
    ? ChunkStore.open(dataset, layout)
    : undefined;
}

export async function compressIfOpen(store: ChunkStore, offset: readonly number[]): Promise<void> {
  const { dataset, pipeline } = store;
  const [record] = await store.find([offset]);
  if (!record || !(await OpenChunks.of(pipeline, dataset.datatype.size)?.isOpen(dataset, record))) return;
  await store.set(await store.put(offset, await pipeline.encode(await store.load(record))));
  dataset.ctx.tx.touch(dataset.guard);
}

/** What of the dataset can be moved, and reaches past that address. */
export async function movablesPast(store: ChunkStore, limit: number): Promise<Movable[]> {
  const all: Movable[] = [...(await store.index.extents()), ...(await store.all())];
  return all.filter(({ address, size }) => address + size > limit && size <= MAX_MOVED_BYTES);
}

/** Moves those that still lie where they did to fresh space. `prepare` is called just before each takes its own. */
export async function move<T extends Movable>(
  store: ChunkStore,
  movables: readonly T[],
  prepare: (movable: T) => void,
): Promise<void> {
  const nodes = new Map<number, T>();
  for (const movable of movables) {
    const { offset, address, size } = movable;
    if (!offset) nodes.set(address, movable);
    const record = offset && (await store.find([offset]))[0];
    if (record?.address !== address || record.size !== size) continue;
    const bytes = await store.readStored(record);
    prepare(movable);
    await store.set(await store.put(record.offset, bytes, record.filterMask));
  }
  if (nodes.size > 0) {
    await store.moveNodes((address) => {
      const node = nodes.get(address);
      if (node) prepare(node);
      return node !== undefined;
    });
  }
  store.dataset.ctx.tx.touch(store.dataset.guard);
}
