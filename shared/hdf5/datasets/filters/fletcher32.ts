import { asBuffer } from "../../types/numbers.ts";
import { type Codec, expect } from "./codec.ts";

export const FLETCHER_MODULUS = 65535;
/** The sums of this many words stay below 2^31. */
const BLOCK_WORDS = 250;

/** Joins the two sums. In the ones' complement of libhdf5, a sum is 0 only for data that is all zero. */
export function fletcherOfSums(first: number, second: number): number {
  return (second || FLETCHER_MODULUS) * 0x10000 + (first || FLETCHER_MODULUS);
}

/** Over big-endian 16-bit words, the last one padded with a zero. */
export function fletcher32(bytes: Uint8Array): number {
  let first = 0;
  let second = 0;
  let nonzero = false;
  for (let at = 0; at < bytes.length;) {
    for (const end = Math.min(bytes.length, at + 2 * BLOCK_WORDS); at < end; at += 2) {
      first += (bytes[at] << 8) | (at + 1 < end ? bytes[at + 1] : 0);
      second += first;
    }
    nonzero ||= first > 0;
    first %= FLETCHER_MODULUS;
    second %= FLETCHER_MODULUS;
  }
  return nonzero ? fletcherOfSums(first, second) : 0;
}

export function withFletcher32(bytes: Uint8Array): Buffer {
  const output = Buffer.concat([bytes], bytes.length + 4);
  output.writeUInt32LE(fletcher32(bytes), bytes.length);
  return output;
}

export function createCodec(): Codec {
  return {
    encode: withFletcher32,
    decode(bytes) {
      const data = bytes.subarray(0, -4);
      const stored = Buffer.from(asBuffer(bytes).subarray(-4));
      const sum = fletcher32(data);
      // Before release 1.6.3, libhdf5 stored each half with its bytes swapped.
      expect(
        stored.readUInt32LE() === sum || stored.swap16().readUInt32LE() === sum,
        "the checksum is wrong",
      );
      return data;
    },
  };
}
