// Reads and writes a scattered selection, or some fields of any selection, box by box.
import { H5CoordError } from "../../../errors.ts";
import { OPERATION_LIMITS } from "../../../limits.ts";
import { releaseValues, type Unstored } from "../../types/addresses.ts";
import { usesHeap } from "../../types/datatype.ts";
import { allocateElements } from "../allocate-elements.ts";
import { countPieces } from "../chunk-grid.ts";
import { assertFits, type Shaped } from "../fit.ts";
import { ownFillValues } from "../heap-values.ts";
import { inParallel } from "../parallel.ts";
import { readElements, type ReadSettings } from "../read-elements.ts";
import { copyRun, type Source } from "../runs.ts";
import { product, slabSize } from "../selection.ts";
import type { StoredDataset } from "../stored-dataset.ts";
import { writeElements } from "../write-elements.ts";
import { isLone, storedSource } from "../write-selection.ts";
import { type Box, boxesOf, forEachSelectedRun, placesOf } from "./boxes.ts";
import type { Scatter } from "./factors.ts";
import type { Projection } from "./fields.ts";

type Copy = (inElements: number, inValues: number, bytes: number) => void;

/** Visits the bytes that a box's elements and the caller's values have in common. */
function forEachPart(
  box: Box,
  elementSize: number,
  { type, parts }: Projection,
  isBroadcast: boolean,
  copy: Copy,
): void {
  const valueSize = isBroadcast ? 0 : type.size;
  if (!parts && !isBroadcast) {
    forEachSelectedRun(box, (inBox, inValues, length) =>
      copy(inBox * valueSize, inValues * valueSize, length * valueSize),
    );
    return;
  }
  for (const { inValue, inElement, size } of parts ?? [{ inValue: 0, inElement: 0, size: elementSize }]) {
    forEachSelectedRun(box, (inBox, inValues, length) => {
      for (let at = 0; at < length; at++)
        copy((inBox + at) * elementSize + inElement, (inValues + at) * valueSize + inValue, size);
    });
  }
}

function gather(box: Box, elements: Uint8Array, projection: Projection, into: Uint8Array): void {
  const elementSize = elements.length / slabSize(box.slab);
  forEachPart(box, elementSize, projection, false, (from, to, bytes) =>
    copyRun(elements, from, into, to, bytes),
  );
}

/** Gives the values packed in the selection's order. */
export async function readScattered(
  dataset: StoredDataset,
  { factors, shape }: Scatter,
  projection: Projection,
  { external }: ReadSettings = {},
): Promise<Uint8Array> {
  const values = allocateElements(product(shape) * projection.type.size);
  if (values.length === 0) return values;
  await inParallel(boxesOf(dataset, factors, "read"), async (box) => {
    await dataset.ctx.tx.giveWay();
    gather(box, await readElements(dataset, box.slab, { external }), projection, values);
  });
  return values;
}

/** Entries that name the same element always share a box. */
function assertDistinct({ factors, slab }: Box): void {
  for (const factor of factors) {
    const places = "rank" in factor ? placesOf(factor, slab) : new Float64Array(0);
    if (places.every((place, at) => at === 0 || place > places[at - 1])) continue;
    if (places.sort().some((place, at) => at > 0 && place === places[at - 1]))
      throw new H5CoordError("INVALID_ARGUMENT", "A write may name each element only once");
  }
}

/** `replaced` takes the values that were there, where those have parts in the heap. */
async function writeBox(
  dataset: StoredDataset,
  box: Box,
  projection: Projection,
  source: Source,
  replaced: Uint8Array | undefined,
): Promise<void> {
  const { size } = dataset.datatype;
  const { slab, count } = box;
  assertDistinct(box);
  const isAllNew = count === slabSize(slab) && !projection.parts && !replaced;
  const elements = isAllNew ? allocateElements(count * size) : await readElements(dataset, slab);
  if (!isAllNew) await ownFillValues(dataset, elements);
  if (replaced) gather(box, elements, projection, replaced);
  forEachPart(box, size, projection, source.broadcast === true, (to, from, bytes) =>
    copyRun(source.bytes, from, elements, to, bytes),
  );
  await writeElements(dataset, slab, { bytes: elements }, { released: true });
}

export async function writeScattered(
  dataset: StoredDataset,
  { factors, shape }: Scatter,
  projection: Projection,
  values: Unstored & Shaped,
): Promise<void> {
  const { ctx } = dataset;
  const { type } = projection;
  const count = product(shape);
  if (!isLone(values)) assertFits(values, shape);
  dataset.storage();
  dataset.assertEditable();
  if (count === 0) return;
  const source = await storedSource({ ctx, datatype: type }, values, count);
  const replaced = usesHeap(type) ? allocateElements(count * type.size) : undefined;
  let chunksLeft: number = OPERATION_LIMITS.writtenChunks;
  for (const box of boxesOf(dataset, factors, "write")) {
    if (dataset.chunks && (chunksLeft -= countPieces(box.slab, dataset.chunks)) < 0) {
      const message = `One call may write ${OPERATION_LIMITS.writtenChunks} chunks. Write in parts, or use larger chunks.`;
      throw new H5CoordError("LIMIT_EXCEEDED", message);
    }
    await ctx.tx.giveWay();
    await writeBox(dataset, box, projection, source, replaced);
  }
  if (replaced) await releaseValues(ctx, type, replaced);
}
