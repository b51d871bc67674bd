// The dataset that `append` adds rows to.
import type { Dataset, File, FilterOptions } from "../../client/api/index.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import type { Dtype } from "../../shared/hdf5/types/dtype.ts";

/** Undefined if another process was quicker. */
export async function createGrowable(
  file: File,
  path: string,
  dtype: Dtype,
  rowShape: number[],
  filters: FilterOptions,
): Promise<Dataset | undefined> {
  try {
    return await file.createDataset(path, {
      dtype,
      shape: [0, ...rowShape],
      maxShape: [null, ...rowShape],
      ...filters,
    });
  } catch (error) {
    if (hasCode(error, "EXISTS")) return undefined;
    throw error;
  }
}

export async function extentOf(dataset: Dataset): Promise<number[]> {
  const extent = await dataset.shape();
  if (extent.length > 0) return extent;
  throw new H5CoordError("SHAPE_MISMATCH", `${dataset.path} has no axis to append along`);
}

export function assertRoom(dataset: Dataset, extent: number[], rows: number): void {
  const limit = dataset.maxShape[0] ?? Infinity;
  if (extent[0] + rows <= limit) return;
  throw new H5CoordError(
    "OUT_OF_BOUNDS",
    `${dataset.path} has ${extent[0]} of at most ${limit} rows, and no room for ${rows} more`,
  );
}
