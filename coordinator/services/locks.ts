// Named locks with leases and fencing tokens.
//
// 1. A grant is answered once it is durable. Waiting requests are not journaled: their clients send them again.
// 2. The end of a grant is journaled before the next grant, or at the next tick, so it costs no sync of its own.
//    A crash in between revives a lock that nobody renews. That delays others by one short lease at most.
// 3. A lease never ends sooner than `leaseMs` after the grant, the last renewal or the coordinator's start.
// 4. A token is above all that the journal knows, all that were ever reserved, and the time of the start in
//    microseconds. Any one of the three keeps tokens growing when the other two fail.
import type { z } from "zod";
import { H5CoordError, invariant, messageOf } from "../../shared/errors.ts";
import { type AcquireReply, lockRequests, type LocksStatus } from "../../shared/protocol/locks.ts";
import { DEFAULT_LEASE_MS, SERVICE_LIMITS } from "../../shared/service-limits.ts";
import { deferred } from "../../shared/wait.ts";
import { type LockMode, LockTable } from "../core/lock-table.ts";
import type { Eviction, Party, Peer, Reply, Scope, Service, ServiceContext } from "../core/service.ts";
import type { FileService } from "../files/service.ts";
import { findDeadlock } from "./deadlock.ts";
import { FileLocks, isLoaded, nameInFile, recordEnd } from "./file-locks.ts";
import { Ledger } from "./ledger.ts";
import {
  type FileTie,
  type Grant,
  grantEntry,
  listLocks,
  type LockOwner,
  type LockRequest,
  type NamedLocks,
} from "./lock-request.ts";
import { checkLimit } from "./wording.ts";

/** A waiter that has missed two pings when its turn comes is passed over. */
const SILENT_WAITER_MS = 2500;
const DEADLOCK_CHECK_MS = 250;
/** Bounds the time of one check. Further cycles are found by the next. */
const DEADLOCKS_PER_CHECK = 32;
const TOKENS_PER_MS = 1000;
/** A clock that is set past the year 2180 must not take tokens out of the safe integers. */
const LATEST_START = 1.5 * 2 ** 52;
/** A second's worth, so that reservations do not carry tokens far ahead of the clock. */
const TOKENS_PER_RESERVATION = 1_000_000;

type LockEntry = Grant | { type: "end"; token: number } | { type: "tokens"; last: number };
type LockFields<Type extends keyof typeof lockRequests> = z.output<(typeof lockRequests)[Type]>;

export class LockService implements Service {
  readonly name = "locks";
  readonly handlers: Service["handlers"];
  readonly servesWhileDraining = ["lock.renew", "lock.release"];
  readonly servesGuests = Object.keys(lockRequests);
  private readonly context: ServiceContext;
  private readonly fileLocks: FileLocks;
  private readonly ledger: Ledger<LockEntry>;
  private readonly table: NamedLocks = new LockTable();
  private readonly owners = new Map<string, LockOwner>();
  private readonly counters = { grants: 0, expiries: 0, deadlocks: 0 };
  /** Tokens of grants that have ended, which the journal has yet to learn. */
  private ended: number[] = [];
  private lastToken = 0;
  private lastReserved = 0;
  private lockCount = 0;
  private sinceCheckMs = 0;
  private restored = false;

  constructor(context: ServiceContext, files: FileService) {
    this.context = context;
    this.fileLocks = new FileLocks(files, context.fileMarks, {
      table: this.table,
      end: (requests) => this.end(requests),
      passToken: (token) => this.passToken(token),
      revive: (grant, file) => this.revive(grant, file),
      startLease: (request) => this.startLease(request),
    });
    this.passToken(0);
    const ledger = (this.ledger = new Ledger(context, this.name, {
      restore: (entries) => this.restore(entries),
      snapshot: () => [
        { type: "tokens", last: this.lastToken },
        ...[...this.table.held].filter(({ file }) => !file?.isInherited).map(grantEntry),
      ],
    }));
    this.handlers = {
      "lock.acquire": ledger.handler(lockRequests["lock.acquire"], "write", this.acquire.bind(this)),
      "lock.release": ledger.handler(lockRequests["lock.release"], "write", this.release.bind(this)),
      "lock.renew": ledger.handler(lockRequests["lock.renew"], "write", this.renew.bind(this)),
      "lock.break": ledger.handler(lockRequests["lock.break"], "write", this.breakLock.bind(this)),
    };
  }

  start(): Promise<void> {
    return this.ledger.start();
  }

  disconnected(peer: Peer): void {
    const owner = this.owners.get(peer.session);
    if (owner && this.ledger.ready) this.checkAbsent(owner);
  }

  tick(elapsedMs: number): void {
    this.ledger.tick(elapsedMs);
    if (this.ledger.ready) this.fileLocks.adoptAll();
    else if (this.fileLocks.hasGrants()) this.ledger.prepare();
    if (!this.ledger.ready) return;
    // A socket closes a moment before its process can be proven dead.
    for (const owner of this.owners.values()) if (!owner.peer?.connected) this.checkAbsent(owner);
    for (const request of this.table.queued) request.ageMs += elapsedMs;
    this.expireLeases(elapsedMs);
    if ((this.sinceCheckMs += elapsedMs) >= DEADLOCK_CHECK_MS) this.breakDeadlocks();
    if (this.ledger.rested) this.journalEnded();
  }

  status(): LocksStatus {
    const { held, queued } = this.table;
    const locks = listLocks(this.table);
    return { locks, held: held.size, waiting: queued.size, ...this.counters, ...this.ledger.status() };
  }

  statusFor({ path }: Scope): unknown {
    return this.fileLocks.status(path);
  }

  parties(scope?: Scope): Party[] {
    return scope ? this.heldIn(scope).map(({ owner }) => owner) : [...this.owners.values()];
  }

  async evict({ isOf, now, scope }: Eviction): Promise<{ locks: string[] }> {
    const grants = this.heldIn(scope).filter(({ owner }) => isOf(owner));
    if (grants.length > 0) await this.takeAway(grants, now);
    return { locks: grants.flatMap(({ wants }) => [...wants.keys()]) };
  }

  idle(): boolean {
    return this.owners.size === 0 && this.ledger.idle;
  }

  stop(): Promise<void> {
    if (this.ledger.ready) this.journalEnded();
    return this.ledger.stop();
  }

  private acquire(peer: Peer, fields: LockFields<"lock.acquire">, given: Reply<AcquireReply>): void {
    const { leaseMs, scoped, within, after } = fields;
    const [place, reply] = this.fileLocks.enter(peer, fields.member, given);
    const known = this.ownerOf(peer)?.requests.get(fields.request);
    if (known?.broken) throw new H5CoordError("LOCK_LOST", "The lock was broken as it was granted");
    if (known?.token) return this.answerGrant(known, reply);
    if (known) this.end([known]);

    const wants = new Map<string, LockMode>();
    const want = (name: string, mode: LockMode): void => {
      if (wants.get(name) !== "write") wants.set(name, mode);
    };
    const file = place && { path: place.owned.path, place };
    for (const { name, mode } of fields.locks) {
      if (!file || (fields.alsoPlain && !peer.scope)) want(name, mode);
      if (file) want(nameInFile(file.path, name), mode);
    }
    const request = this.newRequest(peer, { number: fields.request, wants, leaseMs, scoped, file });
    request.owner.peer = peer;
    if (!fields.wait && !this.table.canGrant(request)) return this.ledger.answer(reply, { outcome: "busy" });
    const { locks, locksPerClient, waitersPerLock } = SERVICE_LIMITS;
    checkLimit(request.owner.lockCount + wants.size, locksPerClient, "A client may hold or wait for # locks");
    checkLimit(this.lockCount + wants.size, locks, "All clients together may hold or wait for # locks");
    for (const name of wants.keys()) {
      checkLimit(this.table.waiterCount(name) + 1, waitersPerLock, "The queue of a lock may have # requests");
    }
    request.waiting = { reply, within, after };
    if (this.enter(request)) this.grant(request);
  }

  private release(peer: Peer, fields: LockFields<"lock.release">, reply: Reply<object>): void {
    // An owner that has let go of the file sends the client on, to release it at the next one.
    this.fileLocks.placeOf(peer, fields.member);
    const request = this.ownerOf(peer)?.requests.get(fields.request);
    if (request) this.end([request]);
    if (request && request.leaseMs <= DEFAULT_LEASE_MS) return reply.ok({});
    this.journalEnded();
    this.ledger.answer(reply, {});
  }

  private renew(
    peer: Peer,
    { requests, only, member }: LockFields<"lock.renew">,
    given: Reply<{ lost: number[] }>,
  ): void {
    const [, reply] = this.fileLocks.enter(peer, member, given);
    const mine = this.ownerOf(peer)?.requests ?? new Map<number, LockRequest>();
    if (only) {
      const kept = new Set(requests);
      this.end([...mine.values()].filter(({ number }) => !kept.has(number)));
      this.journalEnded();
    }
    const lost: number[] = [];
    for (const number of requests) {
      const request = mine.get(number);
      if (request?.token && !request.broken) this.startLease(request);
      else lost.push(number);
    }
    this.ledger.answer(reply, { lost }, () => true);
  }

  private breakLock(
    peer: Peer,
    { name, file, now }: LockFields<"lock.break">,
    reply: Reply<{ holders: string[] }>,
  ): void {
    const path = peer.scope?.path ?? file;
    const names = [name, ...(path === undefined ? [] : [nameInFile(path, name)])];
    const grants = this.heldIn(peer.scope).filter(({ wants }) => names.some((each) => wants.has(each)));
    if (grants.length === 0)
      throw new H5CoordError("NOT_FOUND", `Nobody holds the lock ${JSON.stringify(name)}`);
    const holders = grants.map(({ owner }) => owner.name);
    this.context.log.warn({ lock: name, holders, by: peer.name }, "lock broken");
    this.takeAway(grants, now).then(() => reply.ok({ holders }), reply.fail);
  }

  /** A holder trusts its lease, so unless `now`, the lock passes on only once it has let go or that has run out. */
  private async takeAway(grants: LockRequest[], now: boolean): Promise<void> {
    const ends = grants.map((grant) => (grant.broken ??= deferred()).promise);
    if (now && this.ledger.ready) this.end(grants);
    await Promise.all(ends);
    if (!this.ledger.ready) throw this.ledger.unavailable();
    this.journalEnded();
    await new Promise<void>((ok, fail) => this.ledger.answer({ ok, fail }, undefined));
  }

  /** Later tokens are above that one, and above the time now. */
  private passToken(token: number): void {
    const now = Math.floor(this.context.env.clock.wall()) * TOKENS_PER_MS;
    this.lastToken = Math.max(this.lastToken, Math.min(Math.max(Math.floor(token) || 0, now), LATEST_START));
  }

  /** A guest's scope has only its file's. */
  private heldIn(scope: Scope | undefined): LockRequest[] {
    return [...this.table.held].filter(({ file }) => !scope || file?.path === scope.path);
  }

  private ownerOf(peer: Peer): LockOwner | undefined {
    const owner = this.owners.get(peer.session);
    if (owner) owner.peer = peer;
    return owner;
  }

  private newRequest(
    { session, name, process }: Pick<Peer, "session" | "name" | "process">,
    fields: Pick<LockRequest, "number" | "wants" | "leaseMs" | "scoped" | "file">,
  ): LockRequest {
    const owner = this.owners.get(session) ?? { session, name, process, requests: new Map(), lockCount: 0 };
    return { owner, token: 0, ageMs: 0, leaseLeftMs: 0, leaseEndsAt: 0, waiting: undefined, ...fields };
  }

  /** Gives whether the locks were free. */
  private enter(request: LockRequest): boolean {
    const { owner, wants } = request;
    this.owners.set(owner.session, owner);
    owner.requests.set(request.number, request);
    owner.lockCount += wants.size;
    this.lockCount += wants.size;
    return this.table.request(request);
  }

  private grant(request: LockRequest): void {
    const { reply } = request.waiting!;
    request.waiting = undefined;
    request.token = this.nextToken();
    request.ageMs = 0;
    this.counters.grants++;
    const { owner, wants, token } = request;
    this.context.log.info(
      { client: owner.name, locks: [...wants.keys()], fencingToken: token },
      "lock granted",
    );
    this.journalEnded();
    this.ledger.add(grantEntry(request));
    this.fileLocks.recordGrant(request);
    this.answerGrant(request, reply);
  }

  private nextToken(): number {
    const { reserveTokens, log } = this.context;
    if (reserveTokens && this.lastToken >= this.lastReserved) {
      try {
        this.lastToken = reserveTokens(this.lastToken, TOKENS_PER_RESERVATION);
      } catch (error) {
        // A home that is read-only, as on many compute nodes, must not stop locks.
        log.warn({ reason: messageOf(error) }, "fencing tokens rest on the journal and the clock alone");
      }
      this.lastReserved = this.lastToken + TOKENS_PER_RESERVATION;
    }
    return ++this.lastToken;
  }

  private answerGrant(request: LockRequest, reply: Reply<AcquireReply>): void {
    this.startLease(request);
    this.ledger.answer(reply, { outcome: "granted", token: request.token }, () =>
      this.table.held.has(request),
    );
  }

  private startLease(request: LockRequest): void {
    request.leaseLeftMs = request.leaseMs;
    request.leaseEndsAt = this.context.env.clock.now() + request.leaseMs;
  }

  /** Ends requests, held or waiting, and serves those behind them. */
  private end(requests: LockRequest[]): void {
    const turns: LockRequest[] = [];
    const remove = (request: LockRequest, outcome: "withdrawn" | "skipped"): void => {
      const { owner, wants, token, file } = request;
      owner.requests.delete(request.number);
      owner.lockCount -= wants.size;
      this.lockCount -= wants.size;
      if (owner.requests.size === 0) this.owners.delete(owner.session);
      if (token !== 0 && !file?.isInherited) this.ended.push(token);
      if (token !== 0 && file) recordEnd(file, token);
      request.broken?.resolve();
      request.waiting?.reply.ok({ outcome });
      request.waiting = undefined;
      for (const next of this.table.release(request)) turns.push(next);
    };
    for (const request of requests) remove(request, "withdrawn");
    for (const request of turns) {
      const { peer } = request.owner;
      if (!request.waiting) continue;
      const isPresent = peer?.connected && peer.silentMs < SILENT_WAITER_MS;
      if (isPresent && (!request.file || isLoaded(request.file))) this.grant(request);
      else remove(request, "skipped");
    }
  }

  private journalEnded(): void {
    for (const token of this.ended) this.ledger.add({ type: "end", token });
    this.ended = [];
  }

  /** A client with no connection waits for nothing, and one that is proven dead holds nothing. */
  private checkAbsent(owner: LockOwner): void {
    const dead = this.context.env.processes.isDead(owner.process);
    this.end([...owner.requests.values()].filter(({ waiting }) => dead || waiting));
  }

  private expireLeases(elapsedMs: number): void {
    const now = this.context.env.clock.now();
    const expired: LockRequest[] = [];
    for (const request of this.table.held) {
      request.ageMs += elapsedMs;
      if ((request.leaseLeftMs -= elapsedMs) > 0 || now < request.leaseEndsAt) continue;
      expired.push(request);
      this.counters.expiries++;
      this.context.log.warn(
        { client: request.owner.name, locks: [...request.wants.keys()] },
        "lease expired",
      );
    }
    this.end(expired);
  }

  private breakDeadlocks(): void {
    this.sinceCheckMs = 0;
    for (let broken = 0; broken < DEADLOCKS_PER_CHECK && this.table.queued.size > 0; broken++) {
      const deadlock = findDeadlock(this.table);
      if (!deadlock) return;
      const { victim, cycle } = deadlock;
      this.counters.deadlocks++;
      this.context.log.warn({ client: victim.owner.name, cycle }, "deadlock");
      const advice = "Release what you hold and try again, or take the locks as one group.";
      // The cycle may go through locks that are not a guest's to know.
      const shown = victim.owner.peer?.scope ? "this request closes a cycle of waits" : cycle;
      victim.waiting!.reply.fail(new H5CoordError("DEADLOCK", `Deadlock: ${shown}. ${advice}`));
      this.end([victim]);
    }
  }

  /** At the start, takes over the journal's grants. After a failed write, keeps those that both sides know. */
  private restore(entries: LockEntry[]): void {
    const grants = new Map<number, Grant>();
    for (const entry of entries) {
      if (entry.type === "end") grants.delete(entry.token);
      else this.lastToken = Math.max(this.lastToken, entry.type === "grant" ? entry.token : entry.last);
      if (entry.type === "grant") grants.set(entry.token, entry);
    }
    if (!this.restored) {
      for (const grant of grants.values()) {
        const revived = this.revive(grant, grant.file === undefined ? undefined : { path: grant.file });
        invariant(revived, "journaled grants do not conflict");
      }
      this.restored = true;
    }
    const unwritten: LockRequest[] = [];
    for (const request of this.table.held)
      if (!grants.delete(request.token) && !request.file) unwritten.push(request);
    this.ended = [...grants.keys()];
    this.end(unwritten);
  }

  /** Undefined for one that conflicts with what is held. */
  private revive(grant: Grant, file?: FileTie): LockRequest | undefined {
    const { session, client: name, process, request: number, locks, leaseMs, scoped } = grant;
    const request = this.newRequest(
      { session, name, process },
      { number, wants: new Map(locks), leaseMs, scoped, file },
    );
    if (request.owner.requests.has(number) || !this.table.canGrant(request)) return undefined;
    request.token = grant.token;
    this.enter(request);
    this.startLease(request);
    return request;
  }
}
