// An old-style group: a version 1 B-tree over nodes of sorted entries, with the names in a local heap.
// The key after a node is its last name.
import { corrupt, getAddress, getUint, hasSignature, spliced } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context, Extent } from "../context.ts";
import { search, visitOnce } from "./blocks.ts";
import { Btree1, type Btree1Node, type Btree1Path } from "./btree1.ts";
import { type GroupLink, type LinkTarget, targetBytes } from "./link-message.ts";
import { LocalHeap } from "./local-heap.ts";
import type { HeaderMessage } from "./messages.ts";
import type { ObjectHeader } from "./object-header.ts";

/** The only targets that a symbol table can hold. */
export type OldTarget = Extract<LinkTarget, { kind: "hard" | "soft" }>;

/** Where a name is, or would be. An empty group has no node. */
interface SymbolPosition {
  readonly path: Btree1Path;
  readonly node?: number;
  readonly entries: Buffer;
  readonly index: number;
  readonly found: boolean;
}

const WHAT = "a symbol table";
const NODE_PREFIX = 8;
const SOFT_LINK_CACHE = 2;

export class SymbolTable {
  private readonly ctx: Context;
  private readonly object: number;
  private readonly tree: Btree1;
  private readonly heap: LocalHeap;
  private readonly entrySize: number;
  private readonly nodeSize: number;

  private constructor({ ctx, address: object }: ObjectHeader, tree: number, heap: LocalHeap) {
    this.ctx = ctx;
    this.object = object;
    this.heap = heap;
    const shape = { type: 0, k: ctx.groupInternalK, keySize: ctx.lengthSize, comparedFrom: 0 } as const;
    this.tree = new Btree1(ctx, object, tree, shape);
    this.entrySize = ctx.lengthSize + ctx.offsetSize + 24;
    this.nodeSize = NODE_PREFIX + 2 * ctx.groupLeafK * this.entrySize;
  }

  static async open(group: ObjectHeader, message: HeaderMessage): Promise<SymbolTable> {
    const reader = new Reader(message.body, group.ctx, WHAT);
    const tree = reader.definedAddress();
    return new SymbolTable(
      group,
      tree,
      await LocalHeap.open(group.ctx, group.address, reader.definedAddress()),
    );
  }

  async find(key: Buffer): Promise<GroupLink | undefined> {
    const { entries, index, found } = await this.locate(key);
    return found ? this.decode(entries, index) : undefined;
  }

  /** It reads no name. */
  async count(): Promise<number> {
    let bytes = 0;
    for (const { address } of await this.nodes()) bytes += (await this.loadNode(address)).length;
    return bytes / this.entrySize;
  }

  /** In the order of their names, which is verified. */
  async list(): Promise<GroupLink[]> {
    await this.heap.preload();
    const links: GroupLink[] = [];
    for (const { address, after, upTo } of await this.nodes()) {
      const entries = await this.loadNode(address);
      let previous = await this.heap.get(after);
      for (let index = 0; index < entries.length / this.entrySize; index++) {
        const link = await this.decode(entries, index);
        if (link.key.compare(previous) <= 0) throw corrupt(WHAT, "is out of order");
        previous = link.key;
        links.push(link);
      }
      if (previous.compare(await this.heap.get(upTo)) > 0) throw corrupt(WHAT, "is out of order");
    }
    return links;
  }

  /** Gives false, and changes nothing, if the name is taken. */
  async insert(key: Buffer, target: OldTarget): Promise<boolean> {
    const { path, node, entries: before, index, found } = await this.locate(key);
    if (found) return false;
    const entries = spliced(before, index * this.entrySize, 0, await this.encode(key, target));
    const { node: leaf, index: child } = path[path.length - 1];
    const count = entries.length / this.entrySize;
    if (node === undefined) {
      const first = await this.addNode(entries);
      this.tree.start(leaf, Buffer.alloc(this.ctx.lengthSize), first, this.nameField(entries, 0));
      return true;
    }
    if (index === count - 1 && (await this.compareKey(key, leaf, child + 1)) > 0) {
      await this.tree.setBoundary(path, 1, this.nameField(entries, index));
    }
    const kept = count > 2 * this.ctx.groupLeafK ? count >>> 1 : count;
    this.saveNode(node, entries.subarray(0, kept * this.entrySize));
    if (kept < count) {
      const right = await this.addNode(entries.subarray(kept * this.entrySize));
      await this.tree.insertAfter(path, this.nameField(entries, kept - 1), right);
    }
    return true;
  }

  async remove(key: Buffer): Promise<GroupLink | undefined> {
    const { path, node, entries, index, found } = await this.locate(key);
    if (!found || node === undefined) return undefined;
    const link = await this.decode(entries, index);
    const rest = spliced(entries, index * this.entrySize, this.entrySize);
    if (rest.length === 0) {
      this.ctx.tx.free(this.object, node, this.nodeSize);
      await this.tree.remove(path, 0);
    } else {
      this.saveNode(node, rest);
      // No key may go on pointing at the name, whose space is about to be reused.
      if (index * this.entrySize === rest.length) {
        await this.tree.setBoundary(path, 1, this.nameField(rest, index - 1));
      }
    }
    await this.heap.remove(this.nameOffset(entries, index));
    const softPath = this.softPathOffset(entries, index);
    if (softPath !== undefined) await this.heap.remove(softPath);
    return link;
  }

  async extents(): Promise<Extent[]> {
    const nodes = (await this.nodes()).map(({ address }) => ({ address, size: this.nodeSize }));
    return nodes.concat(await this.tree.extents(), await this.heap.extents());
  }

  /** Fails unless the names are in order, and share no bytes with each other or with the heap's free space. */
  async verify(): Promise<void> {
    await this.list();
    const strings: number[] = [];
    for (const { address } of await this.nodes()) {
      const entries = await this.loadNode(address);
      for (let index = 0; index < entries.length / this.entrySize; index++) {
        const softPath = this.softPathOffset(entries, index);
        strings.push(this.nameOffset(entries, index), ...(softPath === undefined ? [] : [softPath]));
      }
    }
    await this.heap.verify(strings);
  }

  /** Each node, with the heap offsets of the keys around it. */
  private async nodes(): Promise<{ address: number; after: number; upTo: number }[]> {
    const nodes: { address: number; after: number; upTo: number }[] = [];
    const seen = new Set<number>();
    await this.tree.each((leaf, index) => {
      const address = this.tree.child(leaf, index);
      visitOnce(seen, address, WHAT);
      nodes.push({ address, after: this.keyOffset(leaf, index), upTo: this.keyOffset(leaf, index + 1) });
    });
    return nodes;
  }

  private async locate(key: Buffer): Promise<SymbolPosition> {
    const path = await this.tree.descend(
      async (node) => (await search(node.count - 1, (index) => this.compareKey(key, node, index + 1))).index,
    );
    const end = path[path.length - 1];
    if (end.node.count === 0) return { path, entries: Buffer.alloc(0), index: 0, found: false };
    const node = this.tree.child(end.node, end.index);
    const entries = await this.loadNode(node);
    const { index, found } = await search(entries.length / this.entrySize, async (at) =>
      key.compare(await this.heap.get(this.nameOffset(entries, at))),
    );
    return { path, node, entries, index, found };
  }

  private async compareKey(key: Buffer, node: Btree1Node, index: number): Promise<number> {
    return key.compare(await this.heap.get(this.keyOffset(node, index)));
  }

  private keyOffset(node: Btree1Node, index: number): number {
    return getUint(node.bytes, this.tree.keyAt(index), this.ctx.lengthSize);
  }

  private nameField(entries: Buffer, index: number): Buffer {
    return entries.subarray(index * this.entrySize, index * this.entrySize + this.ctx.lengthSize);
  }

  private nameOffset(entries: Buffer, index: number): number {
    return getUint(entries, index * this.entrySize, this.ctx.lengthSize);
  }

  private softPathOffset(entries: Buffer, index: number): number | undefined {
    const cache = (index + 1) * this.entrySize - 24;
    return entries.readUInt32LE(cache) === SOFT_LINK_CACHE ? entries.readUInt32LE(cache + 8) : undefined;
  }

  private async decode(entries: Buffer, index: number): Promise<GroupLink> {
    const { offsetSize, lengthSize } = this.ctx;
    const key = await this.heap.get(this.nameOffset(entries, index));
    const softPath = this.softPathOffset(entries, index);
    const target: OldTarget =
      softPath === undefined
        ? {
            kind: "hard",
            address: getAddress(entries, index * this.entrySize + lengthSize, offsetSize, WHAT),
          }
        : { kind: "soft", path: (await this.heap.get(softPath)).toString() };
    return { key, name: key.toString(), target };
  }

  /** Stores the strings in the heap, and gives the entry. */
  private async encode(key: Buffer, target: OldTarget): Promise<Buffer> {
    const writer = new Writer(this.ctx, this.entrySize).length(await this.heap.insert(key));
    if (target.kind === "hard") return writer.address(target.address).zeros(24).finish();
    const softPath = await this.heap.insert(targetBytes(target));
    return writer.address(undefined).u32(SOFT_LINK_CACHE).u32(0).u32(softPath).zeros(12).finish();
  }

  private async loadNode(address: number): Promise<Buffer> {
    const bytes = await this.ctx.tx.read(this.object, address, this.nodeSize);
    const end = NODE_PREFIX + bytes.readUInt16LE(6) * this.entrySize;
    if (!hasSignature(bytes, "SNOD\x01") || end > bytes.length)
      throw corrupt(WHAT, `has no node at ${address}`);
    return bytes.subarray(NODE_PREFIX, end);
  }

  private async addNode(entries: Buffer): Promise<number> {
    const address = await this.ctx.tx.allocate(this.nodeSize, "metadata");
    this.saveNode(address, entries);
    return address;
  }

  private saveNode(address: number, entries: Buffer): void {
    const writer = new Writer(this.ctx, this.nodeSize).signature("SNOD").u8(1).u8(0);
    writer.u16(entries.length / this.entrySize).bytes(entries);
    this.ctx.tx.write(this.object, address, writer.zeros(this.nodeSize - writer.position).finish());
  }
}
