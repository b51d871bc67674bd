// Stores a dataset's values in new chunks and under new filters, with bounded memory.
import { chunkNumber, chunkOffset, piecesOf } from "../datasets/chunk-grid.ts";
import { ChunkStore } from "../datasets/chunk-store.ts";
import type { Rewrite } from "../datasets/copy.ts";
import { storageMessages } from "../datasets/create.ts";
import type { ExternalAccess } from "../datasets/external-files.ts";
import type { Filter } from "../datasets/filters/codec.ts";
import { Pipeline } from "../datasets/filters/pipeline.ts";
import { type Fill, FILL_TIME } from "../datasets/messages/fill-value.ts";
import { inParallel } from "../datasets/parallel.ts";
import { readElements } from "../datasets/read-elements.ts";
import { copyToStored, repeated, runsOf } from "../datasets/runs.ts";
import { product, type Slab } from "../datasets/selection.ts";
import { blankOf, type StoredDataset } from "../datasets/stored-dataset.ts";
import { ChunkBtree, type ChunkRecord } from "../structures/chunk-btree.ts";
import type { ObjectHeader } from "../structures/object-header.ts";

/** The values are read in tiles, each of which is a whole number of new chunks. */
const TILE = { leastBytes: 8 * 2 ** 20, mostBytes: 128 * 2 ** 20, mostChunks: 2 ** 16 };

export interface Rechunking {
  readonly source: StoredDataset;
  readonly target: ObjectHeader;
  readonly chunks: readonly number[];
  readonly filters: readonly Filter[];
  /** The copy's. */
  readonly fill: Fill;
  readonly threads: boolean;
  readonly rewrite?: Rewrite;
  readonly external?: ExternalAccess;
}

/** A tile covers an old chunk where memory allows, so that few of those are decoded twice. */
function tileFor({ shape, datatype, chunks: old }: StoredDataset, chunks: readonly number[]): number[] {
  const most = chunks.map((length, axis) => Math.ceil(shape[axis] / length));
  const counts = chunks.map((length, axis) => Math.min(most[axis], Math.ceil((old?.[axis] ?? 1) / length)));
  const bytes = (): number => product(counts) * product(chunks) * datatype.size;
  for (let axis = chunks.length - 1; axis >= 0; axis--) {
    while (bytes() < TILE.leastBytes && counts[axis] < most[axis])
      counts[axis] = Math.min(2 * counts[axis], most[axis]);
  }
  while ((bytes() > TILE.mostBytes || product(counts) > TILE.mostChunks) && product(counts) > 1) {
    const axis = counts.findIndex((count) => count > 1);
    counts[axis] = Math.ceil(counts[axis] / 2);
  }
  return counts.map((count, axis) => count * chunks[axis]);
}

function slabAt(offset: readonly number[], size: readonly number[], shape: readonly number[]): Slab {
  return offset.map((start, axis) => ({ start, count: Math.min(size[axis], shape[axis] - start), step: 1 }));
}

/** In C order. Those that hold no stored value are left out, so a sparse dataset takes no longer than its data. */
async function* tilesOf(source: StoredDataset, tile: readonly number[]): AsyncGenerator<Slab> {
  const { shape, layout } = source;
  const numbered = (number: number): Slab => slabAt(chunkOffset(number, tile, shape), tile, shape);
  if (layout.kind === "chunked") {
    const store = await ChunkStore.open(source, layout);
    const numbers = new Set<number>();
    for (const { offset } of await store.all()) {
      if (!store.isInside(offset)) continue;
      for (const piece of piecesOf(slabAt(offset, layout.chunks, shape), tile, 1))
        numbers.add(chunkNumber(piece.offset, tile, shape));
    }
    for (const number of Float64Array.from(numbers).sort()) yield numbered(number);
  } else if (layout.kind !== "contiguous" || layout.address !== undefined || source.isExternal) {
    const count = product(shape.map((length, axis) => Math.ceil(length / tile[axis])));
    for (let number = 0; number < count; number++) yield numbered(number);
  }
}

/** Gives the address of the chunks' index, if there are any. */
async function storeChunks(job: Rechunking, elementSize: number): Promise<number | undefined> {
  const { source, target, chunks, fill, rewrite, external } = job;
  const { size } = source.datatype;
  const pipeline = new Pipeline(job.filters, product(chunks) * elementSize, job.threads);
  const blank = repeated(
    source.layout.kind === "virtual" ? source.fill.value : blankOf(source),
    product(chunks) * size,
  );
  // Otherwise libhdf5 gives no certain values for a chunk that is missing.
  const skipsBlanks = fill.defined && fill.fillTime !== FILL_TIME.never;
  let tree: ChunkBtree | undefined;
  for await (const slab of tilesOf(source, tileFor(source, chunks))) {
    const values = await readElements(source, slab, { external });
    const pieces = [...piecesOf(slab, chunks, size)];
    const records: (ChunkRecord | undefined)[] = [];
    const store = async (index: number): Promise<void> => {
      const elements = Buffer.from(blank);
      copyToStored(runsOf(pieces[index]), elements, values);
      if (skipsBlanks && blank.equals(elements)) return;
      const bytes = await pipeline.encode(rewrite ? await rewrite.elements(elements) : elements);
      const address = await target.ctx.tx.put(target.address, bytes);
      records[index] = {
        offset: pieces[index].offset,
        address,
        size: bytes.length,
        filterMask: pipeline.filterMask,
      };
    };
    await inParallel(pieces.keys(), store, rewrite ? 1 : undefined);
    for (const record of records) {
      if (!record) continue;
      tree ??= await ChunkBtree.create(target.ctx, target.address, chunks, elementSize);
      await tree.set(record);
    }
  }
  return tree?.address;
}

/** Adds the messages of its storage to `target`. Chunks that hold only the fill value are left out. */
export async function rechunk(job: Rechunking): Promise<void> {
  const { source, target, chunks, filters, rewrite } = job;
  const elementSize = rewrite?.elementSize ?? source.datatype.size;
  const address = source.byteLength > 0 ? await storeChunks(job, elementSize) : undefined;
  const layout = { kind: "chunked", chunks, elementSize, index: "btree1", address } as const;
  const traits = { fill: { ...job.fill, allocatesEarly: false }, filters };
  for (const message of storageMessages(traits, layout, product(source.shape) * elementSize, target.ctx))
    await target.add(message);
}
