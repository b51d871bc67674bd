// The links or the attributes of an object: messages in its header while they are few and small (compact),
// and a `DenseStore` from then until the last is removed. An info message says which.
import { H5CoordError } from "../../errors.ts";
import { corrupt } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import type { Extent } from "../context.ts";
import { freeExtents } from "./blocks.ts";
import { type DenseAddresses, type DenseKind, DenseStore, type StoredEntry } from "./dense-store.ts";
import { type HeaderMessage, MAX_MESSAGE_SIZE, MessageFlag, type NewMessage } from "./messages.ts";
import type { ObjectHeader } from "./object-header.ts";

/** What differs between links and attributes. */
export interface NamedKind extends DenseKind {
  readonly messageType: number;
  readonly infoType: number;
  readonly infoOrderWidth: number;
  /** The info of an object that has no such message. */
  defaultInfo(header: ObjectHeader): StoreInfo;
  maxCompact(header: ObjectHeader): number;
}

/** A link info or attribute info message. */
export interface StoreInfo {
  readonly tracksOrder: boolean;
  readonly indexesOrder: boolean;
  readonly nextOrder: number;
  readonly dense?: DenseAddresses;
}

const WHAT = "a link or attribute info message";

/** The info of an empty store. */
export function emptyInfo(tracksOrder: boolean, indexesOrder = tracksOrder): StoreInfo {
  return { tracksOrder, indexesOrder, nextOrder: 0 };
}

export function infoMessage(kind: NamedKind, info: StoreInfo, sizes: Sizes): NewMessage {
  const writer = new Writer(sizes, 40).u8(0).u8(Number(info.tracksOrder) | (Number(info.indexesOrder) << 1));
  if (info.tracksOrder) writer.uint(info.nextOrder, kind.infoOrderWidth);
  writer.address(info.dense?.heap).address(info.dense?.names);
  if (info.indexesOrder) writer.address(info.dense?.orders);
  return { type: kind.infoType, flags: MessageFlag.neverShare, body: writer.finish() };
}

export function readInfo(kind: NamedKind, header: ObjectHeader): StoreInfo {
  const message = header.find(kind.infoType);
  if (!message) return kind.defaultInfo(header);
  const reader = new Reader(message.body, header.ctx, WHAT);
  reader.version(0);
  const flags = reader.u8();
  if (flags > 3) throw corrupt(WHAT, "has unknown flags");
  const [tracksOrder, indexesOrder] = [(flags & 1) !== 0, (flags & 2) !== 0];
  const nextOrder = tracksOrder ? reader.uint(kind.infoOrderWidth) : 0;
  const heap = reader.address();
  if (heap === undefined) return { tracksOrder, indexesOrder, nextOrder };
  const dense = { heap, names: reader.definedAddress(), orders: indexesOrder ? reader.address() : undefined };
  return { tracksOrder, indexesOrder, nextOrder, dense };
}

/** Inserts and replacements are complete only after `save`, so that many can share its work. */
export class NamedStore {
  private readonly header: ObjectHeader;
  private readonly kind: NamedKind;
  private info: StoreInfo;
  private dense: DenseStore | undefined;

  private constructor(header: ObjectHeader, kind: NamedKind, info: StoreInfo, dense?: DenseStore) {
    this.header = header;
    this.kind = kind;
    this.info = info;
    this.dense = dense;
  }

  static async open(header: ObjectHeader, kind: NamedKind): Promise<NamedStore> {
    const info = readInfo(kind, header);
    const dense = info.dense && (await DenseStore.open(header.ctx, header.address, kind, info.dense));
    return new NamedStore(header, kind, info, dense);
  }

  get count(): number {
    return this.dense?.count ?? this.header.all(this.kind.messageType).length;
  }

  find(key: Buffer): Promise<StoredEntry | undefined> {
    return this.dense ? this.dense.find(key) : this.findCompact(key);
  }

  /** In creation order if that is tracked, and otherwise by name: the order in which h5py lists them. */
  async list(): Promise<StoredEntry[]> {
    const { kind, header } = this;
    const entries: StoredEntry[] = this.dense ? await this.dense.list() : header.all(kind.messageType);
    const keyed: { entry: StoredEntry; order: number; key: string }[] = [];
    for (const entry of entries) {
      const order = this.info.tracksOrder ? kind.orderOf(header.ctx, entry) : 0;
      // As Latin-1, names compare by their bytes.
      keyed.push({ entry, order, key: (await kind.keyOf(header.ctx, entry)).toString("latin1") });
    }
    return keyed.sort((a, b) => a.order - b.order || (a.key < b.key ? -1 : 1)).map(({ entry }) => entry);
  }

  /** Gives false, and changes nothing, if the name is taken. `encode` is told the creation order, if tracked. */
  async insert(key: Buffer, encode: (order: number | undefined) => Buffer): Promise<boolean> {
    const { tracksOrder, nextOrder } = this.info;
    this.header.assertEditable();
    if (tracksOrder && nextOrder >= 256 ** this.kind.infoOrderWidth - 1) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `This object tracks creation order, which HDF5 counts only to ${nextOrder}. Use another object.`,
      );
    }
    const entry = { flags: 0, order: nextOrder, body: encode(tracksOrder ? nextOrder : undefined) };
    if (!this.dense && (await this.findCompact(key))) return false;
    if (!(await this.add(key, entry))) return false;
    if (tracksOrder) this.info = { ...this.info, nextOrder: nextOrder + 1 };
    return true;
  }

  async save(): Promise<void> {
    await this.dense?.save();
    if (this.info.tracksOrder) await this.saveInfo(this.info);
  }

  /** Gives an entry a new body and keeps its place in creation order. Gives the old one, if there is one. */
  async replace(key: Buffer, body: Buffer): Promise<StoredEntry | undefined> {
    const old = await this.take(key);
    if (old) await this.add(key, { flags: 0, order: old.order, body });
    return old;
  }

  async remove(key: Buffer): Promise<StoredEntry | undefined> {
    const { header, kind, dense } = this;
    const removed = await this.take(key);
    if (!removed) return undefined;
    await dense?.save();
    if (dense ? dense.count > 0 : header.find(kind.messageType)) return removed;
    freeExtents(header.ctx, header.address, await this.extents());
    this.dense = undefined;
    if (header.find(kind.infoType)) await this.saveInfo({ ...this.info, nextOrder: 0, dense: undefined });
    return removed;
  }

  /** What lies outside the header. */
  async extents(): Promise<Extent[]> {
    return (await this.dense?.extents()) ?? [];
  }

  /** Fails unless the indexes hold, and names and places in creation order are each used once. */
  async verify(): Promise<void> {
    const { header, kind, info } = this;
    const what = `the object header at ${header.address}`;
    await this.dense?.verify();
    if (this.dense && header.find(kind.messageType))
      throw corrupt(what, "has both compact and dense storage");
    const names = new Set<string>();
    let previous = -1;
    for (const entry of await this.list()) {
      const name = (await kind.keyOf(header.ctx, entry)).toString("latin1");
      if (names.has(name)) throw corrupt(what, "has a name twice");
      names.add(name);
      if (!info.tracksOrder) continue;
      const order = kind.orderOf(header.ctx, entry);
      if (order === previous || order >= info.nextOrder) throw corrupt(what, "miscounts creation order");
      previous = order;
    }
  }

  private async findCompact(key: Buffer): Promise<HeaderMessage | undefined> {
    for (const message of this.header.all(this.kind.messageType)) {
      if (key.equals(await this.kind.keyOf(this.header.ctx, message))) return message;
    }
    return undefined;
  }

  private async take(key: Buffer): Promise<StoredEntry | undefined> {
    this.header.assertEditable();
    if (this.dense) return this.dense.remove(key);
    const message = await this.findCompact(key);
    if (message) this.header.remove(message);
    return message;
  }

  /** In compact storage, the name must be free. */
  private async add(key: Buffer, entry: StoredEntry): Promise<boolean> {
    const { header, kind } = this;
    if (this.dense) return this.dense.insert(key, entry);
    const compact = header.all(kind.messageType);
    if (compact.length >= kind.maxCompact(header) || entry.body.length > MAX_MESSAGE_SIZE) {
      return (await this.makeDense(compact)).insert(key, entry);
    }
    // In a version 2 header, libhdf5 sees no attributes unless there is an info message.
    if (header.version === 2 && !header.find(kind.infoType)) await this.saveInfo(this.info);
    await header.add({ type: kind.messageType, body: entry.body, order: this.messageOrder(entry) });
    return true;
  }

  private messageOrder({ order }: StoredEntry): number {
    return this.kind.names.order === undefined ? 0 : order;
  }

  private async makeDense(compact: readonly HeaderMessage[]): Promise<DenseStore> {
    const { header, kind, info } = this;
    const { ctx } = header;
    const dense = await DenseStore.create(ctx, header.address, kind, info.indexesOrder);
    for (const message of compact) {
      const entry = {
        body: message.body,
        flags: message.flags & MessageFlag.shared,
        order: kind.orderOf(ctx, message),
      };
      if (!(await dense.insert(await kind.keyOf(ctx, message), entry))) {
        throw corrupt(`the object header at ${header.address}`, "has a name twice");
      }
      header.remove(message);
    }
    if (header.version === 1 && !header.find(kind.infoType)) await header.upgrade();
    await this.saveInfo({ ...info, dense: dense.addresses });
    return (this.dense = dense);
  }

  private saveInfo(info: StoreInfo): Promise<void> {
    const { header, kind } = this;
    this.info = info;
    const stored = header.find(kind.infoType);
    const message = infoMessage(kind, info, header.ctx);
    return stored ? header.replace(stored, message.body) : header.add(message);
  }
}
