import { corrupt } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { HeapBlocks } from "./fractal-blocks.ts";
import { HeapFreeSpace, type Section } from "./fractal-free-space.ts";
import {
  directPrefixSize,
  encodeHeapHeader,
  HEAP,
  type HeapHeader,
  heapHeaderSize,
  type HeapSettings,
  lengthWidth,
  newHeapHeader,
  offsetWidth,
  readHeapHeader,
} from "./fractal-header.ts";
import { HugeObjects } from "./fractal-huge.ts";

const IdKind = { managed: 0x00, huge: 0x10, tiny: 0x20 } as const;

/**
 * A fractal heap. An object lies in a block (managed), on its own (huge) or in its id (tiny: only read and
 * removed). Space in blocks is used again, and blocks go when the heap does. `save` completes a change.
 */
export class FractalHeap {
  readonly address: number;
  private readonly ctx: Context;
  private readonly object: number;
  private readonly header: HeapHeader;
  private readonly blocks: HeapBlocks;
  private readonly huge: HugeObjects;
  private space: HeapFreeSpace | undefined;

  private constructor(ctx: Context, object: number, address: number, header: HeapHeader) {
    this.ctx = ctx;
    this.object = object;
    this.address = address;
    this.header = header;
    this.blocks = new HeapBlocks(ctx, object, address, header);
    this.huge = new HugeObjects(ctx, object, header);
  }

  static async open(ctx: Context, object: number, address: number, idLength: number): Promise<FractalHeap> {
    const header = await readHeapHeader(ctx, object, address);
    if (header.idLength !== idLength) throw corrupt(HEAP, "has ids of the wrong size");
    return new FractalHeap(ctx, object, address, header);
  }

  static async create(ctx: Context, object: number, settings: HeapSettings): Promise<FractalHeap> {
    const address = await ctx.tx.allocate(heapHeaderSize(ctx), "metadata");
    return new FractalHeap(ctx, object, address, newHeapHeader(ctx, settings));
  }

  get count(): number {
    return this.header.managedCount + this.header.hugeCount + this.header.tinyCount;
  }

  /** `many` says that most of the heap is about to be read. */
  async get(id: Buffer, many = false): Promise<Buffer> {
    if (id[0] === IdKind.managed) return this.blocks.read(this.sectionOf(id), many);
    return id[0] === IdKind.huge ? this.huge.get(id.subarray(1)) : this.tinyObject(id);
  }

  /** Gives the new object's id. */
  async insert(bytes: Uint8Array): Promise<Buffer> {
    const { header, ctx } = this;
    const id = new Writer(ctx, header.idLength);
    const size = bytes.length;
    if (size > Math.min(header.maxManagedSize, header.maxDirectSize - directPrefixSize(header, ctx))) {
      id.u8(IdKind.huge).bytes(await this.huge.insert(bytes));
    } else {
      const space = this.space ?? (await this.freeSpace());
      let offset = space.take(size);
      if (offset === undefined) {
        const room = await this.blocks.extend(size);
        offset = room.offset;
        if (room.size > size) space.give(offset + size, room.size - size);
      }
      await this.blocks.write(offset, bytes);
      header.freeSpace = Math.max(0, header.freeSpace - size);
      header.managedCount++;
      id.u8(IdKind.managed).uint(offset, offsetWidth(header)).uint(size, lengthWidth(header));
    }
    return id.zeros(header.idLength - id.position).finish();
  }

  async remove(id: Buffer): Promise<void> {
    const { header } = this;
    if (id[0] === IdKind.managed) {
      const { offset, size } = this.sectionOf(id);
      await this.blocks.locate({ offset, size });
      const space = await this.freeSpace();
      space.give(offset, size);
      // No hole is punched inside a heap, and what was deleted is not to linger.
      await this.blocks.write(offset, new Uint8Array(size));
      header.freeSpace += size;
      header.managedCount--;
    } else if (id[0] === IdKind.huge) {
      await this.huge.remove(id.subarray(1));
    } else {
      header.tinySize -= this.tinyObject(id).length;
      header.tinyCount--;
    }
  }

  async save(): Promise<void> {
    this.blocks.save();
    await this.space?.save();
    this.ctx.tx.write(this.object, this.address, encodeHeapHeader(this.header, this.ctx));
  }

  async extents(): Promise<Extent[]> {
    return [{ address: this.address, size: heapHeaderSize(this.ctx) }].concat(
      await this.blocks.extents(false),
      await this.huge.extents(),
      (await this.freeSpace()).extents(),
    );
  }

  /** Fails unless these are all the heap's objects, apart from each other and from its free space. */
  async verify(ids: readonly Buffer[]): Promise<void> {
    if (ids.length !== this.count) throw corrupt(HEAP, `counts ${this.count} objects, not ${ids.length}`);
    await this.blocks.extents(true);
    const managed = ids.filter((id) => id[0] === IdKind.managed).map((id) => this.sectionOf(id));
    let end = 0;
    for (const section of managed
      .concat((await this.freeSpace()).sections)
      .sort((a, b) => a.offset - b.offset)) {
      if (section.offset < end) throw corrupt(HEAP, `uses offset ${section.offset} twice`);
      await this.blocks.locate(section);
      end = section.offset + section.size;
    }
  }

  private async freeSpace(): Promise<HeapFreeSpace> {
    return (this.space ??= await HeapFreeSpace.open(this.ctx, this.object, this.header));
  }

  private sectionOf(id: Buffer): Section {
    const reader = new Reader(id, this.ctx, HEAP, 1);
    return { offset: reader.uint(offsetWidth(this.header)), size: reader.uint(lengthWidth(this.header)) };
  }

  private tinyObject(id: Buffer): Buffer {
    if ((id[0] & 0xf0) !== IdKind.tiny) throw corrupt(HEAP, "is asked for an id of unknown kind");
    return new Reader(id, this.ctx, HEAP, 1).bytes((id[0] & 0x0f) + 1);
  }
}
