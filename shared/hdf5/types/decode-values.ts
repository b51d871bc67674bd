// Stored bytes to the arrays that reads give.
import type { Sizes } from "../bytes/sizes.ts";
import type { Context } from "../context.ts";
import { loadPointers } from "./addresses.ts";
import {
  complexPart,
  type CompoundType,
  type Datatype,
  isBoolean,
  isMachineNumber,
  NULL_TERMINATED,
  SPACE_PADDED,
  type StringType,
  type VlenType,
} from "./datatype.ts";
import { HeapReader } from "./global-heap.ts";
import {
  asBuffer,
  decodeNumbers,
  numberArrayOf,
  type NumericArray,
  type NumericArrayConstructor,
} from "./numbers.ts";
import { decodeReference, Reference } from "./reference.ts";
import { decodeTimes, readsAsDates, timeOf } from "./times.ts";

/** One element of a compound dtype. */
export interface Row {
  [field: string]: Value;
}

/** One element. Arrays, sequences, complex numbers and opaque bytes are themselves flat arrays. */
export type Value = number | bigint | boolean | string | Date | Reference | null | Row | Values;

/** Elements in C order: a typed array for numbers, and a plain one for the rest. */
export type Values = NumericArray | Value[];

/** A file's sizes, and the real path that ties references to it. */
export interface Home extends Sizes {
  readonly path?: string;
}

export interface ArrayKind {
  Array: NumericArrayConstructor;
  perElement: number;
  /** The stored bytes are the array's own. */
  direct: boolean;
}

/** The typed array that reads of this type give, if they give one. */
export function arrayTypeOf(type: Datatype): ArrayKind | undefined {
  const base = complexPart(type) ?? (type.class === "array" || type.class === "enum" ? type.base : undefined);
  if (base) {
    const kind = isBoolean(type) ? undefined : arrayTypeOf(base);
    return kind && { ...kind, perElement: (kind.perElement * type.size) / base.size };
  }
  const time = timeOf(type);
  if (time) return readsAsDates(time) ? undefined : arrayTypeOf(time.count);
  if (!("precision" in type)) return undefined;
  const Result = numberArrayOf(type);
  return (
    Result && {
      Array: Result,
      perElement: 1,
      direct: isMachineNumber(type) && (!type.bigEndian || type.size === 1),
    }
  );
}

/** Whether one element is several entries of the flat result. */
function spreads(type: Datatype): boolean {
  return type.class === "array" || complexPart(type) !== undefined;
}

/** Element `index` of `count` decoded ones. */
export function elementAt(type: Datatype, values: Values, index: number, count: number): Value {
  if (!spreads(type)) return values[index];
  const width = values.length / count;
  return values.slice(index * width, (index + 1) * width);
}

function decodeText(bytes: Buffer, start: number, { size, padding }: StringType): string {
  let end = start + size;
  if (padding === NULL_TERMINATED) for (end = start; end < start + size && bytes[end] !== 0;) end++;
  while (end > start && (bytes[end - 1] === 0 || (padding === SPACE_PADDED && bytes[end - 1] === 32))) end--;
  return bytes.toString("utf8", start, end);
}

function each<T>(count: number, make: (index: number) => T): T[] {
  const values: T[] = [];
  for (let i = 0; i < count; i++) values.push(make(i));
  return values;
}

async function decodeRows(heap: HeapReader, type: CompoundType, bytes: Uint8Array): Promise<Row[]> {
  const count = bytes.length / type.size;
  const rows = each<Row>(count, () => ({}));
  for (const { name, offset, type: field } of type.members) {
    const column = new Uint8Array(count * field.size);
    for (let i = 0, at = 0; i < count; i++) {
      const from = i * type.size + offset;
      for (let byte = 0; byte < field.size; byte++) column[at++] = bytes[from + byte];
    }
    const values = await decode(heap, field, column);
    const spread = spreads(field);
    for (const [i, row] of rows.entries()) {
      const value = spread ? elementAt(field, values, i, count) : values[i];
      if (name !== "__proto__") row[name] = value;
      else Object.defineProperty(row, name, { value, enumerable: true, writable: true, configurable: true });
    }
  }
  return rows;
}

async function decodeSequences(heap: HeapReader, type: VlenType, bytes: Uint8Array): Promise<Values[]> {
  const { objects } = await loadPointers(heap, { offset: 0, type }, bytes, type.size);
  const joined = Buffer.concat(objects.filter((object) => object !== undefined));
  const all = await decode(heap, type.base, joined);
  let done = 0;
  const entryAt = (byte: number): number =>
    byte === 0 ? 0 : Math.round((byte / joined.length) * all.length);
  return objects.map((object) => all.slice(entryAt(done), entryAt((done += object?.length ?? 0))));
}

async function decode(heap: HeapReader, type: Datatype, bytes: Uint8Array): Promise<Values> {
  const count = bytes.length / type.size;
  switch (type.class) {
    case "integer":
    case "bitfield":
    case "time":
    case "float":
      return decodeNumbers(type, bytes);
    case "enum":
      return isBoolean(type) ? each(count, (i) => bytes[i] !== 0) : decodeNumbers(type.base, bytes);
    case "complex":
    case "array":
      return decode(heap, type.base, bytes);
    case "string": {
      const text = asBuffer(bytes);
      return each(count, (i) => decodeText(text, i * type.size, type));
    }
    case "opaque": {
      const time = timeOf(type);
      if (time) return decodeTimes(time, bytes);
      return each(count, (i) => new Uint8Array(bytes.subarray(i * type.size, (i + 1) * type.size)));
    }
    case "compound": {
      const part = complexPart(type);
      return part ? decodeNumbers(part, bytes) : decodeRows(heap, type, bytes);
    }
    case "vlen":
      return decodeSequences(heap, type, bytes);
    case "vlenString": {
      const { objects } = await loadPointers(heap, { offset: 0, type }, bytes, type.size);
      return objects.map((object) => {
        const end = object?.indexOf(0) ?? -1;
        return object ? asBuffer(object).toString("utf8", 0, end < 0 ? object.length : end) : "";
      });
    }
    case "reference": {
      const home: Home = heap.ctx;
      const { objects } = await loadPointers(heap, { offset: 0, type }, bytes, type.size);
      return objects.map((object, i) => {
        const target = decodeReference(type, bytes, i * type.size, object, home);
        return target ? new Reference(target, home.path) : null;
      });
    }
  }
}

/** May change `bytes`, and give a view of them. */
export function decodeValues(ctx: Context, type: Datatype, bytes: Uint8Array): Promise<Values> {
  return decode(new HeapReader(ctx), type, bytes);
}
