// A user's `createVirtualDataset`.
import { planDataset } from "../../shared/hdf5/datasets/options.ts";
import { planAttributes, weightOfPlans } from "../../shared/hdf5/objects/attribute-values.ts";
import { joinPath, parsePath } from "../../shared/hdf5/objects/paths.ts";
import { loadDataset } from "../../shared/hdf5/objects/target.ts";
import { toWireAttribute } from "../../shared/hdf5/operations/attribute-plans.ts";
import { checkShape } from "../../shared/hdf5/types/dataspace.ts";
import { encodeDatatype } from "../../shared/hdf5/types/datatype-message.ts";
import { planSources, type VirtualDatasetOptions } from "../../shared/hdf5/virtual/create.ts";
import { encodeMappings } from "../../shared/hdf5/virtual/mappings.ts";
import type { Binding } from "./binding.ts";
import { areManyAttributes } from "./creation.ts";
import { Dataset } from "./datasets/dataset.ts";
import { checkOptions, type OptionTypes } from "./options.ts";

const OPTION_TYPES: OptionTypes<VirtualDatasetOptions> = {
  shape: "any",
  dtype: "any",
  maxShape: "any",
  fillValue: "any",
  attrs: "any",
  sources: "any",
};

export async function makeVirtualDataset(
  group: Binding,
  path: string,
  options: VirtualDatasetOptions,
): Promise<Dataset> {
  const { geometry } = group.file;
  const shown = joinPath(group.path, parsePath(path));
  checkOptions("a virtual dataset", options, OPTION_TYPES);
  const shape = checkShape(options?.shape, "shape");
  const { sources, attrs, ...others } = options;
  const { datatype, maxShape, fillValue, stated } = planDataset(others, geometry);
  const mappings = encodeMappings(planSources(sources, shape), geometry);
  const attributes = planAttributes(attrs, geometry);
  group.assertWritable();
  const args = {
    path,
    plan: {
      dtype: encodeDatatype(datatype),
      shape,
      hasData: true,
      options: stated.maxShape ? { maxShape } : {},
    },
    attributes: attributes.map(toWireAttribute),
    hasFill: fillValue && true,
    mappingBytes: mappings.length,
  };
  const values = [
    ...attributes.map((plan) => plan.values),
    ...(fillValue ? [fillValue] : []),
    { bytes: mappings, pending: [] },
  ];
  const settings = {
    cargo: { values, pieces: [] },
    heavy: areManyAttributes(args.attributes),
    wait: options,
  };
  const create = async (): Promise<Dataset> => {
    const { mark, address } = await group.change("createVirtualDataset", args, settings);
    const binding = group.reachedAt(mark, address, shown);
    return new Dataset(binding, await binding.view((ctx) => loadDataset(ctx, binding)));
  };
  return group.call(mappings.length + weightOfPlans(attributes), create, options);
}
