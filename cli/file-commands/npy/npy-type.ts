// NumPy's element types, as the `descr` of a .npy header spells them.
import { H5CoordError } from "../../../shared/errors.ts";
import { product } from "../../../shared/hdf5/datasets/selection.ts";
import type { Dtype } from "../../../shared/hdf5/types/dtype.ts";
import { parseTimeDtype, type TimeType, type TimeUnit } from "../../../shared/hdf5/types/times.ts";
import { type Literal, stringLiteral, tupleLiteral } from "./python-literal.ts";

export interface NpyScalar {
  /** NumPy's letters: boolean, signed, unsigned, float, complex, bytes, UTF-32 text, opaque, dates, durations. */
  kind: "b" | "i" | "u" | "f" | "c" | "S" | "U" | "V" | "M" | "m";
  /** In bytes, for text too. */
  size: number;
  bigEndian: boolean;
  /** Of dates and durations. */
  unit?: TimeUnit;
}

export interface NpyField {
  name: string;
  offset: number;
  type: NpyType;
}

export type NpyType =
  | NpyScalar
  | { kind: "struct"; size: number; fields: NpyField[] }
  | { kind: "array"; size: number; base: NpyType; shape: readonly number[] };

const SIZES: Partial<Record<string, number[]>> = {
  b: [1],
  i: [1, 2, 4, 8],
  u: [1, 2, 4, 8],
  f: [2, 4, 8, 16],
  c: [8, 16, 32],
};

const WAYS_OUT: Partial<Record<string, string>> = {
  O: "pickled Python objects. Save numbers, or text as array.astype(str)",
  M: "dates with no plain unit. Save array.astype('datetime64[s]'), or another unit",
  m: "durations with no plain unit. Save array.astype('timedelta64[s]'), or another unit",
};

export function scalar(kind: NpyScalar["kind"], size: number, bigEndian = false): NpyScalar {
  return { kind, size, bigEndian: bigEndian && size > 1 && kind !== "S" && kind !== "V" };
}

export function timeScalar({ kind, unit, count }: TimeType): NpyScalar {
  return { ...scalar(kind, count.size, count.bigEndian), unit };
}

export function arrayOf(base: NpyType, shape: readonly number[]): NpyType {
  if (shape.length === 0) return base;
  if (base.kind === "array") return arrayOf(base.base, [...shape, ...base.shape]);
  return { kind: "array", size: base.size * product(shape), base, shape };
}

export function isShape(value: Literal | undefined): value is number[] {
  return Array.isArray(value) && value.every((extent) => Number.isSafeInteger(extent));
}

function parseScalar(spelling: string, source: string): NpyScalar {
  const time = parseTimeDtype(spelling);
  if (time) return timeScalar(time);
  const [, order, kind = "", digits] = /^([<>|=]?)([a-zA-Z])(\d*)/.exec(spelling) ?? [];
  const count = Number(digits);
  if (kind && ("SUV".includes(kind) ? count > 0 : SIZES[kind]?.includes(count))) {
    return scalar(kind as NpyScalar["kind"], kind === "U" ? 4 * count : count, order === ">");
  }
  const what = WAYS_OUT[kind] ?? `elements of the type ${stringLiteral(spelling)}, which is not supported`;
  throw new H5CoordError("UNSUPPORTED", `${source} holds ${what}`);
}

/** Fails with a `SyntaxError` on what NumPy would not have written. */
export function parseDescr(descr: Literal | undefined, source: string): NpyType {
  if (typeof descr === "string") return parseScalar(descr, source);
  if (!Array.isArray(descr)) throw new SyntaxError("it has no descr");
  const fields: NpyField[] = [];
  let size = 0;
  for (const entry of descr) {
    const [label, base, shape = []] = Array.isArray(entry) ? entry : [];
    // A field with a title is (title, name).
    const name = Array.isArray(label) ? label[1] : label;
    if (typeof name !== "string" || !isShape(shape) || shape.includes(0))
      throw new SyntaxError("a field is malformed");
    const type = arrayOf(parseDescr(base, source), shape);
    const isPadding = name === "" && type.kind === "V";
    if (!isPadding) fields.push({ name, offset: size, type });
    size += type.size;
  }
  if (new Set(fields.map(({ name }) => name)).size < Math.max(1, fields.length)) {
    throw new SyntaxError("its fields are missing, or share a name");
  }
  return { kind: "struct", size, fields };
}

function spell({ kind, size, bigEndian, unit }: NpyScalar): string {
  const order = size === 1 || kind === "S" || kind === "V" ? "|" : bigEndian ? ">" : "<";
  return `${order}${kind}${kind === "U" ? size / 4 : size}${unit ? `[${unit}]` : ""}`;
}

export function formatDescr(type: NpyType): string {
  if (type.kind === "array") return `${formatDescr(type.base)}, ${tupleLiteral(type.shape)}`;
  if (type.kind !== "struct") return stringLiteral(spell(type));
  const entries: string[] = [];
  let end = 0;
  const padTo = (offset: number): void => {
    if (offset > end) entries.push(`('', '|V${offset - end}')`);
  };
  for (const { name, offset, type: field } of type.fields) {
    padTo(offset);
    entries.push(`(${stringLiteral(name)}, ${formatDescr(field)})`);
    end = offset + field.size;
  }
  padTo(type.size);
  return `[${entries.join(", ")}]`;
}

/** The dtype of a new dataset for such elements. */
export function dtypeFor(type: NpyType): Dtype {
  if (type.kind === "array") return { array: dtypeFor(type.base), shape: type.shape };
  if (type.kind !== "struct") return type.kind === "U" ? "string" : spell(type);
  return dtypeWithFields(type.fields.map(({ name, type: field }) => [name, dtypeFor(field)]));
}

/** Keeps their order. A plain object would put names such as "0", which pandas gives its columns, first. */
export function dtypeWithFields(fields: [string, Dtype][]): Dtype {
  return { fields: new Proxy(Object.fromEntries(fields), { ownKeys: () => fields.map(([name]) => name) }) };
}
