// The datatype message. Versions 1 to 5 are read; each type is written in the oldest version that holds it.
import { corrupt, unsupported, widthFor } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";
import { elementCount, MAX_RANK } from "./dataspace.ts";
import type {
  ArrayType,
  CompoundMember,
  CompoundType,
  Datatype,
  EnumType,
  FloatType,
  IntegerType,
} from "./datatype.ts";

export const MAX_TYPE_DEPTH = 32;
/** Wider numbers exist nowhere, and would take quadratic time. */
const MAX_NUMBER_SIZE = 64;
const WHAT = "a datatype message";
/** The message holds no addresses or lengths. */
const ANY_SIZES = { offsetSize: 8, lengthSize: 8 };
const CLASSES = [
  "integer",
  "float",
  "time",
  "string",
  "bitfield",
  "opaque",
  "compound",
  "reference",
  "enum",
  "vlen",
  "array",
  "complex",
] as const;
const REFERENCE_KINDS = ["object", "region", "revised"] as const;

interface Head {
  version: number;
  bits: number;
  size: number;
  depth: number;
}

function expect(condition: boolean, problem: string): asserts condition {
  if (!condition) throw corrupt(WHAT, problem);
}

function checkBits<T extends IntegerType | FloatType>(type: T): T {
  const fits = type.precision > 0 && type.bitOffset + type.precision <= type.size * 8;
  expect(fits && type.size <= MAX_NUMBER_SIZE, "describes a number that does not fit its size");
  return type;
}

function readInteger(reader: Reader, kind: IntegerType["class"], { bits, size }: Head): IntegerType {
  return checkBits({
    class: kind,
    size,
    signed: kind === "time" || (kind === "integer" && (bits & 8) !== 0),
    bigEndian: (bits & 1) !== 0,
    bitOffset: kind === "time" ? 0 : reader.u16(),
    precision: reader.u16(),
    padding: (bits >> 1) & 3,
  });
}

function readFloat(reader: Reader, { version, bits, size }: Head): FloatType {
  const type = checkBits<FloatType>({
    class: "float",
    size,
    bigEndian: (bits & 1) !== 0,
    bitOffset: reader.u16(),
    precision: reader.u16(),
    padding: (bits >> 1) & 7,
    vax: version >= 3 && (bits & 0x40) !== 0,
    signAt: (bits >> 8) & 255,
    exponentAt: reader.u8(),
    exponentBits: reader.u8(),
    mantissaAt: reader.u8(),
    mantissaBits: reader.u8(),
    bias: reader.u32(),
    normalization: (bits >> 4) & 3,
  });
  const end = Math.max(
    type.signAt + 1,
    type.exponentAt + type.exponentBits,
    type.mantissaAt + type.mantissaBits,
  );
  const filled = type.exponentBits > 0 && type.exponentBits <= 32 && type.mantissaBits > 0;
  expect(filled && end <= size * 8, "describes a float whose parts do not fit");
  return type;
}

function readName(reader: Reader, version: number): string {
  const start = reader.position;
  const name = reader.cString();
  if (version < 3) reader.align(8, start);
  return name;
}

export function arrayType(base: Datatype, shape: readonly number[]): ArrayType {
  return { class: "array", size: base.size * elementCount(shape), shape, base };
}

function readCompound(reader: Reader, { version, bits, size, depth }: Head): CompoundType {
  const members: CompoundMember[] = [];
  for (let left = bits & 0xffff; left > 0; left--) {
    const name = readName(reader, version);
    const offset = reader.uint(version < 3 ? 4 : widthFor(size));
    let shape: number[] = [];
    if (version === 1) {
      const rank = reader.u8();
      reader.skip(11);
      shape = [reader.u32(), reader.u32(), reader.u32(), reader.u32()].slice(0, rank);
    }
    const base = readType(reader, depth + 1);
    const type = shape.length > 0 ? arrayType(base, shape) : base;
    expect(type.size > 0 && offset + type.size <= size, "has a member outside its compound");
    members.push({ name, offset, type });
  }
  const ordered = members.toSorted((a, b) => a.offset - b.offset);
  const apart = ordered.every(
    (m, i) => i === 0 || ordered[i - 1].offset + ordered[i - 1].type.size <= m.offset,
  );
  expect(apart, "has members that overlap");
  return { class: "compound", size, members };
}

function readEnum(reader: Reader, { version, bits, size, depth }: Head): EnumType {
  const base = readType(reader, depth + 1);
  expect(base.class === "integer" && base.size === size, "has an enumeration that is not of integers");
  const names = Array.from({ length: bits & 0xffff }, () => readName(reader, version));
  const members = names.map((name) => ({ name, value: new Uint8Array(reader.bytes(size)) }));
  return { class: "enum", size, base, members };
}

function readArray(reader: Reader, { version, size, depth }: Head): ArrayType {
  const rank = reader.u8();
  if (version < 3) reader.skip(3);
  const shape = Array.from({ length: rank }, () => reader.u32());
  if (version < 3) reader.skip(4 * rank);
  const type = arrayType(readType(reader, depth + 1), shape);
  expect(rank <= MAX_RANK && type.size === size, "has an array whose size is not that of its elements");
  return type;
}

function readType(reader: Reader, depth: number): Datatype {
  const first = reader.u8();
  const head = { version: first >> 4, bits: reader.uint(3), size: reader.u32(), depth };
  const { version, bits, size } = head;
  const kind = CLASSES.at(first & 15);
  expect(version > 0 && size > 0, "has no version or no size");
  if (depth > MAX_TYPE_DEPTH)
    throw unsupported(`Datatypes nested over ${MAX_TYPE_DEPTH} deep are not supported`);
  if (kind === undefined || version > 5) {
    throw unsupported(`Datatype class ${first & 15}, version ${version}, is not supported`);
  }
  switch (kind) {
    case "integer":
    case "bitfield":
    case "time":
      return readInteger(reader, kind, head);
    case "float":
      return readFloat(reader, head);
    case "string":
      return { class: kind, size, padding: bits & 15, utf8: (bits & 0xf0) !== 0 };
    case "opaque":
      return { class: kind, size, tag: new Uint8Array(reader.bytes(bits & 255)) };
    case "compound":
      return readCompound(reader, head);
    case "reference":
      return { class: kind, size, kind: REFERENCE_KINDS[Math.min(bits & 15, 2)] };
    case "enum":
      return readEnum(reader, head);
    case "vlen": {
      const base = readType(reader, depth + 1);
      if ((bits & 15) === 0) return { class: kind, size, base };
      return { class: "vlenString", size, base, padding: (bits >> 4) & 15, utf8: (bits & 0xf00) !== 0 };
    }
    case "array":
      return readArray(reader, head);
    case "complex": {
      const base = readType(reader, depth + 1);
      if ((bits & 7) !== 1) throw unsupported("Complex numbers that are not rectangular are not supported");
      expect(base.class === "float" && size === 2 * base.size, "has a complex number that is not two floats");
      return { class: kind, size, base };
    }
  }
}

export function decodeDatatype(body: Uint8Array): Datatype {
  return readType(new Reader(body, ANY_SIZES, WHAT), 0);
}

/** A type's version is at least that of each of its parts. */
function versionOf(type: Datatype): number {
  switch (type.class) {
    case "float":
      return type.vax ? 3 : 1;
    case "reference":
      return type.kind === "revised" ? 4 : 1;
    case "complex":
      return 5;
    case "array":
      return Math.max(2, versionOf(type.base));
    case "vlen":
      return versionOf(type.base);
    case "compound":
      // Version 3 is more compact, and libhdf5 1.8 reads it: wide tables need that to fit a message.
      return type.members.reduce((most, member) => Math.max(most, versionOf(member.type)), 3);
    default:
      return 1;
  }
}

function bitsOf(type: Datatype): number {
  switch (type.class) {
    case "integer":
    case "bitfield":
    case "time":
      return Number(type.bigEndian) | (type.padding << 1) | (type.class === "integer" && type.signed ? 8 : 0);
    case "float":
      return (
        (type.vax ? 0x41 : Number(type.bigEndian)) |
        (type.padding << 1) |
        (type.normalization << 4) |
        (type.signAt << 8)
      );
    case "string":
      return type.padding | (Number(type.utf8) << 4);
    case "vlenString":
      return 1 | (type.padding << 4) | (Number(type.utf8) << 8);
    case "opaque":
      return type.tag.length;
    case "compound":
    case "enum":
      return type.members.length;
    case "reference":
      return REFERENCE_KINDS.indexOf(type.kind) | (type.kind === "revised" ? 0x10 : 0);
    case "complex":
      return 1;
    default:
      return 0;
  }
}

function writeType(writer: Writer, type: Datatype): void {
  const version = versionOf(type);
  const kind = CLASSES.indexOf(type.class === "vlenString" ? "vlen" : type.class);
  writer
    .u8((version << 4) | kind)
    .uint(bitsOf(type), 3)
    .u32(type.size);
  switch (type.class) {
    case "integer":
    case "bitfield":
      writer.u16(type.bitOffset).u16(type.precision);
      break;
    case "time":
      writer.u16(type.precision);
      break;
    case "float":
      writer.u16(type.bitOffset).u16(type.precision).u8(type.exponentAt).u8(type.exponentBits);
      writer.u8(type.mantissaAt).u8(type.mantissaBits).u32(type.bias);
      break;
    case "opaque":
      writer.bytes(type.tag);
      break;
    case "compound":
      for (const member of type.members) {
        writeType(writer.cString(member.name).uint(member.offset, widthFor(type.size)), member.type);
      }
      break;
    case "enum":
      writeType(writer, type.base);
      for (const { name } of type.members) {
        const start = writer.position;
        writer.cString(name).align(8, start);
      }
      for (const { value } of type.members) writer.bytes(value);
      break;
    case "array":
      writer.u8(type.shape.length).zeros(version < 3 ? 3 : 0);
      for (const extent of type.shape) writer.u32(extent);
      if (version < 3) for (const axis of type.shape.keys()) writer.u32(axis);
      writeType(writer, type.base);
      break;
    case "vlen":
    case "vlenString":
    case "complex":
      writeType(writer, type.base);
      break;
  }
}

const encodings = new WeakMap<Datatype, Buffer>();

/** The bytes are shared, and must not be changed. */
export function encodeDatatype(type: Datatype): Buffer {
  let bytes = encodings.get(type);
  if (bytes === undefined) {
    const writer = new Writer(ANY_SIZES, 32);
    writeType(writer, type);
    encodings.set(type, (bytes = writer.finish()));
  }
  return bytes;
}
