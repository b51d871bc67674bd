// The dataset that `append` adds rows to.
import type { Dataset, File } from "../../client/api/index.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { chunksMeant, type CopyStorage } from "../../shared/hdf5/copy/new-storage.ts";
import { product, sameNumbers, showShape } from "../../shared/hdf5/datasets/selection.ts";
import type { Dtype } from "../../shared/hdf5/types/dtype.ts";

/** Well within what one commit may write, also where each is small enough to travel in it. */
const CHUNKS_PER_COMMIT = 2 ** 12;

/** A lone length in `chunks` is a count of whole rows. */
export type NewDatasetOptions = CopyStorage;

/** Undefined if another process was quicker. */
export async function createGrowable(
  file: File,
  path: string,
  dtype: Dtype,
  rowShape: number[],
  options: NewDatasetOptions,
): Promise<Dataset | undefined> {
  const form = { shape: [0, ...rowShape], maxShape: [null, ...rowShape] };
  const chunks = chunksMeant(options.chunks, form);
  if (options.chunks && !chunks) {
    const way = `Give --chunks ${form.shape.length > 1 ? `${form.shape.length} lengths, or ` : ""}a count of rows.`;
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `The rows of ${path} have the shape ${showShape(rowShape)}. ${way}`,
    );
  }
  try {
    return await file.createDataset(path, { dtype, ...form, ...options, chunks });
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

/** So that small chunks do not make a commit too large. */
export async function mostRowsPerCommit(dataset: Dataset): Promise<number> {
  const [, ...row] = await dataset.shape();
  const [rows, ...lengths] = dataset.chunks ?? [Infinity];
  const across = product(lengths.map((length, axis) => Math.ceil(row[axis] / length) || 1));
  return rows * Math.max(1, Math.floor(CHUNKS_PER_COMMIT / across));
}

/** A dataset that exists keeps its chunks and filters, which a user who has asked for others should know. */
export async function warnIfStoredOtherwise(dataset: Dataset, asked: NewDatasetOptions): Promise<void> {
  const { path, chunks, maxShape, compression, filters } = dataset;
  const wanted = chunksMeant(asked.chunks, { shape: await dataset.shape(), maxShape });
  const hasChunks = !asked.chunks || sameNumbers(wanted ?? [], chunks ?? [0]);
  const isAsked = ({ id }: { id: number }): boolean => id === asked.compression;
  const hasCompression = [undefined, compression].includes(asked.compression) || filters.some(isAsked);
  if (hasChunks && hasCompression) return;
  const present = `${chunks ? `the chunks ${showShape(chunks)}` : "no chunks"} and ${compression ?? "no compression"}`;
  process.emitWarning(`${path} exists, and stays with ${present}. "h5coord cp" makes a copy with others.`);
}
