// The operations on a group's members and links.
import { copyObject } from "../copy/copy.ts";
import { createWithAttributes } from "../objects/attribute-values.ts";
import { bindWithin } from "../objects/bound-object.ts";
import { deleteLink } from "../objects/delete.ts";
import {
  createGroupIn,
  type Elsewhere,
  joinPath,
  local,
  notFound,
  parentOf,
  parseLinkPath,
  parsePath,
  present,
  resolve,
} from "../objects/paths.ts";
import { addLink, addObject, moveLink, symbolicLink } from "../objects/relink.ts";
import { assertLive } from "../objects/target.ts";
import { trackOrderIfNew } from "../objects/track-order.ts";
import { countLinks, findLink, listLinks, tracksLinkOrder } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { takeAttribute } from "./attribute-plans.ts";
import { describeObject } from "./describe.ts";
import { change, view } from "./operation.ts";

/** The client opens the other file itself. */
function elsewhere({ file, path }: Elsewhere, more: string[] = []): object {
  return { elsewhere: { file, path: `/${[...path.names, ...more].join("/")}` } };
}

export const get = view({
  args: ({ z, text }) => z.object({ path: text }),
  async run({ ctx, at }, args) {
    const path = parsePath(args.path);
    const found = await resolve(ctx, at.address, path);
    if (!(found instanceof ObjectHeader)) return found ? elsewhere(found) : {};
    return { object: await describeObject(at.file, found, joinPath(at.path, path)) };
  },
});

export const getLink = view({
  args: ({ z, text }) => z.object({ path: text }),
  async run({ ctx, at }, args) {
    const path = parsePath(args.path);
    const name = path.names.at(-1);
    if (name === undefined) return { link: {} };
    const parent = await resolve(ctx, at.address, parentOf(path));
    if (!(parent instanceof ObjectHeader)) return parent ? elsewhere(parent, [name]) : {};
    const target = parent.kind === "group" ? (await findLink(parent, name))?.target : undefined;
    if (target?.kind === "soft") return { link: { soft: target.path } };
    return { link: target?.kind === "external" ? { file: target.file, path: target.path } : target && {} };
  },
});

export const names = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }) {
    return { names: (await listLinks(await ObjectHeader.load(ctx, at.address))).map(({ name }) => name) };
  },
});

export const countMembers = view({
  args: ({ z }) => z.object({}),
  run: async ({ ctx, at }) => ({ count: await countLinks(await ObjectHeader.load(ctx, at.address)) }),
});

/** With a null path the group is anonymous. */
export const createGroup = change({
  short: true,
  args: ({ z, text, flag, attribute }) =>
    z.object({
      path: text.nullable(),
      trackOrder: flag,
      trackTimes: flag,
      attributes: z.array(attribute),
      mayExist: flag,
    }),
  async run({ ctx, at, payload }, args) {
    const path = args.path === null ? null : parsePath(args.path);
    const found = args.mayExist && path ? await present(ctx, at, path, "group") : undefined;
    if (found) return { address: found.address };
    const attributes = args.attributes.map((attribute) => takeAttribute(payload, attribute));
    const address = await addObject(at, ctx, path, async (parent) => {
      const trackOrder = args.trackOrder ?? tracksLinkOrder(parent);
      const { header } = await createWithAttributes(
        ctx,
        attributes,
        async (_, messages) => ({
          header: await createGroupIn(parent, trackOrder, messages, args.trackTimes === true),
        }),
        trackOrder,
      );
      return header;
    });
    return { address };
  },
});

/** Makes a new file keep creation order, and leaves any other as it is. */
export const trackOrder = change({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }) {
    await trackOrderIfNew(at.file, ctx);
    return {};
  },
});

/** A hard link is to the object at a path from another, by default from the group. */
export const link = change({
  short: true,
  args: ({ z, text, target }) =>
    z.object({
      path: text,
      to: z.union([
        z.object({ soft: text }),
        z.object({ file: text, path: text }),
        z.object({ hard: text, from: target.nullable().optional() }),
      ]),
    }),
  async run(call, { path, to }) {
    const { ctx, at } = call;
    await addLink(at, ctx, parsePath(path), async () => {
      if (!("hard" in to)) return symbolicLink(to);
      const start = to.from === undefined ? at : call.locate(to.from);
      await assertLive(ctx, start);
      const way = parsePath(to.hard);
      const shown = joinPath(start.path, way);
      const header = local(await resolve(ctx, start.address, way), shown);
      if (!header) throw notFound(shown, at.file.path);
      await header.setLinkCount(header.linkCount + 1);
      return { kind: "hard", address: header.address };
    });
    return {};
  },
});

export const move = change({
  args: ({ z, text }) => z.object({ from: text, to: text }),
  async run({ ctx, at }, { from, to }) {
    await moveLink(at, ctx, parseLinkPath(from), parsePath(to));
    return {};
  },
});

/** The path `from` starts at the object `start`, by default the group. */
export const copy = change({
  args: ({ z, text, target, copyChoices }) =>
    z.object({ from: text, start: target.nullable().optional(), to: text, options: copyChoices.optional() }),
  async run(call, { from, to, options, ...args }) {
    const { ctx, at } = call;
    const start = args.start === undefined ? at : call.locate(args.start);
    await assertLive(ctx, start);
    const way = parsePath(from);
    const shown = joinPath(start.path, way);
    const found = local(await resolve(ctx, start.address, way), shown);
    if (!found) throw notFound(shown, at.file.path);
    const source = bindWithin(ctx, at.file, found.address, shown);
    await copyObject(source, bindWithin(ctx, at.file, at.address, at.path), parsePath(to), options);
    return {};
  },
});

export const remove = change({
  args: ({ z, text }) => z.object({ path: text }),
  async run({ ctx, at, followUp }, { path }) {
    await deleteLink(ctx, at, parseLinkPath(path), followUp);
    return {};
  },
});
