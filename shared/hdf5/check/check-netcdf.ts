// Faults that HDF5 does not see, and that make netCDF give wrong values.
import type { Context } from "../context.ts";
import { Catalog } from "../netcdf/catalog.ts";

export async function checkNetcdf(ctx: Context, into: { faults: string[]; notes: string[] }): Promise<void> {
  const catalog = await Catalog.read(ctx);
  if (!catalog.isNetcdf) return;
  const faults = catalog.faults();
  for (const fault of faults) into.faults.push(fault);
  if (faults.length > 0)
    into.notes.push('If only ids are wrong, copy the whole file with "h5coord cp", which gives it new ones.');
  const [sorted] = catalog.sortedGroups;
  if (sorted !== undefined) {
    into.notes.push(
      `${sorted}: it does not track creation order, so netCDF can read the file but not write it.`,
    );
  }
}
