import { expect } from "./codec.ts";

/** Reads or writes values of up to 8 bits, most significant bit first. */
class BitStream {
  readonly #bytes: Uint8Array;
  #position = 0;

  constructor(bytes: Uint8Array, bitsNeeded: number) {
    expect(bitsNeeded <= bytes.length * 8, "the packed data is cut short");
    this.#bytes = bytes;
  }

  take(width: number): number {
    const at = Math.floor(this.#position / 8);
    const pair = (this.#bytes[at] << 8) | this.#bytes[at + 1];
    const shift = 16 - (this.#position % 8) - width;
    this.#position += width;
    return (pair >> shift) & ((1 << width) - 1);
  }

  /** The bytes must start as zeros. */
  put(width: number, value: number): void {
    const at = Math.floor(this.#position / 8);
    const pair = (value & ((1 << width) - 1)) << (16 - (this.#position % 8) - width);
    this.#bytes[at] |= pair >> 8;
    this.#bytes[at + 1] |= pair;
    this.#position += width;
  }
}

/** Some bits of one byte of an element. */
export interface BitField {
  byte: number;
  shift: number;
  width: number;
}

/** The fields, most significant first, of `precision` bits from bit `offset` of the number at byte `at`. */
export function numberFields(
  at: number,
  size: number,
  bigEndian: boolean,
  precision: number,
  offset: number,
): BitField[] {
  expect(precision + offset <= size * 8, "a number has more bits than bytes to hold them");
  const fields: BitField[] = [];
  for (let top = precision + offset; top > offset;) {
    const byte = Math.floor((top - 1) / 8);
    const bottom = Math.max(offset, byte * 8);
    fields.push({ byte: at + (bigEndian ? size - 1 - byte : byte), shift: bottom % 8, width: top - bottom });
    top = bottom;
  }
  return fields;
}

function totalWidth(fields: readonly BitField[]): number {
  return fields.reduce((sum, field) => sum + field.width, 0);
}

/** Like libhdf5, it leaves one byte to spare. */
export function packFields(elements: Uint8Array, size: number, fields: readonly BitField[]): Uint8Array {
  const bits = (elements.length / size) * totalWidth(fields);
  const packed = new Uint8Array(Math.floor(bits / 8) + 1);
  const stream = new BitStream(packed, bits);
  for (let at = 0; at < elements.length; at += size) {
    for (const { byte, shift, width } of fields) stream.put(width, elements[at + byte] >> shift);
  }
  return packed;
}

export function unpackFields(
  packed: Uint8Array,
  count: number,
  size: number,
  fields: readonly BitField[],
): Buffer {
  const stream = new BitStream(packed, count * totalWidth(fields));
  const elements = Buffer.alloc(count * size);
  for (let at = 0; at < elements.length; at += size) {
    for (const { byte, shift, width } of fields) elements[at + byte] |= stream.take(width) << shift;
  }
  return elements;
}
