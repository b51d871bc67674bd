// When a file is dumped or written back, and who waits for that.
import { H5CoordError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { DumpCalls } from "../../shared/protocol/dumps.ts";
import type { Peer, Reply } from "../core/service.ts";
import type { FilesContext } from "./context.ts";
import { DumpPlan } from "./dump-plan.ts";
import type { LoadedFile } from "./loaded-file.ts";
import type { FileState } from "./state.ts";

const INTERVAL_MS = 1000;
const MAX_INTERVAL_MS = 10_000;
/** A tick with no commit, by a timer that may be early: the writers have paused, and may be about to end. */
const PAUSE_MS = 90;
/** Timed dumps keep stock readers out for at most one part in this many. */
const EXCLUSIVE_SHARE = 50;
const DIRTY_THRESHOLD = 32 * 2 ** 20;
/** A write-back keeps no reader out, so it comes at this share of the threshold. */
const WRITE_BACK_SHARE = 1 / 4;
/** Freed space is worth a write-back once it is this share of the live space, within these multiples of the threshold. */
const FREED = { share: 1 / 4, least: 1 / 32, most: 4 };
/** How long a waiter with no time-out of its own bears a blocked dump. */
export const BLOCKED_PATIENCE_MS = 10_000;
/** With the time until the dumper reports a stock reader, that is under a second. */
const CLOSE_PATIENCE_MS = 400;
const SMALL_JOURNAL_BYTES = 256 * 1024;

export interface DumpWaiter {
  readonly peer: Peer;
  /** The commit that must be in the file. */
  readonly seq: number;
  /** Whether it also waits for the file to be finished, if nobody writes it any more. */
  readonly closing?: boolean;
  readonly timeoutMs?: number;
  readonly done: (finished: boolean) => void;
  readonly fail: (error: H5CoordError) => void;
}

export class Dumps {
  /** Why the dumper cannot dump. */
  blocker?: H5CoordError;
  /** Whether a writer waits for the durability to be raised to "power". */
  wantsSyncs = false;
  confirmed = 0;
  private readonly path: string;
  private readonly waiters = new Map<DumpWaiter, { waitedMs: number }>();
  private readonly roomWaiters = new Map<Reply<void>, Peer>();
  /** Whether only the exclusive lock is in its way. */
  private canWriteBack = false;
  private stuckMs = 0;
  private dirtyMs = 0;
  private quietMs = 0;
  private lastSeq = 0;
  /** How long stock readers must still be left alone, to make up for the last dump. */
  private restMs = 0;
  private plan?: DumpPlan;
  private lastKind?: DumpPlan["kind"];
  private readonly dirtyThreshold: number;
  private readonly smallJournalBytes: number;
  private checkpointAt: number;

  constructor(
    path: string,
    {
      smallJournalBytes = SMALL_JOURNAL_BYTES,
      dirtyThreshold = DIRTY_THRESHOLD,
    }: Pick<FilesContext, "smallJournalBytes" | "dirtyThreshold"> = {},
  ) {
    this.smallJournalBytes = this.checkpointAt = smallJournalBytes;
    this.dirtyThreshold = dirtyThreshold;
    this.path = path;
  }

  get waitingPeers(): Peer[] {
    return [...Array.from(this.waiters.keys(), (waiter) => waiter.peer), ...this.roomWaiters.values()];
  }

  /** The plan that has begun. */
  begun(kind?: DumpPlan["kind"]): DumpPlan {
    if (!this.plan || (kind && this.plan.kind !== kind))
      throw new H5CoordError("PROTOCOL", "No such dump has begun");
    return this.plan;
  }

  wait(waiter: DumpWaiter): void {
    this.waiters.set(waiter, { waitedMs: 0 });
  }

  /** Answers when the next dump or write-back has made room for more dirty bytes. */
  waitForRoom({ state }: LoadedFile, peer: Peer, reply: Reply<void>): void {
    if (state.frozen.dirty.redirects.count > LIMITS.parkedRanges && this.blocker) {
      const what = `${LIMITS.parkedRanges} separate ranges wait to be dumped, which is the limit`;
      return reply.fail(new H5CoordError("LIMIT_EXCEEDED", `${what}. ${this.blocker.message}`));
    }
    this.roomWaiters.set(reply, peer);
  }

  task(file: LoadedFile, finishing: boolean, hurry: boolean): DumpCalls["nextTask"]["reply"]["task"] {
    const { state } = file;
    const dirty = state.seq > state.dumped || state.dumping !== undefined;
    if (finishing) return dirty || state.nextSlot() !== undefined ? "dump" : "finish";
    const awaited = state.isOpening || [...this.waiters.keys()].some((waiter) => waiter.seq > state.dumped);
    const isDue = this.restMs <= 0 && (this.dirtyMs >= INTERVAL_MS || this.hasPaused(state));
    const wantsDump = dirty && (hurry || awaited || isDue || this.isPressed(state) || !!this.blocker);
    const wantsWriteBack = this.blocker ? this.mustGiveWay(file) : this.isWorthWritingBack(file);
    // They take turns, so that neither keeps the other waiting.
    if (wantsWriteBack && !(wantsDump && this.lastKind === "writeBack")) return "writeBack";
    this.lastKind = "dump";
    return wantsDump ? "dump" : "none";
  }

  /** Whether a dumper that waits for the exclusive lock has other work. */
  mustGiveWay(file: LoadedFile): boolean {
    return this.isWorthWritingBack(file) || this.isPressed(file.state, WRITE_BACK_SHARE);
  }

  begin(file: LoadedFile, kind: DumpPlan["kind"]): DumpPlan {
    this.plan = undefined;
    this.lastKind = kind;
    if (kind === "dump") this.dirtyMs = 0;
    return (this.plan = new DumpPlan(file, kind));
  }

  confirmDump(file: LoadedFile, exclusiveMs: number): void {
    const plan = this.begun("dump");
    // The opening dump is slow for its syncs, and comes only once.
    if (!file.state.isOpening) this.restMs = Math.min(EXCLUSIVE_SHARE * exclusiveMs, MAX_INTERVAL_MS);
    plan.confirm();
    this.blocker = undefined;
    this.confirmed++;
    this.afterPlan(file);
  }

  confirmWriteBack(file: LoadedFile, closing: Uint8Array | undefined): void {
    this.begun("writeBack").confirm(closing);
    if (!this.canWriteBack) this.blocker = undefined;
    this.afterPlan(file);
  }

  block(error: H5CoordError, canWriteBack = false): void {
    this.blocker = error;
    this.canWriteBack = canWriteBack;
  }

  /** The dumper has changed, and the next one begins afresh. */
  abandon(): void {
    this.plan = undefined;
  }

  /** Answers those whose commits are in the file. */
  settle(dumped: number, finishing: boolean): void {
    for (const waiter of this.waiters.keys()) {
      if (waiter.seq > dumped || (waiter.closing && finishing && !this.blocker)) continue;
      this.waiters.delete(waiter);
      waiter.done(false);
    }
  }

  finishAll(): void {
    for (const waiter of takeAll(this.waiters)) waiter.done(true);
  }

  failAll(error: H5CoordError, file?: LoadedFile): void {
    for (const waiter of [...takeAll(this.waiters), ...takeAll(this.roomWaiters)]) waiter.fail(error);
    file?.snapshots.failWanted(error);
  }

  tick(elapsedMs: number, file?: LoadedFile): void {
    const { seq, dumped } = file?.state ?? { seq: 0, dumped: 0 };
    if (seq > dumped) this.dirtyMs += elapsedMs;
    this.quietMs = seq === this.lastSeq ? this.quietMs + elapsedMs : 0;
    this.lastSeq = seq;
    this.restMs -= elapsedMs;
    this.failIfStuck(elapsedMs, file);
    for (const [waiter, wait] of this.waiters) {
      const { timeoutMs, closing } = waiter;
      if (this.blocker || timeoutMs !== undefined) wait.waitedMs += elapsedMs;
      const patienceMs = closing && this.canWriteBack ? CLOSE_PATIENCE_MS : BLOCKED_PATIENCE_MS;
      if (wait.waitedMs <= (timeoutMs ?? patienceMs)) continue;
      this.waiters.delete(waiter);
      waiter.fail(
        this.blocker ?? new H5CoordError("TIMEOUT", `The dump of ${this.path} took over ${timeoutMs} ms`),
      );
    }
  }

  /** With a dumper that is missing, or is stopped in the middle of its work, not even a write-back can be made. */
  private failIfStuck(elapsedMs: number, file?: LoadedFile): void {
    const { blocker } = this;
    this.stuckMs = blocker && !this.canWriteBack ? this.stuckMs + elapsedMs : 0;
    if (!blocker || this.stuckMs <= BLOCKED_PATIENCE_MS) return;
    const full = `${LIMITS.dirtyBytes} bytes wait to be dumped, which is the limit. ${blocker.message}`;
    for (const reply of takeAll(this.roomWaiters)) reply.fail(new H5CoordError("LIMIT_EXCEEDED", full));
    file?.snapshots.failWanted(
      new H5CoordError("TIMEOUT", `No snapshot can be taken for now. ${blocker.message}`),
    );
  }

  private isPressed(state: FileState, share = 1): boolean {
    return state.dirtyWeight > share * this.dirtyThreshold || this.roomWaiters.size > 0;
  }

  private isWorthWritingBack({ state, snapshots }: LoadedFile): boolean {
    const { dirtyThreshold } = this;
    const share = Math.max(FREED.share * state.live.total, FREED.least * dirtyThreshold);
    const hasFreedMuch = state.active.freed.total > Math.min(share, FREED.most * dirtyThreshold);
    return this.wantsSyncs || snapshots.areWanted || hasFreedMuch;
  }

  private afterPlan({ journal }: LoadedFile): void {
    this.plan = undefined;
    for (const reply of takeAll(this.roomWaiters)) reply.ok();
    if (journal.size <= this.checkpointAt) return;
    journal.checkpoint();
    journal.whenDurable(() => (this.checkpointAt = Math.max(this.smallJournalBytes, 2 * journal.size)));
  }

  private hasPaused({ seq }: FileState): boolean {
    return seq === this.lastSeq && this.quietMs >= PAUSE_MS;
  }
}

function takeAll<Waiter>(waiters: Map<Waiter, unknown>): Waiter[] {
  const all = [...waiters.keys()];
  waiters.clear();
  return all;
}
