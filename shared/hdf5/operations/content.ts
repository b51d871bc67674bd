// Values on their way into a dataset: whole chunks that their writer has stored already, and slabs of elements.
import { H5CoordError } from "../../errors.ts";
import type { WireContent } from "../../protocol/operations.ts";
import { INLINE_BYTES } from "../../transactions/staging.ts";
import { ChunkStore } from "../datasets/chunk-store.ts";
import { MAX_REDIRECTS, redirectRuns } from "../datasets/overwrite.ts";
import { settleAsTheyAre } from "../datasets/provisional-chunks.ts";
import { runsOf, slabMapping } from "../datasets/runs.ts";
import { product, showShape, type Slab, slabSize } from "../datasets/selection.ts";
import type { StoredDataset } from "../datasets/stored-dataset.ts";
import { allocateContiguous, writeElements } from "../datasets/write-elements.ts";
import { storeValues } from "../types/addresses.ts";
import { usesHeap } from "../types/datatype.ts";
import { hold, takeHeld } from "./held-elements.ts";
import type { Payload } from "./operation.ts";

export function slabToWire(slab: Slab): number[] {
  return slab.flatMap(({ start, count, step }) => [start, count, step]);
}

/** `origin` is added to its row numbers. */
export function parseSlab(numbers: readonly number[], shape: readonly number[], origin = 0): Slab {
  if (numbers.length !== 3 * shape.length) {
    throw new H5CoordError(
      "PROTOCOL",
      `A slab of a dataset of shape ${showShape(shape)} has ${3 * shape.length} numbers`,
    );
  }
  return shape.map((length, axis) => {
    const start = numbers[3 * axis] + (axis === 0 ? origin : 0);
    const [count, step] = [numbers[3 * axis + 1], numbers[3 * axis + 2]];
    if (count < 1 || step < 1) throw new H5CoordError("PROTOCOL", "A slab's counts and steps are 1 or more");
    if (start + (count - 1) * step < length) return { start, count, step: count > 1 ? step : 1 };
    throw pastTheShape(shape);
  });
}

function pastTheShape(shape: readonly number[]): H5CoordError {
  return new H5CoordError("OUT_OF_BOUNDS", `The selection reaches past the shape ${showShape(shape)}`);
}

function misfit(what: string): H5CoordError {
  return new H5CoordError("PROTOCOL", `${what} does not fit the dataset`);
}

async function placeChunks(
  payload: Payload,
  dataset: StoredDataset,
  chunks: WireContent["chunks"],
  origin: number,
): Promise<void> {
  const layout = dataset.storage();
  if (layout.kind !== "chunked") throw misfit("A chunk");
  const store = await ChunkStore.edit(dataset, await settleAsTheyAre(dataset, layout));
  const { filters, chunkBytes, maxStoredBytes } = store.pipeline;
  const allSkipped = 2 ** filters.length - 1;
  for (const chunk of chunks) {
    const { offset: given, filterMask } =
      "offset" in chunk ? chunk : { offset: chunk, filterMask: store.pipeline.filterMask };
    const offset = given.map((start, axis) => (axis === 0 ? start + origin : start));
    const { address, size } = await payload.piece(dataset.address);
    const onGrid =
      offset.length === layout.chunks.length && offset.every((at, axis) => at % layout.chunks[axis] === 0);
    const fits =
      filterMask === allSkipped ? size === chunkBytes : filterMask < allSkipped && size <= maxStoredBytes;
    if (!onGrid || !fits) throw misfit(`A chunk of ${size} bytes at ${showShape(offset)}`);
    if (!store.isInside(offset)) throw pastTheShape(dataset.shape);
    if (await store.set({ offset, size, filterMask, address })) dataset.ctx.tx.touch(dataset.guard);
  }
}

/** The piece has the slab's values, packed. */
async function placeBlock(payload: Payload, dataset: StoredDataset, slab: Slab): Promise<void> {
  const { ctx, shape, datatype } = dataset;
  const layout = dataset.storage();
  const { address, size } = await payload.piece(dataset.address);
  const wrong = (): H5CoordError => misfit(`A block of ${size} bytes`);
  if (layout.kind !== "contiguous" || size !== slabSize(slab) * datatype.size) throw wrong();
  if (layout.address === undefined && size === dataset.byteLength)
    return dataset.setLayout({ kind: "contiguous", address });
  const runs = runsOf(slabMapping(slab, shape, datatype.size));
  // A smaller piece may have come inline, and then it is not in the file.
  if (size <= INLINE_BYTES || product(runs.counts) > MAX_REDIRECTS) throw wrong();
  redirectRuns(dataset, layout.address ?? (await allocateContiguous(dataset)), runs, address);
  ctx.tx.touch(dataset.guard);
}

/** Rows that were just `added` held no values before. */
export async function storeContent(
  payload: Payload,
  dataset: StoredDataset,
  { blocks, chunks, slabs, held = 0, hold: toHold }: WireContent,
  { origin, added }: { origin: number; added: boolean },
): Promise<void> {
  const { ctx, datatype } = dataset;
  dataset.assertEditable();
  if ((blocks.length > 0 || chunks.length > 0) && usesHeap(datatype)) throw misfit("Stored data");
  for (const numbers of blocks) await placeBlock(payload, dataset, parseSlab(numbers, dataset.shape));
  if (chunks.length > 0) await placeChunks(payload, dataset, chunks, origin);
  if (toHold !== undefined) hold(dataset, held, payload.elements(datatype, toHold).bytes);
  for (const numbers of slabs) {
    const slab = parseSlab(numbers, dataset.shape, origin);
    if (held > 0 && (slabs.length > 1 || held >= slabSize(slab))) throw misfit("What was held");
    const own = await storeValues(ctx, payload.elements(datatype, slabSize(slab) - held));
    const bytes = held > 0 ? Buffer.concat([...takeHeld(dataset, held), own]) : own;
    await writeElements(dataset, slab, { bytes }, { added });
  }
}
