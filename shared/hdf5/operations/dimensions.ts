// The operations on dimension scales and the labels of axes.
import { assertMayBeDimension, followScales, nameToWrite, pinDimensions } from "../netcdf/attachments.ts";
import { numberNewScale } from "../netcdf/numbering.ts";
import { checkName, listScales, readLabels, readScaleName, writeLabel } from "../objects/dimensions.ts";
import {
  attach,
  checkAxis,
  detach,
  makeScale as markAsScale,
  type Placed,
  placed,
} from "../objects/scales.ts";
import { assertLive, loadDataset, type Target } from "../objects/target.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { describeObject } from "./describe.ts";
import { change, view } from "./operation.ts";

async function load(ctx: HeapContext, target: Target): Promise<Placed> {
  await assertLive(ctx, target);
  return placed(await loadDataset(ctx, target), target.path);
}

/** Without a `name`, a scale keeps the one that it has. */
export const makeScale = change({
  args: ({ z, text }) => z.object({ name: text.nullish() }),
  async run({ ctx, at }, args) {
    const scale = await load(ctx, at);
    const name = await nameToWrite(scale, args.name ?? undefined);
    await numberNewScale(at.file, scale);
    await markAsScale(scale, name && checkName(name, "A scale's name"));
    return {};
  },
});

/** Makes `scale` a dimension scale, unless it is one, and attaches it, unless it is attached. */
export const attachScale = change({
  args: ({ z, target }) => z.object({ axis: z.number(), scale: target }),
  async run(call, { axis, scale: target }) {
    const { ctx, at } = call;
    const [dataset, scale] = [await load(ctx, at), await load(ctx, call.locate(target))];
    await numberNewScale(at.file, scale);
    await attach(dataset, axis, scale);
    await assertMayBeDimension(dataset, scale);
    at.file.knownPaths.set(scale.header.address, scale.path);
    await followScales(at.file, dataset, axis);
    return {};
  },
});

export const detachScale = change({
  args: ({ z, target }) => z.object({ axis: z.number(), scale: target }),
  async run(call, { axis, scale: target }) {
    const { ctx, at } = call;
    const [dataset, scale] = [await load(ctx, at), await load(ctx, call.locate(target))];
    await pinDimensions(at.file, dataset);
    await detach(dataset, axis, scale);
    await followScales(at.file, dataset, axis);
    return {};
  },
});

export const setLabel = change({
  short: true,
  args: ({ z, text }) => z.object({ axis: z.number(), label: text }),
  async run({ ctx, at }, { axis, label }) {
    await writeLabel(await load(ctx, at), axis, checkName(label, "A label"));
    return {};
  },
});

/** `scaleName` is null for a dataset that is no scale. */
export const labels = view({
  args: ({ z }) => z.object({}),
  async run({ ctx, at }) {
    const dataset = await load(ctx, at);
    return { labels: await readLabels(dataset), scaleName: await readScaleName(dataset.header) };
  },
});

export const scales = view({
  args: ({ z }) => z.object({ axis: z.number() }),
  async run({ ctx, at }, { axis }) {
    const dataset = await load(ctx, at);
    checkAxis(dataset, axis);
    const found: object[] = [];
    for (const { name, header, path } of (await listScales(at.file, dataset))[axis])
      found.push({ name, object: await describeObject(at.file, header, path) });
    return { scales: found };
  },
});
