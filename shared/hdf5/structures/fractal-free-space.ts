// The free-space manager of a fractal heap, in libhdf5's format. Only sections within direct blocks are
// kept. Those that stand for blocks not yet made are dropped: they cost no space in the file.
import { corrupt, widthFor } from "../bytes/fields.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { freeExtents, readChecked } from "./blocks.ts";
import { type HeapHeader, offsetWidth } from "./fractal-header.ts";

/** Free bytes, by heap offset. */
export interface Section {
  readonly offset: number;
  readonly size: number;
}

const WHAT = "the free-space list of a fractal heap";
const SINGLE_SECTION = 0;
const SECTION_CLASSES = 4;
/** The list is rewritten at every change, so beyond this many the smallest sections are forgotten. */
const MAX_SECTIONS = 1024;
/** Nearly no link or attribute fits in less, and each full block would leave such a section in the list. */
const MIN_SECTION = 12;

export class HeapFreeSpace {
  /** Smallest first. */
  sections: Section[] = [];
  private readonly ctx: Context;
  private readonly object: number;
  private readonly heap: HeapHeader;
  private list: Extent | undefined;

  private constructor(ctx: Context, object: number, heap: HeapHeader) {
    this.ctx = ctx;
    this.object = object;
    this.heap = heap;
  }

  static async open(ctx: Context, object: number, heap: HeapHeader): Promise<HeapFreeSpace> {
    const space = new HeapFreeSpace(ctx, object, heap);
    if (heap.freeSpaceManager !== undefined) await space.load(heap.freeSpaceManager);
    return space;
  }

  /** Takes bytes from the section that fits best, and gives their offset. */
  take(size: number): number | undefined {
    const index = this.sections.findIndex((section) => section.size >= size);
    if (index < 0) return undefined;
    const [section] = this.sections.splice(index, 1);
    if (section.size > size) this.add({ offset: section.offset + size, size: section.size - size });
    return section.offset;
  }

  /** Adds free bytes. Each block begins with a prefix, so neighbours are always in the same one. */
  give(offset: number, size: number): void {
    let start = offset;
    let end = offset + size;
    this.sections = this.sections.filter((other) => {
      const otherEnd = other.offset + other.size;
      if (otherEnd === offset) start = other.offset;
      else if (other.offset === offset + size) end = otherEnd;
      else if (otherEnd < offset || other.offset > offset + size) return true;
      else throw corrupt(WHAT, "lists bytes that are in use");
      return false;
    });
    this.add({ offset: start, size: end - start });
  }

  /** Writes the list, and updates the heap's header in memory. */
  async save(): Promise<void> {
    const { ctx, heap, object } = this;
    this.sections = this.sections.filter(({ size }) => size >= MIN_SECTION).slice(-MAX_SECTIONS);
    const count = this.sections.length;
    if (count === 0) {
      freeExtents(ctx, object, this.extents());
      this.list = heap.freeSpaceManager = undefined;
      return;
    }
    heap.freeSpaceManager ??= await ctx.tx.allocate(managerHeaderSize(ctx), "metadata");
    const bytes = this.encodeList(heap.freeSpaceManager);
    if (this.list?.size !== bytes.length) {
      if (this.list) ctx.tx.free(object, this.list.address, this.list.size);
      this.list = { address: await ctx.tx.allocate(bytes.length, "metadata"), size: bytes.length };
    }
    ctx.tx.write(object, this.list.address, bytes);

    const writer = new Writer(ctx, managerHeaderSize(ctx)).signature("FSHD").u8(0).u8(0);
    writer.length(this.sections.reduce((sum, { size }) => sum + size, 0));
    writer.length(count).length(count).length(0);
    writer.u16(SECTION_CLASSES).u16(80).u16(120).u16(heap.offsetBits).length(heap.maxDirectSize);
    writer.address(this.list.address).length(bytes.length).length(bytes.length);
    ctx.tx.write(object, heap.freeSpaceManager, writer.checksum().finish());
  }

  extents(): Extent[] {
    const address = this.heap.freeSpaceManager;
    if (address === undefined) return [];
    return [{ address, size: managerHeaderSize(this.ctx) }, ...(this.list ? [this.list] : [])];
  }

  private add(section: Section): void {
    const index = this.sections.findLastIndex((other) => other.size <= section.size);
    this.sections.splice(index + 1, 0, section);
  }

  private async load(address: number): Promise<void> {
    const { ctx, object } = this;
    const header = await readChecked(ctx, object, { address, size: managerHeaderSize(ctx) }, "FSHD", WHAT);
    header.skip(1 + 2 * ctx.lengthSize);
    const count = header.length();
    header.skip(ctx.lengthSize + 6);
    const offsetSize = Math.ceil(header.u16() / 8);
    const sizeWidth = widthFor(header.length());
    const list = header.address();
    const size = header.length();
    if (list === undefined) return;
    this.list = { address: list, size: header.length() };
    if (count === 0) return;

    const reader = await readChecked(ctx, object, { address: list, size }, "FSSE", WHAT);
    if (reader.address() !== address) throw corrupt(WHAT, "belongs to another heap");
    for (let left = count; left > 0;) {
      const alike = reader.uint(widthFor(count));
      const sectionSize = reader.uint(sizeWidth);
      for (let i = 0; i < alike; i++, left--) {
        const offset = reader.uint(offsetSize);
        if (reader.u8() === SINGLE_SECTION) this.sections.push({ offset, size: sectionSize });
        else reader.skip(offsetWidth(this.heap) + 6);
      }
    }
  }

  private encodeList(header: number): Buffer {
    const { sections, heap } = this;
    const writer = new Writer(this.ctx).signature("FSSE").u8(0).address(header);
    for (let first = 0, end = 0; first < sections.length; first = end) {
      const { size } = sections[first];
      while (end < sections.length && sections[end].size === size) end++;
      writer.uint(end - first, widthFor(sections.length)).uint(size, widthFor(heap.maxDirectSize));
      for (let i = first; i < end; i++) writer.uint(sections[i].offset, offsetWidth(heap)).u8(SINGLE_SECTION);
    }
    return writer.checksum().finish();
  }
}

/** The file's own managers have the same header. */
export function managerHeaderSize({ offsetSize, lengthSize }: Context): number {
  return 18 + 7 * lengthSize + offsetSize;
}
