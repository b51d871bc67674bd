// The operations on an object's attributes.
import { H5CoordError } from "../../errors.ts";
import { eraseAttribute, parseAttribute, writeAttribute } from "../objects/attribute-values.ts";
import { loadCommittedType } from "../objects/named-types.ts";
import { checkText } from "../objects/paths.ts";
import { findAttribute, listAttributes } from "../structures/attributes.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { findNamedType, takeAttribute } from "./attribute-plans.ts";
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

/** It uses the committed datatype `namedType`, or with `keepsType` any that the attribute uses now. */
export const setAttribute = change({
  short: true,
  args: ({ z, attribute, target, flag }) =>
    z.object({ attribute, namedType: target.nullish(), keepsType: flag }),
  async run(call, { attribute, namedType, keepsType }) {
    const { ctx, at, payload } = call;
    const header = await ObjectHeader.load(ctx, at.address);
    const address = keepsType ? (await findAttribute(header, attribute.name))?.committedType : undefined;
    let committed = namedType ? await findNamedType(call, namedType, attribute.dtype) : undefined;
    if (address !== undefined) {
      const kept = { address, path: `The type of the attribute "${attribute.name}"` };
      committed = await loadCommittedType(ctx, kept, payload.datatype(attribute.dtype));
    }
    await writeAttribute(header, takeAttribute(payload, attribute, committed));
    return {};
  },
});

export const deleteAttribute = change({
  short: true,
  args: ({ z, text }) => z.object({ name: text }),
  async run({ ctx, at }, { name }) {
    const header = await ObjectHeader.load(ctx, at.address);
    if (!(await eraseAttribute(header, checkText(name, "An attribute's name")))) throw missing(at.path, name);
    return {};
  },
});
