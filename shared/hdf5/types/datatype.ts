// The datatypes that HDF5 files can hold. `size` is always the bytes of one element in the file.
import type { Sizes } from "../bytes/sizes.ts";

interface Atomic {
  readonly size: number;
  readonly bigEndian: boolean;
  readonly bitOffset: number;
  readonly precision: number;
  /** Which unused bits are ones: 1 those below, 2 those above, 4 those inside a float. */
  readonly padding: number;
}

export interface IntegerType extends Atomic {
  readonly class: "integer" | "bitfield" | "time";
  readonly signed: boolean;
}

export interface FloatType extends Atomic {
  readonly class: "float";
  /** Little-endian 16-bit words, the most significant first. */
  readonly vax: boolean;
  readonly signAt: number;
  readonly exponentAt: number;
  readonly exponentBits: number;
  readonly mantissaAt: number;
  readonly mantissaBits: number;
  readonly bias: number;
  /** The mantissa's leading bit: 0 and 1 stored, 2 implied. */
  readonly normalization: number;
}

export const NULL_TERMINATED = 0;
export const NULL_PADDED = 1;
export const SPACE_PADDED = 2;

export interface StringType {
  readonly class: "string";
  readonly size: number;
  readonly padding: number;
  readonly utf8: boolean;
}

export interface VlenStringType extends Omit<StringType, "class"> {
  readonly class: "vlenString";
  readonly base: Datatype;
}

export interface OpaqueType {
  readonly class: "opaque";
  readonly size: number;
  readonly tag: Uint8Array;
}

export interface CompoundMember {
  readonly name: string;
  readonly offset: number;
  readonly type: Datatype;
}

export interface CompoundType {
  readonly class: "compound";
  readonly size: number;
  readonly members: readonly CompoundMember[];
}

export interface ReferenceType {
  readonly class: "reference";
  readonly size: number;
  /** `revised` is HDF5 1.12's, whose values say themselves what they point to. */
  readonly kind: "object" | "region" | "revised";
}

export interface EnumType {
  readonly class: "enum";
  readonly size: number;
  readonly base: IntegerType;
  readonly members: readonly { name: string; value: Uint8Array }[];
}

export interface VlenType {
  readonly class: "vlen";
  readonly size: number;
  readonly base: Datatype;
}

export interface ArrayType {
  readonly class: "array";
  readonly size: number;
  readonly shape: readonly number[];
  readonly base: Datatype;
}

export interface ComplexType {
  readonly class: "complex";
  readonly size: number;
  readonly base: FloatType;
}

export type Datatype =
  | IntegerType
  | FloatType
  | StringType
  | VlenStringType
  | OpaqueType
  | CompoundType
  | ReferenceType
  | EnumType
  | VlenType
  | ArrayType
  | ComplexType;

export function integerType(size: number, signed: boolean, bigEndian = false): IntegerType {
  return { class: "integer", size, signed, bigEndian, bitOffset: 0, precision: size * 8, padding: 0 };
}

const EXPONENT_BITS: Partial<Record<number, number>> = { 2: 5, 4: 8, 8: 11, 16: 15 };

/** IEEE 754 for 2, 4 and 8 bytes; for 16, the x86 long double. */
export function floatType(size: number, bigEndian = false): FloatType {
  const precision = size === 16 ? 80 : size * 8;
  const exponentBits = EXPONENT_BITS[size] ?? 0;
  const mantissaBits = precision - 1 - exponentBits;
  return {
    class: "float",
    size,
    bigEndian,
    bitOffset: 0,
    precision,
    padding: 0,
    vax: false,
    signAt: precision - 1,
    exponentAt: mantissaBits,
    exponentBits,
    mantissaAt: 0,
    mantissaBits,
    bias: 2 ** (exponentBits - 1) - 1,
    normalization: size === 16 ? 0 : 2,
  };
}

/** Whether the bytes, in the right order, are those of a JavaScript typed array. */
export function isMachineNumber(type: IntegerType | FloatType): boolean {
  const { size } = type;
  if (type.bitOffset !== 0 || type.precision !== size * 8) return false;
  if (type.class !== "float") return size === 1 || size === 2 || size === 4 || size === 8;
  if (size !== 4 && size !== 8) return false;
  return (
    !type.vax &&
    type.normalization === 2 &&
    type.signAt === size * 8 - 1 &&
    type.mantissaAt === 0 &&
    type.mantissaBits === (size === 4 ? 23 : 52) &&
    type.exponentAt === type.mantissaBits &&
    type.exponentBits === EXPONENT_BITS[size] &&
    type.bias === (size === 4 ? 127 : 1023)
  );
}

/** h5py's booleans: a one-byte enumeration of FALSE = 0 and TRUE = 1. */
export function isBoolean(type: Datatype): boolean {
  return (
    type.class === "enum" &&
    type.size === 1 &&
    type.members.length === 2 &&
    type.members.every(({ name, value }) => name === ["FALSE", "TRUE"][value[0]])
  );
}

/** The type of the two parts of a complex number: HDF5 2's own class, or h5py's compound of `r` and `i`. */
export function complexPart(type: Datatype): FloatType | undefined {
  if (type.class === "complex") return type.base;
  if (type.class !== "compound" || type.members.length !== 2) return undefined;
  const [r, i] = type.members;
  if (r.name !== "r" || i.name !== "i" || r.type.class !== "float" || i.type.class !== "float")
    return undefined;
  const { size, bigEndian, mantissaBits } = r.type;
  const alike =
    i.type.size === size && i.type.bigEndian === bigEndian && i.type.mantissaBits === mantissaBits;
  return alike && size >= 4 && r.offset === 0 && i.offset === size && type.size === 2 * size
    ? r.type
    : undefined;
}

export function contains(type: Datatype, test: (part: Datatype) => boolean): boolean {
  if (test(type)) return true;
  if (type.class === "compound") return type.members.some((member) => contains(member.type, test));
  return (type.class === "array" || type.class === "vlen") && contains(type.base, test);
}

/** Whether values hold ids of global heap objects. */
export function usesHeap(type: Datatype): boolean {
  return contains(type, (part) =>
    part.class === "reference"
      ? part.kind !== "object"
      : part.class === "vlen" || part.class === "vlenString",
  );
}

export function holdsReferences(type: Datatype): boolean {
  return contains(type, (part) => part.class === "reference");
}

/** Whether values mean something only in their own file. */
export function holdsAddresses(type: Datatype): boolean {
  return usesHeap(type) || holdsReferences(type);
}

/** A collection's address and an index. */
export function heapIdSize(sizes: Sizes): number {
  return sizes.offsetSize + 4;
}

/** A compound whose members follow each other with no gaps. */
export function packedCompound(fields: readonly (readonly [string, Datatype])[]): CompoundType {
  let size = 0;
  const members = fields.map(([name, type]) => {
    size += type.size;
    return { name, offset: size - type.size, type };
  });
  return { class: "compound", size, members };
}

/** The bytes that a reference of this kind takes. */
export function referenceSize(kind: ReferenceType["kind"], sizes: Sizes): number {
  return kind === "object" ? sizes.offsetSize : heapIdSize(sizes) + (kind === "revised" ? 6 : 0);
}

/** The same type for a file whose addresses have another width. */
export function withSizes(type: Datatype, sizes: Sizes): Datatype {
  switch (type.class) {
    case "reference":
      return { ...type, size: referenceSize(type.kind, sizes) };
    case "vlenString":
    case "vlen":
      return { ...type, size: 4 + heapIdSize(sizes), base: withSizes(type.base, sizes) };
    case "array": {
      const base = withSizes(type.base, sizes);
      return { ...type, base, size: (type.size / type.base.size) * base.size };
    }
    case "compound": {
      const resized = type.members.map((member) => withSizes(member.type, sizes));
      const growthBefore = (offset: number): number =>
        type.members.reduce((sum, m, i) => sum + (m.offset < offset ? resized[i].size - m.type.size : 0), 0);
      const members = type.members.map(({ name, offset }, i) => ({
        name,
        offset: offset + growthBefore(offset),
        type: resized[i],
      }));
      return { class: "compound", size: type.size + growthBefore(type.size), members };
    }
    default:
      return type;
  }
}
