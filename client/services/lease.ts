// What a client can know of a grant, by its own clock.
import type { Cancel, Clock } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";

/** The part of a lease that is trusted. The rest allows for clocks that run at different rates, and late timers. */
const TRUSTED = 0.9;

/** The monotonic clock stands still while a machine sleeps, and the wall clock can be set back, so both count. */
export type Moment = [now: number, wall: number];

export function momentOf(clock: Clock): Moment {
  return [clock.now(), clock.wall()];
}

export function msSince(clock: Clock, [now, wall]: Moment): number {
  return Math.max(clock.now() - now, clock.wall() - wall);
}

export class Lease {
  readonly request: number;
  readonly names: readonly string[];
  readonly token: number;
  readonly leaseMs: number;
  /** Whether it was released, or is known to be lost. Until then it is renewed, even after its signal aborted. */
  ended = false;
  private readonly clock: Clock;
  private readonly controller = new AbortController();
  /** When the last request that the coordinator confirmed was sent. The lease began no sooner. */
  private sentAt: Moment;
  private stopWatching?: Cancel;

  constructor(clock: Clock, grant: Pick<Lease, "request" | "names" | "token" | "leaseMs">, sentAt: Moment) {
    this.clock = clock;
    this.request = grant.request;
    this.names = grant.names;
    this.token = grant.token;
    this.leaseMs = grant.leaseMs;
    this.sentAt = sentAt;
    this.watch();
  }

  /** Looks at the clock first: after a pause, code can run before the timers do. */
  get signal(): AbortSignal {
    this.check();
    return this.controller.signal;
  }

  confirmed(sentAt: Moment): void {
    if (sentAt[0] > this.sentAt[0]) this.sentAt = sentAt;
  }

  /** With a reason, the signal aborts. */
  end(why?: string): void {
    if (this.ended) return;
    this.ended = true;
    this.stopWatching?.();
    if (why !== undefined) this.abort(why);
  }

  private get leftMs(): number {
    return TRUSTED * this.leaseMs - msSince(this.clock, this.sentAt);
  }

  private check(): void {
    if (this.ended || this.controller.signal.aborted || this.leftMs > 0) return;
    this.abort(
      `may be lost: its lease of ${this.leaseMs} ms was not renewed in time. A longer leaseMs rides out pauses.`,
    );
  }

  private watch(): void {
    const look = (): void => {
      if (!this.signal.aborted) this.watch();
    };
    this.stopWatching = this.clock.after(Math.max(1, Math.ceil(this.leftMs)), look, true);
  }

  private abort(why: string): void {
    this.controller.abort(new H5CoordError("LOCK_LOST", `The lock ${namesText(this.names)} ${why}`));
  }
}

export function namesText(names: readonly string[]): string {
  return `${JSON.stringify(names[0])}${names.length > 1 ? ` (and ${names.length - 1} more)` : ""}`;
}
