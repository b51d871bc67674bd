// The operations that plan and create a dataset.
import type { WirePlan } from "../../protocol/operations.ts";
import { createStored } from "../datasets/create.ts";
import { assertCompatible, planStorage, type StoragePlan } from "../datasets/options.ts";
import { product, slabSize } from "../datasets/selection.ts";
import { signatureOf, StoredDataset } from "../datasets/stored-dataset.ts";
import { createWithAttributes } from "../objects/attribute-values.ts";
import { joinPath, parsePath, present } from "../objects/paths.ts";
import { addLink } from "../objects/relink.ts";
import { MessageType } from "../structures/messages.ts";
import { encodeDataspace } from "../types/dataspace.ts";
import { takeAttribute } from "./attribute-plans.ts";
import { parseSlab, storeContent } from "./content.ts";
import { describeLayout } from "./describe.ts";
import { change, type Payload, view } from "./operation.ts";

function planOf(payload: Payload, { dtype, shape, hasData, options }: WirePlan): StoragePlan {
  return planStorage(options, payload.datatype(dtype), [...(shape ?? [0])], hasData);
}

async function withoutElements({ header, ctx }: StoredDataset): Promise<StoredDataset> {
  const space = header.find(MessageType.dataspace);
  if (space) await header.replace(space, Buffer.from(encodeDataspace({ shape: null, maxShape: null }, ctx)));
  return StoredDataset.load(header);
}

/** Gives the chunks and filters that such a dataset gets, so that a client can store them ahead. */
export const planDataset = view({
  args: ({ z, plan }) => z.object({ plan }),
  run: async ({ payload }, { plan }) => describeLayout(planOf(payload, plan)),
});

/**
 * The payload has the attributes' elements, the fill value, and the content or else all values. With `mayExist`, a dataset that is
 * there must agree in its shape, and in what else that says was stated.
 */
export const createDataset = change({
  short: true,
  args: ({ z, text, flag, plan, attribute, content }) =>
    z.object({
      path: text,
      plan,
      attributes: z.array(attribute),
      hasFill: flag,
      content: content.nullish(),
      mayExist: z.object({ dtype: z.boolean(), maxShape: z.boolean() }).optional(),
    }),
  async run({ ctx, at, payload }, args) {
    const { content, mayExist } = args;
    const path = parsePath(args.path);
    const plan = planOf(payload, args.plan);
    const { datatype, shape } = plan;
    const header = mayExist && (await present(ctx, at, path, "dataset"));
    let dataset: StoredDataset;
    if (header) {
      dataset = await StoredDataset.load(header);
      assertCompatible(dataset, plan, mayExist, joinPath(at.path, path));
    } else {
      const attributes = args.attributes.map((attribute) => takeAttribute(payload, attribute));
      const fillValue = args.hasFill ? payload.elements(datatype, 1) : undefined;
      const isWhole = content
        ? content.slabs.length === 1 && slabSize(parseSlab(content.slabs[0], shape)) === product(shape)
        : args.plan.hasData && product(shape) > 0;
      const values = isWhole ? payload.elements(datatype, product(shape)) : undefined;
      dataset = await createWithAttributes(ctx, attributes, (_, extra = []) =>
        createStored(ctx, plan, { values, fillValue, extra, threads: at.file.env.threads }),
      );
      if (args.plan.shape === null) dataset = await withoutElements(dataset);
      else if (content && !isWhole) await storeContent(payload, dataset, content, { origin: 0, added: true });
      const { address } = dataset;
      await addLink(at, ctx, path, async () => ({ kind: "hard", address }));
    }
    const signature = signatureOf(dataset.description);
    return { address: dataset.address, signature, existed: header ? true : undefined };
  },
});
