// Paths, and the walks from a group along them.
import { H5CoordError } from "../../errors.ts";
import type { Context } from "../context.ts";
import { createGroup, findLink, insertLink, listLinks, tracksLinkOrder } from "../structures/links.ts";
import type { NewMessage } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { show } from "../types/numbers.ts";

/** libhdf5's limit on the soft and external links in one path. */
const MAX_HOPS = 16;

/** Stands for the path of an object that no link leads to, and starts the paths of its members. */
export const ANONYMOUS = "(anonymous)";

export interface Path {
  absolute: boolean;
  names: string[];
}

/** The rest of a path that leaves the file. */
export interface Elsewhere {
  file: string;
  path: Path;
}

/** Counts the links that one look-up has followed. */
export interface Hops {
  count: number;
}

/** Checks text that HDF5 stores as a C string. */
export function checkText(text: unknown, what: string): string {
  if (typeof text === "string" && /^[^\0\p{Surrogate}]+$/u.test(text)) return text;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `${what} must be text that is not empty and has no NUL, not ${show(text)}`,
  );
}

function split(text: string): Path {
  return {
    absolute: text.startsWith("/"),
    names: text.split("/").filter((name) => name !== "" && name !== "."),
  };
}

export function parsePath(text: unknown): Path {
  return split(checkText(text, "A path"));
}

/** A path whose last name is a link that can be removed. */
export function parseLinkPath(text: unknown): Path {
  const path = parsePath(text);
  if (path.names.length > 0) return path;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `${show(text)} names no member of a group. Give the path of one.`,
  );
}

export function childPath(parent: string, name: string): string {
  return parent === "/" ? `/${name}` : `${parent}/${name}`;
}

export function joinPath(base: string, { absolute, names }: Path): string {
  return names.reduce(childPath, absolute ? "/" : base);
}

export function parentOf({ absolute, names }: Path): Path {
  return { absolute, names: names.slice(0, -1) };
}

function hop(hops: Hops, name: string): void {
  if (++hops.count > MAX_HOPS) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `The link "${name}" leads through over ${MAX_HOPS} links, or in a circle`,
    );
  }
}

/** The object at the end of a path, after soft links. Undefined when there is none. */
export async function resolve(
  ctx: Context,
  start: number,
  { absolute, names }: Path,
  hops: Hops = { count: 0 },
): Promise<ObjectHeader | Elsewhere | undefined> {
  let here = await ObjectHeader.load(ctx, absolute ? ctx.root : start);
  for (const [i, name] of names.entries()) {
    const target = here.kind === "group" ? (await findLink(here, name))?.target : undefined;
    if (target === undefined) return undefined;
    if (target.kind === "custom") {
      throw new H5CoordError(
        "UNSUPPORTED",
        `"${name}" is a user-defined link of type ${target.type}, and cannot be followed`,
      );
    }
    let next: ObjectHeader | Elsewhere | undefined;
    if (target.kind === "hard") next = await ObjectHeader.load(ctx, target.address);
    else {
      hop(hops, name);
      const path = split(target.path);
      next =
        target.kind === "soft" ? await resolve(ctx, here.address, path, hops) : { file: target.file, path };
    }
    if (next instanceof ObjectHeader) here = next;
    else
      return (
        next && {
          file: next.file,
          path: { absolute: true, names: [...next.path.names, ...names.slice(i + 1)] },
        }
      );
  }
  return here;
}

export async function isAt(ctx: Context, path: string, address: number): Promise<boolean> {
  const found = await resolve(ctx, ctx.root, split(path));
  return found instanceof ObjectHeader && found.address === address;
}

export function notFound(path: string, file: string): H5CoordError {
  return new H5CoordError("NOT_FOUND", `There is nothing at ${path} in ${file}`);
}

export function exists(path: string): H5CoordError {
  return new H5CoordError("EXISTS", `${path} exists already. Choose another name, or delete it first.`);
}

export function wrongKind(path: string, kind: string | undefined, wanted: string): H5CoordError {
  return new H5CoordError(
    "WRONG_KIND",
    `${path} is a ${kind ?? "foreign object"}, where a ${wanted} is needed`,
  );
}

/** For calls that change the file: what `resolve` found must be in it. */
export function local(found: ObjectHeader | Elsewhere | undefined, path: string): ObjectHeader | undefined {
  if (found === undefined || found instanceof ObjectHeader) return found;
  throw new H5CoordError(
    "READ_ONLY",
    `${path} leads through an external link. Open ${found.file} to change it.`,
  );
}

/** The object that `require...` finds in place, if any. */
export async function present(
  ctx: Context,
  group: { address: number; path: string },
  path: Path,
  kind: string,
): Promise<ObjectHeader | undefined> {
  const shown = joinPath(group.path, path);
  const header = local(await resolve(ctx, group.address, path), shown);
  if (header && header.kind !== kind) throw wrongKind(shown, header.kind, kind);
  return header;
}

/** A group that keeps creation order where its parent does, since netCDF needs all of a file's groups to. */
export function createGroupIn(
  parent: ObjectHeader,
  trackOrder = tracksLinkOrder(parent),
  extra?: readonly NewMessage[],
  trackTimes = false,
): Promise<ObjectHeader> {
  return createGroup(parent.ctx, { trackOrder, trackAttributeOrder: trackOrder, trackTimes, extra });
}

/** The group at a path, with each missing group on the way created. `base` is the path of `start`. */
export async function requireGroups(
  ctx: Context,
  start: number,
  base: string,
  path: Path,
): Promise<ObjectHeader> {
  let here = await ObjectHeader.load(ctx, path.absolute ? ctx.root : start);
  let reached = path.absolute ? "/" : base;
  const hops = { count: 0 };
  for (const name of path.names) {
    reached = childPath(reached, name);
    let next = local(await resolve(ctx, here.address, { absolute: false, names: [name] }, hops), reached);
    if (next === undefined) {
      next = await createGroupIn(here);
      if (!(await insertLink(here, name, { kind: "hard", address: next.address }))) {
        throw new H5CoordError(
          "NOT_FOUND",
          `${reached} is a soft link to nothing. Delete it, or create its target.`,
        );
      }
    }
    if (next.kind !== "group") throw wrongKind(reached, next.kind, "group");
    here = next;
  }
  return here;
}

/** A shortest path to each object that hard links lead to from `top`. */
export async function mapPaths(ctx: Context, top = ctx.root): Promise<Map<number, string>> {
  const paths = new Map([[top, "/"]]);
  for (const [address, path] of paths) {
    // The context would keep every header of the file.
    const isKept = ctx.headers.has(address);
    const header = await (isKept
      ? ObjectHeader.load(ctx, address)
      : ObjectHeader.read(ctx, address, address));
    for (const { name, target } of header.kind === "group" ? await listLinks(header) : []) {
      if (target.kind === "hard" && !paths.has(target.address))
        paths.set(target.address, childPath(path, name));
    }
  }
  return paths;
}
