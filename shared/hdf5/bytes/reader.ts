import { verifyChecksum } from "./checksum.ts";
import { corrupt, getAddress, getOptionalAddress, getUint, hasSignature, isAllOnes } from "./fields.ts";
import type { Sizes } from "./sizes.ts";

/** Reads little-endian fields in order. Running past the end is a `CORRUPT` error that names `what`. */
export class Reader {
  readonly buffer: Buffer;
  readonly sizes: Sizes;
  readonly what: string;
  position: number;

  constructor(bytes: Uint8Array, sizes: Sizes, what: string, position = 0) {
    this.buffer = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.sizes = sizes;
    this.what = what;
    this.position = position;
  }

  get remaining(): number {
    return this.buffer.length - this.position;
  }

  /** Moves on, and gives the position before. */
  skip(count: number): number {
    const at = this.position;
    if (!(count >= 0 && count <= this.buffer.length - at)) throw corrupt(this.what, "is cut short");
    this.position = at + count;
    return at;
  }

  u8(): number {
    return this.buffer[this.skip(1)];
  }

  u16(): number {
    return this.uint(2);
  }

  u32(): number {
    return this.uint(4);
  }

  u64(): number {
    return this.uint(8);
  }

  /** An unsigned integer of any width, which must be below 2^53. */
  uint(width: number): number {
    const value = getUint(this.buffer, this.skip(width), width);
    if (value > Number.MAX_SAFE_INTEGER) throw corrupt(this.what, "holds an impossibly large number");
    return value;
  }

  length(): number {
    return this.uint(this.sizes.lengthSize);
  }

  /** A length, or undefined where it is all ones. */
  optionalLength(): number | undefined {
    const width = this.sizes.lengthSize;
    const at = this.skip(width);
    if (isAllOnes(this.buffer, at, width)) return undefined;
    this.position = at;
    return this.length();
  }

  /** An address, or undefined where it is all ones. */
  address(): number | undefined {
    const width = this.sizes.offsetSize;
    return getOptionalAddress(this.buffer, this.skip(width), width, this.what);
  }

  definedAddress(): number {
    const width = this.sizes.offsetSize;
    return getAddress(this.buffer, this.skip(width), width, this.what);
  }

  /** A view, not a copy. */
  bytes(count: number): Buffer {
    return this.buffer.subarray(this.skip(count), this.position);
  }

  rest(): Buffer {
    return this.bytes(this.remaining);
  }

  /** UTF-8 text up to a NUL, which is passed too. */
  cString(): string {
    const end = this.buffer.indexOf(0, this.position);
    return this.buffer.toString("utf8", this.skip(end + 1 - this.position), end);
  }

  /** Skips to a multiple of `unit`, counted from `origin`. */
  align(unit: number, origin = 0): void {
    this.skip((unit - ((this.position - origin) % unit)) % unit);
  }

  signature(expected: string): this {
    if (!hasSignature(this.buffer, expected, this.skip(expected.length))) {
      throw corrupt(this.what, `lacks its signature "${expected}"`);
    }
    return this;
  }

  /** A version byte from `lowest` to `highest`. */
  version(lowest: number, highest = lowest): number {
    const version = this.u8();
    if (version < lowest || version > highest) throw corrupt(this.what, `has the unknown version ${version}`);
    return version;
  }

  /** Verifies the checksum that stands here against all bytes before it. */
  checksum(): void {
    verifyChecksum(this.buffer, this.what, this.skip(4));
  }
}
