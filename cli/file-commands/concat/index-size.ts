// A source goes in with one commit, which must hold the index of all its chunks.
import { H5CoordError } from "../../../shared/errors.ts";
import { product, sameNumbers } from "../../../shared/hdf5/datasets/selection.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { LIMITS } from "../../../shared/limits.ts";
import type { Contribution } from "./agreement.ts";
import type { Model } from "./model.ts";
import { storedChunks } from "./places.ts";

export function tooManyChunks(name: string): H5CoordError {
  return new H5CoordError(
    "LIMIT_EXCEEDED",
    `${name} has too many chunks or datasets to go in with one commit. Copy the sources with larger chunks first, ` +
      'as "h5coord cp --chunks" does, or join fewer datasets with --only.',
  );
}

/** A B-tree has for each chunk its size, filter mask, offsets and address. */
function entryBytes({ shape }: StoredDataset): number {
  return 8 * (shape.length + 3);
}

function mostChunks({ shape, chunks }: StoredDataset): number {
  return product(shape.map((length, axis) => Math.ceil(length / (chunks?.[axis] ?? Infinity))));
}

/** Spares the copying of a source that is sure to be refused afterwards. */
export async function assertIndexFits({ growing }: Model, { file, parts }: Contribution): Promise<void> {
  const datasets = parts.flatMap((part, index) => {
    const { chunks } = growing[index].traits;
    return chunks && part?.dataset.chunks && sameNumbers(chunks, part.dataset.chunks) ? [part.dataset] : [];
  });
  const most = datasets.reduce((sum, dataset) => sum + mostChunks(dataset) * entryBytes(dataset), 0);
  if (most <= LIMITS.commitBytes) return;
  let bytes = 0;
  for (const dataset of datasets) bytes += (await storedChunks(dataset)).length * entryBytes(dataset);
  if (bytes > LIMITS.commitBytes) throw tooManyChunks(file.name);
}
