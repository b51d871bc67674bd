// Writes a hyperslab's stored elements, in any layout.
import { invariant } from "../../errors.ts";
import type { WriteRequest } from "../../storage/storage.ts";
import { usesHeap } from "../types/datatype.ts";
import { ownFillValues, releaseElements } from "./heap-values.ts";
import { readElements } from "./read-elements.ts";
import { copyToStored, forEachRun, repeated, runsOf, slabMapping, type Source, sourceRuns } from "./runs.ts";
import { type Slab, slabSize } from "./selection.ts";
import { blankOf, type StoredDataset } from "./stored-dataset.ts";
import { INLINE_LIMIT, inlineRuns, writeChunks } from "./write-chunks.ts";

const BLOCK_BYTES = 4 * 1024 * 1024;

/** The size of the blocks in which long stretches of values are handled: a whole number of elements. */
export function blockSize(elementSize: number): number {
  return Math.max(1, Math.floor(BLOCK_BYTES / elementSize)) * elementSize;
}

/** `total` bytes of one element over and over, from one block of memory. */
export function* repeatedBlocks(element: Uint8Array | undefined, total: number): Generator<Uint8Array> {
  const block = repeated(element, Math.min(total, blockSize(element?.length ?? 1)));
  for (let done = 0; done < total; done += block.length) yield block.subarray(0, total - done);
}

/** Whether a write of this many elements goes in place. Heap ids never do: they must commit with their objects. */
export function goesInPlace(dataset: StoredDataset, count: number): boolean {
  const { layout, datatype } = dataset;
  return layout.kind === "contiguous" && count * datatype.size > INLINE_LIMIT && !usesHeap(datatype);
}

/** Gives a contiguous dataset that has no storage yet all of it, filled with one element. */
export async function allocateContiguous(
  dataset: StoredDataset,
  element = blankOf(dataset),
): Promise<number> {
  const { ctx, byteLength } = dataset;
  const address = await ctx.tx.putStream(dataset.address, byteLength, repeatedBlocks(element, byteLength));
  await dataset.setLayout({ kind: "contiguous", address });
  return address;
}

/** What an in-place write of the contiguous data at `address` comes to. */
export function inPlaceRequests(
  { shape, datatype }: StoredDataset,
  address: number,
  slab: Slab,
  { bytes, broadcast }: Source,
): WriteRequest[] {
  const runs = runsOf(slabMapping(slab, shape, datatype.size));
  const blocks = broadcast ? [...repeatedBlocks(bytes, runs.length)] : undefined;
  const requests: WriteRequest[] = [];
  forEachRun(runs, (storedAt, memoryAt) => {
    for (const block of blocks ?? [bytes.subarray(memoryAt, memoryAt + runs.length)]) {
      requests.push({ address: address + storedAt, bytes: block });
      storedAt += block.length;
    }
  });
  return requests;
}

async function writeFirstValues(dataset: StoredDataset, slab: Slab, source: Source): Promise<void> {
  const { shape, datatype, byteLength } = dataset;
  const isAll = slabSize(slab) * datatype.size === byteLength;
  if (isAll && source.broadcast) {
    await allocateContiguous(dataset, source.bytes);
    return;
  }
  let all = source.bytes;
  if (!isAll) {
    const { runs, memory } = sourceRuns(slabMapping(slab, shape, datatype.size), source);
    if (byteLength > INLINE_LIMIT && !usesHeap(datatype)) {
      return inlineRuns(dataset, await allocateContiguous(dataset), runs, memory);
    }
    all = repeated(blankOf(dataset), byteLength);
    copyToStored(runs, all, memory);
    await ownFillValues(dataset, all);
  }
  await dataset.setLayout({ kind: "contiguous", address: await dataset.ctx.tx.put(dataset.address, all) });
}

/** All of it happens in the transaction. A slab that was just added to the extent holds no settled values. */
export async function writeElements(
  dataset: StoredDataset,
  slab: Slab,
  source: Source,
  { added = false } = {},
): Promise<void> {
  const { ctx, shape, datatype } = dataset;
  const layout = dataset.storage();
  dataset.assertEditable();
  if (slabSize(slab) === 0) return;
  if (usesHeap(datatype)) {
    invariant(!source.broadcast, "values in the heap are never broadcast as bytes");
    // Past the extent there are such values only where they were made from a fill value.
    if (!added || dataset.fill.value) await releaseElements(dataset, await readElements(dataset, slab));
  }
  if (layout.kind === "chunked") {
    const changed = await writeChunks(dataset, layout, slab, source);
    if (changed && !added) ctx.tx.touch(dataset.guard);
    return;
  }
  if (layout.kind === "contiguous" && layout.address === undefined)
    return writeFirstValues(dataset, slab, source);
  const { runs, memory } = sourceRuns(slabMapping(slab, shape, datatype.size), source);
  if (layout.kind === "compact") {
    const data = Buffer.from(layout.data);
    copyToStored(runs, data, memory);
    await dataset.setLayout({ kind: "compact", data });
  } else if (layout.address !== undefined) {
    inlineRuns(dataset, layout.address, runs, memory);
    ctx.tx.touch(dataset.guard);
  }
}
