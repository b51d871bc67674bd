// Runs transactions straight on one loaded HDF5 file, and commits them under their callers' receipts.
//
// 1. As in a client, the first try takes no lock, versions decide, and a try that lost queues for locks as one group.
// 2. Its space is reserved in the journal like a writer's, so what a deposed engine still writes harms nothing. But it
//    keeps no file open: a successor never waits for it.
// 3. It commits nothing for a member whose connection has ended, so a resend never meets its original.
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import { type FileEnvironment, type FollowUp, Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import { Rewrites } from "../../shared/hdf5/rewrites.ts";
import { readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import type { HeapCursor } from "../../shared/hdf5/types/global-heap.ts";
import { LIMITS } from "../../shared/limits.ts";
import { ChangeWriter, decodeChanges } from "../../shared/protocol/changes.ts";
import type { Receipt } from "../../shared/protocol/files.ts";
import { openDataFile } from "../../shared/storage/data-file.ts";
import type { WriteRequest } from "../../shared/storage/storage.ts";
import { DataIo } from "../../shared/transactions/data-io.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import { ignore } from "../../shared/wait.ts";
import type { LockMode } from "../core/lock-table.ts";
import { type Epoch, epochEnded } from "../files/epoch.ts";
import type { LoadedFile, Member } from "../files/loaded-file.ts";
import type { Ticket, TicketOwner } from "../files/object-locks.ts";
import { type OwnedFile } from "../files/owned-file.ts";
import { ObjectCache } from "./object-cache.ts";
import { EngineTransaction } from "./transaction.ts";

const FIRST_LEASE_MS = 500;
const MAX_IDLE_CURSORS = 16;

export type EngineEnvironment = Environment & FileEnvironment;

/** What a transaction's body works with. */
export interface EngineAttempt {
  readonly tx: EngineTransaction;
  readonly file: Hdf5File;
  readonly heap: HeapCursor;
}

export interface TransactionTerms<T> {
  /** For whom it runs. It ends when one of them leaves. */
  readonly members: readonly Member[];
  /** Present for a transaction that writes. The engine's own receipt comes first, so these count from 1. */
  readonly receipts?: (result: T) => Receipt[];
  /** Fails with `Conflict` in place of trying again. */
  readonly once?: boolean;
}

export class Conflict extends Error {}

/** Raw data is written only to space whose reservation is in the journal. */
class EngineIo extends DataIo {
  reserved: Promise<unknown> = Promise.resolve();

  override async write(requests: readonly WriteRequest[]): Promise<void> {
    await this.reserved;
    return super.write(requests);
  }
}

export class Engine {
  readonly env: EngineEnvironment;
  readonly file: LoadedFile;
  readonly rewrites = new Rewrites();
  private readonly onFatal: (error: unknown) => void;
  private readonly owned: OwnedFile;
  private readonly epoch: Epoch;
  private readonly cache: ObjectCache;
  private readonly idleCursors: HeapCursor[] = [];
  /** Of those that wait for something that the end of the epoch would leave undone. */
  private readonly waits = new Set<(error: unknown) => void>();
  private opening?: Promise<{ io: EngineIo; hdf5: Hdf5File }>;
  private opened?: { io: EngineIo; hdf5: Hdf5File };
  private reservation: Reservation;
  private running = 0;
  private closed = false;

  constructor(
    { env, onFatal }: { env: EngineEnvironment; onFatal: Engine["onFatal"] },
    owned: OwnedFile,
    epoch: Epoch,
  ) {
    this.env = env;
    this.onFatal = onFatal;
    this.owned = owned;
    this.epoch = epoch;
    this.file = epoch.file;
    this.cache = new ObjectCache(epoch.file);
    this.reservation = this.newReservation();
    epoch.onRelease = () => this.close();
  }

  isPresent(member: Member): boolean {
    return this.epoch.roster.members.get(member.id) === member;
  }

  /** Resolves when all that has been committed is durable, and no other coordinator has taken over. */
  durable(): Promise<void> {
    return this.wait((done) => this.file.journal.whenDurable(done));
  }

  /** The result, or the error, is that of a try that read one state of the file. It need not be durable yet. */
  async transact<T>(terms: TransactionTerms<T>, body: (attempt: EngineAttempt) => Promise<T>): Promise<T> {
    const { roster } = this.epoch;
    const heap = this.idleCursors.pop() ?? {};
    this.running++;
    if (terms.receipts) roster.engineWrites++;
    try {
      const { io, hdf5 } = this.opened ?? (await this.open());
      const peer = terms.receipts && terms.members.at(0)?.peer;
      while (peer && this.file.state.isFull)
        await this.wait((ok, fail) => this.owned.waitForRoom(peer, { ok, fail }));
      return await this.keepTrying(io, terms, (tx) => body({ tx, file: hdf5, heap }));
    } finally {
      if (heap.current && this.idleCursors.length < MAX_IDLE_CURSORS) this.idleCursors.push(heap);
      if (terms.receipts) roster.engineWrites--;
      if (--this.running === 0 && this.closed) this.close();
      else if (terms.receipts) this.owned.advance();
    }
  }

  /** It goes on when its caller leaves, and keeps the file open meanwhile. A failure only leaves space unused. */
  async followUp(first: FollowUp): Promise<void> {
    const { roster } = this.epoch;
    roster.engineWrites++;
    try {
      for (let work: FollowUp | undefined = first; work;) {
        const step: FollowUp = work;
        const terms = { members: [], receipts: () => [] };
        work = await this.transact(terms, ({ tx, file, heap }) => file.attempt(tx, heap, step));
        await this.pause(terms.members);
      }
    } catch (error) {
      this.env.warn(`Not all freed space of ${this.owned.path} was given back: ${messageOf(error)}`);
    } finally {
      roster.engineWrites--;
      this.owned.advance();
    }
  }

  /** Takes these free extents for the engine. They are not in its reservation until a transaction gives them to it. */
  reserveExactly(taken: ExtentTuple[]): void {
    const { file } = this;
    this.assertPresent([]);
    this.joinedReservation();
    file.record({ type: "reserve", member: file.engineId, taken, frontier: file.state.allocator.frontier });
    if (this.opened) (this.opened.io.reserved = this.durable()).catch(ignore);
  }

  /** Lets the coordinator do other work. Fails if one of the members has left, or the epoch has ended. */
  async pause(members: readonly Member[]): Promise<void> {
    await new Promise<void>((resume) => this.env.clock.soon(resume));
    this.assertPresent(members);
  }

  private async keepTrying<T>(
    io: EngineIo,
    terms: TransactionTerms<T>,
    body: (tx: EngineTransaction) => Promise<T>,
  ): Promise<T> {
    const { file, cache } = this;
    const { members, receipts } = terms;
    let lock: Ticket | undefined;
    const ticket = (): Ticket | undefined => lock?.owner.tickets.get(lock.number);
    const pause = (): Promise<void> => this.pause(members);
    try {
      for (let tries = 0, leaseMs = FIRST_LEASE_MS; ; tries++) {
        this.assertPresent(members);
        const reservation = receipts ? this.joinedReservation() : this.reservation;
        const tx = new EngineTransaction(
          { file, cache, io, reservation, ticket, pause, clock: this.env.clock },
          receipts !== undefined,
        );
        tx.mayNarrow = !receipts && tries < 2;
        let wants: Map<number, LockMode>;
        try {
          let outcome: { result: T } | { error: unknown };
          try {
            outcome = { result: await body(tx) };
          } catch (error) {
            outcome = { error };
            if (!tx.stale) tx.log.rollBack();
          }
          tx.stop();
          const syncing = tx.syncData();
          if (syncing) await syncing;
          this.assertPresent(members);
          if (!tx.stale && !tx.conflicts()) {
            if ("error" in outcome) throw outcome.error;
            this.conclude(tx, receipts?.(outcome.result));
            return outcome.result;
          }
          if (terms.once) throw new Conflict();
          wants = tx.wants();
        } finally {
          tx.log.rollBack();
        }
        if (!receipts && tries === 0) continue;
        // It had locks and was overtaken all the same, so the lease may have been too short.
        if (lock) leaseMs = Math.min(2 * leaseMs, LIMITS.leaseMs);
        for (const [object, mode] of lock?.wants ?? [])
          if (wants.get(object) !== "write") wants.set(object, mode);
        file.locks.release(lock);
        await this.wait((granted) => {
          const owner: TicketOwner = { name: members[0]?.name ?? "engine", tickets: new Map() };
          const answer = (): void => {
            asked.grantedAt = file.state.seq;
            granted();
          };
          const asked: Ticket = { owner, number: 0, wants, asOf: new Map(), leaseMs, ageMs: 0, answer };
          file.locks.request((lock = asked), true);
        });
      }
    } finally {
      file.locks.release(lock);
    }
  }

  private conclude(tx: EngineTransaction, receipts: Receipt[] | undefined): void {
    const { file } = this;
    tx.position.life = file.state.facts.life;
    tx.position.seq = file.state.seq + 1;
    if (!receipts) return;
    const out = new ChangeWriter();
    tx.log.encode(out, (object) => tx.seen.get(object)?.cached.bytes);
    if (out.length > LIMITS.commitBytes) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `One transaction may change ${LIMITS.commitBytes} bytes of metadata, and this one changes ${out.length}. Split it up.`,
      );
    }
    const list = out.finish();
    const changes = decodeChanges(list);
    try {
      file.apply([{ member: file.engineId, number: 0, ack: 0 }, ...receipts], list, changes);
    } catch (error) {
      // Anything but a refusal may have left the file's state half changed.
      if (!hasCode(error, "INVALID_EXTENT")) this.onFatal(error);
      throw error;
    }
    tx.log.spend();
    this.cache.committed(tx.seen, list, changes);
    for (const callback of tx.log.callbacks) callback();
  }

  private assertPresent(members: readonly Member[]): void {
    if (this.closed) throw epochEnded(this.owned.path);
    for (const member of members) if (!this.isPresent(member)) throw epochEnded(this.owned.path);
  }

  private wait(begin: (done: () => void, fail: (error: unknown) => void) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.closed) return reject(epochEnded(this.owned.path));
      const ending =
        (end: (error?: unknown) => void) =>
        (error?: unknown): void => {
          this.waits.delete(reject);
          end(error);
        };
      this.waits.add(reject);
      begin(
        ending(() => resolve()),
        ending(reject),
      );
    });
  }

  /** Its space goes back whenever the file has no writers. */
  private joinedReservation(): Reservation {
    const { file } = this;
    if (file.state.writers.has(file.engineId)) return this.reservation;
    file.record({ type: "join", member: file.engineId, name: "engine", process: this.env.processes.self });
    return (this.reservation = this.newReservation());
  }

  private newReservation(): Reservation {
    const { file } = this;
    return new Reservation(file.state.facts.settings, async (request) => {
      this.assertPresent([]);
      const reserved = file.reserve(file.engineId, request);
      if (this.opened) (this.opened.io.reserved = this.durable()).catch(ignore);
      return reserved;
    });
  }

  private open(): Promise<{ io: EngineIo; hdf5: Hdf5File }> {
    return (this.opening ??= this.openStorage().then(
      (opened) => (this.opened = opened),
      (error: unknown) => {
        this.opening = undefined;
        throw error;
      },
    ));
  }

  private async openStorage(): Promise<{ io: EngineIo; hdf5: Hdf5File }> {
    const { env, file } = this;
    const { path } = this.owned;
    const { facts } = file.state;
    const changed = new H5CoordError("FILE_CHANGED", `${path} was removed or replaced while it was open`);
    const { storage, anchor } = await openDataFile(env, path, { writable: true }).catch((error: unknown) => {
      throw hasCode(error, "NOT_FOUND") ? changed : error;
    });
    try {
      if ((await anchor.status()).inode !== facts.inode) throw changed;
      const io = new EngineIo(path, storage, () => facts.durability === "power");
      const geometry = await this.keepTrying(io, { members: [] }, (tx) => readGeometry(tx, path));
      const hdf5 = new Hdf5File(env, path, geometry);
      hdf5.rewrites = this.rewrites;
      return { io, hdf5 };
    } catch (error) {
      await storage.close().catch(ignore);
      throw error;
    }
  }

  /** The file stays open until the last transaction has noticed. */
  private close(): void {
    this.closed = true;
    for (const fail of this.waits) fail(epochEnded(this.owned.path));
    this.waits.clear();
    if (this.running > 0) return;
    this.opened?.io.storage.close().catch(ignore);
    this.opened = undefined;
  }
}
