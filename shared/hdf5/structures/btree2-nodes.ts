// The nodes of a version 2 B-tree: their bytes, and those that are loaded or wait to be written.
import { storeChecksum, verifyChecksum } from "../bytes/checksum.ts";
import {
  corrupt,
  getAddress,
  getUint,
  hasSignature,
  setSignature,
  setUint,
  widthFor,
} from "../bytes/fields.ts";
import type { Context } from "../context.ts";

/** What a parent knows of a node. */
export interface Pointer {
  readonly address: number;
  readonly count: number;
  /** Records in the node and below it. */
  readonly total: number;
}

/** A node's records and its children's pointers, both as stored. */
export interface Node {
  readonly address: number;
  readonly depth: number;
  records: Buffer;
  pointers: Buffer;
  total: number;
}

/** What a tree's header fixes. */
export interface Settings {
  readonly type: number;
  readonly nodeSize: number;
  readonly recordSize: number;
  readonly splitPercent: number;
  readonly mergePercent: number;
}

/** What the node size implies for nodes of one depth. */
interface Level {
  readonly capacity: number;
  readonly pointerSize: number;
  /** The most records in such a node and below it. */
  readonly reach: number;
}

export const BTREE = "a version 2 B-tree";
const NODE_PREFIX = 6;
const NODE_OVERHEAD = NODE_PREFIX + 4;
const MAX_NODE_SIZE = 2 ** 20;
const NOTHING = Buffer.alloc(0);

export class Btree2Nodes {
  private readonly ctx: Context;
  private readonly object: number;
  private readonly settings: Settings;
  private readonly levels: Level[];
  private readonly countWidth: number;
  private readonly loaded = new Map<number, Node>();
  private readonly changed = new Set<Node>();

  constructor(ctx: Context, object: number, settings: Settings) {
    this.ctx = ctx;
    this.object = object;
    this.settings = settings;
    const capacity = Math.floor((settings.nodeSize - NODE_OVERHEAD) / settings.recordSize);
    if (settings.recordSize === 0 || capacity < 2 || settings.nodeSize > MAX_NODE_SIZE) {
      throw corrupt(BTREE, "has an impossible node or record size");
    }
    this.levels = [{ capacity, pointerSize: 0, reach: capacity }];
    this.countWidth = widthFor(capacity);
  }

  level(depth: number): Level {
    for (let next = this.levels.length; next <= depth; next++) {
      const below = this.levels[next - 1].reach;
      const pointerSize = this.ctx.offsetSize + this.countWidth + (next > 1 ? widthFor(below) : 0);
      const room = this.settings.nodeSize - NODE_OVERHEAD - pointerSize;
      const capacity = Math.floor(room / (this.settings.recordSize + pointerSize));
      if (capacity < 2) throw corrupt(BTREE, "has nodes too small for its depth");
      this.levels.push({ capacity, pointerSize, reach: (capacity + 1) * below + capacity });
    }
    return this.levels[depth];
  }

  countOf(node: Node): number {
    return node.records.length / this.settings.recordSize;
  }

  pointerAt({ pointers, depth }: Node, index: number): Pointer {
    const { offsetSize } = this.ctx;
    const { pointerSize } = this.level(depth);
    const at = index * pointerSize;
    const count = getUint(pointers, at + offsetSize, this.countWidth);
    const totalAt = offsetSize + this.countWidth;
    const total = depth > 1 ? getUint(pointers, at + totalAt, pointerSize - totalAt) : count;
    return { address: getAddress(pointers, at, offsetSize, BTREE), count, total };
  }

  /** Marks a child as changed, and brings its parent's pointer up to date. */
  setChild({ pointers, depth }: Node, index: number, child: Node): void {
    const { offsetSize } = this.ctx;
    const { pointerSize } = this.level(depth);
    const at = index * pointerSize;
    const totalAt = offsetSize + this.countWidth;
    setUint(pointers, at, offsetSize, child.address);
    setUint(pointers, at + offsetSize, this.countWidth, this.countOf(child));
    if (depth > 1) setUint(pointers, at + totalAt, pointerSize - totalAt, child.total);
    this.changed.add(child);
  }

  /** Marks the root as changed, and gives the header's pointer. */
  setRoot(root: Node): Pointer {
    this.changed.add(root);
    return { address: root.address, count: this.countOf(root), total: root.total };
  }

  async create(depth: number): Promise<Node> {
    const address = await this.ctx.tx.allocate(this.settings.nodeSize, "metadata");
    const node = { address, depth, records: NOTHING, pointers: NOTHING, total: 0 };
    this.loaded.set(address, node);
    return node;
  }

  free(node: Node): void {
    this.loaded.delete(node.address);
    this.changed.delete(node);
    this.ctx.tx.free(this.object, node.address, this.settings.nodeSize);
  }

  /** The node, if it is loaded already. */
  known({ address, count }: Pointer, depth: number): Node | undefined {
    const node = this.loaded.get(address);
    if (node && (node.depth !== depth || this.countOf(node) !== count)) {
      throw corrupt(BTREE, `leads to address ${address} twice`);
    }
    return node;
  }

  async load(pointer: Pointer, depth: number): Promise<Node> {
    const known = this.known(pointer, depth);
    if (known) return known;
    const { address, count, total } = pointer;
    const { type, nodeSize, recordSize } = this.settings;
    const { capacity, pointerSize } = this.level(depth);
    if (count > capacity || (count === 0 && depth > 0)) throw corrupt(BTREE, "miscounts its records");
    const bytes = await this.ctx.tx.read(this.object, address, nodeSize);
    if (!hasSignature(bytes, depth > 0 ? "BTIN" : "BTLF") || bytes[4] !== 0 || bytes[5] !== type) {
      throw corrupt(BTREE, `has no node at ${address}`);
    }
    const middle = NODE_PREFIX + count * recordSize;
    const end = middle + (count + 1) * pointerSize;
    verifyChecksum(bytes, BTREE, end);
    const pointers = depth > 0 ? bytes.subarray(middle, end) : NOTHING;
    const node = { address, depth, records: bytes.subarray(NODE_PREFIX, middle), pointers, total };
    this.loaded.set(address, node);
    return node;
  }

  loadChild(parent: Node, index: number): Promise<Node> {
    return this.load(this.pointerAt(parent, index), parent.depth - 1);
  }

  /** Writes the nodes that have changed. */
  save(): void {
    const bytes = Buffer.allocUnsafe(this.settings.nodeSize);
    bytes[4] = 0;
    bytes[5] = this.settings.type;
    for (const { address, depth, records, pointers } of this.changed) {
      const end = NODE_PREFIX + records.length + pointers.length;
      setSignature(bytes, depth > 0 ? "BTIN" : "BTLF");
      bytes.set(records, NODE_PREFIX);
      bytes.set(pointers, NODE_PREFIX + records.length);
      storeChecksum(bytes.fill(0, end), end);
      this.ctx.tx.write(this.object, address, bytes);
    }
    this.changed.clear();
  }
}
