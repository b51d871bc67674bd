// A chunked dataset's chunks, as whole things: finding, loading, replacing and removing them.
import type { Staged } from "../../transactions/transaction.ts";
import { corrupt } from "../bytes/fields.ts";
import { ChunkBtree, type ChunkRecord } from "../structures/chunk-btree.ts";
import { chunkNumber, clippedChunk } from "./chunk-grid.ts";
import { type Pipeline, UNFILTERED } from "./filters/pipeline.ts";
import { type ChunkIndex, openChunkIndex } from "./indexes/chunk-index.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import { sameNumbers } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";

/** A chunk's stored bytes, which may have been written to the file ahead of the transaction. */
export type ChunkData = Uint8Array | Staged;

/** A scan of the B-tree is cheaper than look-ups while it meets at most this many chunks for each one wanted. */
const SCAN_FACTOR = 4;

export class ChunkStore {
  readonly dataset: StoredDataset;
  readonly pipeline: Pipeline;
  readonly chunks: readonly number[];
  #layout: ChunkedLayout;
  #index: ChunkIndex;

  private constructor(dataset: StoredDataset, layout: ChunkedLayout, index: ChunkIndex) {
    this.dataset = dataset;
    this.pipeline = dataset.description.pipeline;
    this.chunks = layout.chunks;
    this.#layout = layout;
    this.#index = index;
  }

  static async open(dataset: StoredDataset, layout: ChunkedLayout): Promise<ChunkStore> {
    const { header, maxShape, description } = dataset;
    const { chunkBytes } = description.pipeline;
    return new ChunkStore(dataset, layout, await openChunkIndex({ header, layout, maxShape, chunkBytes }));
  }

  /** Any other kind of index is turned into a version 1 B-tree first. */
  static async edit(dataset: StoredDataset, layout: ChunkedLayout): Promise<ChunkStore> {
    const store = await ChunkStore.open(dataset, layout);
    if (layout.index !== "btree1") await store.#convert();
    return store;
  }

  get index(): Pick<ChunkIndex, "extents"> {
    return this.#index;
  }

  async all(): Promise<ChunkRecord[]> {
    return (await this.#index.range()).map((record) => this.#checked(record));
  }

  /** Includes at least the chunks that reach `row` or beyond. */
  async from(row: number): Promise<ChunkRecord[]> {
    if (!(this.#index instanceof ChunkBtree)) return this.all();
    const first = this.chunks.map((length, axis) => (axis === 0 ? row - (row % length) : 0));
    return (await this.#index.range(first)).map((record) => this.#checked(record));
  }

  /** The offsets are in C order. */
  async find(offsets: readonly (readonly number[])[]): Promise<(ChunkRecord | undefined)[]> {
    await this.dataset.ctx.tx.giveWay();
    const index = this.#index;
    const numberOf = (offset: readonly number[]): number =>
      chunkNumber(offset, this.chunks, this.dataset.shape);
    let found: (ChunkRecord | undefined)[] = [];
    const [first, last] = [offsets[0], offsets[offsets.length - 1]];
    const dense = offsets.length > 2 && numberOf(last) - numberOf(first) < SCAN_FACTOR * offsets.length;
    if (dense && index instanceof ChunkBtree) {
      const records = (await index.range(first, last)).filter(({ offset }) => this.isInside(offset));
      const byNumber = new Map(records.map((record) => [numberOf(record.offset), record]));
      found = offsets.map((offset) => byNumber.get(numberOf(offset)));
    } else {
      for (const offset of offsets) found.push(await index.get(offset));
    }
    return found.map((record) => record && this.#checked(record));
  }

  isInside(offset: readonly number[]): boolean {
    return offset.every((start, axis) => start < this.dataset.shape[axis]);
  }

  /** Whether an append could add rows to this chunk. */
  isGrowing(offset: readonly number[]): boolean {
    const { shape, maxShape } = this.dataset;
    return offset[0] + this.chunks[0] > shape[0] && maxShape[0] !== shape[0];
  }

  async readStored({ address, size }: ChunkRecord): Promise<Uint8Array> {
    const into = Buffer.allocUnsafeSlow(size);
    await this.dataset.ctx.tx.readData(this.dataset.address, [{ address, into }]);
    return into;
  }

  /** The chunk's elements, in memory of the caller's own. */
  async load(record: ChunkRecord): Promise<Uint8Array> {
    return this.pipeline.decode(await this.readStored(record), record.filterMask);
  }

  /** Writes a chunk to fresh space. It takes effect with `set`. */
  async put(
    offset: readonly number[],
    data: ChunkData,
    filterMask = this.pipeline.filterMask,
  ): Promise<ChunkRecord> {
    const size = (data instanceof Uint8Array ? data : data.bytes).length;
    return { offset, size, filterMask, address: await this.dataset.ctx.tx.put(this.dataset.address, data) };
  }

  /** Frees the chunk that it replaces, and tells whether there was one. Calls must not overlap. */
  async set(record: ChunkRecord): Promise<boolean> {
    await this.dataset.ctx.tx.giveWay();
    const replaced = await (await this.#tree()).set(record);
    if (replaced) this.free(replaced);
    return replaced !== undefined;
  }

  async remove(record: ChunkRecord): Promise<void> {
    await this.dataset.ctx.tx.giveWay();
    await (await this.#tree()).remove(record.offset);
    this.free(record);
  }

  free({ address, size }: Pick<ChunkRecord, "address" | "size">): void {
    const { ctx, address: object } = this.dataset;
    ctx.tx.free(object, address, size);
    ctx.rewrites?.noteFreed(ctx.tx, object, size);
  }

  /** Moves the nodes of the index that `wanted` picks to fresh space. */
  async moveNodes(wanted: (address: number) => boolean): Promise<void> {
    const address = await (await this.#tree()).moveNodes(wanted);
    if (address === this.#layout.address) return;
    const { dataset, chunks } = this;
    this.#index = new ChunkBtree(dataset.ctx, dataset.address, address, chunks, this.#layout.elementSize);
    await dataset.setLayout((this.#layout = { ...this.#layout, address }));
  }

  async #tree(): Promise<ChunkBtree> {
    if (this.#index instanceof ChunkBtree) return this.#index;
    const { dataset, chunks } = this;
    const { elementSize, provisional } = this.#layout;
    const tree = await ChunkBtree.create(dataset.ctx, dataset.address, chunks, elementSize);
    this.#index = tree;
    this.#layout = {
      kind: "chunked",
      chunks,
      elementSize,
      index: "btree1",
      address: tree.address,
      provisional,
    };
    await dataset.setLayout(this.#layout);
    return tree;
  }

  async #convert(): Promise<void> {
    const { dataset, pipeline } = this;
    const records = await this.all();
    for (const extent of await this.#index.extents()) this.free(extent);
    const tree = await this.#tree();
    for (const record of records) {
      if (!this.isInside(record.offset)) this.free(record);
      else if (record.filterMask !== UNFILTERED) await tree.set(record);
      else {
        // A mask would say the same, but libhdf5 keeps it when it rewrites the chunk at the same size.
        await tree.set(await this.put(record.offset, await pipeline.encode(await this.load(record))));
        this.free(record);
        dataset.ctx.tx.touch(dataset.guard);
      }
    }
  }

  /** Bounds the size, and gives an edge chunk that the layout exempts from filters the mask that says so. */
  #checked(record: ChunkRecord): ChunkRecord {
    const { chunks, pipeline } = this;
    const filtered = pipeline.filters.length > 0;
    const least = filtered ? 1 : pipeline.chunkBytes;
    if (record.size < least || record.size > pipeline.maxStoredBytes) {
      throw corrupt(`the chunk at [${record.offset.join(", ")}]`, `has the impossible size ${record.size}`);
    }
    const exempt =
      filtered &&
      this.#layout.unfilteredEdges &&
      !sameNumbers(clippedChunk(record.offset, chunks, this.dataset.shape), chunks);
    return exempt ? { ...record, filterMask: UNFILTERED } : record;
  }
}
