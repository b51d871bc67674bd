import { corrupt, roundUp } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { readBlock, visitOnce } from "./blocks.ts";

/** An entry of the free list. */
interface Hole {
  offset: number;
  size: number;
  next: number;
}

const WHAT = "a local heap";
const END_OF_LIST = 1;
/** How far along the free list a removal looks for neighbours to merge with. */
const MERGE_REACH = 16;

/** A local heap: the NUL-terminated names of an old-style group, or of a dataset's external files. */
export class LocalHeap {
  private readonly ctx: Context;
  private readonly object: number;
  private readonly address: number;
  private size: number;
  private firstHole: number;
  private data: number;
  private loaded: Buffer | undefined;

  private constructor(ctx: Context, object: number, address: number, reader: Reader) {
    this.ctx = ctx;
    this.object = object;
    this.address = address;
    reader.signature("HEAP").version(0);
    reader.skip(3);
    this.size = reader.length();
    this.firstHole = reader.optionalLength() ?? END_OF_LIST;
    this.data = reader.definedAddress();
  }

  static async open(ctx: Context, object: number, address: number): Promise<LocalHeap> {
    const bytes = await ctx.tx.read(object, address, headerSize(ctx));
    return new LocalHeap(ctx, object, address, new Reader(bytes, ctx, WHAT));
  }

  /** Reads all the data at once, for a caller that is about to get many strings and change none. */
  async preload(): Promise<Buffer> {
    return (this.loaded = await readBlock(this.ctx, this.object, this.data, this.size, WHAT));
  }

  /** The string at `offset`, without its NUL. */
  async get(offset: number): Promise<Buffer> {
    for (let length = 64; offset < this.size; length *= 16) {
      const size = Math.min(length, this.size - offset);
      const bytes =
        this.loaded?.subarray(offset) ??
        (await readBlock(this.ctx, this.object, this.data + offset, size, WHAT));
      const end = bytes.indexOf(0);
      if (end >= 0) return bytes.subarray(0, end);
      if (size < length) break;
    }
    throw corrupt(WHAT, `has no string at offset ${offset}`);
  }

  /** Stores a string and gives its offset. */
  async insert(text: Uint8Array): Promise<number> {
    const bytes = Buffer.alloc(roundUp(text.length + 1, 8));
    bytes.set(text);
    // What is left of a hole must have room for its own entry in the list.
    const least = 2 * this.ctx.lengthSize;
    const hole =
      (await this.takeHole(({ size }) => size === bytes.length || size >= bytes.length + least)) ??
      (await this.grow(bytes.length + least));
    this.ctx.tx.write(this.object, this.data + hole.offset, bytes);
    this.addHole(hole.offset + bytes.length, hole.size - bytes.length);
    return hole.offset;
  }

  async remove(offset: number): Promise<void> {
    const end = offset + roundUp((await this.get(offset)).length + 1, 8);
    // No hole is punched inside a heap, and what was deleted is not to linger.
    this.ctx.tx.write(this.object, this.data + offset, new Uint8Array(Math.min(end, this.size) - offset));
    const before = await this.takeHole((hole) => hole.offset + hole.size === offset, MERGE_REACH);
    const after = await this.takeHole((hole) => hole.offset === end, MERGE_REACH);
    const start = before?.offset ?? offset;
    this.addHole(start, end + (after?.size ?? 0) - start);
  }

  /** Fails unless the strings at these offsets and the free list's holes all lie apart. */
  async verify(strings: readonly number[]): Promise<void> {
    const pieces: { offset: number; size: number }[] = [];
    await this.takeHole((hole) => {
      pieces.push(hole);
      return false;
    });
    for (const offset of strings) pieces.push({ offset, size: (await this.get(offset)).length + 1 });
    let end = 0;
    for (const { offset, size } of pieces.sort((a, b) => a.offset - b.offset)) {
      if (offset < end) throw corrupt(WHAT, `uses offset ${offset} twice`);
      end = offset + size;
    }
  }

  /** The header and the data. */
  async extents(): Promise<Extent[]> {
    return [
      { address: this.address, size: headerSize(this.ctx) },
      { address: this.data, size: this.size },
    ];
  }

  /** Takes the first suitable hole off the free list. The caller saves the header. */
  private async takeHole(suits: (hole: Hole) => boolean, reach = Infinity): Promise<Hole | undefined> {
    const width = this.ctx.lengthSize;
    const seen = new Set<number>();
    let previous: Hole | undefined;
    for (let offset = this.firstHole; offset !== END_OF_LIST && seen.size < reach; offset = previous.next) {
      visitOnce(seen, offset, WHAT);
      if (offset + 2 * width > this.size) throw corrupt(WHAT, "has free space beyond its end");
      const bytes = await this.ctx.tx.read(this.object, this.data + offset, 2 * width);
      const reader = new Reader(bytes, this.ctx, WHAT);
      const hole = { offset, next: reader.optionalLength() ?? END_OF_LIST, size: reader.length() };
      if (offset + hole.size > this.size) throw corrupt(WHAT, "has free space beyond its end");
      if (suits(hole)) {
        if (previous) this.saveHole({ ...previous, next: hole.next });
        else this.firstHole = hole.next;
        return hole;
      }
      previous = hole;
    }
    return undefined;
  }

  /** Lists a hole first, if it is large enough to hold its entry, and saves the header. */
  private addHole(offset: number, size: number): void {
    if (size >= 2 * this.ctx.lengthSize) {
      this.saveHole({ offset, size, next: this.firstHole });
      this.firstHole = offset;
    }
    const fields = new Writer(this.ctx).length(this.size).length(this.firstHole).address(this.data);
    this.ctx.tx.write(this.object, this.address + 8, fields.finish());
  }

  private saveHole({ offset, size, next }: Hole): void {
    this.ctx.tx.write(
      this.object,
      this.data + offset,
      new Writer(this.ctx).length(next).length(size).finish(),
    );
  }

  /** Moves the data to a place at least twice as large, and gives the new part. */
  private async grow(needed: number): Promise<Omit<Hole, "next">> {
    const { tx } = this.ctx;
    const old = await readBlock(this.ctx, this.object, this.data, this.size, WHAT);
    const offset = roundUp(old.length, 8);
    tx.free(this.object, this.data, old.length);
    this.size = offset + Math.max(offset, roundUp(needed, 8));
    this.data = await tx.allocate(this.size, "metadata");
    tx.write(this.object, this.data, old);
    return { offset, size: this.size - offset };
  }
}

function headerSize({ offsetSize, lengthSize }: Context): number {
  return 8 + 2 * lengthSize + offsetSize;
}
