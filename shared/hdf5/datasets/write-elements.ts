// Writes a hyperslab's stored elements, in any layout.
import { invariant } from "../../errors.ts";
import { usesHeap } from "../types/datatype.ts";
import { ownFillValues, releaseElements } from "./heap-values.ts";
import { overwrite } from "./overwrite.ts";
import { fitChunks } from "./provisional-chunks.ts";
import { readElements } from "./read-elements.ts";
import { copyToStored, repeated, repeatedBlocks, slabMapping, type Source, sourceRuns } from "./runs.ts";
import { type Slab, slabSize } from "./selection.ts";
import { blankOf, type StoredDataset } from "./stored-dataset.ts";
import { INLINE_LIMIT, writeChunks } from "./write-chunks.ts";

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

async function writeFirstValues(dataset: StoredDataset, slab: Slab, source: Source): Promise<void> {
  const { shape, datatype, byteLength } = dataset;
  const isAll = slabSize(slab) * datatype.size === byteLength;
  if (isAll && source.broadcast) {
    await allocateContiguous(dataset, source.bytes);
    return;
  }
  let all = source.bytes;
  if (!isAll) {
    if (byteLength > INLINE_LIMIT && !usesHeap(datatype))
      return overwrite(dataset, await allocateContiguous(dataset), slab, source);
    const { runs, memory } = sourceRuns(slabMapping(slab, shape, datatype.size), source);
    all = repeated(blankOf(dataset), byteLength);
    copyToStored(runs, all, memory);
    await ownFillValues(dataset, all);
  }
  await dataset.setLayout({ kind: "contiguous", address: await dataset.ctx.tx.put(dataset.address, all) });
}

/**
 * All of it happens in the transaction. A slab that was just `added` to the extent holds no settled values. With
 * `released`, the caller gives back the heap space of the values that it replaces.
 */
export async function writeElements(
  dataset: StoredDataset,
  slab: Slab,
  source: Source,
  { added = false, released = false } = {},
): Promise<void> {
  const { ctx, shape, datatype } = dataset;
  const layout = dataset.storage();
  dataset.assertEditable();
  if (slabSize(slab) === 0) return;
  if (usesHeap(datatype) && !released) {
    invariant(!source.broadcast, "values in the heap are never broadcast as bytes");
    // Past the extent there are such values only where they were made from a fill value.
    if (!added || dataset.fill.value) await releaseElements(dataset, await readElements(dataset, slab));
  }
  if (layout.kind === "chunked") {
    const changed = await writeChunks(dataset, await fitChunks(dataset, layout, slab), slab, source);
    if (changed && !added) ctx.tx.touch(dataset.guard);
    return;
  }
  if (layout.kind === "contiguous" && layout.address === undefined)
    return writeFirstValues(dataset, slab, source);
  if (layout.kind === "compact") {
    const { runs, memory } = sourceRuns(slabMapping(slab, shape, datatype.size), source);
    const data = Buffer.from(layout.data);
    copyToStored(runs, data, memory);
    await dataset.setLayout({ kind: "compact", data });
  } else if (layout.address !== undefined) {
    await overwrite(dataset, layout.address, slab, source);
    ctx.tx.touch(dataset.guard);
  }
}
