// The scale-offset filter stores each value's distance from the chunk's least, in as few bits as that takes.
// The greatest distance that fits stands for the fill value. Floats are first scaled to integers.
import { H5CoordError } from "../../../errors.ts";
import { asBuffer } from "../../types/numbers.ts";
import { numberFields, packFields, unpackFields } from "./bits.ts";
import { type Codec, type CodecSettings, expect } from "./codec.ts";
import { SCALING } from "./scale-offset-parameters.ts";
import { ScaledFloats } from "./scaled-floats.ts";

/** The width in bits (4 bytes), the size of the least value (1), and room for that value (16). */
const HEADER_SIZE = 21;
const MIN_AT = 5;
const MIN_SIZE = 8;

/** Turns a chunk's little-endian elements into distances and back, in place. */
export interface Scaling {
  /** Sets `least`, and gives the bits that a distance takes. At the full width, the elements stay as they are. */
  reduce(elements: Buffer, least: Buffer, leastBefore?: Buffer): number;
  restore(elements: Buffer, least: Buffer, width: number): void;
}

/** Elements as little-endian numbers of one size. */
interface Numbers {
  get(bytes: Buffer, at: number): bigint;
  set(bytes: Buffer, at: number, value: bigint): void;
}

function integers(size: number, signed: boolean): Numbers {
  if (size === 8) {
    return {
      get: (bytes, at) => (signed ? bytes.readBigInt64LE(at) : bytes.readBigUInt64LE(at)),
      set: (bytes, at, value) => bytes.writeBigUInt64LE(BigInt.asUintN(64, value), at),
    };
  }
  return {
    get: (bytes, at) => BigInt(signed ? bytes.readIntLE(at, size) : bytes.readUIntLE(at, size)),
    set: (bytes, at, value) => bytes.writeUIntLE(Number(BigInt.asUintN(size * 8, value)), at, size),
  };
}

function scaledIntegers(size: number, signed: boolean, fillBytes?: Buffer): Scaling {
  const values = integers(size, signed);
  const distances = integers(size, false);
  const fill = fillBytes && values.get(fillBytes, 0);
  return {
    reduce(elements, leastBytes) {
      let least: bigint | undefined;
      let greatest = 0n;
      for (let at = 0; at < elements.length; at += size) {
        const value = values.get(elements, at);
        if (value === fill) continue;
        if (least === undefined || value > greatest) greatest = value;
        if (least === undefined || value < least) least = value;
      }
      least ??= 0n;
      leastBytes.writeBigUInt64LE(BigInt.asUintN(64, least));
      const width = (greatest - least + 1n).toString(2).length;
      if (width >= 8 * size) return 8 * size;
      for (let at = 0; at < elements.length; at += size) {
        const value = values.get(elements, at);
        distances.set(elements, at, value === fill ? -1n : value - least);
      }
      return width;
    },
    restore(elements, leastBytes, width) {
      const least = values.get(leastBytes, 0);
      const fillMark = (1n << BigInt(width)) - 1n;
      for (let at = 0; at < elements.length; at += size) {
        const distance = distances.get(elements, at);
        values.set(elements, at, fill !== undefined && distance === fillMark ? fill : least + distance);
      }
    },
  };
}

function leastOf(stream: Uint8Array): Buffer {
  return asBuffer(stream).subarray(MIN_AT, MIN_AT + MIN_SIZE);
}

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const [kind, factor, count, isFloat, size, isSigned, bigEndian, hasFill] = parameters;
  if (kind === SCALING.exponent) {
    throw new H5CoordError(
      "UNSUPPORTED",
      "The scale-offset filter's E-scaling is not supported, as in libhdf5",
    );
  }
  expect(
    (isFloat ? [4, 8] : [1, 2, 4, 8]).includes(size) && count * size <= limit,
    "its parameters are wrong",
  );
  const fullWidth = size * 8;
  if (kind !== SCALING.decimal && factor === fullWidth)
    return { encode: (bytes) => bytes, decode: (bytes) => bytes };

  const fill = hasFill ? asBuffer(Uint32Array.of(parameters[8] ?? 0, parameters[9] ?? 0)) : undefined;
  const scaling = isFloat
    ? new ScaledFloats(size, factor | 0, fill)
    : scaledIntegers(size, isSigned === 1, fill);
  const swapped = (bytes: Buffer): Buffer => {
    if (!bigEndian || size === 1) return bytes;
    return size === 2 ? bytes.swap16() : size === 4 ? bytes.swap32() : bytes.swap64();
  };

  return {
    encode(bytes, before) {
      const elements = Buffer.alloc(bytes.length);
      elements.set(bytes);
      const header = Buffer.alloc(HEADER_SIZE);
      const width = scaling.reduce(swapped(elements), leastOf(header), before && leastOf(before));
      header.writeUInt32LE(width);
      header[MIN_AT - 1] = MIN_SIZE;
      if (width === fullWidth) return Buffer.concat([header, elements]);
      return Buffer.concat([header, packFields(elements, size, numberFields(0, size, false, width, 0))]);
    },
    decode(bytes) {
      const width = asBuffer(bytes).readUInt32LE();
      expect(bytes.length >= HEADER_SIZE, "it is cut short");
      const packed = bytes.subarray(HEADER_SIZE);
      if (width === fullWidth) return swapped(Buffer.from(packed.subarray(0, count * size)));
      const elements = unpackFields(packed, count, size, numberFields(0, size, false, width, 0));
      scaling.restore(elements, leastOf(bytes), width);
      return swapped(elements);
    },
  };
}
