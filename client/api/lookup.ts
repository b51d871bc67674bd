// Finding objects for reading: along paths, across external links, and by reference.
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import {
  type Elsewhere,
  isAt,
  joinPath,
  mapPaths,
  type Path,
  resolve,
} from "../../shared/hdf5/objects/paths.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { isExternal, type Reference } from "../../shared/hdf5/types/reference.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import { Binding } from "./binding.ts";

/** Makes something of an object, inside the view that found it. */
export type Visit<T> = (binding: Binding, header: ObjectHeader) => Promise<T>;

/** Undefined when the path, or a link on it, leads nowhere. */
export async function lookUp<T>(
  start: Binding,
  path: Path,
  visit: Visit<T>,
  options?: WaitOptions,
  hopsSoFar = 0,
): Promise<T | undefined> {
  const outcome = await start.read(
    async (ctx, address): Promise<{ value?: T; next?: Elsewhere; hops?: number }> => {
      const hops = { count: hopsSoFar };
      const found = await resolve(ctx, address, path, hops);
      if (!(found instanceof ObjectHeader)) return { next: found, hops: hops.count };
      return { value: await visit(start.reach(ctx, found.address, joinPath(start.path, path)), found) };
    },
    options,
  );
  const { next } = outcome;
  if (next === undefined) return outcome.value;
  const linked = await start.file.linkedFile(next.file).catch((error: unknown) => {
    if (!hasCode(error, "NOT_FOUND")) throw error;
  });
  return linked ? lookUp(new Binding(linked), next.path, visit, options, outcome.hops) : undefined;
}

/**
 * A reference is only an address, and the bytes at that of a deleted object can still look like a header.
 * So it counts only if a path leads there.
 */
export function dereference<T>(
  start: Binding,
  reference: Reference,
  visit: Visit<T>,
  options?: WaitOptions,
): Promise<T | undefined> {
  const { file } = start;
  const { address } = reference.target;
  if (reference.file !== file.geometry.path || isExternal(reference.target)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `The reference points into another file than ${file.geometry.path}`,
    );
  }
  return start.read(async (ctx) => {
    let path = file.knownPaths.get(address);
    if (path === undefined || !(await isAt(ctx, path, address))) {
      const paths = await mapPaths(ctx);
      file.knownPaths = paths;
      path = paths.get(address);
    }
    return path === undefined
      ? undefined
      : visit(start.reach(ctx, address, path), await ObjectHeader.load(ctx, address));
  }, options);
}
