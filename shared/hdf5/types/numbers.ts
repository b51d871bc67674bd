// Runs of integers and floats, between typed arrays and the bytes in a file. The host is little-endian.
import { inspect } from "node:util";
import { H5CoordError } from "../../errors.ts";
import { type FloatType, type IntegerType, isMachineNumber } from "./datatype.ts";
import { floatFromBits, floatToBits, halfFromBits } from "./floats.ts";

/** A typed array of numbers. */
export type NumericArray =
  | Int8Array
  | Uint8Array
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

export interface NumericArrayConstructor {
  new (length: number): NumericArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): NumericArray;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

type NumberType = IntegerType | FloatType;
type NumberSlots = Record<number, number | bigint>;

const SIGNED: NumericArrayConstructor[] = [Int8Array, Int16Array, Int32Array, BigInt64Array];
const UNSIGNED: NumericArrayConstructor[] = [Uint8Array, Uint16Array, Uint32Array, BigUint64Array];

export function asBuffer(view: ArrayBufferView): Buffer {
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

/** A user's value, short enough for a message. */
export function show(value: unknown): string {
  return inspect(value, { depth: 0, maxArrayLength: 4, maxStringLength: 40, breakLength: Infinity });
}

export function mismatch(value: unknown, expected: string): H5CoordError {
  return new H5CoordError("TYPE_MISMATCH", `The dtype holds ${expected}, and cannot hold ${show(value)}`);
}

function outOfRange(type: NumberType, value: unknown, why: string): H5CoordError {
  const name = type.class === "float" ? "float" : type.signed ? "int" : "uint";
  return new H5CoordError(
    "VALUE_OUT_OF_RANGE",
    `${show(value)} does not fit ${name}${type.precision}: ${why}`,
  );
}

/** Undefined for integers of over 64 bits, which read as a plain array of bigints. */
export function numberArrayOf(type: NumberType): NumericArrayConstructor | undefined {
  if (type.class === "float") {
    return type.size <= 4 && type.exponentBits <= 8 && type.mantissaBits <= 23 ? Float32Array : Float64Array;
  }
  const bytes = type.precision <= 64 ? Math.min(type.size, 8) : type.size;
  return (type.signed ? SIGNED : UNSIGNED).find((candidate) => candidate.BYTES_PER_ELEMENT >= bytes);
}

function swap(bytes: Uint8Array, size: number): void {
  if (size === 2) asBuffer(bytes).swap16();
  else if (size === 4) asBuffer(bytes).swap32();
  else if (size === 8) asBuffer(bytes).swap64();
}

/** Where the byte of a given significance, from 0 for the least, is stored. */
function placeOf(type: NumberType, significance: number): number {
  if (type.class === "float" && type.vax) return (type.size - 1 - significance) ^ 1;
  return type.bigEndian ? type.size - 1 - significance : significance;
}

function isHalf(type: FloatType): boolean {
  const { size, signAt, exponentAt, exponentBits, mantissaBits, bias, normalization, vax } = type;
  return [size, signAt, exponentAt, exponentBits, mantissaBits, bias, normalization, vax].join() === HALF;
}
const HALF = "2,15,10,5,10,15,2,false";

/** May change `bytes`, and give a view of them. */
export function decodeNumbers(type: NumberType, bytes: Uint8Array): NumericArray | bigint[] {
  const count = bytes.length / type.size;
  const Result = numberArrayOf(type);
  if (Result && isMachineNumber(type)) {
    const aligned = bytes.byteOffset % type.size === 0 ? bytes : new Uint8Array(bytes);
    if (type.bigEndian) swap(aligned, type.size);
    return new Result(aligned.buffer, aligned.byteOffset, count);
  }
  const result = Result ? new Result(count) : Array.from({ length: count }, () => 0n);
  const slots: NumberSlots = result;
  if (type.class === "float" && isHalf(type)) {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let i = 0; i < count; i++) slots[i] = halfFromBits(view.getUint16(2 * i, !type.bigEndian));
    return result;
  }
  for (let i = 0; i < count; i++) {
    let bits = 0n;
    for (let byte = type.size - 1; byte >= 0; byte--) {
      bits = (bits << 8n) | BigInt(bytes[i * type.size + placeOf(type, byte)]);
    }
    if (type.class === "float") slots[i] = floatFromBits(type, bits);
    else {
      const shifted = bits >> BigInt(type.bitOffset);
      const value = type.signed
        ? BigInt.asIntN(type.precision, shifted)
        : BigInt.asUintN(type.precision, shifted);
      slots[i] = type.size > 4 ? value : Number(value);
    }
  }
  return result;
}

function integerChecker(type: IntegerType): (value: unknown) => number | bigint {
  const least = type.signed ? -(1n << BigInt(type.precision - 1)) : 0n;
  const most = (1n << BigInt(type.precision - Number(type.signed))) - 1n;
  const [low, high] = [Number(least), Number(most)];
  return (value) => {
    if (typeof value === "number") {
      if (Number.isSafeInteger(value) && value >= low && value <= high) return value;
      if (!Number.isInteger(value)) throw outOfRange(type, value, "it is not a whole number");
      if (value >= low && value <= high)
        throw outOfRange(type, value, "past 2^53 it must be given as a bigint");
    } else if (typeof value !== "bigint") throw mismatch(value, "integers");
    else if (value >= least && value <= most) return value;
    throw outOfRange(type, value, `the range is ${least} to ${most}`);
  };
}

function checkFloat(type: FloatType, value: unknown): number {
  if (typeof value === "number") return value;
  if (typeof value !== "bigint") throw mismatch(value, "numbers");
  const near = Number(value);
  const bits = Number.isFinite(near) ? floatToBits(type, near) : undefined;
  if (bits !== undefined && BigInt(floatFromBits(type, bits)) === value) return near;
  throw outOfRange(type, value, "it would be rounded; convert it with Number() if that is meant");
}

function encodeMachineNumbers(type: NumberType, items: ArrayLike<unknown>): Uint8Array {
  const Stored = numberArrayOf(type) as NumericArrayConstructor;
  const same = items instanceof Stored;
  if (same && !type.bigEndian) return new Uint8Array(items.buffer, items.byteOffset, items.byteLength);
  const array = new Stored(items.length);
  const slots: NumberSlots = array;
  if (same) asBuffer(array).set(asBuffer(items));
  else if (type.class === "float") {
    for (let i = 0; i < array.length; i++) {
      const value = checkFloat(type, items[i]);
      slots[i] = value;
      if (!Number.isFinite(slots[i]) && Number.isFinite(value))
        throw outOfRange(type, value, "it is too large");
    }
  } else {
    const check = integerChecker(type);
    const convert = type.size === 8 ? BigInt : Number;
    for (let i = 0; i < array.length; i++) slots[i] = convert(check(items[i]));
  }
  const bytes = new Uint8Array(array.buffer);
  if (type.bigEndian) swap(bytes, type.size);
  return bytes;
}

/** Checks that every item fits. The result may be a view of `items`. */
export function encodeNumbers(type: NumberType, items: ArrayLike<unknown>): Uint8Array {
  if (isMachineNumber(type)) return encodeMachineNumbers(type, items);
  const bytes = new Uint8Array(items.length * type.size);
  const offset = BigInt(type.bitOffset);
  const ones =
    (type.padding & 1 ? (1n << offset) - 1n : 0n) |
    (type.padding & 2 ? -1n << (offset + BigInt(type.precision)) : 0n);
  const check = type.class === "float" ? undefined : integerChecker(type);
  for (let i = 0; i < items.length; i++) {
    let bits: bigint | undefined;
    if (type.class === "float") bits = floatToBits(type, checkFloat(type, items[i]));
    else if (check) bits = BigInt.asUintN(type.precision, BigInt(check(items[i]))) << offset;
    if (bits === undefined) throw outOfRange(type, items[i], "it is too large");
    bits |= ones;
    for (let byte = 0; byte < type.size; byte++, bits >>= 8n) {
      bytes[i * type.size + placeOf(type, byte)] = Number(bits & 255n);
    }
  }
  return bytes;
}
