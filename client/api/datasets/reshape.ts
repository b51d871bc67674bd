// A user's `shape`, `resize` and `grow`.
import { shapeChanged } from "../../../shared/hdf5/operations/dataset-shapes.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { DatasetAccess } from "./access.ts";
import { afterGrowth, afterResize, afterTelling } from "./shape-history.ts";

/** Options for {@link Dataset.resize}. */
export interface ResizeOptions extends WaitOptions {
  /** Allows it to cut off rows that this open file has not added. Default false. */
  shrink?: boolean;
}

/** Counts a call while it is in flight, and tells it whether another was. */
async function amidOthers<T>(
  { binding }: DatasetAccess,
  call: (isContested: boolean) => Promise<T>,
): Promise<T> {
  const { address, file } = binding;
  const others = file.shapeCalls.get(address) ?? 0;
  file.shapeCalls.set(address, others + 1);
  try {
    return await call(others > 0);
  } finally {
    const left = (file.shapeCalls.get(address) ?? 1) - 1;
    if (left > 0) file.shapeCalls.set(address, left);
    else file.shapeCalls.delete(address);
  }
}

export function tellShape(access: DatasetAccess, wait?: WaitOptions): Promise<readonly number[]> {
  return amidOthers(access, async (isContested) => {
    const shape = await access.shape(wait);
    access.binding.history = afterTelling(access.binding.history, shape, isContested);
    return shape;
  });
}

export function resize(access: DatasetAccess, wanted: number[], options: ResizeOptions = {}): Promise<void> {
  const { binding } = access;
  return amidOthers(access, async () => {
    const { expected, own, room, isContested } = access.binding.history;
    if (isContested && room?.isFresh)
      throw shapeChanged(`Another task has resized ${binding.path}, and not yet written its rows.`);
    const args = { shape: wanted, shrink: options.shrink, expected, own };
    const { before, shape } = await binding.change("resize", args, { wait: options });
    access.binding.history = afterResize(access.binding.history, before, shape, access.lastShape);
    access.lastShape = shape;
  });
}

export async function grow(
  access: DatasetAccess,
  lengths: (number | null)[],
  wait?: WaitOptions,
): Promise<void> {
  const { before, shape } = await access.binding.change("grow", { shape: lengths }, { wait });
  access.binding.history = afterGrowth(access.binding.history, before, shape);
  access.lastShape = shape;
}
