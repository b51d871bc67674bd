import { type ExtentTuple, gapsBetween } from "./extents.ts";
import { SortedMap } from "./sorted-map.ts";

/** About what a piece takes beside its bytes. */
export const PIECE_OVERHEAD = 128;

export type ByteRange = [address: number, bytes: Uint8Array];

const SLAB_BYTES = 8192;
let slab = Buffer.alloc(0);

/** In Node's own pool, a small piece that stays for long would keep a whole slab of garbage alive. */
export function allocateLasting(length: number): Buffer {
  if (length > SLAB_BYTES / 4) return Buffer.allocUnsafeSlow(length);
  if (length > slab.length) slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
  const piece = slab.subarray(0, length);
  slab = slab.subarray(length);
  return piece;
}

/** Bytes at addresses, with gaps. It keeps copies, and the newest write wins. */
export class RangeMap {
  private pieces = new SortedMap<Uint8Array>();
  /** How many bytes it holds. */
  size = 0;
  private readonly allocate: (length: number) => Buffer;

  constructor(allocate = (length: number): Buffer => Buffer.allocUnsafe(length)) {
    this.allocate = allocate;
  }

  /** The memory that it takes, roughly. */
  get weight(): number {
    return this.size + PIECE_OVERHEAD * this.pieces.size;
  }

  /** In address order. The bytes are views, which a later `set` may change. */
  toArray(): ByteRange[] {
    return this.pieces.between(-Infinity, Infinity);
  }

  /** The parts that lie in the range, in address order and as views. */
  within(address: number, length: number): ByteRange[] {
    const end = address + length;
    const last = length > 0 ? this.pieces.before(end) : undefined;
    if (!last || last[0] + last[1].length <= address) return [];
    const first = last[0] <= address ? last : this.pieces.before(address + 1);
    const from = first && first[0] + first[1].length > address ? first[0] : address;
    const parts = first === last ? [last] : this.pieces.between(from, end);
    const head = parts[0];
    const tail = parts[parts.length - 1];
    if (tail[0] + tail[1].length > end) tail[1] = tail[1].subarray(0, end - tail[0]);
    if (head[0] < address) parts[0] = [address, head[1].subarray(address - head[0])];
    return parts;
  }

  overlaps(address: number, length: number): boolean {
    const last = this.pieces.before(address + length);
    return length > 0 && last !== undefined && last[0] + last[1].length > address;
  }

  set(address: number, bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    const end = address + bytes.length;
    const last = this.pieces.before(end);
    if (!last || last[0] + last[1].length <= address) return this.insert(address, bytes);
    if (last[0] <= address && last[0] + last[1].length >= end) return last[1].set(bytes, address - last[0]);
    const parts = this.within(address, bytes.length);
    for (const [start, old] of parts) {
      old.set(
        old.length === bytes.length ? bytes : bytes.subarray(start - address, start - address + old.length),
      );
    }
    this.insertAround(parts, address, bytes);
  }

  /** Takes only those of the bytes for which it has none. */
  fill(address: number, bytes: Uint8Array): void {
    this.insertAround(this.within(address, bytes.length), address, bytes);
  }

  clear(): void {
    this.pieces = new SortedMap();
    this.size = 0;
  }

  delete(address: number, length: number): void {
    const end = address + length;
    while (this.overlaps(address, length)) {
      const [start, bytes] = this.pieces.before(end) as ByteRange;
      this.pieces.delete(start);
      this.size -= bytes.length;
      if (start < address) this.insert(start, bytes.subarray(0, address - start));
      if (start + bytes.length > end) this.insert(end, bytes.subarray(end - start));
    }
  }

  private insertAround(parts: readonly ByteRange[], address: number, bytes: Uint8Array): void {
    for (const [start, size] of gapsAround(parts, address, bytes.length)) {
      this.insert(
        start,
        size === bytes.length ? bytes : bytes.subarray(start - address, start - address + size),
      );
    }
  }

  private insert(address: number, bytes: Uint8Array): void {
    const copy = this.allocate(bytes.length);
    copy.set(bytes);
    this.pieces.set(address, copy);
    this.size += bytes.length;
  }
}

/** What the parts, which are in order and inside the range, leave of it. */
export function gapsAround(parts: readonly ByteRange[], address: number, length: number): ExtentTuple[] {
  return gapsBetween(
    parts.map(([start, bytes]) => [start, bytes.length]),
    address,
    length,
  );
}
