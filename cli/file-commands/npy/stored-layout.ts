// How NumPy describes the elements of a dataset.
import { H5CoordError } from "../../../shared/errors.ts";
import {
  complexPart,
  type Datatype,
  floatType,
  isBoolean,
  isMachineNumber,
  NULL_PADDED,
  SPACE_PADDED,
} from "../../../shared/hdf5/types/datatype.ts";
import { timeOf } from "../../../shared/hdf5/types/times.ts";
import { arrayOf, type NpyField, type NpyType, scalar, timeScalar } from "./npy-type.ts";

const FLOAT_LAYOUT = [
  "vax",
  "bitOffset",
  "precision",
  "signAt",
  "exponentAt",
  "exponentBits",
  "mantissaAt",
  "mantissaBits",
  "bias",
] as const;

/** The NumPy type whose bytes are the stored ones, if there is one. */
export function storedLayout(type: Datatype): NpyType | undefined {
  const part = complexPart(type);
  if (part) return part.size >= 4 && storedLayout(part) ? scalar("c", type.size, part.bigEndian) : undefined;
  switch (type.class) {
    case "integer":
    case "bitfield":
    case "time":
      return isMachineNumber(type) ? scalar(type.signed ? "i" : "u", type.size, type.bigEndian) : undefined;
    case "float": {
      const usual = floatType(type.size);
      const isUsual = FLOAT_LAYOUT.every((key) => type[key] === usual[key]);
      return isUsual ? scalar("f", type.size, type.bigEndian) : undefined;
    }
    case "enum":
      return isBoolean(type) ? scalar("b", 1) : storedLayout(type.base);
    case "string":
      return scalar("S", type.size);
    case "opaque": {
      const time = timeOf(type);
      return time ? timeScalar(time) : scalar("V", type.size);
    }
    case "array": {
      const base = storedLayout(type.base);
      return base && arrayOf(base, type.shape);
    }
    case "compound": {
      const fields: NpyField[] = [];
      for (const { name, offset, type: member } of type.members) {
        const layout = storedLayout(member);
        if (!layout) return undefined;
        fields.push({ name, offset, type: layout });
      }
      return { kind: "struct", size: type.size, fields: fields.sort((a, b) => a.offset - b.offset) };
    }
    default:
      return undefined;
  }
}

/** A NumPy type that holds the values of any type but sequences and references. Text gets room for `characters`. */
export function holdingLayout(type: Datatype, characters: number, what: string): NpyType {
  const stored = storedLayout(type);
  if (stored) return stored;
  if (complexPart(type)) return scalar("c", 16);
  switch (type.class) {
    case "vlenString":
      return scalar("U", 4 * Math.max(1, characters));
    case "float":
      return scalar("f", 8);
    case "enum":
      return holdingLayout(type.base, characters, what);
    case "array":
      return arrayOf(holdingLayout(type.base, characters, what), type.shape);
    case "compound": {
      let size = 0;
      const fields = type.members.map(({ name, type: member }) => {
        const field = { name, offset: size, type: holdingLayout(member, characters, what) };
        size += field.type.size;
        return field;
      });
      return { kind: "struct", size, fields };
    }
    default:
      if ("signed" in type && type.precision <= 64) {
        return scalar(type.signed ? "i" : "u", Math.min(8, 2 ** Math.ceil(Math.log2(type.size))));
      }
      throw new H5CoordError(
        "UNSUPPORTED",
        `${what} holds sequences, references or integers over 64 bits, which .npy cannot. Leave out --npy for text.`,
      );
  }
}

/** Makes the padding of fixed strings NULs, which is all that NumPy knows. Elements are `stride` bytes apart. */
export function padWithNuls(type: Datatype, bytes: Uint8Array, offset = 0, stride = type.size): void {
  if (type.class === "compound") {
    for (const member of type.members) padWithNuls(member.type, bytes, offset + member.offset, stride);
  } else if (type.class === "array") {
    for (let at = 0; at < type.size; at += type.base.size) padWithNuls(type.base, bytes, offset + at, stride);
  } else if (type.class === "string" && type.padding !== NULL_PADDED) {
    for (let at = offset; at < bytes.length; at += stride) {
      const text = bytes.subarray(at, at + type.size);
      const end =
        type.padding === SPACE_PADDED ? text.findLastIndex((byte) => byte !== 32) + 1 : text.indexOf(0);
      if (end >= 0) text.fill(0, end);
    }
  }
}
