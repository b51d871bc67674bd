// Values in messages. Elements that point nowhere are packed as NumPy holds them. Others go by columns:
// each field in turn, and for strings, sequences and references all the lengths and then all the contents.
import { H5CoordError } from "../../errors.ts";
import type { Context } from "../context.ts";
import { loadPointers, type PendingHeapObject, type Unstored } from "../types/addresses.ts";
import {
  type Datatype,
  floatType,
  type FloatType,
  holdsAddresses,
  type IntegerType,
  integerType,
  NULL_PADDED,
  type ReferenceType,
  SPACE_PADDED,
  type StringType,
} from "../types/datatype.ts";
import type { Home } from "../types/decode-values.ts";
import { HeapReader } from "../types/global-heap.ts";
import { asBuffer, decodeNumbers, encodeNumbers } from "../types/numbers.ts";
import { decodeReference, encodeReference } from "../types/reference.ts";
import { toWireDtype } from "./dtypes.ts";
import type { Bulk } from "./payload.ts";
import { packReferences, unpackReferences } from "./reference-values.ts";

const LENGTH_BYTES = 4;
const SPACE = 32;
const NOTHING = new Uint8Array(0);

type NumberType = IntegerType | FloatType;
type Direction = "toFile" | "fromFile";

function usualType(type: NumberType): NumberType {
  const { size, bigEndian } = type;
  return type.class === "float" ? floatType(size, bigEndian) : integerType(size, type.signed, bigEndian);
}

const NUMBER_FIELDS = [
  "bitOffset",
  "precision",
  "vax",
  "signAt",
  "exponentAt",
  "exponentBits",
  "mantissaAt",
  "mantissaBits",
  "bias",
  "normalization",
];

/** Whether the stored bytes are the very ones that NumPy holds. */
export function isPlain(type: Datatype): boolean {
  if (type.class === "opaque") return true;
  if (type.class === "string") return type.padding === NULL_PADDED;
  if (type.class === "compound") return type.members.every((member) => isPlain(member.type));
  if (type.class === "array" || type.class === "enum" || type.class === "complex") return isPlain(type.base);
  if (!("precision" in type)) return false;
  const usual = usualType(type);
  const agrees = (field: string): boolean => Reflect.get(type, field) === Reflect.get(usual, field);
  return NUMBER_FIELDS.every(agrees) && typeof toWireDtype(type) === "string";
}

function column(bytes: Uint8Array, stride: number, offset: number, size: number): Uint8Array {
  const count = bytes.length / stride;
  const result = new Uint8Array(count * size);
  for (let i = 0; i < count; i++)
    result.set(bytes.subarray(i * stride + offset, i * stride + offset + size), i * size);
  return result;
}

function setColumn(
  bytes: Uint8Array,
  stride: number,
  offset: number,
  size: number,
  values: Uint8Array,
): void {
  for (let i = 0; i * size < values.length; i++)
    bytes.set(values.subarray(i * size, (i + 1) * size), i * stride + offset);
}

/** A string that fills its field gets no terminator, since netCDF and PyTables count on every byte. */
function repad({ size, padding }: StringType, given: Uint8Array, direction: Direction): Uint8Array {
  const bytes = new Uint8Array(given);
  for (let at = 0; at < bytes.length; at += size) {
    const text = bytes.subarray(at, at + size);
    const nul = text.indexOf(0);
    if (padding !== SPACE_PADDED) text.fill(0, nul >= 0 ? nul : size);
    else if (direction === "toFile") text.fill(SPACE, nul >= 0 ? nul : size);
    else text.fill(0, text.findLastIndex((byte) => byte !== SPACE) + 1);
  }
  return bytes;
}

/** For elements that point nowhere. They have the same size and fields on both sides. */
function convert(type: Datatype, bytes: Uint8Array, direction: Direction): Uint8Array {
  if (isPlain(type)) return bytes;
  if (type.class === "string") return repad(type, bytes, direction);
  if (type.class === "array" || type.class === "enum" || type.class === "complex") {
    return convert(type.base, bytes, direction);
  }
  if (type.class === "compound") {
    const result = new Uint8Array(bytes.length);
    for (const { offset, type: field } of type.members) {
      const values = convert(field, column(bytes, type.size, offset, field.size), direction);
      setColumn(result, type.size, offset, field.size, values);
    }
    return result;
  }
  if (!("precision" in type) || typeof toWireDtype(type) !== "string") {
    throw new H5CoordError(
      "TYPE_MISMATCH",
      `Numbers of ${type.size} bytes have no dtype here. Use h5py or the Node client for them.`,
    );
  }
  const [from, to] = direction === "toFile" ? [usualType(type), type] : [type, usualType(type)];
  return encodeNumbers(to, decodeNumbers(from, new Uint8Array(bytes)));
}

/** Gives each of a run of sequences its share of their elements' heap objects, which are in any order. */
function share(
  pending: readonly PendingHeapObject[],
  lengths: readonly number[],
  size: number,
): PendingHeapObject[][] {
  const sorted = pending.toSorted((a, b) => a.at - b.at);
  let [next, start] = [0, 0];
  return lengths.map((length) => {
    const own: PendingHeapObject[] = [];
    for (; sorted[next]?.at < start + length * size; next++)
      own.push({ ...sorted[next], at: sorted[next].at - start });
    start += length * size;
    return own;
  });
}

function storeReferences(type: ReferenceType, packed: readonly Uint8Array[], home: Home): Unstored {
  const values: Unstored = { bytes: new Uint8Array(packed.length * type.size), pending: [] };
  for (const [index, target] of unpackReferences(packed, home).entries()) {
    if (!target) continue;
    if ((type.kind === "region") !== (target.selection !== undefined)) {
      const kind = type.kind === "region" ? "region" : "object";
      throw new H5CoordError("TYPE_MISMATCH", `The dtype holds only ${kind} references`);
    }
    const rest = encodeReference(type, target, values.bytes, index * type.size, home);
    if (rest) values.pending.push({ at: rest.at, bytes: rest.object, pending: [] });
  }
  return values;
}

/** Takes `count` elements from a request. */
export function takeValues(bulk: Bulk, type: Datatype, count: number, home: Home): Unstored {
  if (!holdsAddresses(type)) {
    return { bytes: convert(type, bulk.take(count * type.size), "toFile"), pending: [] };
  }
  if (type.class === "array") return takeValues(bulk, type.base, count * (type.size / type.base.size), home);
  if (type.class === "compound") {
    const columns = type.members.map((member) => takeValues(bulk, member.type, count, home));
    const bytes = new Uint8Array(count * type.size);
    const pending = type.members.flatMap(({ offset, type: { size } }, index) => {
      setColumn(bytes, type.size, offset, size, columns[index].bytes);
      const place = (at: number): number => Math.floor(at / size) * type.size + offset + (at % size);
      return columns[index].pending.map((object) => ({ ...object, at: place(object.at) }));
    });
    return { bytes, pending };
  }
  const table = asBuffer(bulk.take(count * LENGTH_BYTES));
  const lengths = Array.from({ length: count }, (_, i) => table.readUInt32LE(i * LENGTH_BYTES));
  if (type.class === "reference")
    return storeReferences(
      type,
      lengths.map((length) => bulk.take(length)),
      home,
    );
  const total = lengths.reduce((sum, length) => sum + length, 0);
  const size = type.class === "vlen" ? type.base.size : 1;
  const contents =
    type.class === "vlen"
      ? takeValues(bulk, type.base, total, home)
      : { bytes: bulk.take(total), pending: [] };
  const shares = share(contents.pending, lengths, size);
  const bytes = Buffer.alloc(count * type.size);
  const pending: PendingHeapObject[] = [];
  let start = 0;
  lengths.forEach((length, i) => {
    bytes.writeUInt32LE(length, i * type.size);
    const object = contents.bytes.subarray(start, (start += length * size));
    if (length > 0 || type.class === "vlenString") {
      pending.push({ at: i * type.size + LENGTH_BYTES, bytes: object, pending: shares[i] });
    }
  });
  return { bytes, pending };
}

function lengthsOf(objects: readonly Uint8Array[], size: number): Uint8Array {
  const lengths = Buffer.alloc(objects.length * LENGTH_BYTES);
  objects.forEach(({ length }, i) => lengths.writeUInt32LE(length / size, i * LENGTH_BYTES));
  return lengths;
}

async function columnsOf(heap: HeapReader, type: Datatype, bytes: Uint8Array): Promise<Uint8Array[]> {
  if (type.class === "array") return columnsOf(heap, type.base, bytes);
  if (type.class === "compound" && holdsAddresses(type)) {
    const columns: Uint8Array[][] = [];
    for (const { offset, type: field } of type.members) {
      columns.push(await columnsOf(heap, field, column(bytes, type.size, offset, field.size)));
    }
    return columns.flat();
  }
  if (type.class === "reference") {
    const { objects } = await loadPointers(heap, { offset: 0, type }, bytes, type.size);
    const targets = objects.map((object, i) => decodeReference(type, bytes, i * type.size, object, heap.ctx));
    const packed = packReferences(targets, heap.ctx);
    return [lengthsOf(packed, 1), Buffer.concat(packed)];
  }
  if (type.class !== "vlen" && type.class !== "vlenString") return [convert(type, bytes, "fromFile")];
  const isText = type.class === "vlenString";
  const objects = (await loadPointers(heap, { offset: 0, type }, bytes, type.size)).objects.map(
    (object = NOTHING) => (isText && object.includes(0) ? object.subarray(0, object.indexOf(0)) : object),
  );
  const lengths = lengthsOf(objects, isText ? 1 : type.base.size);
  const contents = Buffer.concat(objects);
  return [lengths, ...(isText ? [contents] : await columnsOf(heap, type.base, contents))];
}

/** Stored elements, for an answer. */
export async function giveValues(ctx: Context, type: Datatype, bytes: Uint8Array): Promise<Uint8Array> {
  const columns = await columnsOf(new HeapReader(ctx), type, bytes);
  return columns.length === 1 ? columns[0] : Buffer.concat(columns);
}
