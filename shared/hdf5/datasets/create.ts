// Makes a planned dataset's header and storage.
import type { Sizes } from "../bytes/sizes.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { storeValues, type Unstored } from "../types/addresses.ts";
import { encodeDataspace } from "../types/dataspace.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { ALLOCATION_TIME, encodeFill, type Fill, FILL_TIME } from "./messages/fill-value.ts";
import { encodeFilters } from "./messages/filter-pipeline.ts";
import { encodeLayout, type WritableLayout } from "./messages/layout.ts";
import type { DatasetPlan, StoragePlan } from "./options.ts";
import { product, wholeSlab } from "./selection.ts";
import { type Description, descriptionOf, pipelineOf, StoredDataset, type Traits } from "./stored-dataset.ts";
import { writeElements } from "./write-elements.ts";

/** Values up to this size lie in the header, which saves an allocation, and a read. */
const COMPACT_LIMIT = 1024;
/** Room in a new header for an attribute or two. */
const HEADER_SPARE = 96;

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

function firstLayout({ chunks, datatype, contiguous }: StoragePlan, bytes?: Uint8Array): WritableLayout {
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
  plan: StoragePlan,
  fill: Fill,
  layout: WritableLayout,
  threads: boolean,
  sizes: Sizes,
): Description {
  const { datatype, filters } = plan;
  const messages = [
    encodeDatatype(datatype),
    filters.length > 0 ? encodeFilters(filters, sizes) : undefined,
    encodeFill(fill, ALLOCATION_TIME[layout.kind], sizes),
  ];
  return descriptionOf(plan, fill, messages, pipelineOf(plan, threads));
}

/** What the dataset will be, unless its fill value has a part in the heap. */
export function plannedDescription(plan: DatasetPlan, threads: boolean, sizes: Sizes): Description {
  return describe(plan, fillOf(plan.fillValue?.bytes), firstLayout(plan, plan.values?.bytes), threads, sizes);
}

/** `extra` are further messages for the header, such as attributes. */
export async function createStored(
  ctx: HeapContext,
  plan: StoragePlan,
  given: { values?: Unstored; fillValue?: Unstored; extra: readonly NewMessage[]; threads: boolean },
): Promise<StoredDataset> {
  const { datatype, shape, maxShape } = plan;
  const { values, fillValue } = given;
  const fill = fillOf(fillValue && (await storeValues(ctx, fillValue)));
  const bytes = values?.pending.length ? await storeValues(ctx, values) : values?.bytes;
  const layout = firstLayout(plan, bytes);
  const description = describe(plan, fill, layout, given.threads, ctx);
  const messages: NewMessage[] = [
    { type: MessageType.dataspace, body: encodeDataspace({ shape, maxShape }, ctx) },
    { type: MessageType.datatype, flags: MessageFlag.constant, body: description.messages[0] as Uint8Array },
    ...storageMessages(description, layout, product(shape) * datatype.size, ctx),
    ...given.extra,
  ];
  const header = await ObjectHeader.create(ctx, messages, { spare: HEADER_SPARE });
  const dataset = new StoredDataset(header, description, shape, layout);
  if (bytes && layout.kind !== "compact")
    await writeElements(dataset, wholeSlab(shape), { bytes }, { added: true });
  return dataset;
}
