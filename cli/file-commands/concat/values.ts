// Values and attributes in a form that can be compared between files.
import { createHash } from "node:crypto";
import { H5CoordError } from "../../../shared/errors.ts";
import { readElements } from "../../../shared/hdf5/datasets/read-elements.ts";
import { wholeSlab } from "../../../shared/hdf5/datasets/selection.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import { decodeValues } from "../../../shared/hdf5/types/decode-values.ts";
import { isList } from "../../../shared/hdf5/types/encode-values.ts";
import { isExternal, Reference, type ReferenceTarget } from "../../../shared/hdf5/types/reference.ts";
import { blocksWithin, elementsPerBlock } from "./blocks.ts";
import type { Layout } from "./layout.ts";
import type { Tree } from "./tree.ts";

/** Gives the path of what a reference leads to. */
export type Referent = (target: ReferenceTarget) => string;

/**
 * For references in `holder`. One to a region of a dataset that grows would select other rows afterwards. With
 * `isRow`, so would one to all of it, since it stood for that source's rows alone.
 */
export function referentsOf(tree: Tree, { members }: Layout, holder: string, isRow: boolean): Referent {
  return (target) => {
    const path = isExternal(target) ? undefined : tree.byAddress.get(target.address)?.path;
    const treatment = path === undefined ? undefined : members[path];
    if (
      path !== undefined &&
      (treatment === "once" || (treatment !== undefined && !isRow && !target.selection))
    )
      return path;
    const fault = treatment === undefined ? "an object that is not taken along" : `rows of ${path}`;
    throw new H5CoordError(
      "UNSUPPORTED",
      `${holder} refers to ${fault}, and would mean something else afterwards. Leave it out with --exclude, or ` +
        'keep each source whole with "h5coord merge".',
    );
  };
}

/** The same for equal values, whatever their storage. One value is the same as a list of it, as in netCDF. */
export function asText(value: unknown, referent: Referent): string {
  if (isList(value)) {
    const entries = Array.from(value, (entry) => asText(entry, referent));
    return entries.length === 1 ? entries[0] : `[${entries.join(", ")}]`;
  }
  if (value instanceof Reference) {
    const { selection } = value.target;
    return `<${referent(value.target)}${selection ? ` ${Buffer.from(selection).toString("hex")}` : ""}>`;
  }
  if (typeof value === "string" || value instanceof Date) return JSON.stringify(value);
  if (typeof value !== "object" || value === null) return String(value);
  const fields = Object.entries(value).map(([name, field]) => `${name}: ${asText(field, referent)}`);
  return `{${fields.sort().join(", ")}}`;
}

/** In C order. The same for any two datasets of one shape that are given the same `elements`. */
export async function* elementsOf(
  dataset: StoredDataset,
  elements = elementsPerBlock(dataset.datatype),
): AsyncGenerator<Uint8Array> {
  const ones = dataset.shape.map(() => 1);
  for (const block of blocksWithin(wholeSlab(dataset.shape), ones, elements))
    yield readElements(dataset, block);
}

export async function digestOf(
  dataset: StoredDataset,
  elements: number,
  referent: Referent,
): Promise<string> {
  const hash = createHash("sha256");
  for await (const bytes of elementsOf(dataset, elements)) {
    const values = await decodeValues(dataset.ctx, dataset.datatype, bytes);
    hash.update(Array.isArray(values) ? asText(values, referent) : values);
  }
  return hash.digest("hex");
}

/** The dataset's own fill value, or "none" where that is zeros. */
export async function fillText({ ctx, datatype, fill }: StoredDataset, referent: Referent): Promise<string> {
  if (!fill.value?.some((byte) => byte !== 0)) return "none";
  const text = asText(await decodeValues(ctx, datatype, Uint8Array.from(fill.value)), referent);
  return text === '""' ? "none" : text;
}
