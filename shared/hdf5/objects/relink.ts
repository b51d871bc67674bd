// Adding and moving links.
import { H5CoordError } from "../../errors.ts";
import type { Context } from "../context.ts";
import type { LinkTarget } from "../structures/link-message.ts";
import { findLink, insertLink, removeLink } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { holderOf } from "./delete.ts";
import {
  checkText,
  exists,
  isAt,
  joinPath,
  mapPaths,
  notFound,
  parentOf,
  type Path,
  requireGroups,
} from "./paths.ts";
import type { Target } from "./target.ts";

/** Links what `make` gives under a new name, and creates the groups on the way. */
export async function addLink<T extends LinkTarget>(
  group: Pick<Target, "address" | "path">,
  ctx: Context,
  path: Path,
  make: (parent: ObjectHeader) => Promise<T>,
): Promise<T> {
  const name = path.names.at(-1);
  if (name !== undefined) {
    const parent = await (path.absolute || path.names.length > 1
      ? requireGroups(ctx, group.address, group.path, parentOf(path))
      : ObjectHeader.load(ctx, group.address));
    const target = await make(parent);
    if (await insertLink(parent, name, target)) return target;
  }
  throw exists(joinPath(group.path, path));
}

/** Gives a new object its link, or with no path leaves it anonymous. `make` gets the group that it is made in. */
export async function addObject(
  group: Pick<Target, "address" | "path">,
  ctx: Context,
  path: Path | null,
  make: (parent: ObjectHeader) => Promise<ObjectHeader>,
): Promise<number> {
  const hard = async (parent: ObjectHeader): Promise<LinkTarget & { kind: "hard" }> => ({
    kind: "hard",
    address: (await make(parent)).address,
  });
  if (path) return (await addLink(group, ctx, path, hard)).address;
  const header = await make(await ObjectHeader.load(ctx, group.address));
  await header.setLinkCount(0);
  return header.address;
}

export function symbolicLink(to: { soft: string } | { file: string; path: string }): LinkTarget {
  if ("soft" in to) return { kind: "soft", path: checkText(to.soft, "A soft link's path") };
  const file = checkText(to.file, "An external link's file");
  return { kind: "external", file, path: checkText(to.path, "An external link's path") };
}

export async function moveLink(group: Target, ctx: Context, from: Path, to: Path): Promise<void> {
  const [source, destination] = [joinPath(group.path, from), joinPath(group.path, to)];
  const holder = await holderOf(group, ctx, from);
  const name = from.names[from.names.length - 1];
  const target = (await findLink(holder, name))?.target;
  if (!target) throw notFound(source, group.file.path);
  if (source === destination) return;
  let parent = holder;
  await addLink(group, ctx, to, async (found) => {
    parent = found;
    return target;
  });
  await removeLink(holder, name);
  // The handle's own path may be out of date or anonymous, so the new path failing proves nothing yet.
  if (target.kind !== "hard" || (await isAt(ctx, destination, target.address))) return;
  const isInside = (await mapPaths(ctx, target.address)).has(parent.address);
  if (isInside && !(await mapPaths(ctx)).has(target.address)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `${source} cannot be moved to ${destination}, which lies inside it`,
    );
  }
}
