// One epoch of a file: its state, its journal, and the requests of its members.
// Grants and refreshes go out at once. Whatever an application may learn or rely on waits for the journal.
import type { DataWay } from "../../shared/data-way.ts";
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Overlay } from "../../shared/overlay.ts";
import {
  Change,
  type ChangeEntry,
  changesObject,
  ChangeWriter,
  decodeChanges,
} from "../../shared/protocol/changes.ts";
import type {
  Accepted,
  Ahead,
  CommitRequest,
  FileCalls,
  Progress,
  Receipt,
  Refresh,
  ValidateRequest,
} from "../../shared/protocol/files.ts";
import type { LockMode } from "../core/lock-table.ts";
import type { Peer, Reply } from "../core/service.ts";
import type { Journal } from "../journal/journal.ts";
import { JournalWriter } from "../journal/writer.ts";
import { ObjectLocks, type Ticket, type TicketOwner } from "./object-locks.ts";
import { encodeRecord, type StateRecord } from "./records.ts";
import { checkpointOf } from "./checkpoint.ts";
import { Snapshots } from "./snapshots.ts";
import type { FileState } from "./state.ts";
import { engineIdOf, type WriterState } from "./writers.ts";
import { Versions } from "./versions.ts";
import { Watches } from "./watches.ts";

/** An open handle whose client is connected. */
export interface Member extends TicketOwner {
  readonly id: string;
  readonly peer: Peer;
  readonly writable: boolean;
  /** A Node client that does not is of a release that knows no pages. */
  readonly statesMount: boolean;
  data?: DataWay;
  /** Its requests that are under way. */
  readonly unanswered: Set<Reply<never>>;
}

type FileRequest<Type extends keyof FileCalls> = FileCalls[Type]["request"];
type FileReply<Type extends keyof FileCalls> = Reply<FileCalls[Type]["reply"]>;

export class LoadedFile {
  readonly state: FileState;
  readonly journal: JournalWriter;
  readonly epochId: string;
  readonly engineId: string;
  readonly locks = new ObjectLocks();
  readonly watches = new Watches();
  readonly snapshots = new Snapshots(this);
  readonly loadedAt: number;
  /** How many calls of each writer have been committed since the file was loaded. */
  readonly changeCounts = new WeakMap<WriterState, number>();
  private readonly versions: Versions;
  private readonly canBeDeposed: boolean;

  constructor(env: Environment, state: FileState, journal: Journal, onFailure: (error: unknown) => void) {
    this.state = state;
    this.epochId = env.random.hex(8);
    this.engineId = engineIdOf(this.epochId);
    this.loadedAt = state.seq;
    this.versions = new Versions(state.seq);
    this.canBeDeposed = journal.confirm !== undefined;
    this.journal = new JournalWriter(env.clock, journal, {
      get sync() {
        return state.facts.durability === "power";
      },
      snapshot: () => checkpointOf(state),
      onFailure,
    });
  }

  get progress(): Progress {
    return { seq: this.state.seq, dumped: this.state.dumped };
  }

  record(record: StateRecord): void {
    this.state.apply(record);
    this.journal.add(encodeRecord(record));
  }

  answerWhenDurable<Result>(reply: Reply<Result>, result: Result): void {
    this.journal.whenDurable(() => reply.ok(result));
  }

  /** Where no other coordinator can take over, this does not wait for the disk. */
  confirmLeadership(callback: () => void): void {
    if (this.canBeDeposed) this.journal.whenDurable(callback);
    else callback();
  }

  refresh(objects: Iterable<[object: number, asOf: number]>): Refresh {
    const { seq, dumped, forgotten, retired } = this.state;
    const out = new ChangeWriter();
    for (const [object, asOf] of objects) {
      out.add(Change.version, object, this.versions.changedAt(object), retired.get(object) ?? 0);
      this.versions.describe(out, object, asOf, dumped, seq);
    }
    return { seq, dumped, forgotten, bytes: out.finish() };
  }

  /** What the layers have in the ranges, as a change list. */
  read(ranges: readonly ExtentTuple[], layers = [this.state.frozen, this.state.active]): Uint8Array {
    if (ranges.reduce((sum, [, length]) => sum + length, 0) > LIMITS.readBytes) {
      throw new H5CoordError("LIMIT_EXCEEDED", `One request may read ${LIMITS.readBytes} bytes`);
    }
    return Overlay.of(
      ranges,
      layers.map(({ dirty }) => dirty),
    ).encode();
  }

  watch({ member, object, from }: FileRequest<"watch">, reply: Reply<object>): void {
    if (this.versions.changedAt(object) >= from) reply.ok({});
    else this.watches.add(object, member, reply);
  }

  lock(member: Member, request: FileRequest<"lock">, reply: FileReply<"lock">): void {
    const entries = decodeChanges(request.bytes);
    const former = member.tickets.get(request.replaces ?? -1);
    this.queue(member, entries, former, request, (granted, refresh) => reply.ok({ granted, ...refresh }));
  }

  validate(member: Member, request: ValidateRequest, reply: FileReply<"validate">): void {
    const entries = decodeChanges(request.bytes);
    if (!this.passes(member, request, entries, reply)) return;
    const contended = this.locks.release(member.tickets.get(request.ticket ?? -1));
    this.answerWhenDurable(reply, { status: "accepted", at: this.state.seq, ...this.progress, contended });
  }

  /** Answers a commit that was applied before, and gives whether it was. */
  answerAgain({ member, number }: Receipt, reply: FileReply<"commit">): boolean {
    const earlier = this.state.writer(member).receipts.get(number);
    if (earlier)
      this.answerWhenDurable(reply, {
        status: "accepted",
        at: earlier.seq,
        value: earlier.value,
        ...this.progress,
        drain: true,
      });
    return earlier !== undefined;
  }

  /** Fails for a number whose answer the member has acknowledged, and where it leaves too many unacknowledged. */
  assertMayCommit({ member, number, ack }: Receipt): void {
    const writer = this.state.writer(member);
    if (number < writer.ack) throw new H5CoordError("PROTOCOL", `The number ${number} has been used`);
    if (number - ack >= LIMITS.openCommits && writer.receipts.size >= LIMITS.openCommits) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `An open file may have ${LIMITS.openCommits} unacknowledged commits`,
      );
    }
  }

  commit(member: Member, request: CommitRequest, reply: FileReply<"commit">): void {
    const entries = decodeChanges(request.bytes);
    // Such a write would show in snapshots.
    if (this.state.facts.format === "hdf5" && entries.some(({ kind }) => kind === Change.pin))
      throw new H5CoordError(
        "UNSUPPORTED",
        "This client is too old to overwrite so much. Upgrade it to the coordinator's release.",
      );
    if (this.state.facts.settings.pageSize && !member.statesMount)
      throw new H5CoordError(
        "UNSUPPORTED",
        "This client is too old to write a paged file. Upgrade it to the coordinator's release.",
      );
    if (!this.passes(member, request, entries, reply)) return;
    const ticket = member.tickets.get(request.ticket ?? -1);
    try {
      this.apply(request.receipts, request.bytes, entries);
    } catch (error) {
      this.locks.release(ticket);
      throw error;
    }
    const accepted: Accepted = { status: "accepted", at: this.state.seq, ...this.progress };
    if (this.locks.release(ticket)) accepted.contended = true;
    if (entries.some((entry) => entry.kind === Change.pin && this.isDirty(entry))) accepted.drain = true;
    if (request.ahead) {
      accepted.ahead = request.ahead.map((ahead) => this.allocateAhead(ahead));
      this.reserved(member.id, accepted.ahead.flat());
    }
    this.answerWhenDurable(reply, accepted);
  }

  /** Journals and publishes a commit that needs no check of versions. */
  apply(receipts: Receipt[], list: Uint8Array, entries: readonly ChangeEntry[]): void {
    this.state.commit(receipts, list, entries);
    for (const { member } of receipts) {
      const writer = this.state.writer(member);
      this.changeCounts.set(writer, (this.changeCounts.get(writer) ?? 0) + 1);
    }
    const first = entries.findIndex((entry) => entry.kind !== Change.read);
    const offset = entries[first]?.start ?? list.length;
    const record = encodeRecord({ type: "commit", receipts, bytes: list.subarray(offset) });
    this.journal.add(record);
    // Patches are views of the record, since the list is a view of a frame that may be far larger.
    const shift = record.length - list.length;
    for (let at = 0; at < entries.length; at++) {
      const { object, start } = entries[at];
      if (!changesObject(entries[at])) continue;
      while (entries[at + 1]?.object === object && changesObject(entries[at + 1])) at++;
      this.versions.record(object, this.state.seq, record.subarray(start + shift, entries[at].end + shift));
      this.watches.wake(object);
    }
    // A cache takes `stored` to mean that the file has the bytes, but dirty ones will be dumped over those.
    for (const entry of entries)
      if (entry.kind === Change.stored && this.isDirty(entry)) this.versions.forget(entry.object);
  }

  /** The space is the writer's once the journal has that. */
  reserve(
    member: string,
    { size, kind, ahead }: Omit<FileRequest<"reserve">, "member">,
  ): FileCalls["reserve"]["reply"] {
    const address = this.state.allocator.allocate(size, kind);
    const more = ahead ? this.allocateAhead(ahead) : [];
    this.reserved(member, [[address, size], ...more]);
    return { address, ahead: more };
  }

  /** Space that the dumper may fill, and that is given back with the frozen layer's. */
  takeScratch(size: number): number {
    if (size === 0) return 0;
    const { allocator } = this.state;
    const taken: ExtentTuple = [allocator.allocate(size, "raw"), size];
    this.state.addScratch(taken);
    this.journal.add(encodeRecord({ type: "scratch", taken, frontier: allocator.frontier }));
    return taken[0];
  }

  /** For a file that is synced, and has no writers. */
  raiseDurability(): void {
    this.record({ type: "power" });
    this.journal.checkpoint();
  }

  setEoa(eoa: number): void {
    this.record({ type: "releaseBlocks" });
    const { allocator, facts } = this.state;
    if (eoa < allocator.eoa) {
      throw new H5CoordError(
        "INVALID_EXTENT",
        `The end cannot be set to ${eoa}: space is in use, or reserved by a client, up to ${allocator.eoa}`,
      );
    }
    if (eoa > facts.settings.maxAddress) {
      throw new H5CoordError(
        "OUT_OF_SPACE",
        `${eoa} is past the highest address, ${facts.settings.maxAddress}`,
      );
    }
    this.record({ type: "grow", eoa });
  }

  /** The member's process will write no more. What it was overwriting in place is stale in every cache. */
  removeWriter(member: string): void {
    const ranges = [...this.state.writer(member).pins.values()].flat();
    if (ranges.length > 0) {
      const out = new ChangeWriter();
      for (const { object, address, length } of ranges) out.add(Change.stored, object, address, length);
      this.apply([{ member, number: 0, ack: 0 }], out.finish(), decodeChanges(out.finish()));
    }
    this.record({ type: "leave", member });
  }

  private isDirty({ address, length }: ChangeEntry): boolean {
    return (
      this.state.active.dirty.overlaps(address, length) || this.state.frozen.dirty.overlaps(address, length)
    );
  }

  private allocateAhead({ total, least, kind }: Ahead): ExtentTuple[] {
    return this.state.allocator.allocateAhead(total, least, kind);
  }

  private reserved(id: string, taken: ExtentTuple[]): void {
    if (taken.length === 0) return;
    this.state.reserve(id, taken);
    this.journal.add(
      encodeRecord({ type: "reserve", member: id, taken, frontier: this.state.allocator.frontier }),
    );
  }

  /** Whether all that was read is current, and no other has locked what is changed. If not, it sees to the answer. */
  private passes(
    member: Member,
    request: CommitRequest | ValidateRequest,
    entries: readonly ChangeEntry[],
    reply: FileReply<"commit">,
  ): boolean {
    if (request.run !== this.epochId) {
      this.answerWhenDurable(reply, { status: "outdated" });
      return false;
    }
    const ticket = member.tickets.get(request.ticket ?? -1);
    const conflicts = (entry: ChangeEntry): boolean =>
      entry.kind === Change.read
        ? this.isStale(entry.object, entry.address, ticket)
        : changesObject(entry) && this.locks.isHeldByOther(entry.object, ticket);
    if (!entries.some(conflicts)) return true;
    const expired = request.ticket !== undefined && !ticket;
    const refuse = (granted: boolean, refresh: Refresh): void =>
      reply.ok({ status: "refused", granted, expired, ...refresh });
    if (request.retry) this.queue(member, entries, ticket, { ...request.retry, wait: true }, refuse);
    else {
      this.locks.release(ticket);
      const reads = entries.filter((entry) => entry.kind === Change.read);
      refuse(false, this.refreshStale(reads.map(({ object, address }) => [object, address])));
    }
    return false;
  }

  /** Forgotten versions count as new, which must not hurt one who has had the object locked ever since. */
  isStale(object: number, asOf: number, ticket?: Ticket): boolean {
    if (this.versions.changedAt(object) <= asOf) return false;
    return !(ticket?.grantedAt !== undefined && asOf >= ticket.grantedAt && ticket.wants.has(object));
  }

  private refreshStale(reads: Iterable<[object: number, asOf: number]>): Refresh {
    return this.refresh([...reads].filter(([object, asOf]) => this.versions.changedAt(object) > asOf));
  }

  /** Asks for the locks of the former ticket and of the entries, as one group, and holds none meanwhile. */
  private queue(
    member: Member,
    entries: readonly ChangeEntry[],
    former: Ticket | undefined,
    terms: { ticket: number; leaseMs: number; wait: boolean },
    answer: (granted: boolean, refresh: Refresh) => void,
  ): void {
    const wants = new Map<number, LockMode>(former?.wants);
    const asOf = new Map(former?.asOf);
    const created = new Set(
      entries.filter((entry) => entry.kind === Change.create).map((entry) => entry.object),
    );
    for (const entry of entries) {
      if (entry.kind === Change.read) {
        asOf.set(entry.object, entry.address);
        if (!wants.has(entry.object)) wants.set(entry.object, "read");
      } else if (changesObject(entry) && !created.has(entry.object)) {
        wants.set(entry.object, member.writable ? "write" : "read");
      }
    }
    this.locks.release(former);
    const ticket: Ticket = {
      owner: member,
      number: terms.ticket,
      wants,
      asOf,
      leaseMs: terms.leaseMs,
      ageMs: 0,
      answer: (granted) => {
        const refresh = this.refreshStale(asOf);
        if (granted) ticket.grantedAt = refresh.seq;
        for (const object of asOf.keys()) asOf.set(object, refresh.seq);
        answer(granted, refresh);
      },
    };
    this.locks.request(ticket, terms.wait);
  }
}
