// Keeps a netCDF variable right while its scales change. netCDF goes by the ids of its dimensions where it has them,
// and else by its scales, of which each axis then needs one.
import { H5CoordError } from "../../errors.ts";
import { listScales } from "../objects/dimensions.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import type { Placed } from "../objects/scales.ts";
import { takeIds } from "./numbering.ts";
import { COORDINATES, ID, isBareName, readIds, readRole, writeIds } from "./roles.ts";

/** Stores the ids of an older file's variable, so that it keeps its dimensions when a scale is detached. */
export async function pinDimensions(file: Hdf5File, dataset: Placed): Promise<void> {
  const { header } = dataset;
  if (await readIds(header, COORDINATES)) return;
  if ((await takeIds(file, header.ctx, 0, false)) === undefined) return;
  const ids: number[] = [];
  for (const scales of await listScales(file, dataset)) {
    const last = scales.at(-1);
    const id = last && (await readIds(last.header, ID))?.[0];
    if (id === undefined) return;
    ids.push(id);
  }
  await writeIds(header, COORDINATES, ids);
}

/** The variable's ids could not follow a scale that has no place among the groups yet. */
export async function assertMayBeDimension(dataset: Placed, scale: Placed): Promise<void> {
  if (scale.path.startsWith("/") || !(await readIds(dataset.header, COORDINATES))) return;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `Link the scale before you attach it to the netCDF variable ${dataset.path}`,
  );
}

/** An axis keeps its dimension while that is attached, or nothing is. Otherwise it takes the last of its scales. */
export async function followScales(file: Hdf5File, dataset: Placed, axis: number): Promise<void> {
  const { header, path } = dataset;
  const role = await readRole(header);
  if (!role?.coordinates || role.coordinates.length !== dataset.rank) return;
  const scales = (await listScales(file, dataset))[axis];
  const roles = [];
  for (const scale of scales) roles.push(await readRole(scale.header));
  const [last, id] = [roles.at(-1), role.coordinates[axis]];
  if (last?.id === undefined || roles.some((each) => each?.id === id)) return;
  const scalePath = scales[scales.length - 1].path;
  if (!last.isUnlimited && last.shape[0] !== role.shape[axis]) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `${scalePath} would become the netCDF dimension of axis ${axis} of ${path}, which has ${role.shape[axis]} elements, not ${last.shape[0]}`,
    );
  }
  if (path.startsWith("/") && !path.startsWith(scalePath.slice(0, scalePath.lastIndexOf("/") + 1))) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${scalePath} would become a netCDF dimension of ${path}, so it must be in the same group or in one above`,
    );
  }
  await writeIds(header, COORDINATES, role.coordinates.with(axis, last.id));
  if (axis === 0 && role.id !== undefined) await writeIds(header, ID, last.id);
}

/** By its name alone netCDF tells a dimension that has no values from a variable, so that name has to stay. */
export async function nameToWrite(scale: Placed, name: string | undefined): Promise<string | undefined> {
  if (isBareName(name) || !(await readRole(scale.header))?.isBare) return name;
  if (!name) return undefined;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `${scale.path} is a netCDF dimension that has no values, and another name would turn it into a variable`,
  );
}
