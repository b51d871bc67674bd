// The operations that plan and create a dataset.
import type { WirePlan } from "../../protocol/operations.ts";
import { createStored } from "../datasets/create.ts";
import { assertCompatible, planStorage, type StoragePlan } from "../datasets/options.ts";
import { product, slabSize } from "../datasets/selection.ts";
import { signatureOf, StoredDataset } from "../datasets/stored-dataset.ts";
import { createWithAttributes } from "../objects/attribute-values.ts";
import type { CommittedType } from "../objects/named-types.ts";
import { joinPath, parsePath, present } from "../objects/paths.ts";
import { addObject } from "../objects/relink.ts";
import { MessageType } from "../structures/messages.ts";
import { encodeDataspace } from "../types/dataspace.ts";
import { findNamedType, takeAttribute } from "./attribute-plans.ts";
import { parseSlab, storeContent } from "./content.ts";
import { describeLayout } from "./describe.ts";
import { change, type Payload, view } from "./operation.ts";

function planOf(
  payload: Payload,
  { dtype, shape, hasData, options }: WirePlan,
  committed?: CommittedType,
): StoragePlan {
  return planStorage(options, committed?.datatype ?? payload.datatype(dtype), [...(shape ?? [0])], hasData);
}

async function withoutElements({ header, ctx }: StoredDataset): Promise<StoredDataset> {
  const space = header.find(MessageType.dataspace);
  if (space) await header.replace(space, Buffer.from(encodeDataspace({ shape: null, maxShape: null }, ctx)));
  return StoredDataset.load(header);
}

/** Gives the chunks and filters that such a dataset gets, so that a client can store them ahead. */
export const planDataset = view({
  args: ({ z, plan }) => z.object({ plan }),
  async run(call, { plan }) {
    const committed = plan.namedType ? await findNamedType(call, plan.namedType, plan.dtype) : undefined;
    return describeLayout(planOf(call.payload, plan, committed));
  },
});

/**
 * The payload has the attributes' elements, the fill value, and the content or else all values. With `mayExist`, a dataset that is
 * there must agree in its shape, and in what else that says was stated. With a null path the dataset is anonymous.
 */
export const createDataset = change({
  short: true,
  args: ({ z, text, flag, plan, attribute, content }) =>
    z.object({
      path: text.nullable(),
      plan,
      attributes: z.array(attribute),
      hasFill: flag,
      fillTime: z.enum(["alloc", "ifset", "never"]).nullish(),
      trackTimes: flag,
      trackOrder: flag,
      content: content.nullish(),
      mayExist: z.object({ dtype: z.boolean(), maxShape: z.boolean() }).optional(),
    }),
  async run(call, args) {
    const { ctx, at, payload } = call;
    const { content, mayExist, fillTime, trackTimes, trackOrder } = args;
    const { namedType, dtype } = args.plan;
    const path = args.path === null ? null : parsePath(args.path);
    const committed = namedType ? await findNamedType(call, namedType, dtype) : undefined;
    const plan = planOf(payload, args.plan, committed);
    const { datatype, shape } = plan;
    const header = mayExist && path && (await present(ctx, at, path, "dataset"));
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
      dataset = await createWithAttributes(
        ctx,
        attributes,
        (_, extra = []) =>
          createStored(ctx, plan, {
            values,
            fillValue,
            fillTime,
            trackTimes,
            trackOrder,
            committed,
            extra,
            threads: at.file.env.threads,
          }),
        trackOrder === true,
      );
      if (args.plan.shape === null) dataset = await withoutElements(dataset);
      else if (content && !isWhole) await storeContent(payload, dataset, content, { origin: 0, added: true });
      const made = dataset.header;
      await addObject(at, ctx, path, async () => made);
    }
    const signature = signatureOf(dataset.description);
    return { address: dataset.address, signature, existed: header ? true : undefined };
  },
});
