// The operations on virtual datasets. None opens a source: a client with no HDF5 code is told what to read of each.
import { H5CoordError } from "../../errors.ts";
import { planStorage } from "../datasets/options.ts";
import { signatureOf } from "../datasets/stored-dataset.ts";
import { createWithAttributes } from "../objects/attribute-values.ts";
import { parsePath } from "../objects/paths.ts";
import { addLink } from "../objects/relink.ts";
import { loadDataset } from "../objects/target.ts";
import { integerType } from "../types/datatype.ts";
import { createVirtual } from "../virtual/create.ts";
import { type Part, questionsOf, VirtualExtent } from "../virtual/extent.ts";
import { readMappings, takeMappings } from "../virtual/mappings.ts";
import { type Window, windowsIn } from "../virtual/windows.ts";
import { takeAttribute } from "./attribute-plans.ts";
import { parseSlab } from "./content.ts";
import { change, type Result, view } from "./operation.ts";

/** The sources, and the numbers that describe their windows, in one answer. */
const MAX_PARTS = 1024;
const MAX_NUMBERS = 2 ** 18;

/** An unlimited count or block becomes null. */
function asJson(value: object): Result {
  return { bytes: Buffer.from(JSON.stringify(value)) };
}

/** The payload has the attributes' elements, the fill value, and `mappingBytes` of mappings as HDF5 1.10 stores them. */
export const createVirtualDataset = change({
  args: ({ z, text, flag, count, plan, attribute }) =>
    z.object({ path: text, plan, attributes: z.array(attribute), hasFill: flag, mappingBytes: count }),
  async run({ ctx, at, payload }, args) {
    const { dtype, shape, options } = args.plan;
    const plan = planStorage(shape?.length ? options : {}, payload.datatype(dtype), [...(shape ?? [])], true);
    const attributes = args.attributes.map((attribute) => takeAttribute(payload, attribute));
    const fillValue = args.hasFill ? payload.elements(plan.datatype, 1) : undefined;
    const { bytes } = payload.elements(integerType(1, false), args.mappingBytes);
    const mappings = await takeMappings(ctx, bytes, plan.shape);
    const { address, description } = await createWithAttributes(ctx, attributes, (_, extra = []) =>
      createVirtual(ctx, plan, mappings, fillValue, extra),
    );
    await addLink(at, ctx, parsePath(args.path), async () => ({ kind: "hard", address }));
    return { address, signature: signatureOf(description) };
  },
});

export const virtualSources = view({
  args: ({ z }) => z.object({}),
  run: async ({ ctx, at }) => asJson(await readMappings(await loadDataset(ctx, at))),
});

/** Gives the shape, or else the questions to which `reaches` must have the answers. */
export const measureVirtual = view({
  args: ({ z, count }) => z.object({ reaches: z.array(count) }),
  async run({ ctx, at }, { reaches }) {
    const dataset = await loadDataset(ctx, at);
    const mappings = await readMappings(dataset);
    const questions = questionsOf(mappings);
    if (questions.length !== reaches.length) return asJson({ questions });
    return asJson({ shape: new VirtualExtent(mappings, dataset.shape, reaches).shape });
  },
});

/**
 * Gives the file and the path of each source that has elements in the slab. With `shapes`, which has each one's or null, it
 * gives their windows instead. An answer with no bytes says that it would be too long, so the client asks for less.
 */
export const planVirtualRead = view({
  args: ({ z, count, slab, shape }) =>
    z.object({ slab, reaches: z.array(count), shapes: z.array(shape.nullable()).max(MAX_PARTS).optional() }),
  async run({ ctx, at }, args): Promise<Result> {
    const dataset = await loadDataset(ctx, at);
    const extent = new VirtualExtent(await readMappings(dataset), dataset.shape, args.reaches);
    const slab = parseSlab(args.slab, extent.shape);
    const parts: Part[] = [];
    for (const part of extent.partsIn(slab)) if (parts.push(part) > MAX_PARTS) return {};
    if (!args.shapes) return asJson(parts.map(({ file, path }) => [file, path]));
    if (args.shapes.length !== parts.length)
      throw new H5CoordError("PROTOCOL", "Each source needs a shape, or null");
    const windows: Window[][] = parts.map(() => []);
    let numbers = 0;
    for (const [index, shape] of args.shapes.entries()) {
      for (const window of shape ? windowsIn(parts[index], shape, slab) : []) {
        numbers += 3 * window.from.length + ("runs" in window ? window.runs.length : 3 * window.to.length);
        if (numbers > MAX_NUMBERS) return {};
        windows[index].push(window);
        await ctx.tx.giveWay();
      }
    }
    return asJson(windows);
  },
});
