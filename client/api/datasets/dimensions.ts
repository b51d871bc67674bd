// A dataset's labels and scales, as of one moment.
import { H5CoordError } from "../../../shared/errors.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { listScales, readLabels } from "../../../shared/hdf5/objects/dimensions.ts";
import { placed } from "../../../shared/hdf5/objects/scales.ts";
import { loadDataset } from "../../../shared/hdf5/objects/target.ts";
import { show } from "../../../shared/hdf5/types/numbers.ts";
import type { Binding } from "../binding.ts";

export function checkAxis(axis: number): number {
  if (Number.isInteger(axis)) return axis;
  throw new H5CoordError("OUT_OF_BOUNDS", `An axis is a whole number, not ${show(axis)}`);
}

export async function readDimensions<Opened>(
  binding: Binding,
  stored: StoredDataset,
  open: (binding: Binding, stored: StoredDataset) => Opened,
): Promise<{ label: string; scales: { name: string; dataset: Opened }[] }[]> {
  const { ctx } = stored;
  const dataset = placed(stored, binding.path);
  const dimensions = (await readLabels(dataset)).map((label) => ({
    label,
    scales: [] as { name: string; dataset: Opened }[],
  }));
  for (const [axis, scales] of (await listScales(binding.file, dataset)).entries()) {
    for (const { name, header, path } of scales) {
      const scale = binding.reach(ctx, header.address, path);
      dimensions[axis].scales.push({ name, dataset: open(scale, await loadDataset(ctx, scale)) });
    }
  }
  return dimensions;
}
