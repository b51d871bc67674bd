// A change list: the bulk bytes of commits, of refreshes, of dumps and of journal records.
// Each entry is a kind (1 byte) and three whole numbers (little-endian doubles). A write's bytes follow it,
// and a fourth number follows a redirect.
import { H5CoordError } from "../errors.ts";
import type { ExtentTuple } from "../extents.ts";

export const Change = {
  /** The object was read as it was after commit number `address`. */
  read: 1,
  /** Reserved space becomes live. `object` is the index of the receipt whose member had reserved it. */
  claim: 2,
  /** Reserved space becomes free. */
  giveBack: 3,
  /** Space is not handed out again, even if freed, while the member writes to it in place. */
  pin: 4,
  /** The member's pin number `address` ends. For `pin`, that number is the commit's own. */
  unpin: 5,
  /** In a refresh: the object last changed in commit `address`, and was last retired in commit `length`. */
  version: 6,
  /** In a refresh: the entries that follow are all the object's changes after commit `address`. */
  since: 7,
  // The rest give their object a new version.
  create: 8,
  write: 9,
  /** The client wrote these bytes to the file itself. */
  stored: 10,
  free: 11,
  touch: 12,
  retire: 13,
  /** The bytes are those that the file has at `source`, until a dump has copied them into place. */
  redirect: 14,
} as const;

export type ChangeKind = (typeof Change)[keyof typeof Change];

export const ENTRY_BYTES = 25;
export const SOURCE_BYTES = 8;

/** Not a literal: V8 would go on making those with integer fields, and convert each one on its first use. */
export class ChangeEntry {
  declare readonly kind: ChangeKind;
  declare readonly object: number;
  declare readonly address: number;
  declare readonly length: number;
  /** Where the entry lies in its list. */
  declare readonly start: number;
  declare readonly end: number;

  constructor(kind: ChangeKind, object: number, address: number, length: number, start: number, end: number) {
    this.kind = kind;
    this.object = object;
    this.address = address;
    this.length = length;
    this.start = start;
    this.end = end;
  }
}

export function changesObject({ kind }: ChangeEntry): boolean {
  return kind >= Change.create;
}

/** The bytes of a write, as a view. */
export function writtenBytes(list: Uint8Array, { start, end }: ChangeEntry): Uint8Array {
  return list.subarray(start + ENTRY_BYTES, end);
}

export function sourceOf(list: Uint8Array, { start }: ChangeEntry): number {
  return new DataView(list.buffer, list.byteOffset).getFloat64(start + ENTRY_BYTES, true);
}

export class ChangeWriter {
  private buffer = Buffer.allocUnsafe(512);
  length = 0;

  add(kind: ChangeKind, object: number, address = 0, length = 0): this {
    const at = this.grow(ENTRY_BYTES);
    const { buffer } = this;
    buffer[at] = kind;
    buffer.writeDoubleLE(object, at + 1);
    buffer.writeDoubleLE(address, at + 9);
    buffer.writeDoubleLE(length, at + 17);
    return this;
  }

  write(object: number, address: number, bytes: Uint8Array): this {
    return this.add(Change.write, object, address, bytes.length).append(bytes);
  }

  redirect(object: number, address: number, length: number, source: number): this {
    const at = this.add(Change.redirect, object, address, length).grow(SOURCE_BYTES);
    this.buffer.writeDoubleLE(source, at);
    return this;
  }

  /** Adds bytes that are encoded already. */
  append(bytes: Uint8Array): this {
    const at = this.grow(bytes.length);
    this.buffer.set(bytes, at);
    return this;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  private grow(count: number): number {
    const at = this.length;
    this.length += count;
    if (this.length > this.buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.length, 2 * this.buffer.length));
      this.buffer.copy(larger, 0, 0, at);
      this.buffer = larger;
    }
    return at;
  }
}

/** Extents alone are listed as claims. */
export function encodeExtents(extents: readonly ExtentTuple[]): Uint8Array {
  const out = new ChangeWriter();
  for (const extent of extents) out.add(Change.claim, 0, ...extent);
  return out.finish();
}

export function malformedChanges(why: string): H5CoordError {
  return new H5CoordError("PROTOCOL", `Malformed change list: ${why}`);
}

export function decodeChanges(list: Uint8Array): ChangeEntry[] {
  const view = new DataView(list.buffer, list.byteOffset, list.length);
  const entries: ChangeEntry[] = [];
  for (let start = 0; start < list.length;) {
    if (start + ENTRY_BYTES > list.length) throw malformedChanges("it ends inside an entry");
    const kind = list[start] as ChangeKind;
    const object = unboxed(view.getFloat64(start + 1, true));
    const address = unboxed(view.getFloat64(start + 9, true));
    const length = unboxed(view.getFloat64(start + 17, true));
    if (kind < Change.read || kind > Change.redirect) throw malformedChanges(`the kind ${kind} is unknown`);
    if (!(isCount(object) && isCount(address) && isCount(length) && isCount(address + length))) {
      throw malformedChanges("a number is negative, fractional or too large");
    }
    const end =
      start + ENTRY_BYTES + (kind === Change.write ? length : kind === Change.redirect ? SOURCE_BYTES : 0);
    if (end > list.length) throw malformedChanges("it ends inside a write");
    if (kind === Change.redirect && !(length > 0 && isCount(view.getFloat64(end - SOURCE_BYTES, true))))
      throw malformedChanges("a redirect is empty, or its source is no address");
    entries.push(new ChangeEntry(kind, object, address, length, start, end));
    start = end;
  }
  return entries;
}

/** The same number. V8 boxes what it reads as a double, and compiles all code again that such a box reaches. */
function unboxed(value: number): number {
  return (value | 0) === value ? value | 0 : value;
}

function isCount(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0;
}
