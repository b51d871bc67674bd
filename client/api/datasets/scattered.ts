// A user's reads and writes by lists, masks, points, regions and fields.
import { hasCode } from "../../../shared/errors.ts";
import { checkOut } from "../../../shared/hdf5/datasets/read.ts";
import { boundsOf, resolvePicks, type Scatter } from "../../../shared/hdf5/datasets/scattered/factors.ts";
import { type Fields, project } from "../../../shared/hdf5/datasets/scattered/fields.ts";
import { type ElementSelection, type Picks, toPicks } from "../../../shared/hdf5/datasets/scattered/picks.ts";
import { decodeRegion, encodeRegion } from "../../../shared/hdf5/datasets/scattered/regions.ts";
import { readScattered } from "../../../shared/hdf5/datasets/scattered/transfer.ts";
import { product } from "../../../shared/hdf5/datasets/selection.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { regionOf, targetIn } from "../../../shared/hdf5/objects/referents.ts";
import { asBuffer } from "../../../shared/hdf5/types/numbers.ts";
import { Reference } from "../../../shared/hdf5/types/reference.ts";
import {
  decodeValues,
  type NumericArray,
  type Prepared,
  type Values,
} from "../../../shared/hdf5/types/values.ts";
import type { WaitOptions } from "../../../shared/wait.ts";
import type { DatasetAccess } from "./access.ts";
import { afterWrite } from "./shape-history.ts";
import { isHeavy } from "./staged-content.ts";

type Given = ElementSelection | undefined;

function picksFor({ binding }: DatasetAccess, selection: Given, shape: readonly number[]): Picks {
  if (!(selection instanceof Reference)) return toPicks(selection, shape.length);
  return decodeRegion(regionOf(binding, targetIn(binding.file, selection)), shape);
}

/** The last thing that an attempt reads. */
export async function gather(
  access: DatasetAccess,
  dataset: StoredDataset,
  selection: Given,
  { fields, out }: { fields?: Fields; out?: NumericArray } = {},
): Promise<{ data: Values; shape: number[] }> {
  const selected = resolvePicks(picksFor(access, selection, dataset.shape), dataset.shape);
  const projection = project(dataset.datatype, fields);
  const { shape } = selected;
  if (out !== undefined) checkOut({ datatype: projection.type }, product(shape), out);
  const bytes = await readScattered(dataset, selected, projection, access.readSettings);
  const data = await decodeValues(dataset.ctx, projection.type, bytes);
  if (out === undefined || Array.isArray(data)) return { data, shape };
  asBuffer(out).set(asBuffer(data));
  return { data: out, shape };
}

/** As `gather`, but gives the bytes as they are stored. */
export function gatherElements(
  access: DatasetAccess,
  dataset: StoredDataset,
  selection: Given,
  fields?: Fields,
): Promise<Uint8Array> {
  const selected = resolvePicks(picksFor(access, selection, dataset.shape), dataset.shape);
  return readScattered(dataset, selected, project(dataset.datatype, fields), access.readSettings);
}

/** On the shape that the handle last saw. A selection that does not fit that is left to the operation to judge. */
function guess<T>(resolve: () => Scatter, use: (selected: Scatter) => T): T | undefined {
  try {
    const selected = resolve();
    return product(selected.shape) > 0 ? use(selected) : undefined;
  } catch (error) {
    if (hasCode(error, "OUT_OF_BOUNDS", "SHAPE_MISMATCH")) return undefined;
    throw error;
  }
}

export function guessScatteredBytes(access: DatasetAccess, selection: Given): number {
  const { lastShape, description } = access;
  const resolve = (): Scatter => resolvePicks(picksFor(access, selection, lastShape), lastShape);
  return guess(resolve, ({ shape }) => product(shape) * description.datatype.size) ?? 0;
}

export async function scatter(
  access: DatasetAccess,
  selection: Given,
  values: Prepared,
  options?: WaitOptions & { fields?: Fields },
): Promise<void> {
  const { binding } = access;
  const shape = selection instanceof Reference ? await access.shape(options) : access.lastShape;
  const picks = picksFor(access, selection, shape);
  const args = {
    pattern: picks.pattern,
    fields: options?.fields,
    shape: values.shape,
    room: binding.history.room,
  };
  const cargo = { values: [{ bytes: asBuffer(picks.indices), pending: [] }, values], pieces: [] };
  const heavy = guess(
    () => resolvePicks(picks, shape),
    ({ factors }) => isHeavy(access.description, boundsOf(factors)),
  );
  const { count } = await binding.change("scatter", args, { cargo, heavy, wait: options });
  if (binding.history.room) binding.history = afterWrite(binding.history, count);
}

export function referToRegion(
  access: DatasetAccess,
  { address, shape }: StoredDataset,
  selection: Given,
): Reference {
  const { file, path } = access.binding;
  file.knownPaths.set(address, path);
  return new Reference(
    { address, selection: encodeRegion(picksFor(access, selection, shape), shape) },
    file.path,
  );
}
