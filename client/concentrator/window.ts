// Back-pressure: a connection has no more bytes under way than its concentrator last allowed.
import type { Clock } from "../../shared/environment.ts";
import { IO_LIMITS } from "../../shared/limits.ts";

export class Window {
  private readonly clock: Clock;
  private readonly waiting: { size: number; admit: () => void }[] = [];
  private allowed: number = IO_LIMITS.leastWindowBytes;
  private allowedAt = -Infinity;
  private used = 0;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** Two fit, so that one travels while the other is written. */
  get pieceBytes(): number {
    return Math.min(IO_LIMITS.pieceBytes, this.size >> 1);
  }

  /** It lapses when idle, or a crowd that starts together would each send what it was allowed alone. */
  private get size(): number {
    if (this.used === 0 && this.clock.now() - this.allowedAt > IO_LIMITS.windowMs)
      this.allowed = IO_LIMITS.leastWindowBytes;
    return this.allowed;
  }

  /** In the order of the calls. */
  take(size: number): Promise<void> {
    return new Promise((admit) => {
      this.waiting.push({ size, admit });
      this.admit();
    });
  }

  /** `allowed` is absent after a failure. */
  give(size: number, allowed: number | undefined): void {
    this.used -= size;
    if (allowed !== undefined) [this.allowed, this.allowedAt] = [allowed, this.clock.now()];
    this.admit();
  }

  private admit(): void {
    for (let next; (next = this.waiting[0]) && (this.used === 0 || this.used + next.size <= this.size);) {
      this.used += next.size;
      this.waiting.shift();
      next.admit();
    }
  }
}
