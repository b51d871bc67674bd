// Between the bytes of .npy elements and the values that datasets take and give, where the two layouts differ.
import { isUtf8 } from "node:buffer";
import { isDeepStrictEqual } from "node:util";
import { H5CoordError } from "../../../shared/errors.ts";
import {
  complexPart,
  type Datatype,
  type FloatType,
  floatType,
  type IntegerType,
  integerType,
} from "../../../shared/hdf5/types/datatype.ts";
import { asBuffer, decodeNumbers, encodeNumbers } from "../../../shared/hdf5/types/numbers.ts";
import { convertCounts, encodeTimes, timeOf, type TimeType } from "../../../shared/hdf5/types/times.ts";
import { formatDescr, type NpyScalar, type NpyType } from "./npy-type.ts";
import { storedLayout } from "./stored-layout.ts";

/** Flat values: a complex number or an array takes several entries. */
type Flat = ArrayLike<unknown> & { slice(start: number, end: number): Flat };
export type Decoder = (bytes: Uint8Array) => Flat;

const MAX_CODE_POINT = 0x10ffff;

function numberType({ kind, size, bigEndian }: NpyScalar): IntegerType | FloatType {
  if (kind === "f" || kind === "c") return floatType(kind === "c" ? size / 2 : size, bigEndian);
  return integerType(size, kind === "i", bigEndian);
}

function timeType(type: NpyScalar): TimeType {
  return {
    kind: type.kind as TimeType["kind"],
    unit: type.unit!,
    count: integerType(8, true, type.bigEndian),
  };
}

function spreads(type: NpyType): boolean {
  return type.kind === "array" || type.kind === "c";
}

function eachElement<T>(type: NpyType, bytes: Uint8Array, decode: (element: Buffer) => T): T[] {
  const all = asBuffer(bytes);
  return Array.from({ length: all.length / type.size }, (_, i) =>
    decode(all.subarray(i * type.size, (i + 1) * type.size)),
  );
}

function utf32Text(element: Buffer, bigEndian: boolean): string {
  let text = "";
  let end = element.length;
  while (end > 0 && element.readUInt32LE(end - 4) === 0) end -= 4;
  for (let at = 0; at < end; at += 4) {
    const point = bigEndian ? element.readUInt32BE(at) : element.readUInt32LE(at);
    if (point > MAX_CODE_POINT)
      throw new H5CoordError("VALUE_OUT_OF_RANGE", `${point} is not a Unicode character`);
    text += String.fromCodePoint(point);
  }
  return text;
}

function withoutPadding(element: Buffer): Buffer {
  return element.subarray(0, element.findLastIndex((byte) => byte !== 0) + 1);
}

function utf8Text(element: Buffer): string {
  if (isUtf8(element)) return withoutPadding(element).toString();
  throw new H5CoordError(
    "VALUE_OUT_OF_RANGE",
    "A byte string is not UTF-8. Decode the array before saving it.",
  );
}

function rowDecoder(source: NpyType & { kind: "struct" }, target: Datatype): Decoder | undefined {
  if (target.class !== "compound" || target.members.length !== source.fields.length) return undefined;
  const columns: ((bytes: Uint8Array) => (row: number) => [string, unknown])[] = [];
  for (const { name, offset, type } of source.fields) {
    const member = target.members.find((candidate) => candidate.name === name);
    const decode = member && decoderFor(type, member.type);
    if (!decode) return undefined;
    columns.push((bytes) => {
      const cells = eachElement(source, bytes, (element) => element.subarray(offset, offset + type.size));
      const values = decode(Buffer.concat(cells));
      const width = values.length / cells.length;
      return (row) => [name, spreads(type) ? values.slice(row * width, (row + 1) * width) : values[row]];
    });
  }
  return (bytes) => {
    const cells = columns.map((column) => column(bytes));
    return Array.from({ length: bytes.length / source.size }, (_, row) =>
      Object.fromEntries(cells.map((cell) => cell(row))),
    );
  };
}

/** Undefined when the two are not the same kind of thing. Whether each value fits shows when it is stored. */
function decoderFor(source: NpyType, target: Datatype): Decoder | undefined {
  const isText = target.class === "string" || target.class === "vlenString";
  switch (source.kind) {
    case "struct":
      return complexPart(target) ? undefined : rowDecoder(source, target);
    case "array": {
      const { base, shape } = innermost(target);
      return isDeepStrictEqual(shape, source.shape) ? decoderFor(source.base, base) : undefined;
    }
    case "U":
      if (!isText && target.class !== "enum") return undefined;
      return (bytes) => eachElement(source, bytes, (element) => utf32Text(element, source.bigEndian));
    case "S":
      if (!isText) return undefined;
      return (bytes) =>
        eachElement<unknown>(source, bytes, target.class === "string" ? withoutPadding : utf8Text);
    case "V":
      return target.class === "opaque" && !timeOf(target)
        ? (bytes) => eachElement(source, bytes, (element) => element)
        : undefined;
    case "M":
    case "m": {
      const [from, to] = [timeType(source), timeOf(target)];
      return to?.kind === from.kind ? (bytes) => convertCounts(from, to, bytes) : undefined;
    }
    default: {
      const fits =
        source.kind === "c" ? complexPart(target) : "precision" in target || target.class === "enum";
      return fits ? (bytes) => decodeNumbers(numberType(source), bytes) : undefined;
    }
  }
}

/** NumPy takes the axes of an array dtype for more axes of the data. */
export function innermost(type: Datatype): { base: Datatype; shape: number[] } {
  if (type.class !== "array") return { base: type, shape: [] };
  const { base, shape } = innermost(type.base);
  return { base, shape: [...type.shape, ...shape] };
}

/** Whether the stored bytes say less than the type does, so that not every NumPy value may be stored. */
function isNarrower(type: Datatype): boolean {
  if (type.class === "compound") return type.members.some((member) => isNarrower(member.type));
  return type.class === "array"
    ? isNarrower(type.base)
    : type.class === "enum" && storedLayout(type)?.kind !== "b";
}

/** Undefined when the bytes can be stored as they are. */
export function conversion(source: NpyType, target: Datatype, describeTarget: string): Decoder | undefined {
  const { base } = innermost(target);
  if (isDeepStrictEqual(source, storedLayout(base)) && !isNarrower(base)) return undefined;
  const decode = decoderFor(source, base);
  if (decode) return decode;
  throw new H5CoordError("TYPE_MISMATCH", `${describeTarget} cannot hold NumPy's ${formatDescr(source)}`);
}

function encodeElement(type: NpyScalar, value: unknown, into: Buffer): void {
  if (type.kind === "b") into[0] = Number(value);
  else if (type.kind === "V") into.set(value as Uint8Array);
  else if (type.kind === "S") into.write(value as string);
  else {
    const points = Array.from(value as string, (character) => character.codePointAt(0) ?? 0);
    if (4 * points.length > into.length)
      throw new H5CoordError("FILE_CHANGED", "A string grew while it was read");
    points.forEach((point, i) => into.writeUInt32LE(point, 4 * i));
  }
}

/** The .npy bytes of values that a dataset gave. */
export function encodeValues(type: NpyType, values: ArrayLike<unknown>): Uint8Array {
  if (type.kind === "array") return encodeValues(type.base, values);
  if (type.kind !== "struct" && "iufc".includes(type.kind)) return encodeNumbers(numberType(type), values);
  if (type.kind === "M" || type.kind === "m") return encodeTimes(timeType(type), values);
  const bytes = Buffer.alloc(values.length * type.size);
  if (type.kind !== "struct") {
    eachElement(type, bytes, (element) => element).forEach((element, i) =>
      encodeElement(type, values[i], element),
    );
    return bytes;
  }
  for (const { name, offset, type: field } of type.fields) {
    const cells = Array.from(values, (row) => (row as Record<string, unknown>)[name]);
    const column = encodeValues(
      field,
      spreads(field) ? cells.flatMap((cell) => Array.from(cell as Flat)) : cells,
    );
    eachElement(field, column, (cell) => cell).forEach((cell, row) =>
      bytes.set(cell, row * type.size + offset),
    );
  }
  return bytes;
}
