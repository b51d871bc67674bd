// One try at a transaction: the versions that it has read, and the changes that it wants to commit.
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import type { Extent } from "../../shared/extents.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Change, type ChangeKind, ChangeWriter } from "../../shared/protocol/changes.ts";
import type { Receipt } from "../../shared/protocol/files.ts";
import type { Piece, RangeMap } from "../../shared/range-map.ts";
import { checkRange } from "../storage/requests.ts";
import type { ReadRequest } from "../storage/storage.ts";
import { type Cache, Entry } from "./cache.ts";
import { ChangeLog } from "./change-log.ts";
import type { DataIo } from "./data-io.ts";
import type { Errand } from "./errand.ts";
import type { Mark, ObjectId, Operation, SpaceKind, Staged, Transaction } from "./interface.ts";
import type { Membership } from "./membership.ts";
import { type AskDirty, paste, readThrough, undumpedPieces } from "./object-reads.ts";
import type { Pool } from "./pool.ts";
import { isInterruption, type Session } from "./session.ts";
import { INLINE_BYTES, StagedExtent } from "./staging.ts";

/** Past this, even small raw data goes straight to the file. */
const INLINE_SHARE = LIMITS.commitBytes / 4;

/** Ends an attempt that is known to be in vain. It never leaves the block layer. */
export class Spoiled extends Error {
  constructor() {
    super(
      "What this attempt at a transaction has read is out of date. Let this error pass, and it runs again.",
    );
  }
}

interface Seen {
  readonly entry: Entry;
  asOf: number;
}

export interface Surroundings {
  readonly membership: Membership;
  readonly io: DataIo;
  /** Validates the attempt so far, or throws. Absent where `narrow` does nothing. */
  readonly checkpoint?: (attempt: Attempt) => Promise<void>;
}

export class Attempt implements Transaction {
  readonly mark = { life: "", seq: 0 };
  readonly cache: Cache;
  readonly pool: Pool;
  readonly log: ChangeLog;
  readonly seen = new Map<ObjectId, Seen>();
  errand?: Errand;
  /** Whether it must run again, whatever came of it. */
  spoiled = false;
  /** A failure that has nothing to do with what was read. */
  failure?: unknown;
  /** The count of failed syncs before its first write to the file. */
  unsyncedSince?: number;
  /** The guard, once narrowed. */
  guard?: ObjectId;
  /** For a format in which bytes may be read before they are written. */
  sparse = false;
  /** Its commit's number, once that is sent, and whether a dump must precede writes to what it pinned. */
  sent?: { number: number; drain?: boolean };
  private readonly around: Surroundings;
  private readonly writable: boolean;
  private readonly loading = new Map<ObjectId, Promise<Seen>>();
  private over = false;

  constructor(around: Surroundings, { cache, pool }: Session, writable: boolean) {
    this.around = around;
    this.cache = cache;
    this.pool = pool;
    this.writable = writable;
    this.log = new ChangeLog(pool);
  }

  /** From now on its operation can do nothing more. */
  stop(): void {
    this.over = true;
  }

  async read(object: ObjectId, address: number, length: number): Promise<Buffer> {
    checkRange(address, length);
    const seen = this.lookAt(object) ?? (await this.load(object));
    const request = { address, into: Buffer.allocUnsafe(length) };
    const own = this.log.objects.get(object)?.written.within(address, length);
    if (own?.length === 1 && own[0][1].length === length) {
      paste(request, own);
      return request.into;
    }
    const { entry } = this.current(seen);
    const cached = entry.bytes.within(address, length);
    if (cached.reduce((sum, [, bytes]) => sum + bytes.length, 0) === length) paste(request, cached);
    else if (own?.reduce((sum, [, bytes]) => sum + bytes.length, 0) !== length) {
      await readThrough(this.around.io.storage, [request], [entry.bytes], this.dirtySource(entry));
      this.current(seen);
      // Once narrowed, it no longer notices that the object has changed.
      if (this.guard === undefined) entry.bytes.fill(address, request.into);
      this.cache.weigh(entry);
    }
    if (own) paste(request, this.log.objects.get(object)?.written.within(address, length) ?? []);
    return request.into;
  }

  async readData(object: ObjectId, requests: readonly ReadRequest[]): Promise<void> {
    const { entry } = this.current(this.lookAt(object) ?? (await this.load(object)));
    const own = this.log.objects.get(object)?.written;
    const layers = own ? [entry.bytes, own] : [entry.bytes];
    const short = await readThrough(this.around.io.storage, requests, layers, this.dirtySource(entry));
    if (!short || this.sparse) return;
    throw new H5CoordError(
      "CORRUPT",
      `${this.around.membership.path} ends before its data at ${short.address} does`,
    );
  }

  /** For a guest that reads the file itself: the bytes that it must lay over what it finds there. */
  async undumped(object: ObjectId, extents: readonly Extent[]): Promise<Piece[]> {
    const { entry } = this.current(this.lookAt(object) ?? (await this.load(object)));
    const own = this.log.objects.get(object)?.written;
    return undumpedPieces(extents, own ? [entry.bytes, own] : [entry.bytes], this.dirtySource(entry));
  }

  write(object: ObjectId, address: number, bytes: Uint8Array): void {
    this.assertWritable();
    checkRange(address, bytes.length);
    if (bytes.length === 0) return;
    const copy = Buffer.allocUnsafe(bytes.length);
    copy.set(bytes);
    this.log.add({ kind: Change.write, object, address, length: copy.length, bytes: copy, from: undefined });
  }

  async allocate(size: number, kind: SpaceKind): Promise<number> {
    this.assertWritable();
    const taking = this.take(size, kind);
    return this.keep(typeof taking === "number" ? taking : await taking, size, kind);
  }

  put(object: ObjectId, data: Uint8Array | Staged): Promise<number> {
    if (data instanceof Uint8Array) return this.store(data, () => object);
    if (!(data instanceof StagedExtent && this.hold(data))) return this.store(data.bytes, () => object);
    this.stored(object, data.address, data.bytes.length);
    return Promise.resolve(data.address);
  }

  /** Keeps staged space, unless its reservation has lapsed. */
  hold(from: StagedExtent): boolean {
    this.assertWritable();
    if (!from.tryHold(this.pool)) return false;
    const { address, bytes } = from;
    this.log.add({ kind: Change.keep, object: 0, address, length: bytes.length, bytes: undefined, from });
    return true;
  }

  putObject(bytes: Uint8Array, origin = 0): Promise<number> {
    return this.store(bytes, (address) => {
      this.create(address - origin);
      return address - origin;
    });
  }

  async putStream(
    object: ObjectId,
    size: number,
    pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  ): Promise<number> {
    const address = await this.fill(size, pieces);
    this.stored(object, address, size);
    return address;
  }

  free(object: ObjectId, address: number, size: number): void {
    checkRange(address, size);
    if (size > 0) this.note(Change.free, object, address, size);
  }

  create(object: ObjectId): void {
    this.note(Change.create, object);
  }

  retire(object: ObjectId): void {
    this.note(Change.retire, object);
  }

  touch(object: ObjectId): void {
    this.note(Change.touch, object);
  }

  /** Bytes that were written to fresh space. A read that ran past the object's end may have cached older ones. */
  private stored(object: ObjectId, address: number, size: number): void {
    this.note(Change.stored, object, address, size);
    (this.seen.get(object)?.entry ?? this.cache.get(object))?.bytes.delete(address, size);
  }

  /** Any other entry of a change list. */
  note(kind: ChangeKind, object: ObjectId, address = 0, length = 0): void {
    this.assertWritable();
    this.log.add({ kind, object, address, length, bytes: undefined, from: undefined });
  }

  /** Commits in a guest's name too. Gives the index for `keepFor`. The receipt's value may be set until the end. */
  vouch(receipt: Receipt): number {
    return this.log.guests.push(receipt);
  }

  /** Space that the guest has reserved and filled becomes the object's. */
  keepFor(guest: number, object: ObjectId, address: number, size: number): void {
    this.note(Change.keep, guest, address, size);
    this.stored(object, address, size);
  }

  /** Makes the attempt depend on the object, without reading any of it. */
  async depend(object: ObjectId): Promise<void> {
    this.current(this.lookAt(object) ?? (await this.load(object)));
  }

  async standing(object: ObjectId, since: Mark): Promise<"live" | "retired" | "unknown"> {
    if (this.log.objects.get(object)?.retired) return "retired";
    if (since === this.mark) return "live";
    if (since.life !== this.cache.life) return "unknown";
    // What we have made at its address cannot be the object that was there before.
    if (this.log.objects.get(object)?.created) return "retired";
    const seen = this.lookAt(object) ?? (await this.load(object));
    const { entry } = seen;
    if (since.seq <= entry.watchedFrom && since.seq > this.cache.forgotten) await this.refresh(entry);
    this.current(seen);
    if (entry.retiredAt >= since.seq) return "retired";
    return since.seq > entry.watchedFrom ? "live" : "unknown";
  }

  async narrow(guard: ObjectId): Promise<void> {
    if (!this.around.checkpoint || this.guard !== undefined) return;
    await this.depend(guard);
    await this.around.checkpoint(this);
    this.guard = guard;
  }

  onCommit(callback: () => void): void {
    this.log.callbacks.push(callback);
  }

  async nested<T>(operation: Operation<T>): Promise<T> {
    const { savepoint } = this.log;
    try {
      return await operation(this);
    } catch (error) {
      if (!this.over) this.log.rollBack(savepoint);
      if (this.errand) this.errand.isVoid = true;
      throw error;
    }
  }

  /** The versions that must still hold. Spoils the attempt if one is known not to. */
  readSet(): Map<ObjectId, { asOf: number }> {
    const named = new Map<ObjectId, { asOf: number }>();
    for (const [object, { entry, asOf }] of this.seen) {
      if (this.guard !== undefined && object !== this.guard) continue;
      if (entry.changedAt > asOf) this.spoiled = true;
      named.set(object, { asOf: entry.asOf });
    }
    return named;
  }

  /** The objects that it wants to change, or was overtaken on. */
  wanted(): ObjectId[] {
    const changed = [...this.log.objects].filter(([, edits]) => !edits.created).map(([object]) => object);
    if (!this.writable) return changed;
    for (const [object, { entry, asOf }] of this.seen) if (entry.changedAt > asOf) changed.push(object);
    return changed;
  }

  /** Adds its changes, less those that change nothing. */
  encode(out: ChangeWriter): void {
    this.log.encode(out, (object): RangeMap | undefined =>
      this.sparse ? undefined : this.seen.get(object)?.entry.bytes,
    );
  }

  private assertRunning(): void {
    if (this.spoiled) throw new Spoiled();
    // Or an operation that tries again would wait for a lost coordinator each time, and fail all the same.
    if (this.failure !== undefined) throw this.failure;
    if (this.over)
      throw new H5CoordError("IN_TRANSACTION", "The transaction is over. Await every call in its callback.");
  }

  private assertWritable(): void {
    this.assertRunning();
    if (!this.writable)
      throw new H5CoordError("READ_ONLY", `${this.around.membership.path} is open for reading`);
  }

  /** Passes on the result of a request to the coordinator, and notes what its failure means for the attempt. */
  private async asking<T>(request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      if (isInterruption(error)) this.spoiled = true;
      else if (!hasCode(error, "OUT_OF_SPACE", "INVALID_ARGUMENT")) this.failure ??= error;
      throw this.spoiled ? new Spoiled() : error;
    }
  }

  private lookAt(object: ObjectId): Seen | undefined {
    const seen = this.seen.get(object);
    if (seen) return seen;
    if (this.log.objects.get(object)?.created) {
      const entry = new Entry(object, 0);
      return { entry, asOf: 0 };
    }
    const { cache } = this;
    const entry = this.loading.has(object)
      ? undefined
      : (cache.get(object) ?? (cache.seq === cache.dumped ? cache.start(object) : undefined));
    return entry && this.see(entry);
  }

  private see(entry: Entry): Seen {
    const seen = { entry, asOf: entry.asOf };
    this.seen.set(entry.object, seen);
    return seen;
  }

  private load(object: ObjectId): Promise<Seen> {
    this.assertRunning();
    let loading = this.loading.get(object);
    if (!loading) {
      // Kept out of the cache until it is current, or other attempts would work on it in vain.
      const entry = new Entry(object, this.cache.dumped);
      this.loading.set(object, (loading = this.refresh(entry).then(() => this.see(this.cache.adopt(entry)))));
    }
    return loading;
  }

  private async refresh(entry: Entry): Promise<void> {
    const { object, asOf } = entry;
    const { cache } = this;
    cache.refresh(
      await this.asking(this.around.membership.call("refresh", { object, asOf }, cache)),
      undefined,
      entry,
    );
  }

  private current(seen: Seen): Seen {
    if (seen.entry.changedAt > seen.asOf && this.guard === undefined) this.spoiled = true;
    this.assertRunning();
    return seen;
  }

  private dirtySource(entry: Entry): AskDirty | undefined {
    if (this.cache.isComplete(entry)) return undefined;
    return async (ranges) =>
      (await this.asking(this.around.membership.call("read", { ranges }, this.cache))).bytes;
  }

  private take(size: number, kind: SpaceKind): number | Promise<number> {
    const taking = this.pool.take(size, kind);
    return typeof taking === "number" ? taking : this.asking(taking);
  }

  private keep(address: number, length: number, from: SpaceKind): number {
    try {
      this.assertRunning();
    } catch (error) {
      this.pool.give(address, length, from);
      throw error;
    }
    this.log.add({ kind: Change.keep, object: 0, address, length, bytes: undefined, from });
    return address;
  }

  private async store(bytes: Uint8Array, ownerAt: (address: number) => ObjectId): Promise<number> {
    const inline = bytes.length <= INLINE_BYTES && this.log.weight < INLINE_SHARE;
    const address = await (inline ? this.allocate(bytes.length, "raw") : this.fill(bytes.length, [bytes]));
    if (inline) this.write(ownerAt(address), address, bytes);
    else this.stored(ownerAt(address), address, bytes.length);
    return address;
  }

  /** The space joins the log only afterwards, so that a rollback cannot hand it on while it is being written. */
  private async fill(
    size: number,
    pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  ): Promise<number> {
    this.assertWritable();
    const { io } = this.around;
    const address = await this.take(size, "raw");
    try {
      this.unsyncedSince ??= io.failures;
      let done = 0;
      for await (const bytes of pieces) {
        this.assertRunning();
        if (done + bytes.length <= size) await io.write([{ address: address + done, bytes }]);
        done += bytes.length;
      }
      if (done !== size) throw new H5CoordError("INTERNAL", `${done} bytes came in place of ${size}`);
    } catch (error) {
      this.pool.give(address, size, "raw");
      throw error;
    }
    return this.keep(address, size, "raw");
  }
}

export function listOf(named: ReadonlyMap<ObjectId, { asOf: number }>): ChangeWriter {
  const out = new ChangeWriter();
  for (const [object, { asOf }] of named) out.add(Change.read, object, asOf);
  return out;
}
