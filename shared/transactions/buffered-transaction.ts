// The writing half of a transaction, which is the same in a client and in the engine: changes wait in a log until
// the commit, and large raw data goes to fresh space meanwhile.
import { H5CoordError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { Change, type ChangeKind } from "../protocol/changes.ts";
import type { RangeMap } from "../range-map.ts";
import { checkRange } from "../storage/requests.ts";
import type { ReadRequest } from "../storage/storage.ts";
import { ChangeLog } from "./change-log.ts";
import type { DataIo } from "./data-io.ts";
import type { Reservation } from "./reservation.ts";
import { INLINE_BYTES, StagedExtent } from "./staging.ts";
import type { CommitPosition, ObjectId, Operation, SpaceKind, Staged, Transaction } from "./transaction.ts";

/** Past this, even small raw data goes straight to the file. */
const INLINE_SHARE = LIMITS.commitBytes / 4;

type Pieces = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Ends an attempt that is known to be in vain. It never reaches a caller. */
export class Stale extends Error {
  constructor() {
    super(
      "What this attempt at a transaction has read is out of date. Let this error pass, and it runs again.",
    );
  }
}

export abstract class BufferedTransaction implements Transaction {
  readonly position = { life: "", seq: 0 };
  readonly reservation: Reservation;
  readonly log: ChangeLog;
  /** Whether it must run again, whatever came of it. */
  stale = false;
  /** A failure that has nothing to do with what was read. */
  failure?: unknown;
  /** The guard, once narrowed. */
  guard?: ObjectId;
  protected readonly io: DataIo;
  protected readonly writable: boolean;
  /** The count of failed syncs before its first write to the file. */
  private unsyncedSince?: number;
  private over = false;

  constructor(io: DataIo, reservation: Reservation, writable: boolean) {
    this.io = io;
    this.reservation = reservation;
    this.writable = writable;
    this.log = new ChangeLog(reservation);
  }

  abstract read(object: ObjectId, address: number, length: number): Promise<Buffer>;
  abstract readData(object: ObjectId, requests: readonly ReadRequest[]): Promise<void>;
  abstract liveness(object: ObjectId, since: CommitPosition): Promise<"live" | "retired" | "unknown">;
  abstract narrow(guard: ObjectId): Promise<void>;
  /** The object's committed bytes, as far as they are in memory. */
  protected abstract cachedBytes(object: ObjectId): RangeMap | undefined;

  get isFull(): boolean {
    return this.log.weight >= INLINE_SHARE;
  }

  giveWay(): Promise<void> | undefined {
    return undefined;
  }

  /** From now on its operation can do nothing more. */
  stop(): void {
    this.over = true;
  }

  /** Makes what it wrote to the file durable, which must come before its commit. Undefined if there is nothing. */
  syncData(): Promise<void> | undefined {
    const since = this.unsyncedSince;
    return since === undefined || this.stale || this.log.weight === 0 ? undefined : this.io.sync(since);
  }

  write(object: ObjectId, address: number, bytes: Uint8Array): void {
    this.assertWritable();
    checkRange(address, bytes.length);
    if (bytes.length > 0) this.log.write(object, address, bytes);
  }

  async allocate(size: number, kind: SpaceKind): Promise<number> {
    this.assertWritable();
    const taking = this.take(size, kind);
    return this.claim(typeof taking === "number" ? taking : await taking, size, kind);
  }

  put(object: ObjectId, data: Uint8Array | Staged): Promise<number> {
    if (data instanceof Uint8Array) return this.store(data, () => object);
    this.assertWritable();
    if (!(data instanceof StagedExtent && data.tryHold(this.reservation)))
      return this.store(data.bytes, () => object);
    const { address, bytes } = data;
    this.log.add(Change.claim, 0, address, bytes.length, data);
    this.stored(object, address, bytes.length);
    return Promise.resolve(address);
  }

  putObject(bytes: Uint8Array, origin = 0): Promise<number> {
    return this.store(bytes, (address) => {
      this.create(address - origin);
      return address - origin;
    });
  }

  async putStream(object: ObjectId, size: number, pieces: Pieces): Promise<number> {
    const address = await this.fill(size, pieces);
    this.stored(object, address, size);
    return address;
  }

  redirect(object: ObjectId, address: number, length: number, source: number): void {
    this.assertWritable();
    checkRange(address, length);
    if (length > 0) this.log.redirect(object, address, length, source);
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

  /** Any other entry of a change list. */
  note(kind: ChangeKind, object: ObjectId, address = 0, length = 0): void {
    this.assertWritable();
    this.log.add(kind, object, address, length);
  }

  onCommit(callback: () => void): void {
    this.log.callbacks.push(callback);
  }

  async nested<T>(operation: Operation<T>): Promise<T> {
    const savepoint = this.log.savepoint();
    try {
      return await operation(this);
    } catch (error) {
      // What a stale attempt wanted to change tells which locks it needs.
      if (!this.over && !this.stale) this.log.rollBack(savepoint);
      throw error;
    }
  }

  /** What its own changes say of an object that was at this id at `since`, if anything. */
  protected ownLiveness(
    object: ObjectId,
    since: CommitPosition,
    openPeriod: string,
  ): "live" | "retired" | "unknown" | undefined {
    const edits = this.log.objects.get(object);
    if (edits?.retired) return "retired";
    if (since === this.position) return "live";
    if (since.life !== openPeriod) return "unknown";
    // What it has made at that address cannot be the object that was there before.
    return edits?.created ? "retired" : undefined;
  }

  /** Bytes that were written to fresh space. A read that ran past the object's end may have cached older ones. */
  protected stored(object: ObjectId, address: number, size: number): void {
    this.note(Change.stored, object, address, size);
    this.cachedBytes(object)?.delete(address, size);
  }

  protected assertRunning(): void {
    if (this.stale) throw new Stale();
    // Or an operation that tries again would wait for a lost coordinator each time, and fail all the same.
    if (this.failure !== undefined) throw this.failure;
    if (this.over)
      throw new H5CoordError("IN_TRANSACTION", "The transaction is over. Await every call in its callback.");
  }

  protected take(size: number, kind: SpaceKind): number | Promise<number> {
    return this.reservation.take(size, kind);
  }

  protected writeFresh(address: number, bytes: Uint8Array): Promise<void> {
    return this.io.write([{ address, bytes }]);
  }

  private assertWritable(): void {
    this.assertRunning();
    if (!this.writable) throw new H5CoordError("READ_ONLY", `${this.io.path} is open for reading`);
  }

  private claim(address: number, length: number, from: SpaceKind): number {
    try {
      this.assertRunning();
    } catch (error) {
      this.reservation.give(address, length, from);
      throw error;
    }
    this.log.add(Change.claim, 0, address, length, from);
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
  private async fill(size: number, pieces: Pieces): Promise<number> {
    this.assertWritable();
    const { io } = this;
    const address = await this.take(size, "raw");
    try {
      this.unsyncedSince ??= io.failures;
      let done = 0;
      for await (const bytes of pieces) {
        this.assertRunning();
        if (done + bytes.length <= size) await this.writeFresh(address + done, bytes);
        done += bytes.length;
      }
      if (done !== size) throw new H5CoordError("INTERNAL", `${done} bytes came in place of ${size}`);
    } catch (error) {
      this.reservation.give(address, size, "raw");
      throw error;
    }
    return this.claim(address, size, "raw");
  }
}
