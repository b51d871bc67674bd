// Operations that share a commit, run again until it is accepted.
import { H5CoordError, hasCode, isInterruption } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { ChangeWriter } from "../../shared/protocol/changes.ts";
import type { Accepted, Refused } from "../../shared/protocol/files.ts";
import { Stale } from "../../shared/transactions/buffered-transaction.ts";
import type { DataIo } from "../../shared/transactions/data-io.ts";
import { Attempt } from "./attempt.ts";
import { BatchLocks, type Contention, type LockDependencies } from "./batch-locks.ts";
import type { Cache, ReadSet } from "./cache.ts";
import type { Job } from "./job.ts";
import { listOf } from "./read-set.ts";
import { type CommitReply, sendCommit } from "./send-commit.ts";
import type { Session } from "./session.ts";

const MAX_JOBS = 1024;
/** No further job joins a batch that has this many bytes. */
const FULL_BYTES = 2 ** 20;
const MAX_OBJECTS_FORESEEN = 64;

export interface BatchDependencies extends LockDependencies {
  readonly io: DataIo;
}

/** Whether a shared commit that failed so was not applied, and its parts are worth a try each. */
function mayBeOnesFault(error: unknown): boolean {
  return hasCode(error, "INVALID_EXTENT", "LIMIT_EXCEEDED", "CLOSED");
}

export class Batch {
  /** Set if the next batch of the queue should lock first. */
  contention?: Contention;
  /** Set if it has waited for a coordinator in vain. */
  unreachable?: unknown;
  private readonly dependencies: BatchDependencies;
  private readonly jobs: Job[];
  private readonly writable: boolean;
  /** Gives a further job that may join. */
  private readonly more?: () => Job | undefined;
  private readonly locks: BatchLocks;
  private refusals = 0;
  private mayNarrow = true;
  /** One for each coordinator that it has been tried on. */
  private readonly caches = new Set<Cache>();
  private lastSession?: Session;

  constructor(dependencies: BatchDependencies, jobs: Job[], writable: boolean, more?: () => Job | undefined) {
    this.dependencies = dependencies;
    this.jobs = jobs;
    this.writable = writable;
    this.more = more;
    this.locks = new BatchLocks(dependencies, jobs[0]);
  }

  /** Settles every job, and never fails itself. */
  async run(foreseen?: Contention): Promise<void> {
    const { jobs } = this;
    try {
      if (foreseen) await this.locks.lockFirst(foreseen);
      while (!jobs[0].givenUp && !(await this.tryOnce()));
      this.locks.unlock();
    } catch (error) {
      this.locks.unlock();
      if (hasCode(error, "UNREACHABLE")) this.unreachable = error;
      for (const job of jobs) {
        if (mayBeOnesFault(error) && jobs.length > 1)
          await new Batch(this.dependencies, [job], this.writable).run();
        else job.fail(error);
      }
    }
  }

  private async tryOnce(): Promise<boolean> {
    const { membership, io } = this.dependencies;
    const [first] = this.jobs;
    const checkpoint =
      !this.writable && this.mayNarrow ? (attempt: Attempt) => this.checkpoint(attempt) : undefined;
    const session: Session = membership.current ?? (await membership.join(() => !first.givenUp));
    if (first.givenUp) return true;
    // A reader's cache also changes whenever the file's writers come and go.
    if (membership.writable && this.caches.add(session.cache).size > LIMITS.coordinatorsPerCall) {
      // A full disk that fails others' commits also makes the coordinator load the file again.
      const cause = this.lastSession?.fault ?? membership.keepsEnding();
      for (const job of this.jobs) job.fail(cause);
      return true;
    }
    this.lastSession = session;
    const attempt = new Attempt({ membership, io, checkpoint }, session, this.writable);
    first.onGiveUp = () => {
      attempt.stop();
      this.locks.unlock();
    };
    try {
      await this.operate(attempt);
      if (attempt.failure !== undefined) throw attempt.failure;
      await attempt.syncData();
      if (first.givenUp) return true;
      if (await this.settle(attempt)) {
        for (const callback of attempt.log.callbacks) callback();
        for (const job of this.jobs) job.finish();
        return true;
      }
      if (attempt.guard !== undefined) this.mayNarrow = false;
      return false;
    } finally {
      attempt.log.rollBack();
    }
  }

  private async operate(attempt: Attempt): Promise<void> {
    const { jobs } = this;
    const { log } = attempt;
    for (let at = 0; at < jobs.length && !attempt.stale && attempt.failure === undefined; at++) {
      const job = jobs[at];
      const savepoint = log.savepoint();
      try {
        job.outcome = await job.operation(attempt);
        job.failed = false;
      } catch (error) {
        job.outcome = error;
        job.failed = true;
        // What a stale attempt wanted to change tells which locks it needs.
        if (!attempt.stale) log.rollBack(savepoint);
      }
      const hasRoom = at === jobs.length - 1 && at < MAX_JOBS && log.weight < FULL_BYTES;
      const next = hasRoom && attempt.failure === undefined ? this.more?.() : undefined;
      if (next) jobs.push(next);
    }
    attempt.stop();
  }

  /** Gives whether the attempt stands. If not, the cache and the locks are ready for the next. */
  private async settle(attempt: Attempt): Promise<boolean> {
    const named = attempt.readSet();
    const list = listOf(named);
    if (attempt.stale) {
      if (this.writable || this.refusals++ > 0) await this.locks.lock(attempt.cache, named, attempt.wanted());
      return false;
    }
    const readBytes = list.length;
    attempt.encode(list);
    const changes = list.length > readBytes;
    const reply = await (changes ? this.commit(attempt, list) : this.validate(attempt, list));
    if (reply.status !== "accepted") {
      if (reply.status === "refused") await this.refused(attempt, named, reply);
      return false;
    }
    if (changes) attempt.cache.committed(list.finish().subarray(readBytes), named, reply.at);
    else attempt.cache.advance(named, reply.at);
    attempt.position.life = attempt.cache.openPeriod;
    attempt.position.seq = changes ? reply.at : reply.at + 1;
    if (reply.contended && changes && named.size <= MAX_OBJECTS_FORESEEN) {
      const written = [...attempt.log.objects]
        .filter(([object]) => named.has(object))
        .map(([object]) => object);
      this.contention = { read: [...named.keys()], written };
    }
    return true;
  }

  /** A caller who may give up must not be left in doubt while the answer only waits for locks. */
  private get retry(): { ticket: number; leaseMs: number } | undefined {
    if (!this.writable && this.refusals === 0) return undefined;
    if (this.jobs[0].cancellable) return undefined;
    return this.locks.onRefusal();
  }

  private async commit(attempt: Attempt, list: ChangeWriter): Promise<CommitReply> {
    const { membership } = this.dependencies;
    const { cache, reservation, log } = attempt;
    if (list.length > LIMITS.commitBytes) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `One transaction may change ${LIMITS.commitBytes} bytes of metadata, and this one changes ${list.length}. Split it up.`,
      );
    }
    const ahead = reservation.order();
    const number = membership.nextNumber();
    const fields = {
      run: cache.epochId,
      ticket: this.locks.ticket,
      retry: this.retry,
      ahead,
      bytes: list.finish(),
    };
    let accepted: Accepted | undefined;
    this.jobs[0].inDoubt = true;
    try {
      const reply = await sendCommit(membership, number, fields, reservation);
      if (reply.status !== "accepted") return reply;
      accepted = reply;
      this.locks.accepted();
      attempt.sent = { number, drain: reply.drain };
      log.spend();
      // The answer to a resend may be from a later epoch.
      if (membership.current?.cache === cache) cache.learn(reply);
      return reply;
    } catch (error) {
      if (hasCode(error, "OUTCOME_UNKNOWN")) {
        attempt.sent = { number };
        log.spend();
      }
      throw error;
    } finally {
      this.jobs[0].inDoubt = attempt.sent !== undefined;
      ahead?.forEach((order, index) => reservation.receive(order, accepted?.ahead?.[index]));
    }
  }

  private async validate({ cache }: Attempt, list: ChangeWriter): Promise<CommitReply> {
    try {
      const fields = {
        run: cache.epochId,
        ticket: this.locks.ticket,
        retry: this.retry,
        bytes: list.finish(),
      };
      const reply = await this.dependencies.membership.call("validate", fields, cache);
      if (reply.status === "accepted") {
        this.locks.accepted();
        cache.learn(reply);
      }
      return reply;
    } catch (error) {
      if (isInterruption(error)) return { status: "outdated" };
      throw error;
    }
  }

  private async refused(attempt: Attempt, named: ReadSet, reply: Refused): Promise<void> {
    attempt.cache.refresh(reply, named);
    this.locks.refused(reply);
    const locks = this.writable || this.refusals > 0;
    this.refusals++;
    if (locks && this.jobs[0].cancellable)
      await this.locks.lock(attempt.cache, attempt.readSet(), attempt.wanted());
  }

  private async checkpoint(attempt: Attempt): Promise<void> {
    const named = attempt.readSet();
    const reply = attempt.stale ? undefined : await this.validate(attempt, listOf(named));
    if (reply?.status === "accepted") return attempt.cache.advance(named, reply.at);
    if (reply?.status === "refused") await this.refused(attempt, named, reply);
    attempt.stale = true;
    throw new Stale();
  }
}
