// Who has a loaded file open, and what becomes of writers whose connection has ended.
import type { DataWay } from "../../shared/data-way.ts";
import type { Processes, ProcessId } from "../../shared/environment.ts";
import { H5CoordError, toWireError } from "../../shared/errors.ts";
import { hostOf } from "../../shared/hosts.ts";
import type { Joined, OpenRequest } from "../../shared/protocol/files.ts";
import type { Party, Peer } from "../core/service.ts";
import type { LoadedFile, Member } from "./loaded-file.ts";
import { Relays } from "./relays.ts";
import { isEngine } from "./writers.ts";

/** For how long a vanished writer that may be alive keeps the file open, so that it can learn its outcomes. */
const GRACE_MS = 120_000;
const DEATH_CHECK_MS = 500;
/** Longer than a client bears silence, so one that is only impatient has connected again by then. */
const CUT_OFF_MS = 5000;

export class Roster {
  readonly members = new Map<string, Member>();
  /** The engine's transactions that are under way and may write. */
  engineWrites = 0;
  /** Whether the engine is making the file smaller. */
  isTidying = false;
  /** For how long a dead writer's last writes may still be on their way to other hosts. */
  lateWritesMs = 0;
  readonly relays: Relays;
  private readonly file: LoadedFile;
  private readonly processes: Processes;
  /** The grace that is left to each writer with no connection. */
  private readonly absent = new Map<string, number>();
  /** Writers that keep the file open no longer. Their space is leaked if it closes. */
  private readonly writtenOff = new Set<string>();
  /** For how long each has been known to be dead. */
  private readonly dead = new Map<string, number>();
  private sinceCheckMs = 0;
  /** For how long no member on another host has been heard. */
  private unheardMs = 0;

  /** `isGone` tells writers that will hardly come back, where there is no proof. */
  constructor(file: LoadedFile, processes: Processes, isGone: (process: ProcessId) => boolean) {
    this.file = file;
    this.processes = processes;
    this.relays = new Relays(file, processes.self);
    for (const [id, { process, evicted }] of file.state.writers) {
      this.absent.set(id, evicted ? 0 : GRACE_MS);
      if (isGone(process)) this.writtenOff.add(id);
    }
  }

  get hasClientWriters(): boolean {
    for (const id of this.file.state.writers.keys()) if (this.counts(id)) return true;
    return false;
  }

  /** Whether there are writers, and the death of none of them could be proven from here. */
  get hasOnlyDistantWriters(): boolean {
    for (const [id, { process }] of this.file.state.writers)
      if (process.realm === this.processes.self.realm && this.counts(id)) return false;
    return this.hasClientWriters;
  }

  get hasDistantMembers(): boolean {
    return [...this.members.values()].some(({ peer }) => peer.process.realm !== this.processes.self.realm);
  }

  get isCutOff(): boolean {
    return this.unheardMs >= CUT_OFF_MS;
  }

  get hasWriters(): boolean {
    return this.hasClientWriters || this.engineWrites > 0 || this.relays.isWriting || this.isTidying;
  }

  /** Whether the file will be finished once it is tidy, so that a close should wait for that. */
  get isOnlyTidying(): boolean {
    return this.isTidying && !this.hasClientWriters && !this.isHeld;
  }

  /** Whether it has snapshots or named locks, which would end with it. */
  private get isHeld(): boolean {
    return this.file.snapshots.count > 0 || this.file.state.grants.size > 0;
  }

  /** Whether the file cannot be finished yet. */
  get keepsOpen(): boolean {
    return this.hasWriters || this.isHeld;
  }

  /** Gives back the space that the engine has reserved. That of an earlier epoch's waits for proof of its death. */
  dismissEngine(): void {
    const { file } = this;
    if (file.state.writers.has(file.engineId)) file.removeWriter(file.engineId);
  }

  join(peer: Peer, { member: id, mode, mount, relays }: OpenRequest): Omit<Joined, "recovered"> {
    const { file } = this;
    const { facts, writers } = file.state;
    const writable = mode !== "r";
    const resumed = writers.has(id);
    if (resumed && !writable) throw new H5CoordError("PROTOCOL", "The member was opened for writing");
    const { name, process, description } = peer;
    this.detach(id);
    if (writable && !resumed) file.record({ type: "join", member: id, name, process });
    if (writable && description && !file.state.writer(id).description)
      file.record({ type: "describe", member: id, description });
    this.absent.delete(id);
    this.dead.delete(id);
    this.writtenOff.delete(id);
    const statesMount = mount !== undefined || relays === true;
    this.members.set(id, {
      id,
      peer,
      name,
      writable,
      statesMount,
      tickets: new Map(),
      unanswered: new Set(),
    });
    const { life: openPeriod, inode, durability, settings } = facts;
    return {
      joined: true,
      life: openPeriod,
      run: file.epochId,
      inode,
      durability,
      settings,
      resumed,
      ...file.progress,
    };
  }

  /** The journal must have this before the member learns of it. */
  setWay(member: Member, data: DataWay): void {
    member.data = data;
    if (member.writable && data.way === "concentrator") this.relays.add(member.id);
  }

  detach(id: string): void {
    const member = this.members.get(id);
    if (!member) return;
    this.members.delete(id);
    this.file.locks.releaseAll(member);
    if (member.unanswered.size > 0) this.file.watches.wakeMember(id);
    if (member.writable) this.absent.set(id, GRACE_MS);
  }

  leave(id: string): void {
    this.detach(id);
    this.file.snapshots.endWhere(({ member }) => member === id);
    this.writtenOff.delete(id);
    if (this.absent.delete(id)) this.file.removeWriter(id);
    this.dead.delete(id);
    this.relays.dismiss(id);
  }

  /** The clients behind its members and its absent writers, by member. */
  parties(): Map<string, Party> {
    const writers = [...this.file.state.writers].filter(([id, { evicted }]) => !isEngine(id) && !evicted);
    const present = Array.from(this.members, ([id, { peer }]) => [id, peer] as const);
    return new Map<string, Party>([...writers, ...present]);
  }

  /** A writer then counts as one whose grace is over, so only its pins keep the file open. */
  evict(id: string, error: H5CoordError): void {
    const member = this.members.get(id);
    member?.peer.notify({ type: "detached", member: id, error: toWireError(error) });
    this.detach(id);
    // What became of them is not known yet, so they are not refused but interrupted.
    for (const reply of member?.unanswered ?? [])
      reply.fail(new H5CoordError("CONNECTION_LOST", error.message));
    this.file.snapshots.endWhere((snapshot) => snapshot.member === id);
    if (!this.absent.has(id)) return;
    this.absent.set(id, 0);
    this.file.record({ type: "evict", member: id });
  }

  removeDead(): void {
    for (const id of this.absent.keys()) {
      if (!this.processes.isDead(this.file.state.writer(id).process)) continue;
      const deadMs = this.dead.get(id) ?? 0;
      if (deadMs >= this.lateWritesMs) this.leave(id);
      else this.dead.set(id, deadMs);
    }
  }

  writeOffAbsent(): void {
    for (const id of this.absent.keys()) this.writtenOff.add(id);
  }

  /** For absent writers that have given up their locks. One with a pin still counts. */
  endGrace(): void {
    for (const id of this.absent.keys()) this.absent.set(id, 0);
  }

  hearsWriterWithin(ms: number): boolean {
    return [...this.members.values()].some(({ writable, peer }) => writable && peer.silentMs < ms);
  }

  /** The connections of a host that has vanished stay open. */
  dropWritersSilentFor(ms: number): void {
    for (const { writable, peer } of Array.from(this.members.values()))
      if (writable && peer.silentMs >= ms) peer.drop("its process has given up its locks");
  }

  tick(elapsedMs: number): void {
    const { boot } = hostOf(this.processes.self);
    this.unheardMs += elapsedMs;
    for (const { peer } of this.members.values())
      if (peer.silentMs < this.unheardMs && hostOf(peer.process).boot !== boot)
        this.unheardMs = peer.silentMs;
    for (const [id, leftMs] of this.absent) this.absent.set(id, leftMs - elapsedMs);
    for (const [id, deadMs] of this.dead) this.dead.set(id, deadMs + elapsedMs);
    if ((this.sinceCheckMs += elapsedMs) < DEATH_CHECK_MS) return;
    this.file.snapshots.tick(this.sinceCheckMs, (id) => this.members.has(id), this.processes);
    this.sinceCheckMs = 0;
    this.removeDead();
  }

  /** A vanished writer with a pin counts for ever: a later open period would not know to spare that space. */
  private counts(id: string): boolean {
    if (isEngine(id) || this.writtenOff.has(id)) return false;
    return (this.absent.get(id) ?? 1) > 0 || this.file.state.writer(id).pins.size > 0;
  }
}
