// The objects that references lead to. A reference is only an address, and the bytes at that of a deleted object can
// still look like a header. So it counts only if a path leads there.
import { H5CoordError } from "../../errors.ts";
import type { Context } from "../context.ts";
import { isExternal, type Reference, type ReferenceTarget } from "../types/reference.ts";
import type { Hdf5File } from "./hdf5-file.ts";
import { isAt, mapPaths } from "./paths.ts";

export function pointsElsewhere(path: string | undefined): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", `The reference points into another file than ${path}`);
}

export function targetIn(file: Hdf5File, reference: Reference): ReferenceTarget {
  if (reference.file === file.path && !isExternal(reference.target)) return reference.target;
  throw pointsElsewhere(file.path);
}

/** The serialized selection of a reference, which must be to a region of this dataset. */
export function regionOf(
  dataset: { address: number; path: string },
  { address, selection }: ReferenceTarget,
): Uint8Array {
  if (selection && address === dataset.address) return selection;
  throw new H5CoordError("INVALID_ARGUMENT", `The reference is not to a region of ${dataset.path}`);
}

/** A path to each of these objects, where there is one. The file is searched at most once for them all. */
export async function pathsTo(
  file: Hdf5File,
  ctx: Context,
  addresses: readonly number[],
): Promise<(string | undefined)[]> {
  const paths: string[] = [];
  for (const address of addresses) {
    const path = file.knownPaths.get(address);
    if (path === undefined || !(await isAt(ctx, path, address))) {
      const all = (file.knownPaths = await mapPaths(ctx));
      return addresses.map((each) => all.get(each));
    }
    paths.push(path);
  }
  return paths;
}
