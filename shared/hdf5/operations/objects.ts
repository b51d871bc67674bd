// The operations on committed datatypes, on objects that have no link, and on any object's times.
import { createWithAttributes } from "../objects/attribute-values.ts";
import { deleteAnonymous } from "../objects/delete.ts";
import { createCommittedType, loadCommittedType } from "../objects/named-types.ts";
import { joinPath, parsePath, present } from "../objects/paths.ts";
import { addLink } from "../objects/relink.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { takeAttribute } from "./attribute-plans.ts";
import { change, view } from "./operation.ts";

/** With `mayExist`, a type that is there must be the same. */
export const createDatatype = change({
  short: true,
  args: ({ z, text, flag, dtype, attribute }) =>
    z.object({ path: text, dtype, attributes: z.array(attribute), trackTimes: flag, mayExist: flag }),
  async run({ ctx, at, payload }, args) {
    const path = parsePath(args.path);
    const datatype = payload.datatype(args.dtype);
    const found = args.mayExist ? await present(ctx, at, path, "datatype") : undefined;
    if (found) {
      await loadCommittedType(ctx, { address: found.address, path: joinPath(at.path, path) }, datatype);
      return { address: found.address, existed: true };
    }
    const attributes = args.attributes.map((attribute) => takeAttribute(payload, attribute));
    const { header } = await createWithAttributes(ctx, attributes, async (_, extra = []) => ({
      header: await createCommittedType(ctx, datatype, extra, { trackTimes: args.trackTimes === true }),
    }));
    await addLink(at, ctx, path, async () => ({ kind: "hard", address: header.address }));
    return { address: header.address, existed: undefined };
  },
});

/** Frees an anonymous object, unless it has got a link. */
export const discard = change({
  args: ({ z }) => z.object({}),
  async run({ ctx, at, followUp }) {
    await deleteAnonymous(ctx, at.address, followUp);
    return {};
  },
});

export const times = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }) {
    const { times, tracksAttributeOrder } = await ObjectHeader.load(ctx, at.address);
    return { times: times ?? null, tracksOrder: tracksAttributeOrder };
  },
});
