// Gives the copy of a virtual dataset values of its own, with bounded memory.
import type { Rewrite } from "../datasets/copy.ts";
import { storageMessages } from "../datasets/create.ts";
import type { Fill } from "../datasets/messages/fill-value.ts";
import { FILL_TIME } from "../datasets/messages/fill-value.ts";
import type { WritableLayout } from "../datasets/messages/layout.ts";
import { readElements } from "../datasets/read-elements.ts";
import { repeated } from "../datasets/runs.ts";
import { product, type Slab, wholeSlab } from "../datasets/selection.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { ChunkBtree } from "../structures/chunk-btree.ts";
import type { ObjectHeader } from "../structures/object-header.ts";

const CHUNK_BYTES = 2 ** 20;
/** The size of variable-length values is not known until they are read. */
const HEAP_CHUNK_ELEMENTS = 1024;
const CHUNKS_PER_READ = 32;

/** Whole along the last axes, so that the values in C order are one chunk after another. */
function chunksFor(shape: readonly number[], elements: number): { chunks: number[]; axis: number } {
  const lengths = shape.map((length) => Math.max(1, length));
  const axis = lengths.findIndex((_, index) => product(lengths.slice(index + 1)) <= elements);
  const most = Math.floor(elements / product(lengths.slice(axis + 1)));
  const even = Math.ceil(lengths[axis] / Math.ceil(lengths[axis] / most));
  return {
    chunks: lengths.map((length, index) => (index < axis ? 1 : index === axis ? even : length)),
    axis,
  };
}

/** Slabs of up to `length` indices along `axis`, and of one along the axes before it. */
function* bandsOf(shape: readonly number[], axis: number, length: number, outer: Slab = []): Generator<Slab> {
  const step = outer.length < axis ? 1 : length;
  for (let start = 0; start < shape[outer.length]; start += step) {
    const slab = [...outer, { start, count: Math.min(step, shape[outer.length] - start), step: 1 }];
    if (outer.length < axis) yield* bandsOf(shape, axis, length, slab);
    else yield [...slab, ...wholeSlab(shape.slice(axis + 1))];
  }
}

async function storeChunks(
  source: StoredDataset,
  target: ObjectHeader,
  rewrite?: Rewrite,
): Promise<WritableLayout> {
  const { shape, datatype, fill } = source;
  const elementSize = rewrite?.elementSize ?? datatype.size;
  const { chunks, axis } = chunksFor(
    shape,
    rewrite ? HEAP_CHUNK_ELEMENTS : Math.ceil(CHUNK_BYTES / elementSize),
  );
  const blank = repeated(fill.value, product(chunks) * datatype.size);
  let tree: ChunkBtree | undefined;
  for (const band of source.byteLength > 0 ? bandsOf(shape, axis, chunks[axis] * CHUNKS_PER_READ) : []) {
    const values = await readElements(source, band);
    for (let index = 0; index * blank.length < values.length; index++) {
      const inside = values.subarray(index * blank.length, (index + 1) * blank.length);
      const elements = inside.length < blank.length ? Buffer.concat([inside, blank], blank.length) : inside;
      if (blank.equals(elements)) continue;
      const bytes = rewrite ? await rewrite.elements(elements) : elements;
      const offset = band.map(({ start }) => start).with(axis, band[axis].start + index * chunks[axis]);
      const address = await target.ctx.tx.put(target.address, bytes);
      tree ??= await ChunkBtree.create(target.ctx, target.address, chunks, elementSize);
      await tree.set({ offset, address, size: bytes.length, filterMask: 0 });
    }
  }
  return { kind: "chunked", chunks, elementSize, index: "btree1", address: tree?.address };
}

async function storeValues(
  source: StoredDataset,
  target: ObjectHeader,
  rewrite?: Rewrite,
): Promise<WritableLayout> {
  if (source.nullSpace) return { kind: "contiguous", address: undefined };
  if (source.shape.length > 0) return storeChunks(source, target, rewrite);
  const element = await readElements(source, []);
  return {
    kind: "contiguous",
    address: await target.ctx.tx.put(target.address, rewrite ? await rewrite.elements(element) : element),
  };
}

/** `source` comes from `withSources`, and `fill` is the copy's. Chunks that hold only the fill value are left out. */
export async function materialize(
  source: StoredDataset,
  target: ObjectHeader,
  fill: Fill,
  rewrite?: Rewrite,
): Promise<void> {
  const layout = await storeValues(source, target, rewrite);
  const size = product(source.shape) * (rewrite?.elementSize ?? source.datatype.size);
  const traits = {
    fill: { fillTime: FILL_TIME.onAllocation, defined: true, value: fill.value },
    filters: [],
  };
  for (const message of storageMessages(traits, layout, size, target.ctx)) await target.add(message);
  if (!source.nullSpace) await (await StoredDataset.load(target)).setShape(source.shape);
}
