// A new virtual dataset: a user's options, and the header that they come to.
import { H5CoordError } from "../../errors.ts";
import type { WaitOptions } from "../../wait.ts";
import { FILL_TIME } from "../datasets/messages/fill-value.ts";
import type { StoragePlan } from "../datasets/options.ts";
import { resolveSelection, type Selection } from "../datasets/selection.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { checkText } from "../objects/paths.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { Hyperslab } from "../structures/stored-selection.ts";
import { storeValues, type Unstored } from "../types/addresses.ts";
import { checkShape, encodeDataspace } from "../types/dataspace.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import type { Dtype } from "../types/dtype.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { show } from "../types/numbers.ts";
import type { Region } from "../types/reference.ts";
import type { SpellChecked } from "../types/typed.ts";
import type { Data } from "../types/values.ts";
import { SAME_FILE, storeMappings, unlimitedAxis, type VirtualSource } from "./mappings.ts";

/** One source of a new virtual dataset. What `virtualSources` gives is accepted too. */
export interface VirtualSourceOptions {
  /** A relative name starts at the folder of the virtual dataset's file. Default `"."`, which is that file itself. */
  file?: string;
  /** The source dataset, which need not exist yet. */
  path: string;
  /** The shape of the source, which a `Selection` in `from` needs. */
  shape?: readonly number[];
  /** What is taken of the source. Default: all. */
  from?: Selection | Region;
  /** Where that appears in the virtual dataset. Default: all. */
  to?: Selection | Region;
}

/** Options for a new virtual dataset. */
export interface VirtualDatasetOptions<D = Dtype> extends WaitOptions {
  shape: readonly number[];
  /** Default `"float64"`. The values of sources are converted to it. */
  dtype?: SpellChecked<D>;
  /** The greatest shape, with `null` for an axis along which a source is unlimited. */
  maxShape?: readonly (number | null)[];
  /** What elements read as that have no source, or whose source is missing. Default: zero. */
  fillValue?: Data;
  /** Attributes, which appear together with the dataset. */
  attrs?: Record<string, Data>;
  /** Where two overlap, the later one counts. */
  sources: readonly VirtualSourceOptions[];
}

const SOURCE_NAMES: readonly string[] = [
  "file",
  "path",
  "shape",
  "from",
  "to",
] satisfies (keyof VirtualSourceOptions)[];

function invalid(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

function checkHyperslab(slab: Hyperslab, isAlone: boolean): Hyperslab {
  const start = checkShape(slab.start, "A hyperslab's start");
  const numbers = (name: keyof Hyperslab): number[] => {
    const given = slab[name];
    const fits = (value: number): boolean =>
      (Number.isSafeInteger(value) && value >= 1) || (value === Infinity && name !== "stride");
    if (Array.isArray(given) && given.length === start.length && given.every(fits)) return [...given];
    throw invalid(`A hyperslab's ${name} needs a number from 1 up for each axis, not ${show(given)}`);
  };
  const [stride, count, block] = [numbers("stride"), numbers("count"), numbers("block")];
  const unlimited = [...count, ...block].filter((value) => value === Infinity).length;
  if (
    start.length === 0 ||
    unlimited > Number(isAlone) ||
    count.some((number, axis) => number > 1 && (!isAlone || stride[axis] < block[axis]))
  )
    throw invalid(
      "A selection is one hyperslab whose blocks are apart, with at most one unlimited axis, or a list of single blocks",
    );
  return { start, stride, count, block };
}

function regionOf(given: Selection | Region | undefined, shape: readonly number[] | undefined): Region {
  if (given === undefined || given === null || given === "all") return "all";
  if (
    Array.isArray(given) &&
    given.every((entry) => typeof entry === "object" && entry !== null && "block" in entry)
  )
    return (given as Hyperslab[]).map((slab) => checkHyperslab(slab, given.length === 1));
  if (!shape) throw invalid("A source needs its shape, for a selection in from");
  const { slab } = resolveSelection(given as Selection, shape);
  const isAdjacent = slab.map(({ step }) => step === 1);
  return [
    {
      start: slab.map(({ start }) => start),
      stride: slab.map(({ step }) => step),
      count: slab.map(({ count }, axis) => (isAdjacent[axis] ? 1 : count)),
      block: slab.map(({ count }, axis) => (isAdjacent[axis] ? count : 1)),
    },
  ];
}

export function planSources(
  sources: VirtualDatasetOptions["sources"],
  shape: readonly number[],
): VirtualSource[] {
  if (!Array.isArray(sources))
    throw invalid(`sources is an array of { file, path, from, to }, not ${show(sources)}`);
  return Array.from(sources, (source: VirtualSourceOptions) => {
    if (
      typeof source !== "object" ||
      source === null ||
      !Object.keys(source).every((name) => SOURCE_NAMES.includes(name))
    )
      throw invalid(`A source has only ${SOURCE_NAMES.join(", ")}, unlike ${show(source)}`);
    return {
      file: checkText(source.file ?? SAME_FILE, "A source's file"),
      path: checkText(source.path, "A source's path"),
      from: regionOf(source.from, source.shape && checkShape(source.shape, "A source's shape")),
      to: regionOf(source.to, shape),
    };
  });
}

/** `extra` are further messages for the header, such as attributes. */
export async function createVirtual(
  ctx: HeapContext,
  { datatype, shape, maxShape }: StoragePlan,
  mappings: readonly VirtualSource[],
  fillValue: Unstored | undefined,
  extra: readonly NewMessage[],
): Promise<StoredDataset> {
  const bounded = mappings.find(({ to }) => unlimitedAxis(to) >= 0 && maxShape[unlimitedAxis(to)] !== null);
  if (bounded)
    throw invalid(
      `The mapping of ${bounded.file}:${bounded.path} is unlimited, so the greatest shape must be along its axis`,
    );
  const value = fillValue && (await storeValues(ctx, fillValue));
  const header = await ObjectHeader.create(ctx, [
    { type: MessageType.dataspace, body: encodeDataspace({ shape, maxShape }, ctx) },
    { type: MessageType.datatype, flags: MessageFlag.constant, body: encodeDatatype(datatype) },
    ...(await storeMappings(ctx, mappings, { fillTime: FILL_TIME.ifSet, defined: true, value })),
    ...extra,
  ]);
  return StoredDataset.load(header);
}
