// A version 1 B-tree has a key before, between and after its children. The key between two subtrees is
// stored at the edge of both and in their common ancestor, and all these copies must agree.
import {
  corrupt,
  getAddress,
  getOptionalAddress,
  hasSignature,
  setAddress,
  setSignature,
} from "../bytes/fields.ts";
import type { Context, Extent } from "../context.ts";
import { readBlock, visitOnce } from "./blocks.ts";

/** What a tree's owner fixes. A node has room for `2 * k` children. */
export interface Btree1Shape {
  readonly type: 0 | 1;
  readonly k: number;
  readonly keySize: number;
  /** Where in a key the part that is compared begins. */
  readonly comparedFrom: number;
}

/** A node, edited in place on its bytes. */
export interface Btree1Node {
  readonly address: number;
  readonly bytes: Buffer;
  readonly level: number;
  count: number;
}

/** The nodes from the root down, each with the index of the child that was taken. */
export type Btree1Path = { node: Btree1Node; index: number }[];

const WHAT = "a version 1 B-tree";
const LEFT = 0;
const RIGHT = 1;
type Side = typeof LEFT | typeof RIGHT;

/** The nodes of a version 1 B-tree. Its owner chooses paths and keys. The root moves only in `moveNodes`. */
export class Btree1 {
  readonly address: number;
  private readonly ctx: Context;
  private readonly object: number;
  private readonly shape: Btree1Shape;
  private readonly prefixSize: number;
  private readonly stride: number;
  private readonly nodeSize: number;

  constructor(ctx: Context, object: number, address: number, shape: Btree1Shape) {
    this.ctx = ctx;
    this.object = object;
    this.address = address;
    this.shape = shape;
    this.prefixSize = 8 + 2 * ctx.offsetSize;
    this.stride = shape.keySize + ctx.offsetSize;
    this.nodeSize = this.prefixSize + 2 * shape.k * this.stride + shape.keySize;
  }

  /** Makes an empty tree and gives its address. */
  static async create(ctx: Context, object: number, shape: Btree1Shape): Promise<number> {
    const tree = new Btree1(ctx, object, 0, shape);
    const root = tree.emptyNode(await ctx.tx.allocate(tree.nodeSize, "metadata"), 0);
    tree.save(root);
    return root.address;
  }

  /** Where key `index` lies in a node's bytes. */
  keyAt(index: number): number {
    return this.prefixSize + index * this.stride;
  }

  key(node: Btree1Node, index: number): Buffer {
    return node.bytes.subarray(this.keyAt(index), this.keyAt(index) + this.shape.keySize);
  }

  child(node: Btree1Node, index: number): number {
    return getAddress(node.bytes, this.keyAt(index) + this.shape.keySize, this.ctx.offsetSize, WHAT);
  }

  /** Follows `choose` down to a leaf. An empty tree gives its root, with index 0. */
  async descend(choose: (node: Btree1Node) => number | Promise<number>): Promise<Btree1Path> {
    const path: Btree1Path = [];
    for (let node = await this.load(this.address); ;) {
      const index = node.count === 0 ? 0 : await choose(node);
      path.push({ node, index });
      if (node.level === 0) return path;
      node = await this.loadChild(node, index);
    }
  }

  /** Calls `visit` for the children of the leaves, in order, within the range that `span` gives for each node. */
  async each(
    visit: (leaf: Btree1Node, index: number) => void,
    span = (node: Btree1Node): [number, number] => [0, node.count - 1],
  ): Promise<void> {
    const seen = new Set<number>();
    const walk = async (node: Btree1Node): Promise<void> => {
      visitOnce(seen, node.address, WHAT);
      if (node.count === 0) return;
      const [first, last] = span(node);
      for (let index = first; index <= last; index++) {
        if (node.level === 0) visit(node, index);
        else await walk(await this.loadChild(node, index));
      }
    };
    await walk(await this.load(this.address));
  }

  /** All nodes. Verifies sibling pointers, and that each parent has its children's outer keys. */
  async extents(): Promise<Extent[]> {
    const seen = new Set<number>();
    const latest = new Map<number, Btree1Node>();
    const { comparedFrom } = this.shape;
    const differ = (a: Buffer, b: Buffer): boolean =>
      a.compare(b, comparedFrom, b.length, comparedFrom) !== 0;
    const walk = async (node: Btree1Node): Promise<void> => {
      visitOnce(seen, node.address, WHAT);
      const left = latest.get(node.level);
      if (
        this.sibling(node, LEFT) !== left?.address ||
        (left && this.sibling(left, RIGHT) !== node.address)
      ) {
        throw corrupt(WHAT, `has a wrong sibling pointer at ${node.address}`);
      }
      latest.set(node.level, node);
      for (let index = 0; node.level > 0 && index < node.count; index++) {
        const child = await this.loadChild(node, index);
        if (
          differ(this.key(node, index), this.key(child, 0)) ||
          differ(this.key(node, index + 1), this.key(child, child.count))
        ) {
          throw corrupt(WHAT, `has keys at ${child.address} that its parent contradicts`);
        }
        await walk(child);
      }
    };
    await walk(await this.load(this.address));
    for (const node of latest.values()) {
      if (this.sibling(node, RIGHT) !== undefined) throw corrupt(WHAT, "has a sibling beyond its last node");
    }
    return [...seen].map((address) => ({ address, size: this.nodeSize }));
  }

  /** Gives an empty tree its first child. */
  start(root: Btree1Node, leftKey: Buffer, child: number, rightKey: Buffer): void {
    root.count = 1;
    root.bytes.set(rightKey, this.keyAt(1));
    this.setEntry(root, 0, leftKey, child);
  }

  /** Replaces a child and the key before it, in this node alone. */
  setEntry(node: Btree1Node, index: number, key: Buffer, child: number): void {
    node.bytes.set(key, this.keyAt(index));
    setAddress(node.bytes, this.keyAt(index) + key.length, this.ctx.offsetSize, child);
    this.save(node);
  }

  /** Sets the key before (`side` 0) or after (1) the child at the end of the path, in all its copies. */
  async setBoundary(path: Btree1Path, side: Side, key: Buffer): Promise<void> {
    for (let step = path.length - 1; step >= 0; step--) {
      const { node, index } = path[step];
      const at = index + side;
      node.bytes.set(key, this.keyAt(at));
      this.save(node);
      if (at === 0 || at === node.count) continue;
      for (let other = node, next = side === LEFT ? index - 1 : index + 1; other.level > 0;) {
        other = await this.loadChild(other, next);
        next = side === LEFT ? other.count - 1 : 0;
        other.bytes.set(key, this.keyAt(side === LEFT ? other.count : 0));
        this.save(other);
      }
      return;
    }
  }

  /** Adds `child` just after the one at the end of the path, with `key` between them. */
  async insertAfter(path: Btree1Path, key: Buffer, child: number): Promise<void> {
    const { node, index } = path[path.length - 1];
    if (node.count < 2 * this.shape.k) return this.insertEntry(node, index + 1, key, child);
    if (path.length === 1) return this.insertAfter(await this.deepen(path), key, child);

    // Appending leaves full nodes behind; anything else splits in the middle.
    const following = this.sibling(node, RIGHT);
    const kept = following === undefined && index === node.count - 1 ? index : this.shape.k;
    const right = this.emptyNode(await this.ctx.tx.allocate(this.nodeSize, "metadata"), node.level);
    node.bytes.copy(right.bytes, this.prefixSize, this.keyAt(kept));
    node.bytes.fill(0, this.keyAt(kept) + this.shape.keySize);
    right.count = node.count - kept;
    node.count = kept;
    this.setSibling(node, RIGHT, right.address);
    this.setSibling(right, LEFT, node.address);
    this.setSibling(right, RIGHT, following);
    await this.relink(following, node.level, LEFT, right.address);
    if (index < kept) this.insertEntry(node, index + 1, key, child);
    else this.insertEntry(right, index + 1 - kept, key, child);
    this.save(index < kept ? right : node);
    await this.insertAfter(path.slice(0, -1), this.key(right, 0), right.address);
  }

  /** Removes the child at the end of the path. Of the keys around it, the one on `keptSide` stays. */
  async remove(path: Btree1Path, keptSide: Side): Promise<void> {
    const end = path[path.length - 1];
    const kept = Buffer.from(this.key(end.node, end.index + keptSide));
    await this.setBoundary(path, keptSide === LEFT ? RIGHT : LEFT, kept);
    for (const { node, index } of path.toReversed()) {
      if (node.count > 1) {
        node.bytes.copyWithin(this.keyAt(index), this.keyAt(index + 1));
        node.bytes.fill(0, this.keyAt(--node.count) + this.shape.keySize);
        return this.save(node);
      }
      if (node.address === this.address) return this.save(this.emptyNode(this.address, 0));
      const [left, right] = [this.sibling(node, LEFT), this.sibling(node, RIGHT)];
      await this.relink(left, node.level, RIGHT, right);
      await this.relink(right, node.level, LEFT, left);
      this.ctx.tx.free(this.object, node.address, this.nodeSize);
    }
  }

  /** Moves the nodes that `wanted` picks to fresh space, and gives the root's address. */
  async moveNodes(wanted: (address: number) => boolean): Promise<number> {
    const { tx } = this.ctx;
    const seen = new Set<number>();
    const visit = async (from: number, level: number): Promise<number> => {
      visitOnce(seen, from, WHAT);
      const moves = wanted(from);
      if (!moves && level === 0) return from;
      const address = moves ? await tx.allocate(this.nodeSize, "metadata") : from;
      const node = { ...(await this.load(from, from === this.address ? undefined : level)), address };
      if (moves) {
        this.save(node);
        await this.relink(this.sibling(node, LEFT), level, RIGHT, address);
        await this.relink(this.sibling(node, RIGHT), level, LEFT, address);
        tx.free(this.object, from, this.nodeSize);
      }
      for (let index = 0; level > 0 && index < node.count; index++) {
        const child = await visit(this.child(node, index), level - 1);
        if (child !== this.child(node, index)) this.setEntry(node, index, this.key(node, index), child);
      }
      return address;
    };
    return visit(this.address, (await this.load(this.address)).level);
  }

  /** Moves the root's contents to a new only child. */
  private async deepen([{ node: old, index }]: Btree1Path): Promise<Btree1Path> {
    const moved = { ...old, address: await this.ctx.tx.allocate(this.nodeSize, "metadata") };
    const root = this.emptyNode(this.address, old.level + 1);
    this.start(root, this.key(old, 0), moved.address, this.key(old, old.count));
    return [
      { node: root, index: 0 },
      { node: moved, index },
    ];
  }

  private insertEntry(node: Btree1Node, index: number, key: Buffer, child: number): void {
    node.bytes.copyWithin(this.keyAt(index + 1), this.keyAt(index), this.keyAt(node.count) + key.length);
    node.count++;
    this.setEntry(node, index, key, child);
  }

  private sibling(node: Btree1Node, side: Side): number | undefined {
    return getOptionalAddress(node.bytes, 8 + side * this.ctx.offsetSize, this.ctx.offsetSize, WHAT);
  }

  private setSibling(node: Btree1Node, side: Side, sibling: number | undefined): void {
    setAddress(node.bytes, 8 + side * this.ctx.offsetSize, this.ctx.offsetSize, sibling);
  }

  private async relink(
    at: number | undefined,
    level: number,
    side: Side,
    to: number | undefined,
  ): Promise<void> {
    if (at === undefined) return;
    const node = await this.load(at, level);
    this.setSibling(node, side, to);
    this.save(node);
  }

  private emptyNode(address: number, level: number): Btree1Node {
    const bytes = Buffer.alloc(this.nodeSize).fill(0xff, 8, this.prefixSize);
    setSignature(bytes, "TREE");
    bytes[4] = this.shape.type;
    bytes[5] = level;
    return { address, bytes, level, count: 0 };
  }

  private loadChild(parent: Btree1Node, index: number): Promise<Btree1Node> {
    return this.load(this.child(parent, index), parent.level - 1);
  }

  private async load(address: number, expectedLevel?: number): Promise<Btree1Node> {
    const bytes = await readBlock(this.ctx, this.object, address, this.nodeSize, WHAT);
    const level = bytes[5];
    const count = bytes.readUInt16LE(6);
    if (!hasSignature(bytes, "TREE") || bytes[4] !== this.shape.type || level !== (expectedLevel ?? level)) {
      throw corrupt(WHAT, `has no node at ${address}`);
    }
    if (count > 2 * this.shape.k || (count === 0 && (level > 0 || expectedLevel !== undefined))) {
      throw corrupt(WHAT, `has a node with ${count} children`);
    }
    return { address, bytes, level, count };
  }

  private save({ address, bytes, count }: Btree1Node): void {
    bytes.writeUInt16LE(count, 6);
    this.ctx.tx.write(this.object, address, bytes);
  }
}
