// The object locks of one batch, from try to try.
//
// The first try takes no lock. A refusal brings the locks on all that was used, so the second try succeeds unless it
// uses more. Locks are only ever asked for as one group while none is held, so they cannot deadlock.
import { isInterruption } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Change } from "../../shared/protocol/changes.ts";
import type { Refused } from "../../shared/protocol/files.ts";
import type { ObjectId } from "../../shared/transactions/transaction.ts";
import type { Cache, ReadSet } from "./cache.ts";
import type { Membership } from "./membership.ts";
import { listOf } from "./read-set.ts";

const FIRST_LEASE_MS = 500;

/** The objects that a queue's last batch used while others waited for them. */
export interface Contention {
  readonly read: ObjectId[];
  readonly written: ObjectId[];
}

export interface LockDependencies {
  readonly membership: Membership;
  nextTicket(): number;
}

export class BatchLocks {
  /** The ticket of the locks that are held. */
  ticket?: number;
  /** A lock that has been asked for. */
  private awaited?: number;
  private leaseMs = FIRST_LEASE_MS;
  private readonly dependencies: LockDependencies;
  private readonly caller: { readonly givenUp: boolean };

  constructor(dependencies: LockDependencies, caller: { readonly givenUp: boolean }) {
    this.dependencies = dependencies;
    this.caller = caller;
  }

  private get longerLeaseMs(): number {
    return Math.min(2 * this.leaseMs, LIMITS.leaseMs);
  }

  /** The locks that a request asks for in case it is refused. */
  onRefusal(): { ticket: number; leaseMs: number } {
    // If the lock that it holds now turns out to have run out, the next must be longer already.
    const leaseMs = this.ticket === undefined ? this.leaseMs : this.longerLeaseMs;
    return { ticket: (this.awaited = this.dependencies.nextTicket()), leaseMs };
  }

  /** An accepted request has released the locks. */
  accepted(): void {
    this.ticket = this.awaited = undefined;
  }

  refused(reply: Refused): void {
    if (reply.expired) this.leaseMs = this.longerLeaseMs;
    this.ticket = reply.granted ? this.awaited : undefined;
    this.awaited = undefined;
  }

  async lockFirst({ read, written }: Contention): Promise<void> {
    const cache = this.dependencies.membership.current?.cache;
    if (!cache) return;
    const named = new Map<ObjectId, { asOf: number }>();
    for (const object of read) {
      const entry = cache.get(object);
      if (entry) named.set(object, { asOf: entry.asOf });
    }
    await this.lock(cache, named, written);
  }

  async lock(cache: Cache, named: ReadSet, written: readonly ObjectId[]): Promise<void> {
    const list = listOf(named);
    for (const object of written) list.add(Change.touch, object);
    if (list.length === 0 || this.caller.givenUp) return;
    // We held the lock and were overtaken all the same, so the lease may have been too short.
    if (this.ticket !== undefined) this.leaseMs = this.longerLeaseMs;
    const ticket = (this.awaited = this.dependencies.nextTicket());
    try {
      const fields = {
        ticket,
        replaces: this.ticket,
        leaseMs: this.leaseMs,
        wait: true,
        bytes: list.finish(),
      };
      const reply = await this.dependencies.membership.call("lock", fields, cache);
      cache.refresh(reply, named);
      this.ticket = reply.granted ? ticket : undefined;
      this.awaited = undefined;
    } catch (error) {
      if (!isInterruption(error)) throw error;
    }
  }

  unlock(): void {
    for (const ticket of [this.ticket, this.awaited])
      if (ticket !== undefined) this.dependencies.membership.unlock(ticket);
    this.ticket = this.awaited = undefined;
  }
}
