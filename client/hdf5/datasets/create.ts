// Makes a planned dataset's header and storage.
import type { Binding } from "../api/binding.ts";
import type { Sizes } from "../context.ts";
import { encodeChunk } from "../structures/header-chunks.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import { layOutHeader, ObjectHeader } from "../structures/object-header.ts";
import { encodeDataspace } from "../types/dataspace.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { storeValues } from "../types/values.ts";
import type { ChunkData } from "./chunk-store.ts";
import { EARLY_FROM, withEarlyChunks } from "./early-chunks.ts";
import type { Pipeline } from "./filters/pipeline.ts";
import { ALLOCATION_TIME, encodeFill, type Fill, FILL_TIME } from "./messages/fill-value.ts";
import { encodeFilters } from "./messages/filter-pipeline.ts";
import { encodeLayout, type WritableLayout } from "./messages/layout.ts";
import type { DatasetPlan } from "./options.ts";
import { product, wholeSlab } from "./selection.ts";
import { type Description, descriptionOf, pipelineOf, StoredDataset, type Traits } from "./stored-dataset.ts";
import type { EarlyChunks } from "./write-chunks.ts";
import { writeElements } from "./write-elements.ts";

/** Values up to this size lie in the header, which saves an allocation, and a read. */
const COMPACT_LIMIT = 1024;
/** Room in a new header for an attribute or two. */
const HEADER_SPARE = 96;

/** `extra` are further messages for the header, such as attributes. */
export type CreateDataset = (ctx: HeapContext, extra?: readonly NewMessage[]) => Promise<StoredDataset>;

export function storageMessages(
  { fill, filters }: Pick<Traits, "fill" | "filters">,
  layout: WritableLayout,
  valueBytes: number,
  sizes: Sizes,
): NewMessage[] {
  const flags = MessageFlag.constant;
  const messages: NewMessage[] = [
    { type: MessageType.fillValue, flags, body: encodeFill(fill, ALLOCATION_TIME[layout.kind], sizes) },
    { type: MessageType.layout, body: encodeLayout(layout, sizes, valueBytes) },
  ];
  if (filters.length > 0)
    messages.push({ type: MessageType.filters, flags, body: encodeFilters(filters, sizes) });
  return messages;
}

function firstLayout({ chunks, datatype, contiguous }: DatasetPlan, bytes?: Uint8Array): WritableLayout {
  if (chunks)
    return { kind: "chunked", chunks, elementSize: datatype.size, index: "btree1", address: undefined };
  if (bytes?.length && bytes.length <= COMPACT_LIMIT && !contiguous) return { kind: "compact", data: bytes };
  return { kind: "contiguous", address: undefined };
}

/** The value is copied, since a handle outlives the caller's array. */
function fillOf(value: Uint8Array | undefined): Fill {
  return { fillTime: FILL_TIME.onAllocation, defined: true, value: value && Buffer.from(value) };
}

function describe(
  plan: DatasetPlan,
  fill: Fill,
  layout: WritableLayout,
  pipeline: Pipeline,
  sizes: Sizes,
): { messages: NewMessage[]; description: Description } {
  const { datatype, shape, maxShape, filters } = plan;
  const typeBody = encodeDatatype(datatype);
  const storage = storageMessages({ filters, fill }, layout, product(shape) * datatype.size, sizes);
  const messages: NewMessage[] = [
    { type: MessageType.dataspace, body: encodeDataspace({ shape, maxShape }, sizes) },
    { type: MessageType.datatype, flags: MessageFlag.constant, body: typeBody },
  ];
  const describing = [typeBody, storage.at(2)?.body, storage[0].body];
  return { messages: messages.concat(storage), description: descriptionOf(plan, fill, describing, pipeline) };
}

/** The header of a dataset that has nothing outside it, and so can lie anywhere. Undefined for any other. */
export function wholeHeader(
  plan: DatasetPlan,
  extra: readonly NewMessage[],
  sizes: Sizes,
): { header: Uint8Array; description: Description } | undefined {
  const { values, fillValue } = plan;
  const layout = firstLayout(plan, values?.bytes);
  if ((values && layout.kind !== "compact") || values?.pending.length || fillValue?.pending.length)
    return undefined;
  const pipeline = pipelineOf(plan, false);
  const { messages, description } = describe(plan, fillOf(fillValue?.bytes), layout, pipeline, sizes);
  const { style, chunk } = layOutHeader(sizes, messages.concat(extra), { spare: HEADER_SPARE });
  return { header: encodeChunk(style, chunk), description };
}

async function create(
  ctx: HeapContext,
  plan: DatasetPlan,
  pipeline: Pipeline,
  extra: readonly NewMessage[],
  ahead: { early?: EarlyChunks; staged?: ChunkData },
): Promise<StoredDataset> {
  const { shape, values, fillValue } = plan;
  const fill = fillOf(fillValue && (await storeValues(ctx, fillValue)));
  const bytes = values?.pending.length ? await storeValues(ctx, values) : values?.bytes;
  const layout = firstLayout(plan, bytes);
  const { messages, description } = describe(plan, fill, layout, pipeline, ctx);
  const header = await ObjectHeader.create(ctx, messages.concat(extra), { spare: HEADER_SPARE });
  const dataset = new StoredDataset(header, description, shape, layout);
  if (ahead.staged) {
    await dataset.setLayout({ kind: "contiguous", address: await ctx.tx.put(header.address, ahead.staged) });
  } else if (bytes && layout.kind !== "compact") {
    await writeElements(dataset, wholeSlab(shape), { bytes }, { early: ahead.early, added: true });
  }
  return dataset;
}

/** Filters the plan's data and writes it to fresh space. `use` then runs the operation that calls `create`. */
export function prepareDataset<T>(
  binding: Binding,
  plan: DatasetPlan,
  use: (create: CreateDataset) => Promise<T>,
): Promise<T> {
  const { shape, chunks, values, fillValue } = plan;
  const pipeline = pipelineOf(plan, binding.file.blocks.env.threads);
  const go = (ahead: { early?: EarlyChunks; staged?: ChunkData }): Promise<T> =>
    use((ctx, extra = []) => create(ctx, plan, pipeline, extra, ahead));
  if (!values || values.pending.length > 0 || values.bytes.length < EARLY_FROM) return go({});
  if (!chunks) return binding.stage([values.bytes], ([staged]) => go({ staged }));
  const planned = descriptionOf(plan, fillOf(fillValue?.bytes), [], pipeline);
  return withEarlyChunks(binding, planned, { slab: wholeSlab(shape), shape }, values, (early) =>
    go({ early }),
  );
}
