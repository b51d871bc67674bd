// pandas and anndata store more than rows: the names of columns, categories that codes count, and positions. Joined
// like rows, those would give a file that reads as other values.
import { posix } from "node:path";
import { H5CoordError } from "../../../shared/errors.ts";
import { isWithin, textOf, type Tree, type TreeDataset } from "./tree.ts";

/** In a group of pandas' fixed format: the columns, and the levels that the codes of a MultiIndex count. */
const PANDAS_LABELS = /^(axis0|block\d+_items|(axis1|index)_level\d+$)/;
/** In an AnnData object: all that does not run along its observations. */
const ANNDATA_SHARED = ["var", "varm", "varp", "uns", "raw/var", "raw/varm"];

function cannotJoin(path: string, what: string, advice: string): H5CoordError {
  return new H5CoordError("UNSUPPORTED", `${path} is ${what}, and cannot be joined row by row. ${advice}`);
}

/** Whether the library that wrote the dataset needs it once. Fails where neither that nor joining would be right. */
export async function describesRows(tree: Tree, object: TreeDataset): Promise<boolean> {
  const parts = object.path.split("/");
  const useAnndata = 'Use anndata.concat, or keep each source whole with "h5coord merge".';
  for (let depth = 1; depth < parts.length; depth++) {
    const group = tree.objects.get(posix.join("/", ...parts.slice(0, depth)));
    if (!group) continue;
    const below = parts.slice(depth).join("/");
    const [pandas, anndata] = [await textOf(group, "pandas_type"), await textOf(group, "encoding-type")];
    if (pandas?.endsWith("_table") && isWithin(below, ["meta"])) return true;
    if (pandas === "frame" || pandas === "series") {
      if (PANDAS_LABELS.test(below)) return true;
      if ((await textOf(object, "PSEUDOATOM")) === "object")
        throw cannotJoin(object.path, "one pickle of pandas", 'Save the sources with format="table".');
    }
    if (anndata === "anndata" && isWithin(below, ANNDATA_SHARED)) return true;
    if (anndata === "anndata" && isWithin(below, ["obsp"]))
      throw cannotJoin(object.path, "about pairs of rows", useAnndata);
    if (anndata === "categorical" && isWithin(below, ["categories"])) return true;
    if (anndata === "csr_matrix" || anndata === "csc_matrix")
      throw cannotJoin(group.path, "a sparse matrix", useAnndata);
  }
  return false;
}

/** pandas takes an index of times with a frequency to have no gaps, and computes other times from that. */
export function claimsFrequency(attributes: ReadonlyMap<string, string>): boolean {
  return attributes.has("freq") && /^"(datetime|timedelta)64/.test(attributes.get("kind") ?? "");
}

/** pandas notes the width of a table's text, and does not need it for reading. */
export function isTextWidth(name: string, text: string | undefined): boolean {
  return name.endsWith("_dtype") && /^"bytes\d+"$/.test(text ?? "");
}
