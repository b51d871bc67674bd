// One path, from the first open to the last close: who waits to join, who dumps, and whether its journal is loaded.
import { DEFAULT_ALLOCATOR_SETTINGS, type SpaceSettings } from "../../shared/allocation.ts";
import { isAttended } from "../../shared/attendance.ts";
import { Deposed } from "../../shared/dumper/term.ts";
import type { ProcessId } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf, toWireError } from "../../shared/errors.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import { hostOf, type Mount } from "../../shared/hosts.ts";
import { IO_LIMITS } from "../../shared/limits.ts";
import type { Adoption, DumpCalls } from "../../shared/protocol/dumps.ts";
import type { OpenRequest } from "../../shared/protocol/files.ts";
import { journalName, ownerFolder } from "../../shared/protocol/owner.ts";
import { type Deferred, deferred, ignore } from "../../shared/wait.ts";
import { evictedFrom } from "../core/evictions.ts";
import type { Eviction, Peer, Reply } from "../core/service.ts";
import type { Journal } from "../journal/journal.ts";
import { makesFile } from "./admission.ts";
import { type ClosingOffer, closingSpace, holesOf, pageOfHoles, stillHolds } from "./closing-space.ts";
import type { FilesContext } from "./context.ts";
import { DumperLease } from "./dumper-lease.ts";
import { DumperView } from "./dumper-view.ts";
import { Dumps } from "./dumps.ts";
import { type Epoch, epochEnded, folderRemoved, journalFacts } from "./epoch.ts";
import { FileJournals } from "./file-journals.ts";
import { LoadedFile } from "./loaded-file.ts";
import { type Opener, Openers } from "./openers.ts";
import { RollCall } from "./roll-call.ts";
import { Roster } from "./roster.ts";
import { newState, restoreState, checkpointOf } from "./checkpoint.ts";
import type { FileState } from "./state.ts";

export class OwnedFile {
  readonly path: string;
  readonly dumps: Dumps;
  readonly lease: DumperLease;
  readonly dumperView = new DumperView();
  epoch?: Epoch;
  draining = false;
  recovered = false;
  private readonly context: FilesContext;
  private readonly journals: FileJournals;
  private readonly openers: Openers;
  private readonly evicting = new Set<Deferred<void>>();
  /** The open that the dumper is working on. */
  private intent?: Opener;
  /** The free space from which the dumper works out its seal. */
  private offer?: ClosingOffer;
  /** Those of the sealed file, while the dumper fetches them. */
  private holes?: ExtentTuple[];

  constructor(context: FilesContext, path: string) {
    this.context = context;
    this.path = path;
    this.dumps = new Dumps(path, context);
    this.lease = new DumperLease(path, context.access && (() => context.access?.startDumper(path)));
    this.journals = new FileJournals(context, path);
    this.openers = new Openers(context, this);
  }

  get unused(): boolean {
    return !this.epoch && !this.lease.peer && this.openers.waiting.size === 0 && this.journals.isIdle;
  }

  /** Whether members may use it. */
  get isServing(): boolean {
    return this.epoch?.verified === true && this.epoch.file.state.end === undefined;
  }

  /** Resolves when no journal is being opened or closed. */
  get settled(): Promise<void> {
    return this.journals.settled;
  }

  private get journalBesideFile(): boolean {
    return this.context.access?.journalBesideFile ?? false;
  }

  open(peer: Peer, request: OpenRequest, reply: Opener["reply"]): void {
    this.openers.waiting.add({ peer, request, reply, blockedMs: 0 });
  }

  /** Does whatever the last event has made possible. */
  advance(): void {
    const { epoch, lease, dumps } = this;
    if (epoch?.verified && epoch.file.state.end === undefined) {
      dumps.wantsSyncs = false;
      if (this.openers.waiting.size > 0) this.openers.admit(epoch);
      const finishing = !epoch.roster.keepsOpen && !dumps.wantsSyncs;
      if (!epoch.roster.hasWriters) epoch.roster.dismissEngine();
      dumps.settle(
        epoch.file.state.dumped,
        finishing || epoch.roster.isOnlyTidying || !!epoch.rollCall?.isPending,
      );
      if (lease.isAsking) {
        const task = dumps.task(epoch.file, finishing, this.draining);
        if (task !== "finish" || this.draining || !epoch.startTidying?.()) lease.assign(task);
      }
    }
    if (!lease.peer && (epoch || this.openers.waiting.size > 0)) {
      const present = [...this.openers.waiting, ...(epoch?.roster.members.values() ?? [])].map(
        ({ peer }) => peer,
      );
      lease.summon([...present, ...dumps.waitingPeers]);
    }
  }

  waitForRoom(peer: Peer, reply: Reply<void>): void {
    this.dumps.waitForRoom(this.loaded().file, peer, reply);
    this.advance();
  }

  tick(elapsedMs: number): void {
    const { epoch, lease, dumps } = this;
    if (epoch?.verified && epoch.file.state.end === undefined) {
      epoch.roster.tick(elapsedMs);
      epoch.rollCall?.tick(elapsedMs);
    }
    epoch?.file.locks.tick(elapsedMs);
    epoch?.file.watches.tick(elapsedMs);
    const vacancy = lease.tick(elapsedMs);
    if (vacancy) dumps.block(vacancy);
    dumps.tick(elapsedMs, epoch?.file);
    this.openers.tick(elapsedMs);
    // With nobody to start a dumper, the journal waits for the next open.
    const deserted =
      epoch?.roster.members.size === 0 && this.openers.waiting.size === 0 && dumps.waitingPeers.length === 0;
    if (deserted && lease.isLongVacant) this.unload(epochEnded(this.path));
  }

  disconnected(peer: Peer): void {
    this.openers.disconnected(peer);
    const roster = this.epoch?.roster;
    for (const member of roster?.members.values() ?? []) if (member.peer === peer) roster?.detach(member.id);
    if (this.lease.peer !== peer) return;
    this.lease.vacate(false);
    this.dumps.abandon();
    // The dumper's term was all that made the journal ours.
    if (this.journalBesideFile || !this.epoch?.verified || this.epoch.file.state.end !== undefined) {
      this.unload(epochEnded(this.path));
    }
  }

  adopt(peer: Peer): Adoption {
    this.lease.take(peer);
    this.dumps.blocker = undefined;
    [this.intent] = this.openers.waiting;
    const maker = this.intent && makesFile(this.intent.request) ? this.intent.peer : undefined;
    return {
      owner: this.context.owner(),
      journalBesideFile: this.journalBesideFile,
      intent: this.intent?.request,
      makingClient: maker && { name: maker.name, process: maker.process },
    };
  }

  loadJournal(openPeriod: string, reply: Reply<DumpCalls["loadJournal"]["reply"]>): void {
    const dumper = this.lease.peer;
    this.journals.step(reply, async () => {
      // The next dumper may have no term yet.
      if (this.lease.peer !== dumper) throw epochEnded(this.path);
      if (!this.epoch) {
        if (!(await this.replay(openPeriod).catch(withWayOut))) return {};
        this.recovered = true;
        this.context.log.info({ file: this.path }, "journal replayed");
      }
      const journal = journalFacts(this.loaded());
      if (journal.life === openPeriod) return { journal };
      throw new H5CoordError(
        "FILE_CHANGED",
        `${ownerFolder(this.path)} was replaced while the file was open`,
      );
    });
  }

  startJournal(
    request: DumpCalls["startJournal"]["request"],
    reply: Reply<DumpCalls["startJournal"]["reply"]>,
  ): void {
    const { life: openPeriod, format, inode, eoa, stamped, bytes, maker } = request;
    const intent = this.intent?.request;
    const settings: SpaceSettings = { ...DEFAULT_ALLOCATOR_SETTINGS, ...intent?.settings };
    if (request.pageSize) settings.pageSize = request.pageSize;
    settings.maxAddress = Math.min(settings.maxAddress, request.maxAddress);
    const durability = intent?.durability ?? "power";
    this.journals.step(reply, async () => {
      if (this.epoch) throw folderRemoved(this.path);
      const state = newState({ life: openPeriod, format, inode, durability, settings }, eoa, stamped, bytes);
      if (maker) state.apply({ type: "join", ...maker });
      this.journals.halfMade = journalName(openPeriod);
      this.install(
        state,
        await this.journals.store.create(this.journals.halfMade, checkpointOf(state), durability === "power"),
      );
      this.journals.halfMade = undefined;
      return { journal: journalFacts(this.loaded()) };
    });
  }

  dropJournal(destroy: boolean, reply: Reply<object>): void {
    this.journals.step(reply, async () => {
      const epoch = this.release();
      await (destroy ? epoch?.file.journal.destroy() : epoch?.file.journal.close());
      if (this.journals.halfMade !== undefined)
        await (await this.journals.store.open(this.journals.halfMade))?.journal.destroy();
      this.journals.halfMade = undefined;
      return {};
    });
  }

  ready(inode: string, creator: string | undefined, mount: Mount, scattered = false): void {
    const epoch = this.loaded();
    const { ready, facts, end } = epoch.file.state;
    if (!ready || facts.inode !== inode || end !== undefined) epoch.file.record({ type: "ready", inode });
    epoch.verified = true;
    if (this.intent) this.dumperView.vouchFor(this.intent.request);
    epoch.creator = creator;
    epoch.mount = mount;
    epoch.scattered = scattered;
    if (scattered) epoch.roster.lateWritesMs = 2 * IO_LIMITS.subfileLeaseMs;
    this.dumps.blocker = undefined;
    epoch.roster.removeDead();
    epoch.file.snapshots.releaseUnused();
  }

  offerClosingSpace(): ClosingOffer {
    return (this.offer = closingSpace(this.loaded().file.state));
  }

  holesFrom(from: number): DumpCalls["holes"]["reply"] {
    if (from === 0 || !this.holes) this.holes = holesOf(this.loaded().file.state);
    return pageOfHoles(this.holes, from);
  }

  /** Gives the file's final length and its last writes, unless it is still needed. */
  seal({ bytes, end }: DumpCalls["seal"]["request"]): DumpCalls["seal"]["reply"] {
    const { file, roster, verified } = this.loaded();
    this.dumps.blocker = undefined;
    if (file.state.end === undefined) {
      if (!verified || roster.keepsOpen || this.dumps.task(file, true, true) !== "finish") return {};
      if (end !== undefined && !stillHolds(this.offer, file.state)) return {};
      file.record({ type: "seal", bytes, end });
    }
    this.detachAll(roster);
    return { end: file.state.end, bytes: file.state.lastEdit };
  }

  resign(given: H5CoordError | undefined): void {
    const { intent } = this;
    // A finished file has no journal, so this dumper has found no folder that names it.
    const error = given ?? (this.epoch && folderRemoved(this.path));
    this.intent = this.dumps.blocker = undefined;
    this.lease.vacate(true);
    if (error) {
      this.context.log.warn({ file: this.path, error: toWireError(error) }, "file given up");
      if (intent) this.openers.refuse(intent, error);
      // A mismatch is that opener's alone.
      return this.unload(error.code === "PATH_MISMATCH" ? epochEnded(this.path) : error);
    }
    this.dumps.finishAll();
    this.unload(epochEnded(this.path));
    if (!intent || !(intent.request.mode === "r" || intent.request.format === undefined)) return;
    if (this.openers.waiting.delete(intent)) intent.reply.ok({ joined: false });
  }

  /** The dumper is still trying. An error of the disk need not be waited out. */
  blocked(error: H5CoordError, canWriteBack = false): DumpCalls["dumpFailed"]["reply"] {
    const { dumps, epoch } = this;
    if (dumps.blocker?.message !== error.message)
      this.context.log.warn({ file: this.path, error: toWireError(error) }, "dump blocked");
    dumps.block(error, canWriteBack);
    if (epoch) dumps.settle(epoch.file.state.dumped, true);
    if (error.code !== "DUMP_BLOCKED") dumps.failAll(error, epoch?.file);
    return {
      giveWay:
        canWriteBack &&
        epoch !== undefined &&
        (epoch.roster.keepsOpen || dumps.wantsSyncs) &&
        dumps.mustGiveWay(epoch.file),
    };
  }

  /** Gives whether the process had the file open, once the journal has its eviction. */
  async evict(isOf: Eviction["isOf"]): Promise<boolean> {
    const { epoch, path } = this;
    const error = evictedFrom(path);
    for (const opener of this.openers.waiting) if (isOf(opener.peer)) this.openers.refuse(opener, error);
    const members = [...(epoch?.roster.parties() ?? [])].filter(([, party]) => isOf(party));
    if (!epoch || members.length === 0) return false;
    if (!this.isServing)
      throw new H5CoordError("NOT_ACTIVE", `${path} is being recovered or closed. Try again.`);
    for (const [id] of members) epoch.roster.evict(id, error);
    const durable = deferred();
    this.evicting.add(durable);
    epoch.file.journal.whenDurable(durable.resolve);
    this.advance();
    await durable.promise.finally(() => this.evicting.delete(durable));
    return true;
  }

  stop(): Promise<void> {
    this.lease.vacate(false);
    this.unload(epochEnded(this.path));
    return this.journals.settled;
  }

  /** The epoch, while members may use it. */
  serving(): Epoch {
    const epoch = this.loaded();
    if (!this.isServing) throw new H5CoordError("PROTOCOL", "The file is not being served");
    return epoch;
  }

  loaded(): Epoch {
    if (!this.epoch) throw epochEnded(this.path);
    return this.epoch;
  }

  /** Keeps the journal. Those who wait for a dump get the error, and members open the file again. */
  unload(error: H5CoordError): void {
    this.dumps.failAll(error);
    const epoch = this.release();
    this.journals.step({ ok: ignore, fail: ignore }, async () => {
      await epoch?.file.journal.close();
      // One that was being loaded meanwhile belongs to the former dumper's term, even if the next dumper has come.
      if (this.epoch) await this.release()?.file.journal.close();
    });
  }

  private release(fault?: unknown): Epoch | undefined {
    const { epoch } = this;
    this.epoch = this.offer = this.holes = undefined;
    for (const { reject } of this.evicting) reject(fault ?? epochEnded(this.path));
    this.dumperView.forget();
    this.openers.refuseGuests(epochEnded(this.path));
    this.dumps.abandon();
    if (epoch) this.detachAll(epoch.roster, fault);
    epoch?.onRelease?.();
    return epoch;
  }

  /** Their clients give up every request that is under way, and open the file again. */
  private detachAll(roster: Roster, fault?: unknown): void {
    this.openers.failJoining(fault ?? epochEnded(this.path));
    const error = fault === undefined ? undefined : toWireError(fault);
    for (const { id, peer, unanswered } of roster.members.values()) {
      peer.notify({ type: "detached", member: id, error });
      for (const reply of unanswered) reply.fail(epochEnded(this.path));
    }
    roster.members.clear();
  }

  /** False if there is no such journal. */
  private async replay(openPeriod: string): Promise<boolean> {
    const found = await this.journals.store.open(journalName(openPeriod));
    try {
      if (found) this.install(restoreState(this.path, found.records), found.journal);
    } catch (error) {
      await found?.journal.close().catch(ignore);
      throw error;
    }
    return found !== undefined;
  }

  private install(state: FileState, journal: Journal): void {
    const { env, owner } = this.context;
    const { self } = env.processes;
    const file: LoadedFile = new LoadedFile(env, state, journal, (error) => this.journalFailed(file, error));
    const isLocal = owner().kind === "local";
    // These are from before a reboot.
    const isGone = (process: ProcessId): boolean =>
      isLocal && process.host === self.host && hostOf(process).boot !== hostOf(self).boot;
    const roster = new Roster(file, env.processes, isGone);
    // The answer may come when the epoch has ended.
    const ask = async (): Promise<boolean> =>
      (await isAttended(env.disk, this.path, state.facts.life)) || this.epoch?.file !== file;
    const rollCall = isLocal ? new RollCall(roster, ask, () => this.advance()) : undefined;
    this.epoch = { file, roster, rollCall, verified: false };
  }

  private journalFailed(file: LoadedFile, cause: unknown): void {
    if (!(cause instanceof H5CoordError) || hasCode(cause, "INTERNAL")) return this.context.onFatal(cause);
    if (this.epoch?.file !== file) return;
    if (cause instanceof Deposed) {
      this.context.log.warn({ file: this.path }, "another coordinator has taken over");
      return this.lease.peer?.drop(cause.message);
    }
    const error = new H5CoordError(
      cause.code,
      `The journal of ${this.path} cannot be written. ${messageOf(cause)}`,
    );
    this.context.log.warn({ file: this.path, error: toWireError(error) }, "journal failed");
    this.release(error);
    this.unload(error);
    this.journals.step({ ok: ignore, fail: ignore }, () => file.journal.close());
    this.lease.peer?.drop("the journal failed");
  }
}

function withWayOut(error: unknown): never {
  if (!hasCode(error, "JOURNAL_DAMAGED")) throw error;
  const wayOut = `"h5coord recover --force" goes on without the commits that only it holds`;
  throw new H5CoordError("JOURNAL_DAMAGED", `${messageOf(error)}. ${wayOut}.`);
}
