// Lets code that was written for transactions fill a new file that nobody else knows of. Nothing is ever undone:
// after a failure the file is thrown away.
import type { SpaceKind } from "../allocation.ts";
import { invariant } from "../errors.ts";
import { alignUp } from "../extents.ts";
import { FreeSpace } from "../free-space.ts";
import { RangeMap } from "../range-map.ts";
import type { Storage } from "../storage/storage.ts";
import { readOnlyTransaction } from "./direct-reads.ts";
import type { Transaction } from "./transaction.ts";

/** Metadata is changed many times over, so it waits in memory until there is this much. */
const PENDING_BYTES = 16 * 2 ** 20;
/** Smaller raw data waits there too, and shares a write with its neighbours. */
const DIRECT_BYTES = 32 * 1024;

export class NewFile {
  readonly tx: Transaction;
  /** The end of the allocated space. */
  end: number;
  readonly #storage: Storage;
  readonly #pageSize: number | undefined;
  readonly #free = new FreeSpace();
  /** Where the next small block of each kind goes, in a file that has pages. */
  readonly #inPage: Record<SpaceKind, number> = { metadata: 0, raw: 0 };
  #pending = new RangeMap();
  /** The bytes that the last flush writes, or has written. */
  #flushed = new RangeMap();
  #flushing: Promise<void> = Promise.resolve();

  /** Space is handed out from `start` on. With a `pageSize`, it is laid out as libhdf5's paged strategy does. */
  constructor(storage: Storage, start: number, pageSize?: number) {
    this.#storage = storage;
    this.#pageSize = pageSize;
    this.end = start;
    const nothing = (): void => {};
    this.tx = {
      ...readOnlyTransaction({
        read: (requests) => Promise.all(requests.map(({ address, into }) => this.#read(address, into))),
      }),
      write: (_, address, bytes) => this.#pending.set(address, bytes),
      allocate: async (size, kind) => this.#allocate(size, kind),
      put: (_, data) => this.#put(data instanceof Uint8Array ? data : data.bytes),
      putObject: (bytes) => this.#put(bytes),
      putStream: (_, size, pieces) => this.#putStream(size, pieces),
      free: (_, address, size) => this.#release(address, size),
      nested: (operation) => operation(this.tx),
      create: nothing,
      retire: nothing,
      touch: nothing,
      onCommit: (callback) => callback(),
    };
  }

  /** Keeps the memory bounded. */
  async flushIfDue(): Promise<void> {
    if (this.#pending.weight >= PENDING_BYTES) await this.#flush();
  }

  /** Writes what is left, and gives the file its length. */
  async finish(): Promise<void> {
    await this.#flush();
    await this.#storage.truncate(this.end);
  }

  #flush(): Promise<void> {
    return (this.#flushing = this.#flushing.then(() => {
      [this.#flushed, this.#pending] = [this.#pending, new RangeMap()];
      return this.#storage.write(this.#flushed.toArray().map(([address, bytes]) => ({ address, bytes })));
    }));
  }

  async #read(address: number, into: Uint8Array): Promise<number> {
    const layers = [this.#flushed, this.#pending];
    const isWhollyIn = (layer: RangeMap): boolean =>
      layer.within(address, into.length).reduce((sum, [, { length }]) => sum + length, 0) === into.length;
    if (!layers.some(isWhollyIn)) await this.#storage.read([{ address, into }]);
    for (const layer of layers)
      for (const [start, bytes] of layer.within(address, into.length)) into.set(bytes, start - address);
    return into.length;
  }

  #extend(size: number): number {
    const address = this.end;
    this.end += alignUp(size, this.#pageSize ?? 1);
    return address;
  }

  #allocate(size: number, kind: SpaceKind): number {
    const pageSize = this.#pageSize;
    if (!pageSize) return this.#free.take(size, 1) ?? this.#extend(size);
    if (size >= pageSize) return this.#extend(size);
    const next = this.#inPage[kind];
    const address = next + size <= alignUp(next, pageSize) ? next : this.#extend(size);
    this.#inPage[kind] = address + size;
    return address;
  }

  #release(address: number, size: number): void {
    this.#pending.delete(address, size);
    if (!this.#pageSize) this.#free.add(address, size);
  }

  #put(bytes: Uint8Array): Promise<number> {
    return this.#putStream(bytes.length, [bytes]);
  }

  async #putStream(size: number, pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<number> {
    const isDirect = size >= Math.max(DIRECT_BYTES, this.#pageSize ?? 0);
    // Space at the end has never been written, so no flush can undo a direct write.
    const start = isDirect ? this.#extend(size) : this.#allocate(size, "raw");
    let address = start;
    for await (const bytes of pieces) {
      if (isDirect) await this.#storage.write([{ address, bytes }]);
      else this.#pending.set(address, bytes);
      address += bytes.length;
    }
    invariant(address === start + size, "a stream has the size that it was announced with");
    await this.flushIfDue();
    return start;
  }
}
