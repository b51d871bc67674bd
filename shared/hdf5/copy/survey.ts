// Finding the objects that a copy takes along.
import type { Context } from "../context.ts";
import { readRole, type Role } from "../netcdf/roles.ts";
import type { BoundObject } from "../objects/bound-object.ts";
import { childPath } from "../objects/paths.ts";
import { referencesIn, UnlinkedObjects } from "../objects/unlinked.ts";
import type { GroupLink } from "../structures/link-message.ts";
import { listLinks } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";

/** An object of the source. */
export interface Original {
  binding: BoundObject;
  kind: ObjectHeader["kind"];
  links: GroupLink[];
  /** The hard links to it from within the copy, and one more if a reference has led to it. */
  linkCount: number;
  /** Whether it has no path, since only references lead to it or to its group. */
  isUnlinked: boolean;
  role?: Role;
}

/**
 * The objects that hard links lead to from `top`, by address, with `top` first. With `followsReferences`, also those
 * that they refer to and that no link in the file leads to: nothing else would bring those along.
 */
export async function survey(
  top: BoundObject,
  ctx: Context,
  followsReferences: boolean,
): Promise<Map<number, Original>> {
  const originals = new Map<number, Original>();
  const unvisited = new Set<Original>();
  const referred = new Set<number>();
  const reach = (binding: BoundObject, isUnlinked: boolean): Original => {
    const object = { binding, kind: undefined, links: [], linkCount: 0, isUnlinked };
    originals.set(binding.address, object);
    unvisited.add(object);
    return object;
  };
  const visitReached = async (): Promise<void> => {
    for (const object of unvisited) {
      const { address, path } = object.binding;
      const header = await ObjectHeader.read(ctx, address, address);
      object.kind = header.kind;
      if (header.kind === "group") object.links = await listLinks(header);
      if (header.kind === "dataset") object.role = await readRole(header);
      for (const { name, target } of object.links) {
        if (target.kind !== "hard") continue;
        const member =
          originals.get(target.address) ??
          reach(top.reach(ctx, target.address, childPath(path, name)), object.isUnlinked);
        member.linkCount++;
      }
      for (const target of followsReferences ? await referencesIn(header) : []) referred.add(target);
    }
    unvisited.clear();
  };
  reach(top, false);
  await visitReached();
  const unlinked = new UnlinkedObjects(top.address === ctx.root ? new Set(originals.keys()) : undefined);
  for (const address of referred) {
    if (originals.has(address) || !(await unlinked.has(ctx, address))) continue;
    reach(top.reach(ctx, address, `the unlinked object at ${address}`), true).linkCount++;
    await visitReached();
  }
  return originals;
}
