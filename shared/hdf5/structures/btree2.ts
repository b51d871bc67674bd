import { corrupt, spliced } from "../bytes/fields.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { type Position, readChecked, search, visitOnce } from "./blocks.ts";
import { BTREE, Btree2Nodes, type Node, type Pointer, type Settings } from "./btree2-nodes.ts";

/** The sign of (what is sought) - (the record at `bytes[at]`). */
export type Compare = (bytes: Buffer, at: number) => number | Promise<number>;

/** The nodes from the root down, each with the index of the child or record that was chosen in it. */
type Btree2Path = { node: Node; index: number }[];

const MAX_DEPTH = 32;

/** A version 2 B-tree of fixed-size records. Its header never moves. Changes are written by `save`. */
export class Btree2 {
  readonly address: number;
  private readonly ctx: Context;
  private readonly object: number;
  private readonly settings: Settings;
  private readonly nodes: Btree2Nodes;
  private depth = 0;
  private root: Pointer | undefined;

  private constructor(ctx: Context, object: number, address: number, settings: Settings) {
    this.ctx = ctx;
    this.object = object;
    this.address = address;
    this.settings = settings;
    this.nodes = new Btree2Nodes(ctx, object, settings);
  }

  /** Opens a tree, which must be of the given type and record size if these are given. */
  static async open(
    ctx: Context,
    object: number,
    address: number,
    expectedType?: number,
    expectedSize?: number,
  ): Promise<Btree2> {
    const reader = await readChecked(ctx, object, { address, size: headerSize(ctx) }, "BTHD", BTREE);
    const type = reader.u8();
    const nodeSize = reader.u32();
    const recordSize = reader.u16();
    const depth = reader.u16();
    const settings = { type, nodeSize, recordSize, splitPercent: reader.u8(), mergePercent: reader.u8() };
    if (type !== (expectedType ?? type) || recordSize !== (expectedSize ?? recordSize)) {
      throw corrupt(BTREE, "holds records of the wrong kind");
    }
    if (depth > MAX_DEPTH) throw corrupt(BTREE, "is impossibly deep");
    const tree = new Btree2(ctx, object, address, settings);
    const root = reader.address();
    tree.depth = depth;
    if (root !== undefined) tree.root = { address: root, count: reader.u16(), total: reader.length() };
    return tree;
  }

  static async create(
    ctx: Context,
    object: number,
    type: number,
    recordSize: number,
    nodeSize = 512,
  ): Promise<Btree2> {
    const address = await ctx.tx.allocate(headerSize(ctx), "metadata");
    const settings = { type, nodeSize, recordSize, splitPercent: 100, mergePercent: 40 };
    return new Btree2(ctx, object, address, settings);
  }

  get type(): number {
    return this.settings.type;
  }

  get recordSize(): number {
    return this.settings.recordSize;
  }

  get count(): number {
    return this.root?.total ?? 0;
  }

  async find(compare: Compare): Promise<Buffer | undefined> {
    return (await this.descend(compare)).record;
  }

  /** Adds a record, or gives false and changes nothing if an equal one exists. A function is called only to add. */
  async insert(compare: Compare, record: Uint8Array | (() => Promise<Uint8Array>)): Promise<boolean> {
    const { path, record: existing } = await this.descend(compare);
    if (existing) return false;
    const bytes = typeof record === "function" ? await record() : record;
    if (path.length === 0) {
      this.depth = 0;
      path.push({ node: await this.nodes.create(0), index: 0 });
    }
    const { node, index } = path[path.length - 1];
    node.records = spliced(node.records, index * this.recordSize, 0, bytes);
    await this.settle(path, 1);
    return true;
  }

  async remove(compare: Compare): Promise<Buffer | undefined> {
    const { path, record } = await this.descend(compare);
    if (!record) return undefined;
    const removed = Buffer.from(record);
    let { node, index } = path[path.length - 1];
    if (node.depth > 0) {
      // A record above the leaves gives way to the one before it, which ends a leaf.
      while (node.depth > 0) {
        node = await this.nodes.loadChild(node, index);
        index = this.nodes.countOf(node) - (node.depth > 0 ? 0 : 1);
        path.push({ node, index });
      }
      if (index < 0) throw corrupt(BTREE, "has an empty leaf");
      record.set(this.recordAt(node, index));
    }
    node.records = spliced(node.records, index * this.recordSize, this.recordSize);
    await this.settle(path, -1);
    return removed;
  }

  save(): void {
    this.nodes.save();
    const { type, nodeSize, recordSize, splitPercent, mergePercent } = this.settings;
    const writer = new Writer(this.ctx, headerSize(this.ctx)).signature("BTHD").u8(0).u8(type);
    writer.u32(nodeSize).u16(recordSize).u16(this.depth).u8(splitPercent).u8(mergePercent);
    writer.address(this.root?.address).u16(this.root?.count ?? 0);
    this.ctx.tx.write(this.object, this.address, writer.length(this.count).checksum().finish());
  }

  /** The records from `first` to `last`, both included, in order. */
  async records(first?: Compare, last?: Compare): Promise<Buffer[]> {
    const found: Buffer[] = [];
    const seen = new Set<number>();
    const visit = async (node: Node): Promise<void> => {
      visitOnce(seen, node.address, BTREE);
      const from = first ? (await this.searchIn(node, first)).index : 0;
      const stop = last ? await this.searchIn(node, last) : { index: this.nodes.countOf(node), found: false };
      for (let index = from; index <= stop.index; index++) {
        if (node.depth > 0) await visit(await this.nodes.loadChild(node, index));
        if (index < stop.index || stop.found) found.push(this.recordAt(node, index));
      }
    };
    if (this.root) await visit(await this.nodes.load(this.root, this.depth));
    return found;
  }

  /** The header and all nodes. Verifies the counts that nodes keep of their children. */
  async extents(): Promise<Extent[]> {
    const seen = new Set<number>();
    const visit = async (node: Node): Promise<number> => {
      visitOnce(seen, node.address, BTREE);
      let total = this.nodes.countOf(node);
      for (let index = 0; node.depth > 0 && index <= this.nodes.countOf(node); index++) {
        total += await visit(await this.nodes.loadChild(node, index));
      }
      if (total !== node.total) throw corrupt(BTREE, "miscounts its records");
      return total;
    };
    if (this.root) await visit(await this.nodes.load(this.root, this.depth));
    const nodes = [...seen].map((address) => ({ address, size: this.settings.nodeSize }));
    return [{ address: this.address, size: headerSize(this.ctx) }, ...nodes];
  }

  private async descend(compare: Compare): Promise<{ path: Btree2Path; record?: Buffer }> {
    const path: Btree2Path = [];
    for (let pointer = this.root, depth = this.depth; pointer; depth--) {
      // An await costs more than the search itself, so there is none where the answer is at hand.
      const node: Node = this.nodes.known(pointer, depth) ?? (await this.nodes.load(pointer, depth));
      const place = this.searchIn(node, compare);
      const { index, found } = place instanceof Promise ? await place : place;
      path.push({ node, index });
      if (found) return { path, record: this.recordAt(node, index) };
      pointer = depth > 0 ? this.nodes.pointerAt(node, index) : undefined;
    }
    return { path };
  }

  /** Mends a path whose leaf gained or lost a record, splitting and merging from the bottom up. */
  private async settle(path: Btree2Path, change: 1 | -1): Promise<void> {
    for (const { node } of path) node.total += change;
    for (let step = path.length - 1; step > 0; step--) {
      const { node } = path[step];
      const { node: parent, index } = path[step - 1];
      if (this.isOverfull(node)) this.split(parent, index, node, await this.nodes.create(node.depth));
      else if (change < 0 && this.isUnderfull(node)) await this.join(parent, index, node);
      else this.nodes.setChild(parent, index, node);
    }
    let root = path[0].node;
    if (this.isOverfull(root)) {
      const child = root;
      root = await this.nodes.create(++this.depth);
      root.total = child.total;
      root.pointers = Buffer.alloc(this.nodes.level(root.depth).pointerSize);
      this.split(root, 0, child, await this.nodes.create(child.depth));
    }
    if (root.records.length > 0) {
      this.root = this.nodes.setRoot(root);
    } else {
      this.nodes.free(root);
      this.root = root.depth > 0 ? this.nodes.pointerAt(root, 0) : undefined;
      this.depth = Math.max(0, root.depth - 1);
    }
  }

  /** Moves the upper half of the parent's child `index` to `right`, and the middle record to the parent. */
  private split(parent: Node, index: number, left: Node, right: Node): void {
    const kept = this.nodes.countOf(left) >>> 1;
    const { pointerSize } = this.nodes.level(left.depth);
    parent.records = spliced(parent.records, index * this.recordSize, 0, this.recordAt(left, kept));
    right.records = left.records.subarray((kept + 1) * this.recordSize);
    right.pointers = left.pointers.subarray((kept + 1) * pointerSize);
    left.records = left.records.subarray(0, kept * this.recordSize);
    left.pointers = left.pointers.subarray(0, (kept + 1) * pointerSize);
    right.total = this.nodes.countOf(right);
    for (let child = 0; right.depth > 0 && child <= this.nodes.countOf(right); child++) {
      right.total += this.nodes.pointerAt(right, child).total;
    }
    left.total -= right.total + 1;
    const slot = Buffer.alloc(this.nodes.level(parent.depth).pointerSize);
    parent.pointers = spliced(parent.pointers, index * slot.length, 0, slot);
    this.nodes.setChild(parent, index, left);
    this.nodes.setChild(parent, index + 1, right);
  }

  /** Merges the parent's child `index` with a neighbour, or evens the two out. */
  private async join(parent: Node, index: number, node: Node): Promise<void> {
    const first = Math.max(0, index - 1);
    const left = index > 0 ? await this.nodes.loadChild(parent, first) : node;
    const right = index > 0 ? node : await this.nodes.loadChild(parent, 1);
    left.records = Buffer.concat([left.records, this.recordAt(parent, first), right.records]);
    left.pointers = Buffer.concat([left.pointers, right.pointers]);
    left.total += right.total + 1;
    const { pointerSize } = this.nodes.level(parent.depth);
    parent.records = spliced(parent.records, first * this.recordSize, this.recordSize);
    parent.pointers = spliced(parent.pointers, first * pointerSize, pointerSize);
    if (this.isOverfull(left)) return this.split(parent, first, left, right);
    this.nodes.free(right);
    this.nodes.setChild(parent, first, left);
  }

  // libhdf5 splits and merges only at exactly these counts, so no node may be left beyond them.
  private isOverfull(node: Node): boolean {
    const percent = Math.min(100, this.settings.splitPercent);
    return this.nodes.countOf(node) > Math.max(2, (this.nodes.level(node.depth).capacity * percent) / 100);
  }

  private isUnderfull(node: Node): boolean {
    const least = Math.floor((this.nodes.level(node.depth).capacity * this.settings.mergePercent) / 100);
    return this.nodes.countOf(node) < Math.max(1, least);
  }

  private recordAt(node: Node, index: number): Buffer {
    return node.records.subarray(index * this.recordSize, (index + 1) * this.recordSize);
  }

  private searchIn(node: Node, compare: Compare): Position | Promise<Position> {
    return search(this.nodes.countOf(node), (index) => compare(node.records, index * this.recordSize));
  }
}

function headerSize({ offsetSize, lengthSize }: Context): number {
  return 22 + offsetSize + lengthSize;
}
