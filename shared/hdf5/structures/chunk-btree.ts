import { corrupt, getUint } from "../bytes/fields.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { Btree1, type Btree1Node, type Btree1Path, type Btree1Shape } from "./btree1.ts";

/** A stored chunk. */
export interface ChunkRecord {
  /** The coordinates of its first element. */
  readonly offset: readonly number[];
  readonly address: number;
  readonly size: number;
  readonly filterMask: number;
}

const WHAT = "a B-tree of chunks";

/** The version 1 B-tree that indexes a dataset's chunks. The key before a chunk describes it. */
export class ChunkBtree {
  readonly address: number;
  private readonly ctx: Context;
  private readonly tree: Btree1;
  private readonly chunkShape: readonly number[];
  private readonly elementSize: number;

  constructor(
    ctx: Context,
    object: number,
    address: number,
    chunkShape: readonly number[],
    elementSize: number,
  ) {
    this.ctx = ctx;
    this.address = address;
    this.chunkShape = chunkShape;
    this.elementSize = elementSize;
    this.tree = new Btree1(ctx, object, address, treeShape(ctx, chunkShape.length));
  }

  static async create(
    ctx: Context,
    object: number,
    chunkShape: readonly number[],
    elementSize: number,
  ): Promise<ChunkBtree> {
    const address = await Btree1.create(ctx, object, treeShape(ctx, chunkShape.length));
    return new ChunkBtree(ctx, object, address, chunkShape, elementSize);
  }

  async get(offset: readonly number[]): Promise<ChunkRecord | undefined> {
    return (await this.locate(offset)).record;
  }

  /** Adds or replaces a chunk, and gives the replaced one. */
  async set(record: ChunkRecord): Promise<ChunkRecord | undefined> {
    const { tree } = this;
    const { offset, address } = record;
    const { path, record: replaced } = await this.locate(offset);
    const { node, index } = path[path.length - 1];
    const key = this.encodeKey(offset, record.size, record.filterMask, 0);
    if (replaced) {
      tree.setEntry(node, index, key, address);
    } else if (node.count === 0) {
      tree.start(node, key, address, this.keyAfter(offset));
    } else if (this.compare(offset, node, 0) < 0) {
      const [secondKey, second] = [Buffer.from(tree.key(node, 0)), tree.child(node, 0)];
      await tree.setBoundary(path, 0, key);
      tree.setEntry(node, 0, key, address);
      await tree.insertAfter(path, secondKey, second);
    } else {
      if (this.compare(offset, node, node.count) >= 0) await tree.setBoundary(path, 1, this.keyAfter(offset));
      await tree.insertAfter(path, key, address);
    }
    return replaced;
  }

  async remove(offset: readonly number[]): Promise<ChunkRecord | undefined> {
    const { path, record } = await this.locate(offset);
    if (record) await this.tree.remove(path, 1);
    return record;
  }

  /** The chunks from `first` to `last`, both included, in C order. */
  async range(first?: readonly number[], last?: readonly number[]): Promise<ChunkRecord[]> {
    const records: ChunkRecord[] = [];
    await this.tree.each(
      (leaf, index) => {
        if (first && this.compare(first, leaf, index) > 0) return;
        if (last && this.compare(last, leaf, index) < 0) return;
        records.push(this.decode(leaf, index));
      },
      (node) => [first ? this.choose(first, node) : 0, last ? this.choose(last, node) : node.count - 1],
    );
    return records;
  }

  /** The tree's nodes. Verifies the order of the chunks too. */
  async extents(): Promise<Extent[]> {
    await this.tree.each((leaf, index) => {
      if (this.compare(this.decode(leaf, index).offset, leaf, index + 1) >= 0) {
        throw corrupt(WHAT, "is out of order");
      }
    });
    return this.tree.extents();
  }

  /** Gives the root's address, under which the tree must be opened again. */
  moveNodes(wanted: (address: number) => boolean): Promise<number> {
    return this.tree.moveNodes(wanted);
  }

  private async locate(offset: readonly number[]): Promise<{ path: Btree1Path; record?: ChunkRecord }> {
    const path = await this.tree.descend((node) => this.choose(offset, node));
    const { node, index } = path[path.length - 1];
    const found = node.count > 0 && this.compare(offset, node, index) === 0;
    return { path, record: found ? this.decode(node, index) : undefined };
  }

  /** The last child whose key is not above `offset`, or else the first. */
  private choose(offset: readonly number[], node: Btree1Node): number {
    let low = 0;
    let high = node.count - 1;
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if (this.compare(offset, node, middle) < 0) high = middle - 1;
      else low = middle;
    }
    return low;
  }

  /** Keys have one more axis than the dataset, the bytes of an element, in which a chunk starts at 0. */
  private compare(offset: readonly number[], node: Btree1Node, index: number): number {
    const at = this.tree.keyAt(index) + 8;
    for (let axis = 0; axis <= offset.length; axis++) {
      const difference = (axis < offset.length ? offset[axis] : 0) - getUint(node.bytes, at + 8 * axis, 8);
      if (difference !== 0) return difference;
    }
    return 0;
  }

  private decode(node: Btree1Node, index: number): ChunkRecord {
    const at = this.tree.keyAt(index);
    const offset = this.chunkShape.map((extent, axis) => {
      const start = getUint(node.bytes, at + 8 + 8 * axis, 8);
      if (!Number.isSafeInteger(start) || start % extent !== 0) throw corrupt(WHAT, "has a misplaced chunk");
      return start;
    });
    const address = this.tree.child(node, index);
    return { offset, address, size: getUint(node.bytes, at, 4), filterMask: getUint(node.bytes, at + 4, 4) };
  }

  private keyAfter(offset: readonly number[]): Buffer {
    return this.encodeKey(offset, 0, 0, this.elementSize);
  }

  private encodeKey(offset: readonly number[], size: number, filterMask: number, byte: number): Buffer {
    const writer = new Writer(this.ctx, 16 + 8 * offset.length).u32(size).u32(filterMask);
    for (const start of offset) writer.u64(start);
    return writer.u64(byte).finish();
  }
}

function treeShape(ctx: Context, rank: number): Btree1Shape {
  return { type: 1, k: ctx.chunkK, keySize: 16 + 8 * rank, comparedFrom: 8 };
}
