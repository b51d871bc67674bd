import { corrupt, getUint, setUint } from "./fields.ts";

function partialWord(bytes: Uint8Array, at: number, end: number): number {
  let value = 0;
  for (let i = Math.min(at + 4, end) - 1; i >= at; i--) value = (value << 8) | bytes[i];
  return value;
}

/**
 * Bob Jenkins's lookup3 hash of the bytes before `end`: HDF5's metadata checksum and name hash. The loop calls
 * no helpers, since short-lived writers end before the optimizer would inline them.
 */
export function lookup3(bytes: Uint8Array, end = bytes.length): number {
  let a = (0xdeadbeef + end) | 0;
  let b = a;
  let c = a;
  let at = 0;
  for (; end - at > 12; at += 12) {
    a = (a + (bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24))) | 0;
    b = (b + (bytes[at + 4] | (bytes[at + 5] << 8) | (bytes[at + 6] << 16) | (bytes[at + 7] << 24))) | 0;
    c = (c + (bytes[at + 8] | (bytes[at + 9] << 8) | (bytes[at + 10] << 16) | (bytes[at + 11] << 24))) | 0;
    a = (a - c) ^ ((c << 4) | (c >>> 28));
    c = (c + b) | 0;
    b = (b - a) ^ ((a << 6) | (a >>> 26));
    a = (a + c) | 0;
    c = (c - b) ^ ((b << 8) | (b >>> 24));
    b = (b + a) | 0;
    a = (a - c) ^ ((c << 16) | (c >>> 16));
    c = (c + b) | 0;
    b = (b - a) ^ ((a << 19) | (a >>> 13));
    a = (a + c) | 0;
    c = (c - b) ^ ((b << 4) | (b >>> 28));
    b = (b + a) | 0;
  }
  if (end === 0) return c >>> 0;
  a = (a + partialWord(bytes, at, end)) | 0;
  b = (b + partialWord(bytes, at + 4, end)) | 0;
  c = (c + partialWord(bytes, at + 8, end)) | 0;
  c = ((c ^ b) - ((b << 14) | (b >>> 18))) | 0;
  a = ((a ^ c) - ((c << 11) | (c >>> 21))) | 0;
  b = ((b ^ a) - ((a << 25) | (a >>> 7))) | 0;
  c = ((c ^ b) - ((b << 16) | (b >>> 16))) | 0;
  a = ((a ^ c) - ((c << 4) | (c >>> 28))) | 0;
  b = ((b ^ a) - ((a << 14) | (a >>> 18))) | 0;
  return ((c ^ b) - ((b << 24) | (b >>> 8))) >>> 0;
}

/** Whether the four bytes at `at` are the checksum of all before them. */
export function hasChecksum(bytes: Uint8Array, at = bytes.length - 4): boolean {
  return at >= 0 && at + 4 <= bytes.length && lookup3(bytes, at) === getUint(bytes, at, 4);
}

/** Fails unless the four bytes at `at` are the checksum of all before them. */
export function verifyChecksum(bytes: Uint8Array, what: string, at = bytes.length - 4): void {
  if (!hasChecksum(bytes, at)) throw corrupt(what, "has a wrong checksum");
}

/** Stores at `at` the checksum of all before it. */
export function storeChecksum(bytes: Uint8Array, at = bytes.length - 4): void {
  setUint(bytes, at, 4, lookup3(bytes, at));
}
