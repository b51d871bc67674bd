// The scale-offset filter stores each value's distance from the chunk's least, in as few bits as that takes.
// The greatest distance that fits stands for the fill value. Floats are first scaled to integers.
import { H5CoordError } from "../../../errors.ts";
import { asBuffer } from "../../types/numbers.ts";
import { numberFields, packFields, unpackFields } from "./bits.ts";
import { type Codec, type CodecSettings, expect } from "./codec.ts";

/** The width in bits (4 bytes), the size of the least value (1), and room for that value (16). */
const HEADER_SIZE = 21;
const MIN_AT = 5;
const SCALING = { decimal: 0, exponent: 1, integer: 2 };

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

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const [scaling, factor, count, isFloat, size, isSigned, bigEndian, hasFill] = parameters;
  if (scaling === SCALING.exponent) {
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
  if (scaling !== SCALING.decimal && factor === fullWidth)
    return { encode: (bytes) => bytes, decode: (bytes) => bytes };

  const values = integers(size, isSigned === 1 && !isFloat);
  const distances = integers(size, false);
  const fill = hasFill ? values.get(asBuffer(Uint32Array.from(parameters.slice(8, 10))), 0) : undefined;
  const swapped = (bytes: Buffer): Buffer => {
    if (!bigEndian || size === 1) return bytes;
    return size === 2 ? bytes.swap16() : size === 4 ? bytes.swap32() : bytes.swap64();
  };

  /** Gives a function that stores the value at a distance from the least, which `header` holds. */
  const restorer = (header: Buffer, elements: Buffer): ((at: number, distance: bigint) => void) => {
    if (!isFloat) {
      const least = values.get(header, MIN_AT);
      return (at, distance) => values.set(elements, at, least + distance);
    }
    const scale = 10 ** (factor | 0);
    if (size === 8) {
      const least = header.readDoubleLE(MIN_AT);
      return (at, distance) => elements.writeDoubleLE(Number(distance) / scale + least, at);
    }
    const { fround } = Math;
    const least = header.readFloatLE(MIN_AT);
    return (at, distance) =>
      elements.writeFloatLE(fround(fround(Number(distance)) / fround(scale)) + least, at);
  };

  /** The least value, and the bits that distances from it need. */
  const measure = (elements: Buffer): { least: bigint; width: number } => {
    // Scaling floats anew would round again the values that a chunk already holds, so they keep all their bits.
    if (isFloat) return { least: 0n, width: fullWidth };
    let least: bigint | undefined;
    let greatest = 0n;
    for (let at = 0; at < elements.length; at += size) {
      const value = values.get(elements, at);
      if (value === fill) continue;
      if (least === undefined || value > greatest) greatest = value;
      if (least === undefined || value < least) least = value;
    }
    least ??= 0n;
    return { least, width: Math.min(fullWidth, (greatest - least + 1n).toString(2).length) };
  };

  return {
    encode(bytes) {
      const elements = swapped(Buffer.from(bytes));
      const { least, width } = measure(elements);
      const header = Buffer.alloc(HEADER_SIZE);
      header.writeUInt32LE(width);
      header[MIN_AT - 1] = 8;
      header.writeBigUInt64LE(BigInt.asUintN(64, least), MIN_AT);
      if (width === fullWidth) return Buffer.concat([header, elements]);
      for (let at = 0; at < elements.length; at += size) {
        const value = values.get(elements, at);
        distances.set(elements, at, value === fill ? -1n : value - least);
      }
      return Buffer.concat([header, packFields(elements, size, numberFields(0, size, false, width, 0))]);
    },
    decode(bytes) {
      const header = asBuffer(bytes);
      const width = header.readUInt32LE();
      const packed = bytes.subarray(HEADER_SIZE);
      if (width === fullWidth) return swapped(Buffer.from(packed.subarray(0, count * size)));
      const elements = unpackFields(packed, count, size, numberFields(0, size, false, width, 0));
      const restore = restorer(header, elements);
      const fillMark = (1n << BigInt(width)) - 1n;
      for (let at = 0; at < elements.length; at += size) {
        const distance = distances.get(elements, at);
        if (fill !== undefined && distance === fillMark) values.set(elements, at, fill);
        else restore(at, distance);
      }
      return swapped(elements);
    },
  };
}
