// One try at a transaction in a client: it reads through the client's cache.
import { hasCode, isInterruption } from "../../shared/errors.ts";
import { ChangeWriter } from "../../shared/protocol/changes.ts";
import type { RangeMap } from "../../shared/range-map.ts";
import { checkRange } from "../../shared/storage/requests.ts";
import type { ReadRequest } from "../../shared/storage/storage.ts";
import { BufferedTransaction, Stale } from "../../shared/transactions/buffered-transaction.ts";
import type { DataIo } from "../../shared/transactions/data-io.ts";
import {
  type AskDirty,
  askInGroups,
  cutShort,
  fillsRequest,
  paste,
  readThrough,
} from "../../shared/transactions/object-reads.ts";
import type { CommitPosition, ObjectId, SpaceKind } from "../../shared/transactions/transaction.ts";
import { type Cache, CacheEntry } from "./cache.ts";
import type { CoordinatedTransaction } from "./interface.ts";
import type { Membership } from "./membership.ts";
import { type Seen, SeenObjects } from "./read-set.ts";
import type { Session } from "./session.ts";

export interface AttemptDependencies {
  readonly membership: Membership;
  readonly io: DataIo;
  /** Validates the attempt so far, or throws. Absent where `narrow` does nothing. */
  readonly checkpoint?: (attempt: Attempt) => Promise<void>;
}

export class Attempt extends BufferedTransaction implements CoordinatedTransaction {
  readonly cache: Cache;
  sparse = false;
  /** Its commit's number, once that is sent, and whether dirty bytes lie over what it pinned. */
  sent?: { number: number; drain?: boolean };
  private readonly membership: Membership;
  private readonly checkpoint: AttemptDependencies["checkpoint"];
  private readonly seen: SeenObjects;

  constructor(
    { membership, io, checkpoint }: AttemptDependencies,
    { cache, reservation }: Session,
    writable: boolean,
  ) {
    super(io, reservation, writable);
    this.membership = membership;
    this.checkpoint = checkpoint;
    this.cache = cache;
    this.seen = new SeenObjects(cache);
  }

  async read(object: ObjectId, address: number, length: number): Promise<Buffer> {
    checkRange(address, length);
    const seen = this.lookAt(object) ?? (await this.load(object));
    const request = { address, into: Buffer.allocUnsafe(length) };
    if (fillsRequest(this.log.objects.get(object)?.written.bytes, request)) return request.into;
    const { entry } = this.current(seen);
    if (!fillsRequest(entry.bytes, request)) {
      await readThrough(this.io.storage, [request], {
        askDirty: this.dirtySource(entry),
        cached: entry.bytes,
      });
      this.current(seen);
      // Once narrowed, it no longer notices that the object has changed.
      if (this.guard === undefined) entry.bytes.fill(address, request.into);
      this.cache.weigh(entry);
    }
    paste(request, this.log.objects.get(object)?.written.bytes.within(address, length) ?? []);
    return request.into;
  }

  async readData(object: ObjectId, requests: readonly ReadRequest[]): Promise<void> {
    const { entry } = this.current(this.lookAt(object) ?? (await this.load(object)));
    const own = this.log.objects.get(object)?.written;
    const layers = { askDirty: this.dirtySource(entry), cached: entry.bytes, own };
    const short = await readThrough(this.io.storage, requests, layers);
    if (short && !this.sparse) throw cutShort(this.io.path, short);
  }

  async depend(object: ObjectId): Promise<void> {
    this.current(this.lookAt(object) ?? (await this.load(object)));
  }

  async liveness(object: ObjectId, since: CommitPosition): Promise<"live" | "retired" | "unknown"> {
    const own = this.ownLiveness(object, since, this.cache.openPeriod);
    if (own) return own;
    const seen = this.lookAt(object) ?? (await this.load(object));
    const { entry } = seen;
    if (since.seq <= entry.watchedFrom && since.seq > this.cache.forgotten) await this.refresh(entry);
    this.current(seen);
    if (entry.retiredAt >= since.seq) return "retired";
    return since.seq > entry.watchedFrom ? "live" : "unknown";
  }

  async narrow(guard: ObjectId): Promise<void> {
    if (!this.checkpoint || this.guard !== undefined) return;
    await this.depend(guard);
    await this.checkpoint(this);
    this.guard = guard;
  }

  /** The versions that must still hold. Makes the attempt stale if one is known not to. */
  readSet(): Map<ObjectId, { asOf: number }> {
    if (this.seen.overtaken().some((object) => this.guard === undefined || object === this.guard))
      this.stale = true;
    return this.seen.versions(this.guard);
  }

  /** The objects that it wants to change, or was overtaken on. */
  wanted(): ObjectId[] {
    const changed = this.log.changedObjects();
    return this.writable ? changed.concat(this.seen.overtaken()) : changed;
  }

  /** Adds its changes, less those that change nothing. */
  encode(out: ChangeWriter): void {
    this.log.encode(out, (object) => (this.sparse ? undefined : this.seen.get(object)?.entry.bytes));
  }

  protected cachedBytes(object: ObjectId): RangeMap | undefined {
    return (this.seen.get(object)?.entry ?? this.cache.get(object))?.bytes;
  }

  protected override take(size: number, kind: SpaceKind): number | Promise<number> {
    const taking = super.take(size, kind);
    return typeof taking === "number" ? taking : this.asking(taking);
  }

  /** A concentrator may have ended under the write. The next try then takes other space. */
  protected override async writeFresh(address: number, bytes: Uint8Array): Promise<void> {
    try {
      await super.writeFresh(address, bytes);
    } catch (error) {
      if (!isInterruption(error)) throw error;
      this.stale = true;
      throw new Stale();
    }
  }

  /** Passes on the result of a request to the coordinator, and notes what its failure means for the attempt. */
  private async asking<T>(request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      if (isInterruption(error)) this.stale = true;
      else if (!hasCode(error, "OUT_OF_SPACE", "INVALID_ARGUMENT")) this.failure ??= error;
      throw this.stale ? new Stale() : error;
    }
  }

  private lookAt(object: ObjectId): Seen | undefined {
    const seen = this.seen.get(object);
    if (seen) return seen;
    if (this.log.objects.get(object)?.created) {
      const entry = new CacheEntry(object, 0);
      return { entry, asOf: 0 };
    }
    return this.seen.fromCache(object);
  }

  private load(object: ObjectId): Promise<Seen> {
    this.assertRunning();
    return this.seen.load(object, (entry) => this.refresh(entry));
  }

  private async refresh(entry: CacheEntry): Promise<void> {
    const { object, asOf } = entry;
    const { cache } = this;
    cache.refresh(
      await this.asking(this.membership.call("refresh", { object, asOf }, cache)),
      undefined,
      entry,
    );
  }

  private current(seen: Seen): Seen {
    if (seen.entry.changedAt > seen.asOf && this.guard === undefined) this.stale = true;
    this.assertRunning();
    return seen;
  }

  private dirtySource(entry: CacheEntry): AskDirty | undefined {
    if (this.cache.isComplete(entry)) return undefined;
    return askInGroups(
      async (ranges) => (await this.asking(this.membership.call("read", { ranges }, this.cache))).bytes,
    );
  }
}
