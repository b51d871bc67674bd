// One path, from the first open to the last close: who waits to join, who dumps, and whether its journal is loaded.
import { DEFAULT_ALLOCATOR_SETTINGS } from "../../shared/allocation.ts";
import { companionDisk } from "../../shared/companions.ts";
import type { ProcessId } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf, toWireError } from "../../shared/errors.ts";
import { assertMayWriteTogether, type Mount } from "../../shared/hosts.ts";
import { LIMITS } from "../../shared/limits.ts";
import { ChangeWriter } from "../../shared/protocol/changes.ts";
import type { Adoption, DumpCalls, JournalFacts } from "../../shared/protocol/dumps.ts";
import type { FileCalls, OpenRequest } from "../../shared/protocol/files.ts";
import { journalName, type Owner, ownerFolder, ownerRecordPath } from "../../shared/protocol/owner.ts";
import { ignore } from "../../shared/wait.ts";
import type { Peer, Reply, ServiceContext } from "../core/service.ts";
import type { Journal, JournalStore } from "../journal/journal.ts";
import { folderJournals } from "../journal/local.ts";
import { admission, makesFile } from "./admission.ts";
import { DumperLease } from "./dumper-lease.ts";
import { DumperView } from "./dumper-view.ts";
import { BLOCKED_PATIENCE_MS, Dumps } from "./dumps.ts";
import { LoadedFile } from "./loaded-file.ts";
import { Roster } from "./roster.ts";
import { newState, restoreState, snapshotOf } from "./snapshot.ts";
import type { FileState } from "./state.ts";

export interface FilesContext extends ServiceContext {
  readonly owner: () => Owner;
  /** A journal up to this size is not cut back after a dump. */
  readonly smallJournalBytes?: number;
  /** Present where the coordinator can reach data files. */
  readonly access?: {
    /** Throws for a path that is off limits. */
    confine(path: string): void;
    journalBesideFile: boolean;
    /** Starts a dumper in this process. */
    startDumper(path: string): void;
    /** Has that dumper put the file's folder back. Undefined unless it holds the file. */
    restoreFolder(path: string): Promise<void> | undefined;
  };
}

interface Opener {
  readonly peer: Peer;
  readonly request: OpenRequest;
  readonly reply: Reply<FileCalls["open"]["reply"]>;
  blockedMs: number;
}

export interface Epoch {
  readonly file: LoadedFile;
  readonly roster: Roster;
  /** Whether a dumper has found that the journal fits the file. */
  verified: boolean;
  creator?: string;
  /** From where that dumper sees the file. */
  mount?: Mount;
  /** Is called when the epoch ends. */
  onRelease?: () => void;
}

export class OwnedFile {
  readonly path: string;
  readonly dumps: Dumps;
  readonly lease: DumperLease;
  readonly dumperView = new DumperView();
  epoch?: Epoch;
  draining = false;
  private readonly context: FilesContext;
  private readonly journals: JournalStore;
  private readonly openers = new Set<Opener>();
  /** Admitted, and waiting for the journal. They have no session yet that `detached` could end. */
  private readonly joining = new Set<Opener>();
  /** The open that the dumper is working on. */
  private intent?: Opener;
  private recovered = false;
  /** A journal whose creation failed, and may have left something behind. */
  private halfMade?: string;
  /** Journals are opened and closed one step at a time. */
  private steps: Promise<void> = Promise.resolve();
  private pendingSteps = 0;

  constructor(context: FilesContext, path: string) {
    this.context = context;
    this.path = path;
    this.dumps = new Dumps(path, context.smallJournalBytes);
    this.lease = new DumperLease(path, context.access && (() => context.access?.startDumper(path)));
    const signpost = {
      path: ownerRecordPath(path),
      restore: () => context.access?.restoreFolder(path) ?? Promise.reject(folderRemoved(path)),
    };
    this.journals = this.journalBesideFile
      ? folderJournals(
          { ...context.env, disk: companionDisk(context.env.disk, path) },
          ownerFolder(path),
          signpost,
        )
      : context.journals;
  }

  get unused(): boolean {
    return !this.epoch && !this.lease.peer && this.openers.size === 0 && this.pendingSteps === 0;
  }

  /** Resolves when no journal is being opened or closed. */
  get settled(): Promise<void> {
    return this.steps;
  }

  private get journalBesideFile(): boolean {
    return this.context.access?.journalBesideFile ?? false;
  }

  open(peer: Peer, request: OpenRequest, reply: Opener["reply"]): void {
    this.openers.add({ peer, request, reply, blockedMs: 0 });
  }

  /** Does whatever the last event has made possible. */
  advance(): void {
    const { epoch, lease, dumps } = this;
    if (epoch?.verified && epoch.file.state.end === undefined) {
      if (this.openers.size > 0) this.admit(epoch);
      const finishing = !epoch.roster.hasWriters;
      if (finishing) epoch.roster.dismissEngine();
      dumps.settle(epoch.file.state.dumped, finishing);
      if (lease.isAsking) lease.assign(dumps.task(epoch.file, finishing, this.draining));
    }
    if (!lease.peer && (epoch || this.openers.size > 0)) {
      const present = [...this.openers, ...(epoch?.roster.members.values() ?? [])].map(({ peer }) => peer);
      lease.summon([...present, ...dumps.waitingPeers]);
    }
  }

  /** Answers when the next dump has made room for more dirty bytes. */
  waitForRoom(peer: Peer, reply: Reply<void>): void {
    const fail = ({ code, message }: H5CoordError): void =>
      reply.fail(
        new H5CoordError(
          code,
          `${LIMITS.dirtyBytes} bytes wait to be dumped, which is the limit. ${message}`,
        ),
      );
    if (this.dumps.blocker) return fail(this.dumps.blocker);
    this.dumps.wait({ peer, seq: this.loaded().file.state.dumped + 1, done: () => reply.ok(), fail });
    this.advance();
  }

  tick(elapsedMs: number): void {
    const { epoch, lease, dumps } = this;
    if (epoch?.verified && epoch.file.state.end === undefined) epoch.roster.tick(elapsedMs);
    epoch?.file.locks.tick(elapsedMs);
    epoch?.file.watches.tick(elapsedMs);
    dumps.blocker = lease.tick(elapsedMs) ?? dumps.blocker;
    dumps.tick(elapsedMs, epoch?.file.state);
    for (const opener of this.openers) {
      if (dumps.blocker && (opener.blockedMs += elapsedMs) > BLOCKED_PATIENCE_MS)
        this.refuse(opener, dumps.blocker);
    }
    // With nobody to start a dumper, the journal waits for the next open.
    const deserted =
      epoch?.roster.members.size === 0 && this.openers.size === 0 && dumps.waitingPeers.length === 0;
    if (deserted && lease.isLongVacant) this.unload(epochEnded(this.path));
  }

  disconnected(peer: Peer): void {
    for (const opener of this.openers) if (opener.peer === peer) this.openers.delete(opener);
    const roster = this.epoch?.roster;
    for (const member of roster?.members.values() ?? []) if (member.peer === peer) roster?.detach(member.id);
    if (this.lease.peer !== peer) return;
    this.lease.vacate(false);
    this.dumps.abandon();
    // The dumper's lock on the folder was all that made the journal ours.
    if (this.journalBesideFile || !this.epoch?.verified || this.epoch.file.state.end !== undefined) {
      this.unload(epochEnded(this.path));
    }
  }

  adopt(peer: Peer): Adoption {
    this.lease.take(peer);
    this.dumps.blocker = undefined;
    [this.intent] = this.openers;
    const maker = this.intent && makesFile(this.intent.request) ? this.intent.peer : undefined;
    return {
      owner: this.context.owner(),
      journalBesideFile: this.journalBesideFile,
      intent: this.intent?.request,
      makingClient: maker && { name: maker.name, process: maker.process },
    };
  }

  loadJournal(openPeriod: string, reply: Reply<DumpCalls["loadJournal"]["reply"]>): void {
    this.step(reply, async () => {
      if (!this.epoch) {
        if (!(await this.replay(openPeriod).catch(withWayOut))) return {};
        this.recovered = true;
      }
      const journal = this.facts();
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
    const settings = { ...DEFAULT_ALLOCATOR_SETTINGS, ...intent?.settings };
    settings.maxAddress = Math.min(settings.maxAddress, request.maxAddress);
    const durability = intent?.durability ?? "power";
    this.step(reply, async () => {
      if (this.epoch) throw folderRemoved(this.path);
      const state = newState({ life: openPeriod, format, inode, durability, settings }, eoa, stamped, bytes);
      if (maker) state.apply({ type: "join", ...maker });
      this.halfMade = journalName(openPeriod);
      this.install(
        state,
        await this.journals.create(this.halfMade, snapshotOf(state), durability === "power"),
      );
      this.halfMade = undefined;
      return { journal: this.facts() };
    });
  }

  dropJournal(destroy: boolean, reply: Reply<object>): void {
    this.step(reply, async () => {
      const epoch = this.release();
      await (destroy ? epoch?.file.journal.destroy() : epoch?.file.journal.close());
      if (this.halfMade !== undefined) await (await this.journals.open(this.halfMade))?.journal.destroy();
      this.halfMade = undefined;
      return {};
    });
  }

  ready(inode: string, creator: string | undefined, mount: Mount): void {
    const epoch = this.loaded();
    const { ready, facts } = epoch.file.state;
    if (!ready || facts.inode !== inode) epoch.file.record({ type: "ready", inode });
    epoch.verified = true;
    if (this.intent) this.dumperView.vouchFor(this.intent.request);
    epoch.creator = creator;
    epoch.mount = mount;
    this.dumps.blocker = undefined;
    epoch.roster.removeDead();
  }

  /** Gives the file's final length and its last writes, unless it is still needed. */
  seal(bytes: Uint8Array | undefined): DumpCalls["seal"]["reply"] {
    const { file, roster, verified } = this.loaded();
    this.dumps.blocker = undefined;
    if (file.state.end === undefined) {
      if (!verified || roster.hasWriters || this.dumps.task(file, true, true) !== "finish") return {};
      file.record({ type: "seal", bytes });
    }
    this.detachAll(roster);
    const writes = new ChangeWriter();
    for (const piece of file.state.active.dirty.toArray()) writes.write(0, ...piece);
    return { end: file.state.end, bytes: writes.finish() };
  }

  resign(given: H5CoordError | undefined): void {
    const { intent } = this;
    // A finished file has no journal, so this dumper has found no folder that names it.
    const error = given ?? (this.epoch && folderRemoved(this.path));
    this.intent = this.dumps.blocker = undefined;
    this.lease.vacate(true);
    if (error) {
      this.context.log.warn({ file: this.path, error: toWireError(error) }, "file given up");
      if (intent) this.refuse(intent, error);
      // A mismatch is that opener's alone.
      return this.unload(error.code === "PATH_MISMATCH" ? epochEnded(this.path) : error);
    }
    this.dumps.finishAll();
    this.unload(epochEnded(this.path));
    if (!intent || !(intent.request.mode === "r" || intent.request.format === undefined)) return;
    if (this.openers.delete(intent)) intent.reply.ok({ joined: false });
  }

  /** The dumper is still trying. An error of the disk need not be waited out. */
  blocked(error: H5CoordError): void {
    const { dumps, epoch } = this;
    if (dumps.blocker?.message !== error.message)
      this.context.log.warn({ file: this.path, error: toWireError(error) }, "dump blocked");
    dumps.blocker = error;
    if (epoch) dumps.settle(epoch.file.state.dumped, true);
    if (error.code !== "DUMP_BLOCKED") dumps.failAll(error);
  }

  stop(): Promise<void> {
    this.lease.vacate(false);
    this.unload(epochEnded(this.path));
    return this.steps;
  }

  /** The epoch, while members may use it. */
  serving(): Epoch {
    const epoch = this.loaded();
    if (!epoch.verified || epoch.file.state.end !== undefined)
      throw new H5CoordError("PROTOCOL", "The file is not being served");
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
    this.step({ ok: ignore, fail: ignore }, async () => {
      await epoch?.file.journal.close();
      // One that was being loaded meanwhile has no dumper either.
      if (!this.lease.peer) await this.release()?.file.journal.close();
    });
  }

  private release(fault?: unknown): Epoch | undefined {
    const { epoch } = this;
    this.epoch = undefined;
    this.dumperView.forget();
    this.dumps.abandon();
    if (epoch) this.detachAll(epoch.roster, fault);
    epoch?.onRelease?.();
    return epoch;
  }

  /** Their clients give up every request that is under way, and open the file again. */
  private detachAll(roster: Roster, fault?: unknown): void {
    for (const { reply } of this.joining) reply.fail(fault ?? epochEnded(this.path));
    this.joining.clear();
    const error = fault === undefined ? undefined : toWireError(fault);
    for (const { id, peer, unanswered } of roster.members.values()) {
      peer.notify({ type: "detached", member: id, error });
      for (const reply of unanswered) reply.fail(epochEnded(this.path));
    }
    roster.members.clear();
  }

  /** False if there is no such journal. */
  private async replay(openPeriod: string): Promise<boolean> {
    const found = await this.journals.open(journalName(openPeriod));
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
    // All clients of a local coordinator share its kernel, so these are from before a reboot.
    const isGone = ({ host, realm }: ProcessId): boolean =>
      owner().kind === "local" && host === self.host && realm !== self.realm;
    this.epoch = { file, roster: new Roster(file, env.processes, isGone), verified: false };
  }

  private journalFailed(file: LoadedFile, cause: unknown): void {
    if (!(cause instanceof H5CoordError) || hasCode(cause, "INTERNAL")) return this.context.onFatal(cause);
    if (this.epoch?.file !== file) return;
    const error = new H5CoordError(
      cause.code,
      `The journal of ${this.path} cannot be written. ${messageOf(cause)}`,
    );
    this.context.log.warn({ file: this.path, error: toWireError(error) }, "journal failed");
    this.release(error);
    this.unload(error);
    this.step({ ok: ignore, fail: ignore }, () => file.journal.close());
    this.lease.peer?.drop("the journal failed");
  }

  private facts(): JournalFacts {
    const { facts, stamp, ready, end, isOpening, seq, writers } = this.loaded().file.state;
    return {
      life: facts.life,
      format: facts.format,
      inode: facts.inode,
      sync: facts.durability === "power",
      stamp,
      ready,
      opening: isOpening,
      unused: isOpening && seq === 1 && writers.size === 0,
      end,
    };
  }

  private admit({ file, roster, creator, mount }: Epoch): void {
    roster.removeDead();
    // Only another program's lock is a reason to go ahead: a missing dumper or a failing disk is waited for, and then reported.
    const holdsWriters =
      file.state.isOpening && !(this.lease.peer && this.dumps.blocker?.code === "DUMP_BLOCKED");
    for (const opener of this.openers) {
      const { peer, request, reply } = opener;
      try {
        if (!this.dumperView.agrees(request, this.dumps.blocker !== undefined)) {
          this.lease.hurry();
          continue;
        }
        if (mount) assertMayWriteTogether(this.path, mount, request.mount);
        if (request.force) roster.writeOffAbsent();
        if (admission(file.state, roster, request, creator) === "later") continue;
        if (request.mode !== "r" && holdsWriters) continue;
        // A reader would only be told to leave again.
        if (request.mode === "r" && !roster.hasWriters && !this.dumps.blocker) continue;
        const joined = roster.join(peer, request);
        this.openers.delete(opener);
        this.joining.add(opener);
        file.journal.whenDurable(() => {
          if (!this.joining.delete(opener)) return;
          const engine = this.context.access !== undefined && file.state.facts.format === "hdf5";
          // The maker of a file was entered with its journal, and has had no answer before.
          const resumed = joined.resumed && !makesFile(request);
          reply.ok({ ...joined, resumed, recovered: this.recovered, engine });
        });
      } catch (error) {
        if (!(error instanceof H5CoordError) || hasCode(error, "INTERNAL")) throw error;
        this.refuse(opener, error);
      }
    }
  }

  private refuse(opener: Opener, error: H5CoordError): void {
    if (!this.openers.delete(opener)) return;
    const { epoch } = this;
    if (makesFile(opener.request) && epoch?.file.state.end === undefined)
      epoch?.roster.leave(opener.request.member);
    opener.reply.fail(error);
  }

  private step<Result>(reply: Reply<Result>, work: () => Promise<Result>): void {
    this.pendingSteps++;
    this.steps = this.steps.then(async () => {
      try {
        reply.ok(await work());
      } catch (error) {
        if (error instanceof H5CoordError && error.code !== "INTERNAL") reply.fail(error);
        else this.context.onFatal(error);
      }
      this.pendingSteps--;
    });
  }
}

/** Makes a client open the file again, as a lost connection does. */
export function epochEnded(path: string): H5CoordError {
  return new H5CoordError("CONNECTION_LOST", `The coordinator has let go of ${path}`);
}

function folderRemoved(path: string): H5CoordError {
  return new H5CoordError("FILE_CHANGED", `${ownerFolder(path)} was removed while the file was open`);
}

function withWayOut(error: unknown): never {
  if (!hasCode(error, "JOURNAL_DAMAGED")) throw error;
  const wayOut = `"h5coord recover --force" goes on without the commits that only it holds`;
  throw new H5CoordError("JOURNAL_DAMAGED", `${messageOf(error)}. ${wayOut}.`);
}
