// Finding objects for reading: along paths, across external links, and by reference.
import { hasCode } from "../../shared/errors.ts";
import { type Elsewhere, joinPath, type Path, resolve } from "../../shared/hdf5/objects/paths.ts";
import { pathsTo, targetIn } from "../../shared/hdf5/objects/referents.ts";
import { assertLive } from "../../shared/hdf5/objects/target.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import type { Reference } from "../../shared/hdf5/types/reference.ts";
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

/** Undefined when no path leads to the object, unless it is an anonymous one of this open file. */
export function dereference<T>(
  start: Binding,
  reference: Reference,
  visit: Visit<T>,
  options?: WaitOptions,
): Promise<T | undefined> {
  const { file } = start;
  const { address } = targetIn(file, reference);
  return start.read(async (ctx) => {
    const own = file.anonymous.at(address);
    if (own) await assertLive(ctx, own);
    const [path] = own ? [own.path] : await pathsTo(file, ctx, [address]);
    return path === undefined
      ? undefined
      : visit(start.reach(ctx, address, path), await ObjectHeader.load(ctx, address));
  }, options);
}
