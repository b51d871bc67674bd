// What the commands that edit a file must know for netCDF to open it afterwards.
import { posix } from "node:path";
import type { File } from "../../client/api/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { Catalog, type CatalogEntry, isInScope, pathOf } from "../../shared/hdf5/netcdf/catalog.ts";
import { isNetcdfRoot } from "../../shared/hdf5/netcdf/roles.ts";
import { parsePath } from "../../shared/hdf5/objects/paths.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";

const plain = (path: string): string => `/${parsePath(path).names.join("/")}`;

export function isNetcdf(file: File): Promise<boolean> {
  return file.binding.read(async (ctx) => isNetcdfRoot(await ObjectHeader.load(ctx, ctx.root)));
}

/** Fails if a variable would be parted from its dimension. Without `to`, what is at `from` is to be deleted. */
export async function assertKeepsDimensions(file: File, from: string, to?: string): Promise<void> {
  if (!(await isNetcdf(file))) return;
  const catalog = await file.binding.read((ctx) => Catalog.read(ctx));
  const afterwards = (entry: CatalogEntry): CatalogEntry | undefined => {
    const path = pathOf(entry);
    if (!`${path}/`.startsWith(`${from}/`)) return entry;
    if (to === undefined) return undefined;
    return { ...entry, group: posix.dirname(plain(to + path.slice(from.length))) };
  };
  for (const variable of catalog.variables) {
    const user = afterwards(variable);
    if (!user) continue;
    for (const dimension of catalog.dimensionsOf(variable)) {
      // A file that is broken already must be open to mending.
      if (!dimension || !isInScope(dimension, variable)) continue;
      const used = afterwards(dimension);
      if (used && isInScope(used, user)) continue;
      const way = used
        ? 'It must stay in the group of the variable or in one above. "h5coord cp" copies a variable with its dimensions.'
        : "Remove the variables that use it first.";
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${pathOf(dimension)} is a dimension of ${pathOf(variable)}, and netCDF could no longer open the file. ${way}`,
      );
    }
  }
}
