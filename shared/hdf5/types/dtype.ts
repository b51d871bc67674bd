// The users' spellings of datatypes.
import { inspect } from "node:util";
import { isDate, isTypedArray } from "node:util/types";
import { H5CoordError } from "../../errors.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { checkShape } from "./dataspace.ts";
import {
  complexPart,
  type CompoundMember,
  type Datatype,
  type EnumType,
  floatType,
  heapIdSize,
  type IntegerType,
  integerType,
  isBoolean,
  NULL_PADDED,
  NULL_TERMINATED,
  packedCompound,
  referenceSize,
} from "./datatype.ts";
import { arrayType, encodeDatatype, MAX_TYPE_DEPTH } from "./datatype-message.ts";
import { isList } from "./encode-values.ts";
import { decodeNumbers, encodeNumbers, show } from "./numbers.ts";
import { Reference } from "./reference.ts";
import { opaqueTypeFor, parseTimeDtype, timeDtypeName, timeOf } from "./times.ts";

/** The dtypes that have a name. */
export type DtypeName =
  | `${"int" | "uint"}${8 | 16 | 32 | 64}`
  | `float${16 | 32 | 64}`
  | `complex${64 | 128}`
  | "bool"
  | "string"
  | "reference"
  | "regionReference";

/** The type of a dataset's or an attribute's elements: a name, a NumPy spelling such as `">i4"`, or a composite. */
export type Dtype =
  | DtypeName
  | (string & {})
  | { fields: Record<string, Dtype> }
  | { enum: Record<string, number | bigint>; base?: Dtype }
  | { array: Dtype; shape: readonly number[] }
  | { vlen: Dtype };

/** The dtype of a handle that says nothing of it. Such a handle fits wherever one with a dtype does. */
export type AnyDtype = any; // oxlint-disable-line typescript/no-explicit-any

/** A committed datatype: a `NamedType`. */
export interface NamedDtype {
  readonly kind: "datatype";
  readonly dtype: Dtype;
}

const KIND_NAMES: Partial<Record<string, string>> = { i: "int", u: "uint", f: "float", c: "complex" };
const SIZES: Partial<Record<string, number[]>> = {
  i: [1, 2, 4, 8],
  u: [1, 2, 4, 8],
  f: [2, 4, 8, 16],
  c: [8, 16, 32],
};
const MAX_ELEMENT_SIZE = 2 ** 31 - 1;
const MAX_MEMBERS = 0xffff;

function invalid(dtype: unknown, why: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", `${show(dtype)} is not a dtype: ${why}`);
}

function enumType(base: IntegerType, entries: [string, unknown][]): EnumType {
  const members = entries.map(([name, value]) => ({ name, value: encodeNumbers(base, [value]) }));
  return { class: "enum", size: base.size, base, members };
}

function parseSpelling(kind: string, size: number, bigEndian: boolean): Datatype | undefined {
  if (kind === "S" || kind === "a") return { class: "string", size, padding: NULL_PADDED, utf8: false };
  if (kind === "V") return { class: "opaque", size, tag: new Uint8Array(0) };
  if (!SIZES[kind]?.includes(size)) return undefined;
  if (kind === "f") return floatType(size, bigEndian);
  if (kind !== "c") return integerType(size, kind === "i", bigEndian && size > 1);
  const part = floatType(size / 2, bigEndian);
  return packedCompound(Object.entries({ r: part, i: part }));
}

/** By name and by NumPy's usual spelling. Each is made once, so that it is also encoded once. */
const NAMED_NUMBERS = new Map<string, Datatype | undefined>(
  Object.entries(SIZES).flatMap(([kind, sizes]) =>
    (sizes ?? []).flatMap((size) => {
      const type = parseSpelling(kind, size, false);
      return [`${KIND_NAMES[kind]}${size * 8}`, `<${kind}${size}`].map((name) => [name, type] as const);
    }),
  ),
);

function parseName(name: string, sizes: Sizes): Datatype {
  const named = NAMED_NUMBERS.get(name);
  if (named) return named;
  const spelled = /^([<>=|]?)([iufcSaV])([1-9]\d*)$/.exec(name);
  const type = spelled && parseSpelling(spelled[2], Number(spelled[3]), spelled[1] === ">");
  if (type) return type;
  const time = parseTimeDtype(name);
  if (time) return opaqueTypeFor(time);
  if (/^(bool|[<>=|]?(b1|\?))$/.test(name))
    return enumType(integerType(1, true), Object.entries({ FALSE: 0, TRUE: 1 }));
  if (name === "string") {
    const size = 4 + heapIdSize(sizes);
    return { class: "vlenString", size, base: integerType(1, false), padding: NULL_TERMINATED, utf8: true };
  }
  if (name === "reference" || name === "regionReference") {
    const kind = name === "reference" ? "object" : "region";
    return { class: "reference", kind, size: referenceSize(kind, sizes) };
  }
  throw invalid(
    name,
    'use a name such as "uint16", "float64", "bool", "string" or "datetime64[ms]", or a spelling such as ">i4" or "S16"',
  );
}

function namedEntries<T>(dtype: Dtype, record: Record<string, T>): [string, T][] {
  const entries =
    typeof record === "object" && record !== null && !isList(record) ? Object.entries(record) : [];
  if (
    entries.length === 0 ||
    entries.length > MAX_MEMBERS ||
    entries.some(([name]) => !/^[^\0]+$/.test(name))
  ) {
    throw invalid(
      dtype,
      `it needs an object of 1 to ${MAX_MEMBERS} members, whose names are not empty and have no NUL`,
    );
  }
  return entries;
}

const COMPOSITE_KEYS = [["fields"], ["enum", "base"], ["array", "shape"], ["vlen"]];

function parseComposite(dtype: Exclude<Dtype, string>, sizes: Sizes, depth: number): Datatype {
  const parsePart = (part: Dtype): Datatype => parseDtype(part, sizes, depth + 1);
  const keys = Object.entries(dtype).flatMap(([key, value]) => (value === undefined ? [] : [key]));
  if (!COMPOSITE_KEYS.some((known) => keys.every((key) => known.includes(key)))) {
    throw invalid(
      dtype,
      "a composite is { fields }, { enum, base }, { array, shape } or { vlen }, with no other key",
    );
  }
  if ("fields" in dtype) {
    return packedCompound(namedEntries(dtype, dtype.fields).map(([name, field]) => [name, parsePart(field)]));
  }
  if ("vlen" in dtype) return { class: "vlen", size: 4 + heapIdSize(sizes), base: parsePart(dtype.vlen) };
  if ("array" in dtype) {
    const shape = checkShape(dtype.shape, "The shape of an array dtype");
    if (shape.length === 0 || shape.includes(0))
      throw invalid(dtype, "an array needs at least one axis, and no empty one");
    return arrayType(parsePart(dtype.array), shape);
  }
  if (!("enum" in dtype)) throw invalid(dtype, "a composite has the key fields, enum, array or vlen");
  const base = parsePart(dtype.base ?? "int32");
  if (base.class !== "integer") throw invalid(dtype, "the base of an enumeration is an integer dtype");
  const entries = namedEntries(dtype, dtype.enum);
  if (new Set(entries.map(([, value]) => String(value))).size < entries.length) {
    throw invalid(dtype, "two members of the enumeration have the same value");
  }
  return enumType(base, entries);
}

/** Gives the datatype that h5py writes for the same dtype. */
export function parseDtype(dtype: Dtype, sizes: Sizes, depth = 0): Datatype {
  if (depth >= MAX_TYPE_DEPTH) throw invalid(dtype, `it is nested over ${MAX_TYPE_DEPTH} deep`);
  if (typeof dtype !== "string" && (typeof dtype !== "object" || dtype === null)) {
    throw invalid(dtype, "it is neither a string nor an object");
  }
  const type = typeof dtype === "string" ? parseName(dtype, sizes) : parseComposite(dtype, sizes, depth);
  if (type.size > MAX_ELEMENT_SIZE) throw invalid(dtype, "one element would take 2 GiB or more");
  return type;
}

function spell(kind: string, size: number, bigEndian: boolean): string {
  if (bigEndian && size > 1) return `>${kind}${size}`;
  const named = SIZES[kind]?.includes(size) && size <= (kind === "c" ? 16 : 8);
  return named ? `${KIND_NAMES[kind]}${size * 8}` : `<${kind}${size}`;
}

/** Leaves out what NumPy's dtypes leave out too: padding, precision and unknown tags. */
export function describeDatatype(type: Datatype): Dtype {
  const part = complexPart(type);
  if (part) return spell("c", type.size, part.bigEndian);
  switch (type.class) {
    case "float":
      return spell("f", type.size, type.bigEndian);
    case "string":
      return `S${type.size}`;
    case "vlenString":
      return "string";
    case "opaque": {
      const time = timeOf(type);
      return time ? timeDtypeName(time) : `V${type.size}`;
    }
    case "reference":
      return type.kind === "region" ? "regionReference" : "reference";
    case "compound":
      return { fields: Object.fromEntries(type.members.map((m) => [m.name, describeDatatype(m.type)])) };
    case "enum": {
      if (isBoolean(type)) return "bool";
      const entries = type.members.map(
        ({ name, value }) => [name, decodeNumbers(type.base, value.slice())[0]] as const,
      );
      return { enum: Object.fromEntries(entries), base: describeDatatype(type.base) };
    }
    case "vlen":
      return { vlen: describeDatatype(type.base) };
    case "array":
      return { array: describeDatatype(type.base), shape: [...type.shape] };
    default: {
      const { signed, size, bigEndian } = type as IntegerType;
      return spell(signed ? "i" : "u", size, bigEndian);
    }
  }
}

/** Whether two types hold the same values, as far as their dtypes say. */
export function sameDatatype(a: Datatype, b: Datatype): boolean {
  const text = (type: Datatype): string =>
    JSON.stringify(describeDatatype(type), (key, value: unknown) => {
      if (typeof value === "bigint") return String(value);
      return key === "enum" && typeof value === "object"
        ? Object.entries(value ?? {})
            .map(String)
            .sort()
        : value;
    });
  return Buffer.compare(encodeDatatype(a), encodeDatatype(b)) === 0 || text(a) === text(b);
}

export function otherDtype(path: string, found: Datatype, wanted: Datatype): H5CoordError {
  const [has, not] = [found, wanted].map((type) =>
    inspect(describeDatatype(type), { depth: 4, breakLength: Infinity, compact: true }),
  );
  return new H5CoordError("TYPE_MISMATCH", `${path} exists with the dtype ${has}, not ${not}`);
}

/** Whether reads of two types give the same, whatever the order of their bytes and fields. */
export function readsAlike(a: Datatype, b: Datatype): boolean {
  if (complexPart(a) || complexPart(b)) return Boolean(complexPart(a) && complexPart(b)) && a.size === b.size;
  if (a.class === "compound" && b.class === "compound") {
    const fields = new Map(b.members.map(({ name, type }) => [name, type]));
    const agrees = ({ name, type }: CompoundMember): boolean =>
      fields.has(name) && readsAlike(type, fields.get(name)!);
    return a.members.length === fields.size && a.members.every(agrees);
  }
  if (a.class === "vlen" && b.class === "vlen") return readsAlike(a.base, b.base);
  if (a.class === "array" && b.class === "array")
    return String(a.shape) === String(b.shape) && readsAlike(a.base, b.base);
  return sameDatatype(littleEndian(a), littleEndian(b));
}

function littleEndian(type: Datatype): Datatype {
  const time = timeOf(type);
  if (time) return opaqueTypeFor({ ...time, count: integerType(8, true) });
  if (type.class !== "enum" || !type.base.bigEndian)
    return "bigEndian" in type ? { ...type, bigEndian: false } : type;
  const members = type.members.map(({ name, value }) => ({ name, value: Uint8Array.from(value).reverse() }));
  return { ...type, base: { ...type.base, bigEndian: false }, members };
}

function inferDtype(data: unknown, depth: number): Dtype {
  let first = data;
  const shape: number[] = [];
  for (; Array.isArray(first) && first.length > 0 && shape.length < 2 * MAX_TYPE_DEPTH; first = first[0]) {
    shape.push(first.length);
  }
  if (isList(first)) shape.push(first.length);
  const dtype = inferLeaf(first, depth);
  return depth > 0 && shape.length > 0 ? { array: dtype, shape } : dtype;
}

function inferLeaf(value: unknown, depth: number): Dtype {
  if (isTypedArray(value))
    return value[Symbol.toStringTag].replace(/^Big|(Clamped)?Array$/g, "").toLowerCase();
  if (typeof value === "number" || Array.isArray(value)) return "float64";
  if (typeof value === "bigint") return "int64";
  if (typeof value === "boolean") return "bool";
  if (typeof value === "string") return "string";
  if (isDate(value)) return "datetime64[ms]";
  if (value instanceof Reference) return value.target.selection ? "regionReference" : "reference";
  const prototype: unknown =
    typeof value === "object" && value !== null ? Object.getPrototypeOf(value) : undefined;
  if ((prototype === null || prototype === Object.prototype) && depth < MAX_TYPE_DEPTH) {
    const fields = Object.entries(value as object).map(
      ([name, field]) => [name, inferDtype(field, depth + 1)] as const,
    );
    return { fields: Object.fromEntries(fields) };
  }
  throw new H5CoordError(
    "TYPE_MISMATCH",
    `No dtype holds ${show(value)}. Give numbers, bigints, booleans, strings, Dates, references, or arrays or plain objects of them`,
  );
}

/** The type for data that came without a dtype, going by its first element. */
export function inferDatatype(data: unknown, sizes: Sizes): Datatype {
  return parseDtype(inferDtype(data, 0), sizes);
}
