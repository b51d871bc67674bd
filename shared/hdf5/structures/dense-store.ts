// Dense storage of links or attributes: their messages in a fractal heap, a B-tree of the hashes of their
// names and, if asked for, one of their creation order.
import { lookup3 } from "../bytes/checksum.ts";
import { corrupt, getUint, setUint } from "../bytes/fields.ts";
import type { Context, Extent } from "../context.ts";
import { Btree2, type Compare } from "./btree2.ts";
import type { HeapSettings } from "./fractal-header.ts";
import { FractalHeap } from "./fractal-heap.ts";
import { type HeaderMessage, MessageFlag } from "./messages.ts";
import { heapIdOf, referenceToHeap } from "./shared-messages.ts";

/** A link or attribute as stored. */
export type StoredEntry = Readonly<Pick<HeaderMessage, "body" | "flags" | "order">>;

/** Where the fields of an index's records lie. Those of links have no flags, and not always an order. */
export interface RecordLayout {
  readonly type: number;
  readonly size: number;
  readonly id: number;
  readonly hash?: number;
  readonly flags?: number;
  readonly order?: number;
}

/** What differs between the dense storage of links and of attributes. */
export interface DenseKind {
  readonly heap: HeapSettings;
  readonly names: RecordLayout & { readonly hash: number };
  readonly orders: RecordLayout & { readonly order: number };
  readonly recordOrderWidth: number;
  keyOf(ctx: Context, entry: StoredEntry): Buffer | Promise<Buffer>;
  orderOf(ctx: Context, entry: StoredEntry): number;
}

/** Where an object's dense storage is. */
export interface DenseAddresses {
  readonly heap: number;
  readonly names: number;
  readonly orders: number | undefined;
}

const WHAT = "an index of links or attributes";

export class DenseStore {
  private readonly ctx: Context;
  private readonly kind: DenseKind;
  private readonly heap: FractalHeap;
  private readonly names: Btree2;
  private readonly orders: Btree2 | undefined;

  private constructor(ctx: Context, kind: DenseKind, heap: FractalHeap, names: Btree2, orders?: Btree2) {
    this.ctx = ctx;
    this.kind = kind;
    this.heap = heap;
    this.names = names;
    this.orders = orders;
  }

  static async open(ctx: Context, object: number, kind: DenseKind, at: DenseAddresses): Promise<DenseStore> {
    const { names, orders } = kind;
    return new DenseStore(
      ctx,
      kind,
      await FractalHeap.open(ctx, object, at.heap, kind.heap.idLength),
      await Btree2.open(ctx, object, at.names, names.type, names.size),
      at.orders === undefined
        ? undefined
        : await Btree2.open(ctx, object, at.orders, orders.type, orders.size),
    );
  }

  static async create(
    ctx: Context,
    object: number,
    kind: DenseKind,
    indexOrder: boolean,
  ): Promise<DenseStore> {
    return new DenseStore(
      ctx,
      kind,
      await FractalHeap.create(ctx, object, kind.heap),
      await Btree2.create(ctx, object, kind.names.type, kind.names.size),
      indexOrder ? await Btree2.create(ctx, object, kind.orders.type, kind.orders.size) : undefined,
    );
  }

  get addresses(): DenseAddresses {
    return { heap: this.heap.address, names: this.names.address, orders: this.orders?.address };
  }

  get count(): number {
    return this.names.count;
  }

  async find(key: Buffer): Promise<StoredEntry | undefined> {
    const record = await this.names.find(this.byName(key));
    return record && this.entryOf(record);
  }

  /** In no useful order. */
  async list(): Promise<StoredEntry[]> {
    const entries: StoredEntry[] = [];
    for (const record of await this.names.records()) entries.push(await this.entryOf(record, true));
    return entries;
  }

  /** Gives false, and changes nothing, if the name is taken. */
  insert(key: Buffer, entry: StoredEntry): Promise<boolean> {
    return this.names.insert(this.byName(key), async () => {
      const shared = entry.flags & MessageFlag.shared;
      const id = shared ? heapIdOf(entry.body, this.ctx) : await this.heap.insert(entry.body);
      const { orders, kind } = this;
      if (
        orders &&
        !(await orders.insert(this.byOrder(entry.order), this.encode(kind.orders, key, id, entry)))
      ) {
        throw corrupt(WHAT, `has the creation order ${entry.order} twice`);
      }
      return this.encode(kind.names, key, id, entry);
    });
  }

  async remove(key: Buffer): Promise<StoredEntry | undefined> {
    const record = await this.names.remove(this.byName(key));
    if (!record) return undefined;
    const entry = await this.entryOf(record);
    if (this.orders && !(await this.orders.remove(this.byOrder(this.kind.orderOf(this.ctx, entry))))) {
      throw corrupt(WHAT, "lacks an entry in creation order");
    }
    if (!(entry.flags & MessageFlag.shared)) await this.heap.remove(this.idOf(record, this.kind.names));
    return entry;
  }

  /** Completes the changes so far. */
  async save(): Promise<void> {
    await this.heap.save();
    this.names.save();
    this.orders?.save();
  }

  async extents(): Promise<Extent[]> {
    return (await this.heap.extents()).concat(
      await this.names.extents(),
      (await this.orders?.extents()) ?? [],
    );
  }

  /** Fails unless both indexes are in order, and agree with each other and with the heap. */
  async verify(): Promise<void> {
    const { kind, ctx } = this;
    const ownIds: Buffer[] = [];
    const expected: { order: number; id: Buffer }[] = [];
    let previous: Compare | undefined;
    for (const record of await this.names.records()) {
      const entry = await this.entryOf(record, true);
      const key = await kind.keyOf(ctx, entry);
      if (lookup3(key) !== record.readUInt32LE(kind.names.hash)) throw corrupt(WHAT, "has a wrong hash");
      if (previous && (await previous(record, 0)) >= 0) throw corrupt(WHAT, "is out of order");
      previous = this.byName(key);
      const id = this.idOf(record, kind.names);
      if (!(entry.flags & MessageFlag.shared)) ownIds.push(id);
      if (this.orders) expected.push({ order: kind.orderOf(ctx, entry), id });
    }
    await this.heap.verify(ownIds);
    const ordered = (await this.orders?.records()) ?? [];
    const agrees = ({ order, id }: (typeof expected)[number], index: number): boolean =>
      this.byOrder(order)(ordered[index], 0) === 0 && id.equals(this.idOf(ordered[index], kind.orders));
    if (ordered.length !== expected.length || !expected.sort((a, b) => a.order - b.order).every(agrees)) {
      throw corrupt(WHAT, "contradicts the index of their creation order");
    }
  }

  private byName(key: Buffer): Compare {
    const hash = lookup3(key);
    const { names } = this.kind;
    const byKey = async (record: Buffer): Promise<number> =>
      key.compare(await this.kind.keyOf(this.ctx, await this.entryOf(record)));
    return (bytes, at) =>
      hash - getUint(bytes, at + names.hash, 4) || byKey(bytes.subarray(at, at + names.size));
  }

  private byOrder(order: number): Compare {
    return (bytes, at) => order - getUint(bytes, at + this.kind.orders.order, this.kind.recordOrderWidth);
  }

  private idOf(record: Buffer, layout: RecordLayout): Buffer {
    return record.subarray(layout.id, layout.id + this.kind.heap.idLength);
  }

  private async entryOf(record: Buffer, many = false): Promise<StoredEntry> {
    const { names, recordOrderWidth } = this.kind;
    const id = this.idOf(record, names);
    const flags = names.flags === undefined ? 0 : record[names.flags];
    const order = names.order === undefined ? 0 : getUint(record, names.order, recordOrderWidth);
    return {
      flags,
      order,
      body: flags & MessageFlag.shared ? referenceToHeap(id) : await this.heap.get(id, many),
    };
  }

  private encode(layout: RecordLayout, key: Buffer, id: Buffer, { flags, order }: StoredEntry): Buffer {
    const record = Buffer.allocUnsafe(layout.size);
    record.set(id, layout.id);
    if (layout.hash !== undefined) setUint(record, layout.hash, 4, lookup3(key));
    if (layout.flags !== undefined) record[layout.flags] = flags;
    if (layout.order !== undefined) setUint(record, layout.order, this.kind.recordOrderWidth, order);
    return record;
  }
}
