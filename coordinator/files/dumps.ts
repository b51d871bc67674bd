// When a file is dumped, and who waits for that.
import { H5CoordError, invariant } from "../../shared/errors.ts";
import { ChangeWriter } from "../../shared/protocol/changes.ts";
import type { DumpCalls } from "../../shared/protocol/dumps.ts";
import type { ByteRange } from "../../shared/range-map.ts";
import type { Peer } from "../core/service.ts";
import type { LoadedFile } from "./loaded-file.ts";
import type { FileState } from "./state.ts";

const INTERVAL_MS = 1000;
const MAX_INTERVAL_MS = 10_000;
/** A tick with no commit, by a timer that may be early: the writers have paused, and may be about to end. */
const PAUSE_MS = 90;
/** Timed dumps keep stock readers out for at most one part in this many. */
const EXCLUSIVE_SHARE = 50;
const DIRTY_THRESHOLD = 32 * 2 ** 20;
const PAGE_BYTES = 8 * 2 ** 20;
/** How long a waiter with no time-out of its own bears a blocked dump. */
export const BLOCKED_PATIENCE_MS = 10_000;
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
  /** Why the dumper cannot go on. */
  blocker?: H5CoordError;
  confirmed = 0;
  private readonly path: string;
  private readonly waiters = new Map<DumpWaiter, { waitedMs: number }>();
  private dirtyMs = 0;
  private quietMs = 0;
  private lastSeq = 0;
  /** How long stock readers must still be left alone, to make up for the last dump. */
  private restMs = 0;
  private pieces?: ByteRange[];
  private readonly smallJournalBytes: number;
  private checkpointAt: number;

  constructor(path: string, smallJournalBytes = SMALL_JOURNAL_BYTES) {
    this.smallJournalBytes = this.checkpointAt = smallJournalBytes;
    this.path = path;
  }

  get waitingPeers(): Peer[] {
    return Array.from(this.waiters.keys(), (waiter) => waiter.peer);
  }

  wait(waiter: DumpWaiter): void {
    this.waiters.set(waiter, { waitedMs: 0 });
  }

  task({ state }: LoadedFile, finishing: boolean, hurry: boolean): DumpCalls["nextTask"]["reply"]["task"] {
    const dirty = state.seq > state.dumped || state.dumping !== undefined;
    if (finishing) return dirty || state.nextSlot() !== undefined ? "dump" : "finish";
    if (!dirty) return "none";
    const awaited = state.isOpening || [...this.waiters.keys()].some((waiter) => waiter.seq > state.dumped);
    const isDue = this.restMs <= 0 && (this.dirtyMs >= INTERVAL_MS || this.hasPaused(state));
    return hurry || awaited || isDue || state.dirtyWeight > DIRTY_THRESHOLD ? "dump" : "none";
  }

  begin(file: LoadedFile): void {
    file.record({ type: "begin", slot: file.state.nextSlot() });
    this.pieces = file.state.frozen.dirty.toArray();
    this.dirtyMs = 0;
  }

  page(from: number): DumpCalls["dumpRanges"]["reply"] {
    const pieces = this.begun();
    const out = new ChangeWriter();
    let next = from;
    while (next < pieces.length && out.length < PAGE_BYTES) out.write(0, ...pieces[next++]);
    return { bytes: out.finish(), next: next < pieces.length ? next : undefined };
  }

  confirm(file: LoadedFile, exclusiveMs: number): void {
    this.begun();
    invariant(file.state.dumping, "a begun dump is in the state");
    // The opening dump is slow for its syncs, and comes only once.
    if (!file.state.isOpening) this.restMs = Math.min(EXCLUSIVE_SHARE * exclusiveMs, MAX_INTERVAL_MS);
    file.record({ type: "dumped" });
    this.pieces = this.blocker = undefined;
    this.confirmed++;
    const { journal } = file;
    if (journal.size <= this.checkpointAt) return;
    journal.checkpoint();
    journal.whenDurable(() => (this.checkpointAt = Math.max(this.smallJournalBytes, 2 * journal.size)));
  }

  /** The dumper has changed, and the next one begins afresh. */
  abandon(): void {
    this.pieces = undefined;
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
    for (const waiter of this.takeAll()) waiter.done(true);
  }

  failAll(error: H5CoordError): void {
    for (const waiter of this.takeAll()) waiter.fail(error);
  }

  tick(elapsedMs: number, { seq, dumped }: Pick<FileState, "seq" | "dumped"> = { seq: 0, dumped: 0 }): void {
    if (seq > dumped) this.dirtyMs += elapsedMs;
    this.quietMs = seq === this.lastSeq ? this.quietMs + elapsedMs : 0;
    this.lastSeq = seq;
    this.restMs -= elapsedMs;
    for (const [waiter, wait] of this.waiters) {
      const { timeoutMs } = waiter;
      if (this.blocker || timeoutMs !== undefined) wait.waitedMs += elapsedMs;
      if (wait.waitedMs <= (timeoutMs ?? BLOCKED_PATIENCE_MS)) continue;
      this.waiters.delete(waiter);
      waiter.fail(
        this.blocker ?? new H5CoordError("TIMEOUT", `The dump of ${this.path} took over ${timeoutMs} ms`),
      );
    }
  }

  private hasPaused({ seq }: FileState): boolean {
    return seq === this.lastSeq && this.quietMs >= PAUSE_MS;
  }

  private takeAll(): DumpWaiter[] {
    const all = [...this.waiters.keys()];
    this.waiters.clear();
    return all;
  }

  private begun(): ByteRange[] {
    if (!this.pieces) throw new H5CoordError("PROTOCOL", "No dump has begun");
    return this.pieces;
  }
}
