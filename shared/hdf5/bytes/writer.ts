import { lookup3 } from "./checksum.ts";
import { setAddress, setSignature, setUint } from "./fields.ts";
import type { Sizes } from "./sizes.ts";

/** Builds a structure from little-endian fields. A value that does not fit is a `LIMIT_EXCEEDED` error. */
export class Writer {
  readonly sizes: Sizes;
  position = 0;
  private buffer: Buffer;

  constructor(sizes: Sizes, capacity = 96) {
    this.sizes = sizes;
    this.buffer = Buffer.allocUnsafe(capacity);
  }

  u8(value: number): this {
    if (value > 0xff || this.position === this.buffer.length) return this.uint(value, 1);
    this.buffer[this.position++] = value;
    return this;
  }

  u16(value: number): this {
    return this.uint(value, 2);
  }

  u32(value: number): this {
    return this.uint(value, 4);
  }

  u64(value: number): this {
    return this.uint(value, 8);
  }

  uint(value: number, width: number): this {
    const at = this.advance(width);
    setUint(this.buffer, at, width, value);
    return this;
  }

  /** Undefined is stored as all ones. */
  length(value: number | undefined): this {
    return this.optional(value, this.sizes.lengthSize);
  }

  /** Undefined is stored as all ones. */
  address(value: number | undefined): this {
    return this.optional(value, this.sizes.offsetSize);
  }

  bytes(bytes: Uint8Array): this {
    const at = this.advance(bytes.length);
    this.buffer.set(bytes, at);
    return this;
  }

  zeros(count: number): this {
    for (let at = this.advance(count); at < this.position; at++) this.buffer[at] = 0;
    return this;
  }

  /** UTF-8 text and a NUL. */
  cString(text: string): this {
    return this.bytes(Buffer.from(text)).u8(0);
  }

  /** Pads with zeros to a multiple of `unit`, counted from `origin`. */
  align(unit: number, origin = 0): this {
    return this.zeros((unit - ((this.position - origin) % unit)) % unit);
  }

  signature(text: string): this {
    const at = this.advance(text.length);
    setSignature(this.buffer, text, at);
    return this;
  }

  /** Adds the checksum of all bytes so far. */
  checksum(): this {
    return this.u32(lookup3(this.buffer, this.position));
  }

  finish(): Buffer {
    return this.position === this.buffer.length ? this.buffer : this.buffer.subarray(0, this.position);
  }

  private optional(value: number | undefined, width: number): this {
    const at = this.advance(width);
    setAddress(this.buffer, at, width, value);
    return this;
  }

  private advance(count: number): number {
    const at = this.position;
    this.position += count;
    if (this.position > this.buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.position, 2 * this.buffer.length));
      this.buffer.copy(larger, 0, 0, at);
      this.buffer = larger;
    }
    return at;
  }
}
