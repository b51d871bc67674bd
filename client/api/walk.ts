// Visiting all that lies below a group.
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { childPath } from "../../shared/hdf5/objects/paths.ts";
import type { GroupLink } from "../../shared/hdf5/structures/link-message.ts";
import { findLink, listLinks } from "../../shared/hdf5/structures/links.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { show } from "../../shared/hdf5/types/numbers.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { Binding } from "./binding.ts";
import type { Handle } from "./handle.ts";
import type { Visit } from "./lookup.ts";

const MEMBERS_PER_VIEW = 256;

/** Where a link that is not a hard one points. A number is the type of a user-defined link. */
export type LinkValue = { soft: string } | { file: string; path: string } | { userDefined: number };

/** Options of `walk`. */
export interface WalkOptions extends WaitOptions {
  /** How many levels to go down: 1 gives the group's own members. By default there is no limit. */
  depth?: number;
}

/** A `WalkEntry`, with whatever `open` makes of an object. */
interface Found<T> {
  path: string;
  object?: T;
  sameAs?: string;
  link?: LinkValue;
}

async function entryOf<T>(
  group: Binding,
  header: ObjectHeader,
  { name, target }: GroupLink,
  open: Visit<T>,
): Promise<Found<T>> {
  const path = childPath(group.path, name);
  if (target.kind === "soft") return { path, link: { soft: target.path } };
  if (target.kind === "external") return { path, link: { file: target.file, path: target.path } };
  if (target.kind === "custom") return { path, link: { userDefined: target.type } };
  const { ctx } = header;
  return {
    path,
    object: await open(group.reach(ctx, target.address, path), await ObjectHeader.load(ctx, target.address)),
  };
}

/** The members that were there at the start and still are. A group that is deleted meanwhile has none left. */
async function* membersOf<T>(
  group: Binding,
  open: Visit<T>,
  isTop: boolean,
  options?: WaitOptions,
): AsyncGenerator<Found<T>> {
  let names: string[] | undefined;
  for (let first = 0; names === undefined || first < names.length; first += MEMBERS_PER_VIEW) {
    const known = names;
    const readBatch = group.read(async (ctx, address) => {
      const header = await ObjectHeader.load(ctx, address);
      const links = known ? [] : await listLinks(header);
      const all = known ?? links.map(({ name }) => name);
      const entries: Found<T>[] = [];
      for (const [i, name] of all.slice(first, first + MEMBERS_PER_VIEW).entries()) {
        const link = known ? await findLink(header, name) : links[i];
        if (link) entries.push(await entryOf(group, header, link, open));
      }
      return { all, entries };
    }, options);
    const batch = await readBatch.catch((error: unknown) => {
      if (isTop || !hasCode(error, "NOT_FOUND")) throw error;
    });
    if (!batch) return;
    names = batch.all;
    yield* batch.entries;
  }
}

export async function* walk<T extends Handle>(
  top: Binding,
  open: Visit<T>,
  { depth = Infinity, ...options }: WalkOptions = {},
): AsyncGenerator<Found<T>> {
  if (!(depth >= 0) || Math.floor(depth) !== depth)
    throw new H5CoordError("INVALID_ARGUMENT", `depth is a whole number from 0 up, not ${show(depth)}`);
  const seen = new Map([[top.address, top.path]]);
  const stack = depth > 0 ? [membersOf(top, open, true, options)] : [];
  while (stack.length > 0) {
    const next = await stack[stack.length - 1].next();
    if (next.done) {
      stack.pop();
      continue;
    }
    const entry = next.value;
    const binding = entry.object?.binding;
    const sameAs = binding && seen.get(binding.address);
    const isGroup = entry.object?.kind === "group";
    // A group at the limit is not entered, so another link to it that lies higher up still is.
    if (binding && sameAs === undefined && !(isGroup && stack.length === depth)) {
      seen.set(binding.address, entry.path);
      if (isGroup) stack.push(membersOf(binding, open, false, options));
    }
    yield sameAs === undefined ? entry : { ...entry, sameAs };
  }
}
