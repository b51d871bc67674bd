// A user's `write`: which way the values take to the file.
import { hasCode } from "../../../shared/errors.ts";
import {
  checkSelection,
  type Selection,
  type Slab,
  slabSize,
} from "../../../shared/hdf5/datasets/selection.ts";
import { isLone, slabFor } from "../../../shared/hdf5/datasets/write-selection.ts";
import { slabToWire } from "../../../shared/hdf5/operations/content.ts";
import type { Prepared } from "../../../shared/hdf5/types/values.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { DatasetAccess } from "./access.ts";
import { afterWrite } from "./shape-history.ts";
import { isHeavy, isWorthStaging, withStagedContent } from "./staged-content.ts";

/** Undefined where the shape has changed since the handle last saw it, or the call is wrong. */
function expectedSlab(selection: Selection, values: Prepared, shape: readonly number[]): Slab | undefined {
  try {
    return slabFor(selection, values, shape);
  } catch (error) {
    if (hasCode(error, "OUT_OF_BOUNDS", "SHAPE_MISMATCH")) return undefined;
    throw error;
  }
}

export async function write(
  access: DatasetAccess,
  given: Selection,
  values: Prepared,
  wait?: WaitOptions,
): Promise<void> {
  const { binding } = access;
  const noteWritten = (count: number): void => {
    if (binding.history.room) binding.history = afterWrite(binding.history, count);
  };
  const selection = checkSelection(given, access.lastShape);
  const { room } = binding.history;
  let slab = expectedSlab(selection, values, access.lastShape);
  if (!slab && isWorthStaging(access.description, values.count))
    slab = slabFor(selection, values, await access.shape(wait));
  if (slab && access.description.provisional && isWorthStaging(access.description, slabSize(slab))) {
    // The dataset may have shrunk, which the write itself will find.
    await access.settleChunks(slab, wait).catch((error: unknown) => {
      if (!hasCode(error, "OUT_OF_BOUNDS")) throw error;
    });
  }
  const { description } = access;
  if (slab) {
    const cutFor = { selection, slab: slabToWire(slab) };
    const limits = description.maxShape.map((limit) => limit ?? Infinity);
    const source = { bytes: values.bytes, broadcast: isLone(values) };
    const isDone = await withStagedContent(binding, description, { slab, limits, source }, async (staged) => {
      if (!staged) return false;
      const { content, cargo, heavy } = staged;
      return !(await binding.change("writeContent", { content, cutFor, room }, { cargo, heavy, wait })).moved;
    });
    if (isDone) return noteWritten(slabSize(slab));
  }
  const cargo = { values: [values], pieces: [] };
  const heavy = slab !== undefined && isHeavy(description, slab);
  await binding.change("write", { selection, shape: values.shape, room }, { cargo, heavy, wait });
  noteWritten(slab ? slabSize(slab) : values.count);
}
