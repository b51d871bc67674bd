// Makes a planned dataset's header and storage.
import { H5CoordError } from "../../errors.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { useCommittedType } from "../structures/shared-messages.ts";
import { storeValues, type Unstored } from "../types/addresses.ts";
import { encodeDataspace } from "../types/dataspace.ts";
import { type Datatype, usesHeap } from "../types/datatype.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { withFillValue } from "./filters/scale-offset-parameters.ts";
import { ALLOCATION_TIME, encodeFill, type Fill, FILL_TIME, type FillTime } from "./messages/fill-value.ts";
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

function firstLayout(
  { chunks, provisional, datatype, contiguous }: StoragePlan,
  bytes?: Uint8Array,
): WritableLayout {
  if (chunks)
    return {
      kind: "chunked",
      chunks,
      elementSize: datatype.size,
      index: "btree1",
      address: undefined,
      provisional,
    };
  if (bytes?.length && bytes.length <= COMPACT_LIMIT && !contiguous) return { kind: "compact", data: bytes };
  return { kind: "contiguous", address: undefined };
}

/** The value is copied, since a handle outlives the caller's array. */
function fillOf(datatype: Datatype, value: Uint8Array | undefined, when: FillTime | null | undefined): Fill {
  if (when === "never" && usesHeap(datatype)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      'Variable-length values and region references cannot have the fill time "never": libhdf5 would follow unwritten bytes.',
    );
  }
  // Without a value, libhdf5 would take "ifset" to mean that such bytes may stay unwritten.
  const isLazy = when === "ifset" && !usesHeap(datatype);
  const fillTime = when === "never" ? FILL_TIME.never : isLazy ? FILL_TIME.ifSet : FILL_TIME.onAllocation;
  return { fillTime, defined: true, value: value && Buffer.from(value) };
}

function describe(
  plan: StoragePlan,
  fill: Fill,
  layout: WritableLayout,
  threads: boolean,
  sizes: Sizes,
  datatypeBody: Uint8Array = encodeDatatype(plan.datatype),
): Description {
  const { datatype, maxShape, chunks, provisional } = plan;
  const filters = withFillValue(plan.filters, fill.value);
  const messages = [
    datatypeBody,
    filters.length > 0 ? encodeFilters(filters, sizes) : undefined,
    encodeFill(fill, ALLOCATION_TIME[layout.kind], sizes),
  ];
  const traits = { datatype, maxShape, chunks, provisional, filters };
  return descriptionOf(traits, fill, messages, pipelineOf(traits, threads));
}

/** What the dataset will be, unless its fill value has a part in the heap. */
export function plannedDescription(plan: DatasetPlan, threads: boolean, sizes: Sizes): Description {
  const fill = fillOf(plan.datatype, plan.fillValue?.bytes, plan.fillTime);
  return describe(plan, fill, firstLayout(plan, plan.values?.bytes), threads, sizes);
}

interface NewDataset {
  readonly values?: Unstored;
  readonly fillValue?: Unstored;
  readonly fillTime?: FillTime | null;
  readonly trackTimes?: boolean | null;
  /** Whether its attributes keep the order of their creation. */
  readonly trackOrder?: boolean | null;
  /** Where the plan's datatype is stored, if it has a name of its own. */
  readonly committed?: { readonly address: number; readonly body: Uint8Array };
  /** Further messages for the header, such as attributes. */
  readonly extra: readonly NewMessage[];
  readonly threads: boolean;
}

export async function createStored(
  ctx: HeapContext,
  plan: StoragePlan,
  given: NewDataset,
): Promise<StoredDataset> {
  const { datatype, shape, maxShape } = plan;
  const { values, fillValue, committed } = given;
  const fill = fillOf(datatype, fillValue && (await storeValues(ctx, fillValue)), given.fillTime);
  const bytes = values?.pending.length ? await storeValues(ctx, values) : values?.bytes;
  const layout = firstLayout(plan, bytes);
  const description = describe(plan, fill, layout, given.threads, ctx, committed?.body);
  const messages: NewMessage[] = [
    { type: MessageType.dataspace, body: encodeDataspace({ shape, maxShape }, ctx) },
    committed
      ? await useCommittedType(ctx, committed.address)
      : {
          type: MessageType.datatype,
          flags: MessageFlag.constant,
          body: description.messages[0] as Uint8Array,
        },
    ...storageMessages(description, layout, product(shape) * datatype.size, ctx),
    ...given.extra,
  ];
  const header = await ObjectHeader.create(ctx, messages, {
    spare: HEADER_SPARE,
    trackTimes: given.trackTimes === true,
    trackAttributeOrder: given.trackOrder === true,
  });
  const dataset = new StoredDataset(header, description, shape, layout);
  if (bytes && layout.kind !== "compact")
    await writeElements(dataset, wholeSlab(shape), { bytes }, { added: true });
  return dataset;
}
