// A user's `write`: which way the values take to the file.
import { H5CoordError, hasCode } from "../../../shared/errors.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { LoneErrand } from "../../blocks/interface.ts";
import { type Binding, eitherWay } from "../api/binding.ts";
import { usesHeap } from "../types/datatype.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { type Prepared, storeValues } from "../types/values.ts";
import type { Access } from "./access.ts";
import { offerChunks } from "./chunk-errands.ts";
import { type Expectation, isWorthStaging, withEarlyChunks } from "./early-chunks.ts";
import { assertFits } from "./fit.ts";
import { repeated, type Source } from "./runs.ts";
import { type Hyperslab, resolveSelection, type Selection, slabSize } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";
import type { EarlyChunks } from "./write-chunks.ts";
import { allocateContiguous, goesInPlace, inPlaceRequests, writeElements } from "./write-elements.ts";

/** Each copy of a variable-length value takes a heap object, and all must fit one commit. */
const MAX_HEAP_COPIES = 2 ** 20;

function isLone(values: Prepared): boolean {
  return values.shape.length === 0;
}

function locate(selection: Selection, values: Prepared, extent: readonly number[]): Hyperslab {
  const { slab, shape } = resolveSelection(selection, extent);
  if (!isLone(values)) assertFits(values, shape);
  return slab;
}

/** Undefined where the shape has changed since the handle last saw it, or the call is wrong. */
function expectation(
  selection: Selection,
  values: Prepared,
  shape: readonly number[],
): Expectation | undefined {
  try {
    return { slab: locate(selection, values, shape), shape };
  } catch (error) {
    if (hasCode(error, "OUT_OF_BOUNDS", "SHAPE_MISMATCH")) return undefined;
    throw error;
  }
}

async function storedSource(
  { ctx, datatype }: StoredDataset,
  values: Prepared,
  count: number,
): Promise<Source> {
  if (!isLone(values) || count === 1) return { bytes: await storeValues(ctx, values) };
  if (!usesHeap(datatype)) return { bytes: values.bytes, broadcast: true };
  if (count > MAX_HEAP_COPIES) {
    const message = `One call stores a variable-length value at most ${MAX_HEAP_COPIES} times. Write in slices.`;
    throw new H5CoordError("LIMIT_EXCEEDED", message);
  }
  const pending = Array.from({ length: count }, (_, index) =>
    values.pending.map((object) => ({ ...object, at: index * datatype.size + object.at })),
  ).flat();
  return { bytes: await storeValues(ctx, { bytes: repeated(values.bytes, count * datatype.size), pending }) };
}

async function writeInPlace(
  access: Access,
  selection: Selection,
  values: Prepared,
  options?: WaitOptions,
): Promise<void> {
  const source = { bytes: values.bytes, broadcast: isLone(values) };
  await access.binding.writeInPlace(
    (ctx) =>
      access.run(ctx, async (dataset) => {
        const layout = dataset.storage();
        if (layout.kind !== "contiguous" || layout.address === undefined) {
          throw new H5CoordError(
            "NOT_FOUND",
            "The dataset has been replaced by a different one. Get it again.",
          );
        }
        return inPlaceRequests(dataset, layout.address, locate(selection, values, dataset.shape), source);
      }),
    options,
  );
}

/** Gives false where the values must go in place. */
async function writeAtomically(
  binding: Binding,
  dataset: StoredDataset,
  selection: Selection,
  values: Prepared,
  early?: EarlyChunks,
): Promise<boolean> {
  const slab = locate(selection, values, dataset.shape);
  const count = slabSize(slab);
  const layout = dataset.storage();
  dataset.assertEditable();
  if (layout.kind === "contiguous" && goesInPlace(dataset, count)) {
    if (layout.address !== undefined) return false;
    // The first values of all go to fresh space, and so can be atomic.
    if (count * dataset.datatype.size < dataset.byteLength) {
      if (!binding.inTransaction) await allocateContiguous(dataset);
      return false;
    }
  }
  if (count > 0) await writeElements(dataset, slab, await storedSource(dataset, values, count), { early });
  return true;
}

export async function write(
  access: Access,
  selection: Selection,
  values: Prepared,
  options?: WaitOptions,
): Promise<void> {
  const { binding, description } = access;
  let expected: Expectation | undefined;
  if (description.chunks && (isLone(values) || isWorthStaging(description, values.count))) {
    expected = expectation(selection, values, access.lastShape);
    if (!expected && !isLone(values)) {
      expected = await access.view(
        async ({ shape }) => ({ slab: locate(selection, values, shape), shape }),
        options,
      );
    }
  }
  const ahead = { bytes: values.bytes, broadcast: isLone(values) };
  const done = await withEarlyChunks(binding, description, expected, ahead, (early) => {
    const here = (ctx: HeapContext): Promise<boolean> =>
      access.run(ctx, (dataset) => writeAtomically(binding, dataset, selection, values, early));
    const alone: LoneErrand<boolean> = (errand) =>
      early && expected && offerChunks(errand, early, expected.shape) !== undefined ? () => true : undefined;
    return binding.update(eitherWay(here, alone), options);
  });
  if (!done) await writeInPlace(access, selection, values, options);
}
