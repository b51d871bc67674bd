// The n-bit filter packs each element's significant bits. Its parameters describe the datatype.
import { type BitField, numberFields, packFields, unpackFields } from "./bits.ts";
import { type Codec, type CodecSettings, expect } from "./codec.ts";

const KIND = { number: 1, array: 2, compound: 3, opaque: 4 };
const MAX_FIELDS = 1 << 20;

/** Reads one type from the front of `description`. */
function describe(description: number[]): { size: number; fields: BitField[] } {
  const next = (): number => {
    const value = description.shift();
    expect(value !== undefined, "its parameters are cut short");
    return value;
  };
  const kind = next();
  const size = next();
  expect(size > 0 && size <= MAX_FIELDS, `it describes a type of ${size} bytes`);
  if (kind === KIND.number) return { size, fields: numberFields(0, size, next() === 1, next(), next()) };
  if (kind === KIND.opaque) return { size, fields: numberFields(0, size, true, size * 8, 0) };
  const fields: BitField[] = [];
  const place = (at: number, part: { size: number; fields: BitField[] }): void => {
    expect(at + part.size <= size && fields.length <= size, "a member lies outside its type");
    for (const field of part.fields) fields.push({ ...field, byte: at + field.byte });
  };
  if (kind === KIND.array) {
    const base = describe(description);
    for (let at = 0; at < size; at += base.size) place(at, base);
  } else {
    expect(kind === KIND.compound, `it describes a type of kind ${kind}`);
    for (let members = next(); members > 0; members--) place(next(), describe(description));
  }
  return { size, fields };
}

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const [, allBitsCount, count, ...description] = parameters;
  if (allBitsCount) return { encode: (bytes) => bytes, decode: (bytes) => bytes };
  const { size, fields } = describe(description);
  expect(count * size <= limit, "its parameters describe a larger chunk");
  return {
    encode: (bytes) => packFields(bytes, size, fields),
    decode: (bytes) => unpackFields(bytes, count, size, fields),
  };
}
