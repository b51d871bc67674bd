// Hands out dimension ids. Reading a whole file for each would take long and conflict with all its writers. So
// the root counts the ids that h5coord has given, in an attribute whose name netCDF hides. Other programs do not
// keep that count, but they write only between two open periods: each open file reads all ids
// once in an open period.
import { H5CoordError } from "../../errors.ts";
import type { CommitPosition } from "../../transactions/transaction.ts";
import type { Context } from "../context.ts";
import type { Hdf5File } from "../objects/hdf5-file.ts";
import type { Placed } from "../objects/scales.ts";
import { tracksLinkOrder } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { Catalog } from "./catalog.ts";
import { COORDINATES, ID, isNetcdfRoot, readIds, readRole, writeIds } from "./roles.ts";

interface Census {
  readonly position: CommitPosition;
  readonly isNetcdf: boolean;
  readonly nextId: number;
}

const censuses = new WeakMap<Hdf5File, Census>();

/** What the root's header alone tells. */
export interface RootSigns {
  readonly isNetcdf: boolean;
  /** Older netCDF left no other sign on the root. */
  readonly tracksOrder: boolean;
}

export async function readRootSigns(ctx: Context): Promise<RootSigns> {
  const root = await ObjectHeader.load(ctx, ctx.root);
  const isNetcdf = await isNetcdfRoot(root);
  return { isNetcdf, tracksOrder: tracksLinkOrder(root) };
}

async function takeCensus(file: Hdf5File, ctx: Context, isNetcdf: boolean): Promise<Census> {
  const known = censuses.get(file);
  if (known && (known.isNetcdf || !isNetcdf) && (await ctx.tx.liveness(ctx.root, known.position)) === "live")
    return known;
  const catalog = await Catalog.read(ctx);
  const census = {
    position: ctx.tx.position,
    isNetcdf: isNetcdf || catalog.isNetcdf,
    nextId: catalog.nextId,
  };
  // An id that is not stored depends on what netCDF meets before it, and would change.
  for (const { address, id, role } of census.isNetcdf ? catalog.dimensions.values() : []) {
    if (role.id === undefined) await writeIds(await ObjectHeader.load(ctx, address), ID, id);
  }
  ctx.tx.onCommit(() => censuses.set(file, census));
  return census;
}

/**
 * Gives the first of `count` ids that no dimension has. Afterwards every dimension has its id stored.
 * Plain scales need ids only beside netCDF's: unless `forNetcdf`, a file that has none gives undefined.
 */
export async function takeIds(
  file: Hdf5File,
  ctx: Context,
  count: number,
  forNetcdf: boolean,
): Promise<number | undefined> {
  const signs = await readRootSigns(ctx);
  if (!forNetcdf && !signs.isNetcdf && !signs.tracksOrder) return undefined;
  const root = await ObjectHeader.load(ctx, ctx.root);
  const [counted] = (await readIds(root, ID)) ?? [];
  const { isNetcdf, nextId } = await takeCensus(file, ctx, forNetcdf || signs.isNetcdf);
  if (!isNetcdf) return undefined;
  const first = Math.max(nextId, counted ?? 0);
  if (counted === undefined || count > 0) await writeIds(root, ID, first + count);
  return first;
}

/** For a dataset that is about to become a scale. netCDF would make up an id that a group's dimension may have. */
export async function numberNewScale(file: Hdf5File, { header: dataset, path, rank }: Placed): Promise<void> {
  const role = await readRole(dataset);
  const id = role?.isScale ? undefined : await takeIds(file, dataset.ctx, 1, false);
  if (id === undefined) return;
  if (rank === 0 || (rank > 1 && !role?.coordinates)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${path} has ${rank} axes, and netCDF could not open a file with such a scale`,
    );
  }
  await writeIds(dataset, ID, id);
  if (role?.coordinates) await writeIds(dataset, COORDINATES, [id, ...role.coordinates.slice(1)]);
}
