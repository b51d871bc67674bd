// The huge objects of a fractal heap, which lie outside its blocks. A B-tree lists them by a number that
// their id holds or, where ids are wide enough to hold it, by address.
import { corrupt, getUint } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { freeExtents } from "./blocks.ts";
import { Btree2, type Compare } from "./btree2.ts";
import { HEAP, type HeapHeader } from "./fractal-header.ts";

const MAX_HUGE_SIZE = 2 ** 31;

export class HugeObjects {
  private readonly ctx: Context;
  private readonly object: number;
  private readonly heap: HeapHeader;
  private readonly direct: boolean;
  private readonly type: number;
  private readonly recordSize: number;
  private readonly keyWidth: number;

  constructor(ctx: Context, object: number, heap: HeapHeader) {
    this.ctx = ctx;
    this.object = object;
    this.heap = heap;
    this.direct = heap.idLength > ctx.offsetSize + ctx.lengthSize;
    this.type = this.direct ? 3 : 1;
    this.recordSize = ctx.offsetSize + ctx.lengthSize * (this.direct ? 1 : 2);
    this.keyWidth = this.direct ? ctx.offsetSize : Math.min(8, heap.idLength - 1);
  }

  /** `key` is an id without its first byte. */
  async get(key: Buffer): Promise<Buffer> {
    const { address, size } = this.extentOf(await (await this.tree()).find(this.compareTo(key)));
    // A damaged size shows as a failure to read the last byte, before memory is spent on the rest.
    await this.ctx.tx.readData(this.object, [{ address: address + size - 1, into: Buffer.alloc(1) }]);
    const into = Buffer.allocUnsafe(size);
    await this.ctx.tx.readData(this.object, [{ address, into }]);
    return into;
  }

  /** Gives the object's key. */
  async insert(bytes: Uint8Array): Promise<Buffer> {
    const { ctx, heap, object } = this;
    const tree = await (heap.hugeTree === undefined
      ? Btree2.create(ctx, object, this.type, this.recordSize)
      : this.tree());
    const record = new Writer(ctx).address(await ctx.tx.put(object, bytes)).length(bytes.length);
    if (!this.direct) record.length(++heap.lastHugeId);
    const key = (this.direct ? record : new Writer(ctx).uint(heap.lastHugeId, this.keyWidth)).finish();
    if (!(await tree.insert(this.compareTo(key), record.finish()))) throw corrupt(HEAP, "uses an id twice");
    tree.save();
    heap.hugeTree = tree.address;
    heap.hugeSize += bytes.length;
    heap.hugeCount++;
    return key;
  }

  async remove(key: Buffer): Promise<void> {
    const { ctx, heap, object } = this;
    const tree = await this.tree();
    const { address, size } = this.extentOf(await tree.remove(this.compareTo(key)));
    ctx.tx.free(object, address, size);
    heap.hugeSize -= size;
    heap.hugeCount--;
    if (tree.count > 0) return tree.save();
    freeExtents(ctx, object, await tree.extents());
    heap.hugeTree = undefined;
    heap.lastHugeId = 0;
  }

  async extents(): Promise<Extent[]> {
    if (this.heap.hugeTree === undefined) return [];
    const tree = await this.tree();
    return (await tree.records()).map((record) => this.extentOf(record)).concat(await tree.extents());
  }

  private tree(): Promise<Btree2> {
    if (this.heap.hugeTree === undefined) throw corrupt(HEAP, "lacks a huge object");
    return Btree2.open(this.ctx, this.object, this.heap.hugeTree, this.type, this.recordSize);
  }

  private compareTo(key: Buffer): Compare {
    const { offsetSize, lengthSize } = this.ctx;
    const sought = getUint(key, 0, this.keyWidth);
    if (this.direct) return (bytes, at) => sought - getUint(bytes, at, offsetSize);
    return (bytes, at) => sought - getUint(bytes, at + offsetSize + lengthSize, lengthSize);
  }

  private extentOf(record: Buffer | undefined): Extent {
    if (!record) throw corrupt(HEAP, "lacks a huge object");
    const reader = new Reader(record, this.ctx, HEAP);
    const extent = { address: reader.definedAddress(), size: reader.length() };
    if (extent.size === 0 || extent.size > MAX_HUGE_SIZE)
      throw corrupt(HEAP, "has an object of impossible size");
    return extent;
  }
}
