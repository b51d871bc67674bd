// Finds out whether a writer is left on another host. A local coordinator ends with its job, so the last writer's
// close cannot leave the file for later.
import type { Roster } from "./roster.ts";

const CALL_EVERY_MS = 250;
/** A writer gives up its share of the lock before it sends `close`, and takes it only after it has joined. */
const UNATTENDED_MS = 1000;
/** Longer than a writer that runs is silent, unless it is idle Python, whose share is then held. */
const SILENT_MS = 2500;
/** A writer that talks and holds no share keeps a close waiting for no longer. */
const PATIENCE_MS = 4000;
/** A scheduler signals all of a job's processes, one after the other. */
const DYING_MS = 400;

export class RollCall {
  private readonly roster: Roster;
  private readonly isAttended: () => Promise<boolean>;
  private readonly onResult: () => void;
  private isCalling = false;
  private sinceCallMs = 0;
  /** For how long the lock has been found free. */
  private unattendedMs?: number;
  /** Counts requests, since a call that began before one does not answer it. */
  private requests = 0;
  private patienceMs = 0;
  private dyingMs = 0;

  constructor(roster: Roster, isAttended: () => Promise<boolean>, onResult: () => void) {
    this.roster = roster;
    this.isAttended = isAttended;
    this.onResult = onResult;
  }

  /** Whether the file may be about to be finished, so that a close should wait. */
  get isPending(): boolean {
    return this.roster.hasOnlyDistantWriters ? this.patienceMs > 0 : this.dyingMs > 0;
  }

  /** For a coordinator that is told to stop. Its own host's writers may be about to die, unless others wait for it. */
  requestLast(): void {
    if (!this.roster.hasDistantMembers) this.dyingMs = DYING_MS;
    this.request();
  }

  request(): void {
    if (!this.roster.hasOnlyDistantWriters) return;
    this.requests++;
    this.patienceMs = PATIENCE_MS;
    void this.call();
  }

  tick(elapsedMs: number): void {
    this.patienceMs -= elapsedMs;
    if (this.dyingMs > 0) this.awaitDeaths(elapsedMs);
    if (this.unattendedMs !== undefined) this.unattendedMs += elapsedMs;
    if ((this.sinceCallMs += elapsedMs) < CALL_EVERY_MS) return;
    this.sinceCallMs = 0;
    const { roster } = this;
    if (roster.hasOnlyDistantWriters && (this.patienceMs > 0 || !roster.hearsWriterWithin(SILENT_MS)))
      void this.call();
    else this.unattendedMs = undefined;
  }

  private awaitDeaths(elapsedMs: number): void {
    this.roster.removeDead();
    this.dyingMs = this.roster.hasOnlyDistantWriters ? 0 : this.dyingMs - elapsedMs;
    this.request();
  }

  private async call(): Promise<void> {
    if (this.isCalling) return;
    this.isCalling = true;
    const { requests } = this;
    const isAttended = await this.isAttended();
    this.isCalling = false;
    if (requests !== this.requests) return this.call();
    if (isAttended) [this.patienceMs, this.unattendedMs] = [0, undefined];
    else {
      if ((this.unattendedMs ??= 0) >= UNATTENDED_MS) this.roster.dropWritersSilentFor(SILENT_MS);
      this.roster.endGrace();
    }
    this.onResult();
  }
}
