// One try at a transaction in the engine. It reads the loaded file's own state: dirty bytes over the file.
import type { Clock } from "../../shared/environment.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import type { Overlay } from "../../shared/overlay.ts";
import { Change } from "../../shared/protocol/changes.ts";
import type { ByteRange, RangeMap } from "../../shared/range-map.ts";
import { checkRange } from "../../shared/storage/requests.ts";
import type { ReadRequest } from "../../shared/storage/storage.ts";
import { BufferedTransaction } from "../../shared/transactions/buffered-transaction.ts";
import type { DataIo } from "../../shared/transactions/data-io.ts";
import { cutShort, fillsRequest, paste, readThrough } from "../../shared/transactions/object-reads.ts";
import type { Reservation } from "../../shared/transactions/reservation.ts";
import type { CommitPosition, ObjectId } from "../../shared/transactions/transaction.ts";
import type { LockMode } from "../core/lock-table.ts";
import type { LoadedFile } from "../files/loaded-file.ts";
import type { Ticket } from "../files/object-locks.ts";
import type { CachedObject, ObjectCache } from "./object-cache.ts";

/** How long an operation may keep the coordinator from others. The count makes it repeatable in the simulator too. */
const TURN_MS = 10;
const STEPS_PER_TURN = 256;

export interface TransactionDependencies {
  readonly file: LoadedFile;
  readonly cache: ObjectCache;
  readonly io: DataIo;
  readonly reservation: Reservation;
  /** The locks that it holds, unless their lease has run out. */
  readonly ticket: () => Ticket | undefined;
  /** Lets the coordinator do other work. Fails if nobody waits for the transaction any more. */
  readonly pause: () => Promise<void>;
  readonly clock: Clock;
}

export class EngineTransaction extends BufferedTransaction {
  /** What it has read, and the last commit before it did. */
  readonly seen = new Map<ObjectId, { readonly cached: CachedObject; readonly asOf: number }>();
  mayNarrow = false;
  private readonly dependencies: TransactionDependencies;
  private readonly file: LoadedFile;
  private steps = 0;
  private pausing: Promise<void> | undefined;
  private turnEndsAt: number;

  constructor(dependencies: TransactionDependencies, writable: boolean) {
    super(dependencies.io, dependencies.reservation, writable);
    this.dependencies = dependencies;
    this.file = dependencies.file;
    this.turnEndsAt = dependencies.clock.now() + TURN_MS;
  }

  override giveWay(): Promise<void> | undefined {
    const { clock, pause } = this.dependencies;
    if (++this.steps < STEPS_PER_TURN && clock.now() < this.turnEndsAt) return undefined;
    return (this.pausing ??= pause().finally(() => {
      this.pausing = undefined;
      this.steps = 0;
      this.turnEndsAt = clock.now() + TURN_MS;
    }));
  }

  async read(object: ObjectId, address: number, length: number): Promise<Buffer> {
    checkRange(address, length);
    const pausing = this.giveWay();
    if (pausing) await pausing;
    const cached = this.depend(object);
    const request = { address, into: Buffer.allocUnsafe(length) };
    if (fillsRequest(this.log.objects.get(object)?.written.bytes, request)) return request.into;
    if (!fillsRequest(cached?.bytes, request)) {
      await readThrough(this.io.storage, [request], { askDirty: this.askDirty });
      this.depend(object);
      if (cached && this.guard === undefined) this.dependencies.cache.fill(cached, address, request.into);
    }
    const own = this.log.objects.get(object)?.written;
    if (own) paste(request, own.bytes.within(address, length));
    return request.into;
  }

  async readData(object: ObjectId, requests: readonly ReadRequest[]): Promise<void> {
    await this.giveWay();
    const short = await readThrough(this.io.storage, requests, {
      askDirty: this.askDirty,
      own: this.ownBytes(object),
    });
    if (short) throw cutShort(this.io.path, short);
  }

  /** For a client that reads the file itself: the bytes that it must lay over what it finds there, if that will do. */
  readonly undumped = (object: ObjectId, extents: readonly ExtentTuple[]): ByteRange[] | undefined => {
    const own = this.ownBytes(object);
    const over = this.askDirty(extents);
    if (own) over.cover(own, extents);
    return over.redirects.size > 0 ? undefined : over.bytes.toArray();
  };

  async liveness(object: ObjectId, since: CommitPosition): Promise<"live" | "retired" | "unknown"> {
    const { facts, retired, forgotten } = this.file.state;
    const own = this.ownLiveness(object, since, facts.life);
    if (own) return own;
    this.depend(object);
    if ((retired.get(object) ?? -1) >= since.seq) return "retired";
    return since.seq > forgotten ? "live" : "unknown";
  }

  async narrow(guard: ObjectId): Promise<void> {
    if (!this.mayNarrow || this.guard !== undefined) return;
    this.depend(guard);
    this.stale ||= this.conflicts();
    this.assertRunning();
    this.guard = guard;
  }

  /** Space that the member of the commit's receipt number `receipt` has reserved and filled becomes the object's. */
  adopt(receipt: number, object: ObjectId, address: number, size: number): void {
    this.note(Change.claim, receipt, address, size);
    this.stored(object, address, size);
  }

  /** Whether what it read has changed, or another has locked what it changes. */
  conflicts(): boolean {
    const { file, guard } = this;
    const ticket = this.dependencies.ticket();
    for (const [object, { asOf }] of this.seen)
      if ((guard === undefined || object === guard) && file.isStale(object, asOf, ticket)) return true;
    for (const object of this.log.objects.keys()) if (file.locks.isHeldByOther(object, ticket)) return true;
    return false;
  }

  /** The locks under which it would have passed. */
  wants(): Map<ObjectId, LockMode> {
    const wants = new Map<ObjectId, LockMode>();
    for (const [object, { asOf }] of this.seen)
      wants.set(object, this.writable && this.file.isStale(object, asOf) ? "write" : "read");
    for (const object of this.log.changedObjects()) wants.set(object, "write");
    return wants;
  }

  protected cachedBytes(object: ObjectId): RangeMap | undefined {
    return this.seen.get(object)?.cached.bytes;
  }

  private readonly askDirty = (extents: readonly ExtentTuple[]): Overlay => this.file.state.dirtyIn(extents);

  private ownBytes(object: ObjectId): Overlay | undefined {
    this.depend(object);
    return this.log.objects.get(object)?.written;
  }

  /** Undefined for an object that it has created. */
  private depend(object: ObjectId): CachedObject | undefined {
    const { file, dependencies } = this;
    let seen = this.seen.get(object);
    if (seen && this.guard === undefined && file.isStale(object, seen.asOf, dependencies.ticket()))
      this.stale = true;
    this.assertRunning();
    if (!seen && !this.log.objects.get(object)?.created)
      this.seen.set(object, (seen = { cached: dependencies.cache.current(object), asOf: file.state.seq }));
    return seen?.cached;
  }
}
