// The columns that a dataset has as a table, for `append` and `cat --csv` alike.
import { posix } from "node:path";
import { H5CoordError } from "../../../shared/errors.ts";
import { product } from "../../../shared/hdf5/datasets/selection.ts";
import { type CompoundType, complexPart, type Datatype } from "../../../shared/hdf5/types/datatype.ts";
import { timeOf } from "../../../shared/hdf5/types/times.ts";
import { innermost } from "../npy/convert.ts";

export interface Column {
  name: string;
  type: Datatype;
}

/** A line holds the fields of one value; or the last axis, where values have no fields. */
export interface TableShape {
  path: string;
  /** The type of one value. */
  base: Datatype;
  columns: Column[];
  linesPerRow: number;
}

export function hasFields(type: Datatype): type is CompoundType {
  return type.class === "compound" && !complexPart(type);
}

export function isText(type: Datatype): boolean {
  return type.class === "string" || type.class === "vlenString";
}

/** Fields within fields are named `a.b`, and the entries of an array `a[0]`. */
function columnsOf(type: Datatype, name: string, path: string): Column[] {
  if (hasFields(type))
    return type.members.flatMap((field) =>
      columnsOf(field.type, name ? `${name}.${field.name}` : field.name, path),
    );
  if (type.class === "array") {
    const { base, shape } = innermost(type);
    return Array.from({ length: product(shape) }, (_, i) => columnsOf(base, `${name}[${i}]`, path)).flat();
  }
  if (timeOf(type) || !["vlen", "reference", "opaque"].includes(type.class)) return [{ name, type }];
  const what = type.class === "vlen" ? "sequences" : `${type.class} values`;
  throw new H5CoordError("TYPE_MISMATCH", `${path} holds ${what}, which do not fit the cells of a table`);
}

/** `rowShape` is the dataset's shape without its first axis. */
export function tableShape(path: string, datatype: Datatype, rowShape: readonly number[]): TableShape {
  const { base, shape: inner } = innermost(datatype);
  const axes = [...rowShape, ...inner];
  if (hasFields(base)) return { path, base, columns: columnsOf(base, "", path), linesPerRow: product(axes) };
  const name = posix.basename(path);
  const names = axes.length === 0 ? [name] : Array.from({ length: axes.at(-1)! }, (_, i) => `${name}[${i}]`);
  const columns = names.flatMap((each) => columnsOf(base, each, path));
  return { path, base, columns, linesPerRow: product(axes.slice(0, -1)) };
}

/** A name as it is compared where none is the same to the letter. */
export function looseName(name: string): string {
  return name.trim().normalize().toLowerCase();
}
