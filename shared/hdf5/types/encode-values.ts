// Users' data to stored bytes. Whatever does not fit is refused here, before any operation starts.
import { isTypedArray } from "node:util/types";
import { H5CoordError } from "../../errors.ts";
import { setUint } from "../bytes/fields.ts";
import { type Unstored, weightOf } from "./addresses.ts";
import { elementCount, MAX_RANK } from "./dataspace.ts";
import {
  complexPart,
  type CompoundType,
  type Datatype,
  type EnumType,
  isBoolean,
  NULL_PADDED,
  type ReferenceType,
  SPACE_PADDED,
  type StringType,
} from "./datatype.ts";
import type { Home } from "./decode-values.ts";
import { decodeNumbers, encodeNumbers, mismatch, numberArrayOf, type NumericArray, show } from "./numbers.ts";
import { encodeReference, Reference } from "./reference.ts";
import { encodeTimes, timeOf } from "./times.ts";

/** What can be written: one value, a typed array, or plain arrays nested to any depth. */
export type Data =
  | number
  | bigint
  | boolean
  | string
  | Date
  | Reference
  | null
  | NumericArray
  | Uint8ClampedArray
  | readonly Data[]
  | object;

export interface Prepared extends Unstored {
  /** The number of elements. */
  readonly count: number;
  /** How the data was nested: empty for a lone value. */
  readonly shape: number[];
  readonly weight: number;
}

type List = ArrayLike<unknown>;

/** Where encoded elements go: `stride` bytes apart, from `offset` on. */
interface Slots extends Unstored {
  offset: number;
  stride: number;
}

export function isList(value: unknown): value is List {
  return Array.isArray(value) || isTypedArray(value);
}

function unfit(value: unknown, why: string): H5CoordError {
  return new H5CoordError("VALUE_OUT_OF_RANGE", `${show(value)} does not fit its dtype: ${why}`);
}

/** The type of the entries of flat data, and the axes that one element adds. */
function leafOf(type: Datatype): { leaf: Datatype; inner: number[] } {
  const part = complexPart(type);
  if (part) return { leaf: part, inner: [2] };
  if (type.class !== "array") return { leaf: type, inner: [] };
  const { leaf, inner } = leafOf(type.base);
  return { leaf, inner: [...type.shape, ...inner] };
}

/** Whether a list is one value of this type, and no list of values. */
function isOneValue(type: Datatype, list: List): boolean {
  if (type.class === "opaque" || type.class === "string") return list instanceof Uint8Array;
  if (type.class !== "vlen") return false;
  const { leaf } = leafOf(type.base);
  return isTypedArray(list) || list.length === 0 || !isList(list[0]) || isOneValue(leaf, list[0]);
}

/** A `Buffer` may hold one small number in each byte, or the bytes of wider ones. Nothing tells which. */
function assertNotBytes(leaf: Datatype, list: unknown): void {
  if (!Buffer.isBuffer(list) || leaf.size === 1 || !("precision" in leaf || leaf.class === "enum")) return;
  const { name } = numberArrayOf(leaf.class === "enum" ? leaf.base : leaf) ?? Uint8Array;
  throw new H5CoordError(
    "TYPE_MISMATCH",
    `A Buffer is ambiguous for a dtype of ${leaf.size} bytes. If it holds the bytes of such values, pass a ` +
      `typed array over them, such as new ${name}(new Uint8Array(buffer).buffer). If each byte is a value, ` +
      "pass new Uint8Array(buffer).",
  );
}

/** Where a list is one row, `[]` may be an empty row or no rows, and a wrong guess shifts all later ones. */
export function assertRowsAreClear(type: Datatype, rows: Data): void {
  if (type.class !== "vlen" || !Array.isArray(rows) || rows.length > 0) return;
  throw new H5CoordError(
    "SHAPE_MISMATCH",
    "[] is ambiguous for a dataset of sequences. Append [[]] for one empty sequence, and skip the call for none.",
  );
}

function flatten(leaf: Datatype, data: unknown): { items: List; shape: number[] } {
  const isAxis = (value: unknown): value is List => isList(value) && !isOneValue(leaf, value);
  const shape: number[] = [];
  // An empty plain array is no elements, even where one element could be an empty sequence.
  if (Array.isArray(data) && data.length === 0) return { items: data, shape: [0] };
  for (let first = data; isAxis(first); first = first[0]) {
    if (shape.push(first.length) > 2 * MAX_RANK)
      throw new H5CoordError("SHAPE_MISMATCH", "The data is nested too deep");
  }
  if (shape.length > 0) assertNotBytes(leaf, data);
  if (shape.length <= 1) return { items: shape.length === 0 ? [data] : (data as List), shape };
  const items: unknown[] = [];
  const descend = (value: unknown, axis: number): void => {
    if (!isList(value) || value.length !== shape[axis]) {
      const problem = `${show(value)} stands where an array of ${shape[axis]} belongs`;
      throw new H5CoordError("SHAPE_MISMATCH", `The data is ragged: ${problem}`);
    }
    assertNotBytes(leaf, value);
    for (let i = 0; i < value.length; i++) {
      if (axis + 1 < shape.length) descend(value[i], axis + 1);
      else items.push(value[i]);
    }
  };
  descend(data, 0);
  return { items, shape };
}

function textBytes(value: unknown): Buffer {
  if (typeof value !== "string") throw mismatch(value, "strings");
  if (/\p{Surrogate}/u.test(value)) throw unfit(value, "half of a surrogate pair has no UTF-8 form");
  return Buffer.from(value);
}

function fixedText(type: StringType, value: unknown): Uint8Array {
  const text = value instanceof Uint8Array ? value : textBytes(value);
  if (text.length > type.size)
    throw unfit(value, `it takes ${text.length} bytes, and there is room for ${type.size}`);
  const cut = type.padding === NULL_PADDED ? text.at(-1) === 0 : text.includes(0);
  if (cut && text !== value) throw unfit(value, "its NUL would end it");
  return text;
}

function enumBytes(type: EnumType, items: List): Uint8Array {
  if (isBoolean(type)) {
    return Uint8Array.from(items, (item) => {
      if (typeof item === "boolean" || item === 0 || item === 1) return Number(item);
      throw typeof item === "number" ? unfit(item, "a boolean is 0 or 1") : mismatch(item, "booleans");
    });
  }
  const values = decodeNumbers(type.base, Buffer.concat(type.members.map((member) => member.value)));
  const byName = new Map(type.members.map(({ name }, i) => [name, values[i]]));
  const known = new Set(Array.from(values as List, String));
  const numbers = Array.from(items, (item) => {
    const value = typeof item === "string" ? byName.get(item) : item;
    if (known.has(String(value))) return value;
    throw unfit(item, `the enumeration has ${show([...byName.keys()])}`);
  });
  return encodeNumbers(type.base, numbers);
}

function encodeRows(type: CompoundType, items: List, into: Slots, home: Home): void {
  const rows = Array.from(items, (item) => {
    if (typeof item !== "object" || item === null || isList(item))
      throw mismatch(item, "objects with its fields");
    return item as Record<string, unknown>;
  });
  const names = new Set(type.members.map((member) => member.name));
  for (const row of rows) {
    const missing = type.members.find(({ name }) => !Object.hasOwn(row, name))?.name;
    const extra = Object.keys(row).find((name) => !names.has(name));
    if (missing === undefined && extra === undefined) continue;
    const problem =
      missing === undefined ? `has no field ${show(extra)}` : `needs the field ${show(missing)}`;
    throw new H5CoordError("TYPE_MISMATCH", `The dtype ${problem}, and cannot hold ${show(row)}`);
  }
  for (const { name, offset, type: field } of type.members) {
    const column = rows.map((row) => row[name]);
    try {
      encodeInto(field, column, { ...into, offset: into.offset + offset }, home);
    } catch (error) {
      throw error instanceof H5CoordError
        ? new H5CoordError(error.code, `Field ${show(name)}: ${error.message}`)
        : error;
    }
  }
}

function encodePointer(type: ReferenceType, value: unknown, at: number, into: Unstored, home: Home): void {
  if (value === null) return;
  if (!(value instanceof Reference)) throw mismatch(value, "references, such as an object's `ref`");
  if (value.file !== home.path) throw unfit(value, "it points into another file; copy the object first");
  const { selection, revised } = value.target;
  if (type.kind === "region" ? !selection : (selection ?? revised) && !(type.kind === "revised" && revised)) {
    throw mismatch(value, `${type.kind === "region" ? "region" : "object"} references`);
  }
  const rest = encodeReference(type, value.target, into.bytes, at, home);
  if (rest) into.pending.push({ at: rest.at, bytes: rest.object, pending: [] });
}

/** One element whose type is not plain numbers. */
function encodeOne(type: Datatype, value: unknown, at: number, into: Unstored, home: Home): void {
  if (type.class === "reference") encodePointer(type, value, at, into, home);
  else if (type.class === "string") {
    if (type.padding === SPACE_PADDED) into.bytes.fill(32, at, at + type.size);
    into.bytes.set(fixedText(type, value), at);
  } else if (type.class === "opaque") {
    if (!(value instanceof Uint8Array) || value.length !== type.size) {
      throw mismatch(value, `Uint8Arrays of ${type.size} bytes`);
    }
    into.bytes.set(value, at);
  } else if (type.class === "vlenString") {
    const bytes = textBytes(value);
    if (bytes.includes(0)) throw unfit(value, "a variable-length string cannot hold a NUL");
    setUint(into.bytes, at, 4, bytes.length);
    into.pending.push({ at: at + 4, bytes, pending: [] });
  } else if (type.class === "vlen") {
    if (!isList(value)) throw mismatch(value, "arrays of any length");
    const { count, bytes, pending } = prepareValues(type.base, value, home);
    setUint(into.bytes, at, 4, count);
    if (count > 0) into.pending.push({ at: at + 4, bytes, pending });
  } else {
    const { count, bytes, pending } = prepareValues(type, value as Data, home);
    if (count !== 1)
      throw new H5CoordError("SHAPE_MISMATCH", `${show(value)} is ${count} elements, and one belongs`);
    into.bytes.set(bytes, at);
    for (const object of pending) into.pending.push({ ...object, at: at + object.at });
  }
}

function packedNumbers(type: Datatype, items: List): Uint8Array | undefined {
  if (type.class === "enum") return enumBytes(type, items);
  const time = timeOf(type);
  if (time) return encodeTimes(time, items);
  return "precision" in type ? encodeNumbers(type, items) : undefined;
}

function encodeInto(type: Datatype, items: List, into: Slots, home: Home): void {
  const { bytes, offset, stride } = into;
  const packed = packedNumbers(type, items);
  if (packed) {
    for (let i = 0, from = 0; i < items.length; i++) {
      for (let byte = 0; byte < type.size; byte++) bytes[offset + i * stride + byte] = packed[from++];
    }
  } else if (type.class === "compound" && !complexPart(type)) encodeRows(type, items, into, home);
  else for (let i = 0; i < items.length; i++) encodeOne(type, items[i], offset + i * stride, into, home);
}

/** The shape in elements, where the data's last axes, or its last one alone, spell out each element. */
function outerShape(shape: number[], inner: number[]): number[] {
  const rank = shape.length - inner.length;
  if (rank >= 0 && inner.every((extent, axis) => shape[rank + axis] === extent)) return shape.slice(0, rank);
  const last = (shape.at(-1) ?? 1) / elementCount(inner);
  if (Number.isInteger(last)) return [...shape.slice(0, -1), last];
  throw new H5CoordError(
    "SHAPE_MISMATCH",
    `Each element of this dtype is ${elementCount(inner)} values, and data of shape [${shape.join(", ")}] is no whole number of them`,
  );
}

/** Checks and encodes data. The bytes may be a view of a typed array that was given. */
export function prepareValues(type: Datatype, data: Data, home: Home): Prepared {
  if ("precision" in type && isTypedArray(data)) {
    assertNotBytes(type, data);
    const bytes = encodeNumbers(type, data);
    return { bytes, pending: [], count: data.length, shape: [data.length], weight: bytes.length };
  }
  const { leaf, inner } = leafOf(type);
  const { items, shape: nesting } = flatten(leaf, data);
  const shape = inner.length === 0 ? nesting : outerShape(nesting, inner);
  const packed = packedNumbers(leaf, items);
  const values: Unstored = { bytes: packed ?? new Uint8Array(items.length * leaf.size), pending: [] };
  if (!packed) encodeInto(leaf, items, { ...values, offset: 0, stride: leaf.size }, home);
  return {
    bytes: values.bytes,
    pending: values.pending,
    count: elementCount(shape),
    shape,
    weight: weightOf(values),
  };
}
