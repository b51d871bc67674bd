// The direct and indirect blocks of a fractal heap, which hold its managed objects.
import { H5CoordError } from "../../errors.ts";
import { lookup3, storeChecksum, verifyChecksum } from "../bytes/checksum.ts";
import { corrupt, getOptionalAddress, setAddress } from "../bytes/fields.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { readBlock, visitOnce } from "./blocks.ts";
import type { Section } from "./fractal-free-space.ts";
import {
  blockPrefixSize,
  cellAt,
  directPrefixSize,
  directSizeAt,
  HEAP,
  HeapFlag,
  type HeapHeader,
  offsetWidth,
  roomInRows,
  rowsFor,
  spanOf,
} from "./fractal-header.ts";

/** A block's place in the file and in the heap. */
interface HeapBlock extends Extent {
  readonly offset: number;
}

/** An indirect block. */
interface IndirectBlock {
  readonly address: number;
  readonly offset: number;
  readonly bytes: Buffer;
}

export class HeapBlocks {
  private readonly ctx: Context;
  private readonly object: number;
  private readonly heapAddress: number;
  private readonly heap: HeapHeader;
  /** Verified blocks, by heap offset. A table and its first direct block share theirs. */
  private readonly tables = new Map<number, IndirectBlock>();
  private readonly directs = new Map<number, Buffer>();
  /** The blocks with checksums that `save` has to write, by address. */
  private readonly changed = new Map<number, Buffer>();
  /** Objects that are added together mostly lie in one block. */
  private latest: HeapBlock | undefined;

  constructor(ctx: Context, object: number, heapAddress: number, heap: HeapHeader) {
    this.ctx = ctx;
    this.object = object;
    this.heapAddress = heapAddress;
    this.heap = heap;
  }

  /** With `many`, whole blocks are read and kept, as they always are where they have checksums. */
  async read(section: Section, many: boolean): Promise<Buffer> {
    const block = await this.locate(section);
    const at = section.offset - block.offset;
    if (!many && !this.checksummed) return this.ctx.tx.read(this.object, block.address + at, section.size);
    return Buffer.from((await this.loadDirect(block)).subarray(at, at + section.size));
  }

  async write(offset: number, bytes: Uint8Array): Promise<void> {
    const { latest } = this;
    const inLatest = latest && offset > latest.offset && offset + bytes.length <= latest.offset + latest.size;
    const block = (this.latest = inLatest ? latest : await this.locate({ offset, size: bytes.length }));
    if (this.checksummed) {
      const whole = await this.loadDirect(block);
      whole.set(bytes, offset - block.offset);
      this.changed.set(block.address, whole);
      return;
    }
    this.directs.delete(block.offset);
    this.ctx.tx.write(this.object, block.address + offset - block.offset, bytes);
  }

  save(): void {
    const at = blockPrefixSize(this.heap, this.ctx);
    for (const [address, bytes] of this.changed) {
      bytes.writeUInt32LE(lookup3(bytes), at);
      this.ctx.tx.write(this.object, address, bytes);
      bytes.fill(0, at, at + 4);
    }
    this.changed.clear();
  }

  /** The block that holds all of a section. */
  async locate({ offset, size }: Section): Promise<HeapBlock> {
    const { heap } = this;
    let block = { address: heap.root, offset: 0, size: heap.startSize };
    for (let rows = heap.rootRows; rows > 0 && block.address !== undefined;) {
      const table = await this.loadTable(block.address, block.offset, rows);
      if (offset - table.offset >= spanOf(heap, rows)) throw corrupt(HEAP, `has nothing at offset ${offset}`);
      const cell = cellAt(heap, offset - table.offset);
      block = { address: this.entry(table, cell.index), offset: table.offset + cell.offset, size: cell.size };
      rows = cell.size > heap.maxDirectSize ? rowsFor(heap, cell.size) : 0;
    }
    const at = offset - block.offset;
    if (
      block.address === undefined ||
      at < directPrefixSize(heap, this.ctx) ||
      size < 1 ||
      at + size > block.size
    ) {
      throw corrupt(HEAP, `has nothing at offset ${offset}`);
    }
    return { address: block.address, offset: block.offset, size: block.size };
  }

  /** Makes the next block that has room for `size` bytes, passing over smaller ones, and gives its room. */
  async extend(size: number): Promise<Section> {
    const { heap, ctx } = this;
    const prefixSize = directPrefixSize(heap, ctx);
    let offset = heap.rootRows > 0 ? heap.nextBlock : heap.root === undefined ? 0 : heap.startSize;
    while (directSizeAt(heap, offset) < prefixSize + size) offset += directSizeAt(heap, offset);
    const blockSize = directSizeAt(heap, offset);
    if (offset + blockSize > Math.min(2 ** heap.offsetBits, Number.MAX_SAFE_INTEGER)) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        "This object has no room for more names. Spread them over groups.",
      );
    }
    const address = await ctx.tx.allocate(blockSize, "metadata");
    const prefix = this.prefix("FHDB", offset);
    // The caller's `write` marks a block with a checksum as changed.
    if (this.checksummed) this.directs.set(offset, prefix.zeros(blockSize - prefix.position).finish());
    else ctx.tx.write(this.object, address, prefix.finish());
    heap.allocated += blockSize;
    if (offset === 0 && heap.root === undefined) {
      heap.root = address;
      heap.span = blockSize;
      heap.freeSpace = blockSize - prefixSize;
    } else {
      await this.attach(await this.rootCovering(offset), offset, address);
      heap.nextBlock = offset + blockSize;
    }
    return { offset: offset + prefixSize, size: blockSize - prefixSize };
  }

  /** All blocks. With `verify`, the direct ones are read too. */
  async extents(verify: boolean): Promise<Extent[]> {
    const { heap } = this;
    const extents: Extent[] = [];
    const seen = new Set<number>();
    const visit = async (block: HeapBlock, rows: number): Promise<void> => {
      visitOnce(seen, block.address, HEAP);
      if (rows === 0) {
        if (verify) await this.loadDirect(block);
        extents.push({ address: block.address, size: block.size });
        return;
      }
      const table = await this.loadTable(block.address, block.offset, rows);
      extents.push({ address: table.address, size: table.bytes.length });
      for (let index = 0, offset = 0; index < rows * heap.width; index++) {
        const { size } = cellAt(heap, offset);
        const address = this.entry(table, index);
        const childRows = size > heap.maxDirectSize ? rowsFor(heap, size) : 0;
        if (address !== undefined) await visit({ address, offset: table.offset + offset, size }, childRows);
        offset += size;
      }
    };
    if (heap.root !== undefined)
      await visit({ address: heap.root, offset: 0, size: heap.startSize }, heap.rootRows);
    return extents;
  }

  private get checksummed(): boolean {
    return (this.heap.flags & HeapFlag.checksummedBlocks) !== 0;
  }

  /** The root table, replaced first by a larger one if it does not reach `offset`. */
  private async rootCovering(offset: number): Promise<IndirectBlock> {
    const { heap, ctx } = this;
    const { root, rootRows } = heap;
    const old = root !== undefined && rootRows > 0 ? await this.loadTable(root, 0, rootRows) : undefined;
    if (old && offset < spanOf(heap, rootRows)) return old;
    const doubled = Math.min(2 * rootRows, rowsFor(heap, 2 ** heap.offsetBits));
    heap.rootRows = Math.max(doubled, rowsFor(heap, offset + 1));
    const table = await this.newTable(0, heap.rootRows);
    const entries = blockPrefixSize(heap, ctx);
    if (old) {
      old.bytes.copy(table.bytes, entries, entries, old.bytes.length - 4);
      ctx.tx.free(this.object, old.address, old.bytes.length);
      heap.freeSpace -= roomInRows(heap, ctx, rootRows);
    } else if (root !== undefined) {
      setAddress(table.bytes, entries, ctx.offsetSize, root);
      heap.freeSpace -= heap.startSize - directPrefixSize(heap, ctx);
    }
    heap.freeSpace += roomInRows(heap, ctx, heap.rootRows);
    heap.span = spanOf(heap, heap.rootRows);
    heap.root = table.address;
    return table;
  }

  /** Enters a direct block in its table, making the tables on the way. */
  private async attach(table: IndirectBlock, offset: number, address: number): Promise<void> {
    const { heap, ctx } = this;
    const cell = cellAt(heap, offset - table.offset);
    const existing = this.entry(table, cell.index);
    let child = address;
    if (cell.size > heap.maxDirectSize) {
      const [start, rows] = [table.offset + cell.offset, rowsFor(heap, cell.size)];
      const inner = await (existing === undefined
        ? this.newTable(start, rows)
        : this.loadTable(existing, start, rows));
      await this.attach(inner, offset, address);
      child = inner.address;
    } else if (existing !== undefined) {
      throw corrupt(HEAP, "has blocks beyond its last one");
    }
    setAddress(table.bytes, blockPrefixSize(heap, ctx) + cell.index * ctx.offsetSize, ctx.offsetSize, child);
    storeChecksum(table.bytes);
    ctx.tx.write(this.object, table.address, table.bytes);
  }

  private entry({ bytes }: IndirectBlock, index: number): number | undefined {
    const { offsetSize } = this.ctx;
    return getOptionalAddress(
      bytes,
      blockPrefixSize(this.heap, this.ctx) + index * offsetSize,
      offsetSize,
      HEAP,
    );
  }

  private tableSize(rows: number): number {
    return blockPrefixSize(this.heap, this.ctx) + rows * this.heap.width * this.ctx.offsetSize + 4;
  }

  private prefix(signature: string, offset: number): Writer {
    const writer = new Writer(this.ctx, 32).signature(signature).u8(0);
    return writer.address(this.heapAddress).uint(offset, offsetWidth(this.heap));
  }

  private async newTable(offset: number, rows: number): Promise<IndirectBlock> {
    const bytes = Buffer.alloc(this.tableSize(rows), 0xff);
    bytes.set(this.prefix("FHIB", offset).finish());
    const table = { address: await this.ctx.tx.allocate(bytes.length, "metadata"), offset, bytes };
    this.tables.set(offset, table);
    return table;
  }

  private async load(signature: string, { address, offset, size }: HeapBlock): Promise<Buffer> {
    const bytes = await readBlock(this.ctx, this.object, address, size, HEAP);
    const expected = this.prefix(signature, offset).finish();
    if (expected.compare(bytes, 0, expected.length) !== 0) throw corrupt(HEAP, `has no block at ${address}`);
    return bytes;
  }

  private async loadTable(address: number, offset: number, rows: number): Promise<IndirectBlock> {
    let table = this.tables.get(offset);
    if (!table) {
      table = {
        address,
        offset,
        bytes: await this.load("FHIB", { address, offset, size: this.tableSize(rows) }),
      };
      verifyChecksum(table.bytes, HEAP);
      this.tables.set(offset, table);
    }
    return table;
  }

  /** A direct block's checksum covers all of it, with zeros in its own place; that is how it is kept here. */
  private async loadDirect(block: HeapBlock): Promise<Buffer> {
    let bytes = this.directs.get(block.offset);
    if (bytes) return bytes;
    bytes = await this.load("FHDB", block);
    if (this.checksummed) {
      const at = blockPrefixSize(this.heap, this.ctx);
      const stored = bytes.readUInt32LE(at);
      if (stored !== lookup3(bytes.fill(0, at, at + 4))) throw corrupt(HEAP, "has a wrong checksum");
    }
    this.directs.set(block.offset, bytes);
    return bytes;
  }
}
