// A user's `createDataset` and `requireDataset`: the checks, the raw data, and the handle.
import { plannedDescription } from "../../shared/hdf5/datasets/create.ts";
import {
  assertCompatible,
  type DatasetOptions,
  type DatasetPlan,
  planDataset,
} from "../../shared/hdf5/datasets/options.ts";
import { wholeSlab } from "../../shared/hdf5/datasets/selection.ts";
import { type Description, signatureOf } from "../../shared/hdf5/datasets/stored-dataset.ts";
import {
  type AttributePlan,
  planAttributes,
  weightOfPlans,
} from "../../shared/hdf5/objects/attribute-values.ts";
import { ANONYMOUS, joinPath, parsePath, type Path, present } from "../../shared/hdf5/objects/paths.ts";
import { loadDataset } from "../../shared/hdf5/objects/target.ts";
import { toWireAttribute } from "../../shared/hdf5/operations/attribute-plans.ts";
import { slabToWire } from "../../shared/hdf5/operations/content.ts";
import type { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { usesHeap } from "../../shared/hdf5/types/datatype.ts";
import type { WireAttribute, WirePlan } from "../../shared/protocol/operations.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { Binding, ChangeSettings } from "./binding.ts";
import { Dataset } from "./datasets/dataset.ts";
import { historyOfNew } from "./datasets/shape-history.ts";
import { isHeavy, STAGED_FROM, type StagedContent, withStagedContent } from "./datasets/staged-content.ts";
import { findNamed } from "./named-dtype.ts";

/** Without `content`, all of them travel in the message. */
type FirstValues = Omit<StagedContent, "content"> & Partial<StagedContent>;

/** Keeps a message's fields far from their limit. */
const ENGINE_ATTRIBUTE_BYTES = 256 * 1024;
const ATTRIBUTE_OVERHEAD = 256;

export function areManyAttributes(attributes: readonly WireAttribute[]): boolean {
  let bytes = 0;
  for (const { name, dtype } of attributes)
    bytes += ATTRIBUTE_OVERHEAD + name.length + (dtype as Uint8Array).length;
  return bytes > ENGINE_ATTRIBUTE_BYTES;
}

/** For the change that makes a group or a named type with these attributes. */
export function settingsOfNew(
  plans: readonly AttributePlan[],
  attributes: readonly WireAttribute[],
  wait?: WaitOptions,
): ChangeSettings {
  const cargo = { values: plans.map(({ values }) => values), pieces: [] };
  return { cargo, heavy: areManyAttributes(attributes), adds: true, wait };
}

/** Where a new object goes. With null it is anonymous, which `require...` does not allow. */
export function placeOfNew(
  group: Binding,
  text: string | null,
  mayExist: boolean,
): { path: Path | null; shown: string } {
  if (text === null && !mayExist) {
    group.file.anonymous.expect();
    return { path: null, shown: ANONYMOUS };
  }
  const path = parsePath(text);
  return { path, shown: joinPath(group.path, path) };
}

/** `require...` in a file that is open for reading. */
export function findOnly<T>(
  group: Binding,
  path: Path,
  kind: string,
  open: (found: Binding, header: ObjectHeader) => Promise<T>,
  wait?: WaitOptions,
): Promise<T> {
  return group.read(async (ctx) => {
    const header = await present(ctx, group, path, kind);
    if (!header) throw group.readOnly();
    return open(group.reach(ctx, header.address, joinPath(group.path, path)), header);
  }, wait);
}

function toWirePlan(plan: DatasetPlan, options: DatasetOptions, { messages }: Description): WirePlan {
  const { compression, compressionLevel, compressionOptions, scaleOffset, shuffle, fletcher32 } = options;
  const chunks = plan.contiguous ? false : plan.provisional || plan.chunks;
  const maxShape = plan.stated.maxShape ? plan.maxShape : undefined;
  return {
    dtype: messages[0],
    shape: plan.shape,
    hasData: plan.values !== undefined,
    options: {
      maxShape,
      chunks,
      compression,
      compressionLevel,
      compressionOptions,
      scaleOffset,
      shuffle,
      fletcher32,
    },
  };
}

/** Writes what it can of the first values to fresh space. */
function withFirstValues<T>(
  group: Binding,
  { shape, chunks, values }: DatasetPlan,
  description: Description,
  use: (first?: FirstValues) => Promise<T>,
): Promise<T> {
  if (!values || values.count === 0) return use();
  const slab = wholeSlab(shape);
  const inMessage = (): FirstValues => ({
    cargo: { values: [values], pieces: [] },
    heavy: isHeavy(description, slab),
  });
  if (values.bytes.length < STAGED_FROM || usesHeap(description.datatype)) return use(inMessage());
  if (chunks) {
    const all = { slab, limits: shape, source: values };
    return withStagedContent(group, description, all, (staged) => use(staged ?? inMessage()));
  }
  const content = { slabs: [], chunks: [], blocks: [slabToWire(slab)], origin: 0 };
  return group.stage([values.bytes], (pieces) =>
    use({ content, cargo: { values: [], pieces }, heavy: false }),
  );
}

export async function makeDataset(
  group: Binding,
  text: string | null,
  mayExist: boolean,
  options: DatasetOptions,
): Promise<Dataset> {
  const { geometry, env, blocks } = group.file;
  const { path, shown } = placeOfNew(group, text, mayExist);
  const named = findNamed(group, options?.dtype);
  const plan = planDataset(options, geometry, named?.datatype);
  const attributePlans = planAttributes(options.attrs, geometry);
  if (path && mayExist && !blocks.writable) {
    const open = async (found: Binding, { ctx }: ObjectHeader): Promise<Dataset> => {
      const stored = await loadDataset(ctx, found);
      assertCompatible(stored, plan, plan.stated, shown);
      return new Dataset(found, stored);
    };
    return findOnly(group, path, "dataset", open, options);
  }
  group.assertWritable();
  const description = plannedDescription(plan, env.threads, geometry);
  const wirePlan = toWirePlan(plan, options, description);
  if (named) wirePlan.namedType = named.target;
  const attributes = attributePlans.map(toWireAttribute);
  const leading = attributePlans.map(({ values }) => values);
  if (plan.fillValue) leading.push(plan.fillValue);
  const create = async (first?: FirstValues): Promise<Dataset> => {
    const args = {
      path: text,
      plan: wirePlan,
      attributes,
      hasFill: plan.fillValue && true,
      fillTime: plan.fillTime,
      trackTimes: options.trackTimes,
      trackOrder: options.trackOrder,
      content: first?.content,
      mayExist: mayExist ? plan.stated : undefined,
    };
    const cargo = { values: leading.concat(first?.cargo.values ?? []), pieces: first?.cargo.pieces ?? [] };
    const heavy = first?.heavy === true || areManyAttributes(attributes);
    const made = await group.change("createDataset", args, { cargo, heavy, adds: true, wait: options });
    const binding = group.made(made, shown);
    if (!made.existed && plan.chunks) {
      binding.signature = made.signature;
      binding.history = historyOfNew(plan.shape);
    }
    if (!made.existed && made.signature === signatureOf(description))
      return new Dataset(binding, { description, shape: plan.shape, nullSpace: false });
    return new Dataset(binding, await binding.view((ctx) => loadDataset(ctx, binding)));
  };
  const weight = plan.weight + weightOfPlans(attributePlans);
  return group.call(weight, () => withFirstValues(group, plan, description, create), options);
}
