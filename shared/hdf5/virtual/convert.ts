// From a source's datatype to the virtual dataset's, by libhdf5's rules: what does not fit is cut to the nearest that does.
import { H5CoordError } from "../../errors.ts";
import {
  complexPart,
  type CompoundType,
  type Datatype,
  type EnumType,
  type FloatType,
  holdsAddresses,
  type IntegerType,
  isMachineNumber,
  NULL_TERMINATED,
  SPACE_PADDED,
  type StringType,
} from "../types/datatype.ts";
import { encodeDatatype } from "../types/datatype-message.ts";
import { describeDatatype } from "../types/dtype.ts";
import { floatToBits } from "../types/floats.ts";
import { asBuffer, decodeNumbers, encodeNumbers, numberArrayOf, show } from "../types/numbers.ts";

const SPACE = 32;

type NumberType = IntegerType | FloatType;

/** It may change the elements that it is given. */
export type Conversion = (elements: Uint8Array) => Uint8Array;

export const UNCHANGED: Conversion = (elements) => elements;

function cutTo(type: IntegerType): (value: number | bigint) => number | bigint {
  const least = type.signed ? -(1n << BigInt(type.precision - 1)) : 0n;
  const most = (1n << BigInt(type.precision - Number(type.signed))) - 1n;
  const [low, high] = [Number(least), Number(most)];
  if (type.size <= 4) return (value) => Math.trunc(Math.max(low, Math.min(high, Number(value)))) || 0;
  return (value) => {
    if (value <= least || value >= most) return value <= least ? least : most;
    return typeof value === "bigint" ? value : BigInt(Math.trunc(value) || 0);
  };
}

function roundTo(type: FloatType): (value: number | bigint) => number {
  if (isMachineNumber(type)) return Number;
  return (value) =>
    floatToBits(type, Number(value)) === undefined ? Number(value) * Infinity : Number(value);
}

function betweenNumbers(from: NumberType, to: NumberType): Conversion {
  const fit = to.class === "float" ? roundTo(to) : cutTo(to);
  const Result = isMachineNumber(to) ? numberArrayOf(to) : undefined;
  return (elements) => {
    const values = decodeNumbers(from, elements);
    const result = Result ? new Result(values.length) : Array.from({ length: values.length }, () => 0n);
    const slots: Record<number, number | bigint> = result;
    for (let index = 0; index < values.length; index++) slots[index] = fit(values[index]);
    return encodeNumbers(to, result);
  };
}

function elementwise(
  from: Datatype,
  to: Datatype,
  convert: (element: Buffer, into: Buffer) => void,
): Conversion {
  return (elements) => {
    const [given, result] = [asBuffer(elements), Buffer.alloc((elements.length / from.size) * to.size)];
    for (let at = 0, place = 0; at < given.length; at += from.size, place += to.size)
      convert(given.subarray(at, at + from.size), result.subarray(place, place + to.size));
    return result;
  };
}

function betweenStrings(from: StringType, to: StringType): Conversion {
  const room = to.size - Number(to.padding === NULL_TERMINATED);
  return elementwise(from, to, (text, into) => {
    const end =
      from.padding === SPACE_PADDED ? text.findLastIndex((byte) => byte !== SPACE) + 1 : text.indexOf(0);
    into.fill(
      to.padding === SPACE_PADDED ? SPACE : 0,
      text.copy(into, 0, 0, Math.min(end < 0 ? from.size : end, room)),
    );
  });
}

/** Where the numbers of members differ, h5py keeps the number and libhdf5's own tools keep the name. Neither is safe. */
function enumsAgree(from: EnumType, to: EnumType): boolean {
  const numbered = ({ base, members }: EnumType): string[] =>
    members.map(({ name, value }) => `${decodeNumbers(base, Uint8Array.from(value))[0]} ${name}`);
  const known = new Set(numbered(to));
  return numbered(from).every((member) => known.has(member));
}

/** Fields go by their names, and those that the source lacks are zero. */
function betweenCompounds(from: CompoundType, to: CompoundType): Conversion | undefined {
  const fields: ((elements: Buffer, result: Buffer, count: number) => void)[] = [];
  for (const { name, offset, type } of to.members) {
    const source = from.members.find((member) => member.name === name);
    if (!source) continue;
    const convert = between(source.type, type);
    if (!convert) return undefined;
    const { size } = source.type;
    fields.push((elements, result, count) => {
      const column = new Uint8Array(count * size);
      for (let row = 0, at = source.offset; row < count; row++, at += from.size)
        elements.copy(column, row * size, at, at + size);
      const values = asBuffer(convert(column));
      for (let row = 0; row < count; row++)
        values.copy(result, row * to.size + offset, row * type.size, (row + 1) * type.size);
    });
  }
  return (elements) => {
    const count = elements.length / from.size;
    const result = Buffer.alloc(count * to.size);
    for (const field of fields) field(asBuffer(elements), result, count);
    return result;
  };
}

function between(from: Datatype, to: Datatype): Conversion | undefined {
  if (Buffer.compare(encodeDatatype(from), encodeDatatype(to)) === 0) return UNCHANGED;
  if (from.class === "vlenString" && to.class === "vlenString") return UNCHANGED;
  if (holdsAddresses(from) || holdsAddresses(to)) return undefined;
  const [fromPart, toPart] = [complexPart(from), complexPart(to)];
  if (fromPart && toPart) return betweenNumbers(fromPart, toPart);
  if (from.class === "enum" && to.class === "enum")
    return enumsAgree(from, to) ? between(from.base, to.base) : undefined;
  const number = from.class === "enum" ? from.base : from;
  if ("precision" in number && "precision" in to) return betweenNumbers(number, to);
  if (from.class === "string" && to.class === "string") return betweenStrings(from, to);
  if (from.class === "compound" && to.class === "compound") return betweenCompounds(from, to);
  if (from.class === "array" && to.class === "array" && String(from.shape) === String(to.shape))
    return between(from.base, to.base);
  return undefined;
}

/** Elements with a part in the heap must have the same type on both sides. */
export function conversionBetween(from: Datatype, to: Datatype, source: string): Conversion {
  const conversion = between(from, to);
  if (conversion) return conversion;
  const [given, wanted] = [from, to].map((type) => show(describeDatatype(type)));
  throw new H5CoordError(
    "TYPE_MISMATCH",
    `The source ${source} holds ${given}, which cannot be read as ${wanted}`,
  );
}
