// The operations on an object's attributes.
import { H5CoordError } from "../../errors.ts";
import { parseAttribute, releaseAttribute, writeAttribute } from "../objects/attribute-values.ts";
import { checkText } from "../objects/paths.ts";
import { removeAttribute } from "../structures/attribute-edits.ts";
import { findAttribute, listAttributes } from "../structures/attributes.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { takeAttribute } from "./attribute-plans.ts";
import { giveValues } from "./columns.ts";
import { toWireDtype } from "./dtypes.ts";
import { change, view } from "./operation.ts";

function missing(path: string, name: string): H5CoordError {
  return new H5CoordError("NOT_FOUND", `${path} has no attribute "${name}"`);
}

export const attributeNames = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }) {
    const attributes = await listAttributes(await ObjectHeader.load(ctx, at.address));
    return { names: attributes.map(({ name }) => name) };
  },
});

export const hasAttribute = view({
  args: ({ z, text }) => z.object({ name: text }),
  async run({ ctx, at }, { name }) {
    const header = await ObjectHeader.load(ctx, at.address);
    return { found: (await findAttribute(header, checkText(name, "An attribute's name"))) !== undefined };
  },
});

/** Gives its elements by columns. */
export const getAttribute = view({
  args: ({ z, text }) => z.object({ name: text }),
  async run({ ctx, at }, { name }) {
    const header = await ObjectHeader.load(ctx, at.address);
    const raw = await findAttribute(header, checkText(name, "An attribute's name"));
    if (!raw) throw missing(at.path, name);
    const { datatype, shape, bytes } = parseAttribute(ctx, raw);
    return { dtype: toWireDtype(datatype), shape, bytes: await giveValues(ctx, datatype, bytes) };
  },
});

export const setAttribute = change({
  short: true,
  args: ({ z, attribute }) => z.object({ attribute }),
  async run({ ctx, at, payload }, { attribute }) {
    await writeAttribute(await ObjectHeader.load(ctx, at.address), takeAttribute(payload, attribute));
    return {};
  },
});

export const deleteAttribute = change({
  short: true,
  args: ({ z, text }) => z.object({ name: text }),
  async run({ ctx, at }, { name }) {
    const header = await ObjectHeader.load(ctx, at.address);
    const removed = await removeAttribute(header, checkText(name, "An attribute's name"));
    if (!removed) throw missing(at.path, name);
    await releaseAttribute(ctx, removed);
    return {};
  },
});
