// The transactions of one handle that has joined its file.
import { LRUCache } from "lru-cache";
import { H5CoordError, hasCode, isInterruption, messageOf, snapshotEnded } from "../../shared/errors.ts";
import { Change } from "../../shared/protocol/changes.ts";
import type { WriteRequest } from "../../shared/storage/storage.ts";
import type { DataIo } from "../../shared/transactions/data-io.ts";
import { type AskSnapshot, type Snapshot, takeSnapshot } from "../../shared/transactions/snapshot.ts";
import { INLINE_BYTES, stageAll, type StagedExtent } from "../../shared/transactions/staging.ts";
import type { ObjectId, Staged } from "../../shared/transactions/transaction.ts";
import { ignore, onGiveUp, type WaitOptions } from "../../shared/wait.ts";
import type { Attempt } from "./attempt.ts";
import { Batch, type BatchDependencies } from "./batch.ts";
import { type Contention } from "./batch-locks.ts";
import { CacheEntry } from "./cache.ts";
import type { UpdateOptions } from "./interface.ts";
import { Job } from "./job.ts";
import type { Membership } from "./membership.ts";

const CONTENDED_QUEUES = 256;

export type Work<T> = (attempt: Attempt) => Promise<T>;

/** Writes in place, and the ranges that they fall into. Both are in address order. */
export interface Overwrite {
  requests: WriteRequest[];
  ranges: { object: ObjectId; address: number; length: number }[];
}

export class Transactions implements BatchDependencies {
  readonly membership: Membership;
  readonly io: DataIo;
  private readonly queues = new Map<ObjectId, Job[]>();
  private readonly contended = new LRUCache<ObjectId, Contention>({ max: CONTENDED_QUEUES });
  private readonly prefetching = new Set<ObjectId>();
  private lastTicket = 0;

  constructor(membership: Membership, io: DataIo) {
    this.membership = membership;
    this.io = io;
  }

  nextTicket(): number {
    return ++this.lastTicket;
  }

  async view<T>(work: Work<T>, options?: WaitOptions): Promise<T> {
    const job = new Job(this.membership.env.clock, work, options);
    void new Batch(this, [job as Job], false).run();
    return job.done;
  }

  async update<T>(work: Work<T>, options?: UpdateOptions): Promise<T> {
    const job = new Job(this.membership.env.clock, work, options);
    const queue = options?.queue;
    const jobs = queue === undefined ? undefined : this.queues.get(queue);
    if (jobs && options?.uses !== undefined) this.prefetch(options.uses);
    if (jobs) jobs.push(job as Job);
    else
      void (queue === undefined
        ? new Batch(this, [job as Job], true).run()
        : this.runQueue(queue, [job as Job]));
    return job.done;
  }

  async stage<T>(pieces: readonly Uint8Array[], use: (staged: Staged[]) => Promise<T>): Promise<T> {
    const total = pieces.reduce((sum, { length }) => sum + length, 0);
    if (total <= INLINE_BYTES || pieces.some(({ length }) => length === 0))
      return use(pieces.map((bytes) => ({ bytes })));
    let staged: StagedExtent[] | undefined;
    while (!staged) {
      const { reservation } = this.membership.current ?? (await this.membership.join());
      try {
        staged = await stageAll(reservation, this.io, pieces);
      } catch (error) {
        if (!isInterruption(error)) throw error;
      }
    }
    try {
      return await use(staged);
    } finally {
      for (const extent of staged) extent.release();
    }
  }

  snapshot(): Promise<Snapshot> {
    const { membership } = this;
    const ask: AskSnapshot = async (type, fields) => {
      // One that is to end anyway is not worth the wait for a lost coordinator.
      if (type === "endSnapshot" && !membership.current) return {} as never;
      return membership.call(type, fields as never).catch((error: unknown) => {
        // Nobody has the file open any more, or another coordinator does.
        throw type === "readSnapshot" && hasCode(error, "CONNECTION_LOST", "OWNED_ELSEWHERE")
          ? snapshotEnded()
          : error;
      });
    };
    return takeSnapshot(membership.env, this.io.storage, ask);
  }

  /** Pins the ranges, writes, and tells the caches. Where dirty bytes lie over them, it redirects them instead. */
  overwrite(locate: Work<Overwrite>, options: WaitOptions = {}): Promise<void> {
    return new Promise((resolve, reject) => {
      const progress = { writing: false, givenUp: false };
      const stopWaiting = onGiveUp(this.membership.env.clock, options, "The call", (error) => {
        progress.givenUp = true;
        reject(progress.writing ? partlyWritten(error) : error);
      });
      this.pinAndWrite(locate, progress).finally(stopWaiting).then(resolve, reject);
    });
  }

  /** Hands back the space that was reserved ahead. */
  async giveBack(): Promise<void> {
    const { reservation } = await this.membership.join();
    const extents = reservation.empty();
    await this.update(async (attempt) => {
      if (attempt.reservation === reservation)
        for (const extent of extents) attempt.note(Change.giveBack, 0, ...extent);
    });
  }

  private async pinAndWrite(
    locate: Work<Overwrite>,
    progress: { writing: boolean; givenUp: boolean },
  ): Promise<void> {
    let last: { attempt: Attempt; found: Overwrite } | undefined;
    const unpin = (): Promise<void> =>
      this.update(async (attempt) => {
        if (!last?.attempt.sent) return;
        if (attempt.reservation === last.attempt.reservation)
          attempt.note(Change.unpin, 0, last.attempt.sent.number);
        else if (progress.writing) throw partlyWritten("The file was closed meanwhile");
        if (!progress.writing) return;
        for (const { object, address, length } of last.found.ranges)
          attempt.note(Change.stored, object, address, length);
      });
    try {
      await this.update(async (attempt) => {
        last = { attempt, found: await locate(attempt) };
        for (const { object, address, length } of last.found.ranges)
          attempt.note(Change.pin, object, address, length);
      });
      if (!last?.attempt.sent) return;
      if (!progress.givenUp) {
        const { failures } = this.io;
        const { found } = last;
        progress.writing = true;
        // A concentrator writes only to reserved space.
        if (last.attempt.sent.drain || this.membership.isRelayed)
          await this.update((attempt) => redirectAll(attempt, found));
        else {
          await this.io.write(found.requests);
          await this.io.sync(failures);
        }
      }
    } catch (error) {
      if (last?.attempt.sent) await unpin().catch(ignore);
      throw error;
    }
    await unpin();
  }

  /** Or a queue's operations on many objects would each wait for a round trip in turn. */
  private prefetch(object: ObjectId): void {
    const cache = this.membership.current?.cache;
    if (!cache || cache.seq === cache.dumped || cache.get(object) || this.prefetching.has(object)) return;
    const entry = new CacheEntry(object, cache.dumped);
    this.prefetching.add(object);
    this.membership
      .call("refresh", { object, asOf: entry.asOf }, cache)
      .then((reply) => {
        cache.refresh(reply, undefined, entry);
        cache.adopt(entry);
      })
      // The operation meets the same failure, and reports it.
      .catch(ignore)
      .finally(() => this.prefetching.delete(object));
  }

  private async runQueue(queue: ObjectId, jobs: Job[]): Promise<void> {
    this.queues.set(queue, jobs);
    for (let first = jobs.shift(); first; first = jobs.shift()) {
      // One that can be given up must not take others with it.
      const more = first.cancellable ? undefined : () => (jobs[0]?.cancellable ? undefined : jobs.shift());
      const batch = new Batch(this, [first], true, more);
      const last = jobs.at(-1);
      await batch.run(first.cancellable ? undefined : this.contended.get(queue));
      // Those that were queued when it began have waited as long as it has.
      if (batch.unreachable && last)
        for (const waiting of jobs.splice(0, jobs.indexOf(last) + 1)) waiting.fail(batch.unreachable);
      this.contended.set(queue, batch.contention);
    }
    this.queues.delete(queue);
  }
}

async function redirectAll(attempt: Attempt, { requests, ranges }: Overwrite): Promise<void> {
  const size = requests.reduce((sum, { bytes }) => sum + bytes.length, 0);
  // The last object comes last in the change list, and the source must be live until then.
  const owner = ranges[ranges.length - 1].object;
  const source = await attempt.putStream(
    ranges[0].object,
    size,
    requests.map(({ bytes }) => bytes),
  );
  let at = source;
  for (const { object, address, length } of ranges) {
    attempt.redirect(object, address, length, at);
    at += length;
  }
  attempt.free(owner, source, size);
}

function partlyWritten(cause: unknown): H5CoordError {
  return new H5CoordError(
    "OUTCOME_UNKNOWN",
    `${messageOf(cause)}, so some, all or none of the bytes were overwritten`,
    { cause },
  );
}
