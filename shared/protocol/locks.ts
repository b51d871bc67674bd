// Named locks. A client numbers its requests; a request that is sent again keeps its number.
import * as z from "zod";
import { LIMITS } from "../limits.ts";
import { SERVICE_LIMITS } from "../service-limits.ts";
import { path } from "./files.ts";
import { type Calls, count, name, randomId } from "./session.ts";

const requests = z.array(count).max(LIMITS.pendingRequests + SERVICE_LIMITS.locksPerClient);
export const wanted = z.object({ name, mode: z.enum(["read", "write"]) });

export const lease = z.int().min(SERVICE_LIMITS.shortestLeaseMs).max(SERVICE_LIMITS.longestLeaseMs);
/** For the locks of a file: a member through which this connection has it open. */
const member = randomId.optional();

export const lockRequests = {
  "lock.acquire": z.object({
    request: count,
    locks: z.array(wanted).min(1).max(SERVICE_LIMITS.locksPerGroup),
    member,
    /** With `member`: the coordinator's own locks of those names are taken too, unless it is a guest that asks. */
    alsoPlain: z.boolean().default(false),
    leaseMs: lease,
    wait: z.boolean(),
    /** The next three serve deadlock detection. Whether it is held for one callback, as by `withLock`. */
    scoped: z.boolean().default(false),
    /** The scoped requests whose callbacks make this one. */
    within: requests.default([]),
    /** The highest token that the client had been given: unscoped locks up to it may wait for this request. */
    after: count.default(0),
  }),
  /** Releases a grant, or withdraws a request that waits. */
  "lock.release": z.object({ request: count, member }),
  /** With `only`, all other requests of the session end, durably. */
  "lock.renew": z.object({ requests, member, only: z.boolean().default(false) }),
  /** Answered when the holders have let go or their leases have ended, or with `now` at once. With `file`, its lock of that name too. */
  "lock.break": z.object({ name, file: path.optional(), now: z.boolean().default(false) }),
};

export type WantedLock = z.infer<typeof wanted>;

/** `busy`: it asked not to wait. `skipped`: its turn came while the client was silent, so it asks again. */
export type AcquireReply =
  | { outcome: "granted"; token: number }
  | { outcome: "busy" | "skipped" | "withdrawn" };

export type LockCalls = Calls<
  typeof lockRequests,
  {
    "lock.acquire": AcquireReply;
    "lock.release": object;
    "lock.renew": { lost: number[] };
    "lock.break": { holders: string[] };
  }
>;

export interface LockHolderStatus {
  client: string;
  mode: WantedLock["mode"];
  token: number;
  /** Since the grant, or since the coordinator started. */
  heldMs: number;
  leaseLeftMs: number;
}

export interface LockWaiterStatus {
  client: string;
  mode: WantedLock["mode"];
  waitedMs: number;
}

export interface NamedLockStatus {
  name: string;
  holders: LockHolderStatus[];
  /** In order of arrival. */
  waiters: LockWaiterStatus[];
}

/** The field `locks` of the status. Counters run from the coordinator's start. */
export interface LocksStatus {
  /** The first thousand, those with waiters first. */
  locks: NamedLockStatus[];
  /** Groups, in all. */
  held: number;
  waiting: number;
  grants: number;
  expiries: number;
  deadlocks: number;
  journalBytes: number;
  /** Why the last write to the journal failed, until one succeeds. */
  fault?: string;
}
