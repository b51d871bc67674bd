// Finding the objects that a copy takes along.
import type { Context } from "../context.ts";
import { readRole, type Role } from "../netcdf/roles.ts";
import type { BoundObject } from "../objects/bound-object.ts";
import { childPath, parsePath, resolve } from "../objects/paths.ts";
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
  /** Whether it lies outside what is copied, and comes along because a reference leads to it. */
  isExpanded?: boolean;
  role?: Role;
}

/** What a copy leaves out, and what it takes along. Each is false by default, and has its meaning in h5py. */
export interface CopyChoices {
  /** Whether a group's members are copied without their own members. */
  shallow?: boolean;
  /** Whether attributes are left out. */
  withoutAttrs?: boolean;
  /** Whether soft links become copies of what they lead to. */
  expandSoft?: boolean;
  /** Whether external links become copies of what they lead to. */
  expandExternal?: boolean;
  /** Whether all that references lead to is copied too. It is linked in the root, as `~obj_pointed_by_<address>`. */
  expandRefs?: boolean;
  /** Whether virtual datasets and external links become real data, so that the copy needs no other file. */
  materialize?: boolean;
}

/** A soft link that leads nowhere, or out of the file, stays as it is. */
async function hardened(group: ObjectHeader, link: GroupLink): Promise<GroupLink> {
  if (link.target.kind !== "soft") return link;
  const found = await resolve(group.ctx, group.address, parsePath(link.target.path));
  return found instanceof ObjectHeader ? { ...link, target: { kind: "hard", address: found.address } } : link;
}

/**
 * The objects that hard links lead to from `top`, by address, with `top` first. With `followsReferences`, also those
 * that they refer to and that no link in the file leads to: nothing else would bring those along.
 */
export async function survey(
  top: BoundObject,
  ctx: Context,
  followsReferences: boolean,
  { shallow, withoutAttrs, expandSoft, expandRefs }: CopyChoices = {},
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
      if (header.kind === "group" && (!shallow || address === top.address)) {
        for (const link of await listLinks(header))
          object.links.push(expandSoft ? await hardened(header, link) : link);
      }
      if (header.kind === "dataset") object.role = await readRole(header);
      for (const { name, target } of object.links) {
        if (target.kind !== "hard") continue;
        const member =
          originals.get(target.address) ??
          reach(top.reach(ctx, target.address, childPath(path, name)), object.isUnlinked);
        member.linkCount++;
      }
      if (followsReferences || expandRefs)
        for (const target of await referencesIn(header, !withoutAttrs)) referred.add(target);
    }
    unvisited.clear();
  };
  reach(top, false);
  await visitReached();
  const isWholeFile = top.address === ctx.root && !shallow;
  const unlinked = new UnlinkedObjects(isWholeFile ? new Set(originals.keys()) : undefined);
  for (const address of referred) {
    if (originals.has(address)) continue;
    const isExpanded = expandRefs === true && (await unlinked.isLinked(ctx, address));
    if (!isExpanded && !(await unlinked.has(ctx, address))) continue;
    const object = reach(top.reach(ctx, address, `the unlinked object at ${address}`), true);
    object.isExpanded = isExpanded;
    object.linkCount++;
    await visitReached();
  }
  return originals;
}
