// One client's locks: asking for them, renewing them, and giving them back.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Cancel } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { checkOptions, checkSettings, checkWaitOptions } from "../../shared/options.ts";
import type { LockCalls, WantedLock } from "../../shared/protocol/locks.ts";
import type { SendRequest } from "../../shared/protocol/requester.ts";
import { DEFAULT_LEASE_MS, SERVICE_LIMITS } from "../../shared/service-limits.ts";
import { ignore, type WaitOptions } from "../../shared/wait.ts";
import { checkName, checkWhole, invalid } from "./arguments.ts";
import { Lease, type Moment, momentOf, msSince, namesText } from "./lease.ts";
import type { Lock, LockName, LockNames, LockOptions } from "./lock.ts";
import { AGAIN, closedError, type ServiceRequester } from "./requester.ts";

const RENEWALS_PER_LEASE = 8;
/** So that the holder of a long lease learns soon that an operator has broken its lock. */
const LONGEST_RENEWAL_MS = 1000;
const MAX_LATE_GRANTS = 16;

type Acquire = Required<Omit<LockCalls["lock.acquire"]["request"], "member" | "alsoPlain">>;

interface Granted {
  token: number;
  sentAt: Moment;
}

function checkLease(leaseMs: number): number {
  return checkWhole("leaseMs", leaseMs, SERVICE_LIMITS.shortestLeaseMs, SERVICE_LIMITS.longestLeaseMs);
}

function wanted(names: LockNames): WantedLock[] {
  const group = [names].flat() as LockName[];
  if (group.length === 0)
    throw new H5CoordError("INVALID_ARGUMENT", "A group of locks needs at least one name");
  if (group.length > SERVICE_LIMITS.locksPerGroup) {
    const message = `A group may have ${SERVICE_LIMITS.locksPerGroup} locks, not ${group.length}`;
    throw new H5CoordError("LIMIT_EXCEEDED", message);
  }
  return group.map((lock) => {
    const entry = typeof lock === "object" && lock !== null ? lock : { name: lock };
    checkSettings("a lock's entry", entry, { name: "any", mode: "any" });
    const { name, mode = "write" } = entry;
    if (mode !== "read" && mode !== "write") throw invalid("A lock's mode", '"read" or "write"', mode);
    return { name: checkName("A lock's name", name), mode };
  });
}

export class LockClient {
  private readonly requester: ServiceRequester;
  private readonly leaseMs: number;
  private readonly call: SendRequest<LockCalls>;
  private readonly callInBackground: SendRequest<LockCalls>;
  private readonly asking = new Set<number>();
  /** Lost, and still in use by the program. The coordinator keeps a broken lock until it is released or runs out. */
  private readonly unreleased = new Set<number>();
  private readonly leases = new Map<number, Lease>();
  /** The `withLock` requests whose callbacks the running code is in. */
  private readonly scope = new AsyncLocalStorage<readonly number[]>();
  private openScopes = 0;
  private lastRequest = 0;
  private highestToken = 0;
  private renewal?: { at: number; cancel: Cancel };

  constructor(requester: ServiceRequester, leaseMs = DEFAULT_LEASE_MS) {
    const { connection } = requester;
    this.requester = requester;
    this.leaseMs = checkLease(leaseMs);
    this.call = connection.calls<LockCalls>();
    this.callInBackground = connection.calls<LockCalls>(true);
    connection.on("connected", () => {
      if (this.used) requester.inBackground(() => this.renewAll(true));
    });
  }

  async lock(names: LockNames, options: LockOptions, wait: boolean): Promise<Lock | null> {
    const lease = await this.acquire(names, options, { wait, scoped: false });
    return lease ? this.handle(lease) : null;
  }

  async withLock<T>(names: LockNames, use: (lock: Lock) => T | Promise<T>, options: LockOptions): Promise<T> {
    if (typeof use !== "function") throw invalid("The second argument of withLock", "a function", use);
    const lease = (await this.acquire(names, options, { wait: true, scoped: true }))!;
    const lock = this.handle(lease);
    this.openScopes++;
    try {
      const result = await this.scope.run([...this.enclosing(), lease.request], use, lock);
      if (lock.signal.aborted && !(await lock.isHeld({ timeoutMs: lease.leaseMs }).catch(() => false))) {
        throw lock.signal.reason;
      }
      return result;
    } finally {
      // Tracking slows every promise of the process.
      if (--this.openScopes === 0) this.scope.disable();
      await lock.release();
    }
  }

  /** Aborts the signals of held locks, and tells the coordinator if it is there. */
  async close(): Promise<void> {
    this.renewal?.cancel();
    for (const lease of this.leases.values()) this.forget(lease, "was released, since its client was closed");
    if (this.used && this.requester.connection.connected)
      await this.call("lock.renew", { requests: [], only: true });
  }

  private get used(): boolean {
    return this.lastRequest > 0 && this.requester.connection.access === "write";
  }

  private enclosing(): number[] {
    return this.scope.getStore()?.filter((request) => this.leases.has(request)) ?? [];
  }

  private async acquire(
    names: LockNames,
    options: LockOptions,
    manner: Pick<Acquire, "wait" | "scoped">,
  ): Promise<Lease | undefined> {
    checkOptions("a lock", options, { leaseMs: "any", independent: "boolean" });
    const locks = wanted(names);
    const leaseMs = checkLease(options.leaseMs ?? this.leaseMs);
    const request = ++this.lastRequest;
    const [within, after] = options.independent ? [[], 0] : [this.enclosing(), this.highestToken];
    const fields = { request, locks, leaseMs, within, after, ...manner };
    const grant = { request, leaseMs, names: [...new Set(locks.map(({ name }) => name))] };
    this.asking.add(request);
    try {
      const answer = await this.ask(fields, `Waiting for the lock ${namesText(grant.names)}`, options);
      if (this.requester.closed) throw closedError();
      if (!answer) return undefined;
      const lease = new Lease(this.requester.clock, { ...grant, token: answer.token }, answer.sentAt);
      this.leases.set(request, lease);
      this.highestToken = Math.max(this.highestToken, lease.token);
      this.scheduleRenewal(leaseMs, msSince(this.requester.clock, answer.sentAt));
      return lease;
    } catch (error) {
      this.requester.inBackground(() => this.callInBackground("lock.release", { request }));
      throw error;
    } finally {
      this.asking.delete(request);
    }
  }

  /** Undefined when the locks are busy. */
  private ask(fields: Acquire, what: string, options: WaitOptions): Promise<Granted | undefined> {
    const { clock } = this.requester;
    let token = 0;
    let lateGrants = 0;
    return this.requester.persist<Granted | undefined>(what, options, async () => {
      const sentAt = momentOf(clock);
      const reply = await this.call("lock.acquire", fields);
      if (reply.outcome === "busy") return undefined;
      if (reply.outcome !== "granted") return AGAIN;
      const usedShare = msSince(clock, sentAt) / fields.leaseMs;
      if (usedShare < (reply.token === token ? 0.75 : 0.25)) return { token: reply.token, sentAt };
      if (++lateGrants === MAX_LATE_GRANTS) {
        const why = `each grant arrived with too little left of its lease of ${fields.leaseMs} ms`;
        throw new H5CoordError("LOCK_LOST", `${what} failed: ${why}. Give a longer leaseMs.`);
      }
      // We cannot tell when in a long wait the lease began. Asking again starts it afresh, at a known time.
      token = reply.token;
      return AGAIN;
    });
  }

  private handle(lease: Lease): Lock {
    let released: Promise<void> | undefined;
    const release = (): Promise<void> => (released ??= this.release(lease));
    return {
      names: lease.names,
      token: lease.token,
      get signal() {
        return lease.signal;
      },
      isHeld: (options = {}) => this.isHeld(lease, options),
      release,
      [Symbol.asyncDispose]: release,
    };
  }

  private async isHeld(lease: Lease, options: WaitOptions): Promise<boolean> {
    checkWaitOptions(options);
    if (lease.ended) return false;
    await this.requester.persist("Checking the lock", options, () => this.renew([lease], false, this.call));
    return !lease.ended;
  }

  private async release(lease: Lease): Promise<void> {
    const { request } = lease;
    if (this.unreleased.delete(request))
      this.requester.inBackground(() => this.callInBackground("lock.release", { request }));
    if (lease.ended) return;
    this.forget(lease);
    await this.requester.giveUp(Math.min(lease.leaseMs, DEFAULT_LEASE_MS), "lock.release", { request });
  }

  private forget(lease: Lease, why?: string): void {
    this.leases.delete(lease.request);
    lease.end(why);
  }

  private scheduleRenewal(leaseMs: number, usedMs = 0): void {
    const { clock, connection } = this.requester;
    const ms = Math.max(0, Math.min(leaseMs / RENEWALS_PER_LEASE, LONGEST_RENEWAL_MS) - usedMs);
    const at = clock.now() + ms;
    if (this.renewal && this.renewal.at <= at) return;
    this.renewal?.cancel();
    const renew = (): void => {
      this.renewal = undefined;
      if (this.leases.size === 0) return;
      this.scheduleRenewal(Math.min(...Array.from(this.leases.values(), (lease) => lease.leaseMs)));
      if (connection.connected) this.renewAll(false).catch(ignore);
    };
    this.renewal = { at, cancel: clock.after(ms, renew, true) };
  }

  private renewAll(only: boolean): Promise<void> {
    return this.renew([...this.leases.values()], only, this.callInBackground);
  }

  /** With `only`, the coordinator drops whatever we gave up while it could not be told. */
  private async renew(leases: Lease[], only: boolean, call: SendRequest<LockCalls>): Promise<void> {
    const sentAt = momentOf(this.requester.clock);
    const requests = [
      ...leases.map(({ request }) => request),
      ...(only ? [...this.asking, ...this.unreleased] : []),
    ];
    const lost = new Set((await call("lock.renew", { requests, only })).lost);
    for (const lease of leases) {
      if (!lost.has(lease.request)) lease.confirmed(sentAt);
      else if (!lease.ended) {
        this.unreleased.add(lease.request);
        this.forget(lease, `is lost: its lease of ${lease.leaseMs} ms ran out, or an operator broke it`);
      }
    }
  }
}
