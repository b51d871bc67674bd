// Lets a handle's calls start in order, while what is in flight stays bounded.

const MAX_CALLS = 1024;
const MAX_BYTES = 64 * 2 ** 20;

interface Waiter {
  readonly bytes: number;
  readonly start: () => void;
  next?: Waiter;
}

export class Admission {
  private calls = 0;
  private bytes = 0;
  private first?: Waiter;
  private last?: Waiter;
  private made = 0;
  private unfinished = 0;
  private readonly barriers = new Set<{ before: number; left: number; pass: () => void }>();

  async admit<T>(bytes: number, call: () => Promise<T>): Promise<T> {
    const number = this.made++;
    this.unfinished++;
    if (!this.first && this.hasRoom(bytes)) this.enter(bytes);
    else await new Promise<void>((start) => this.enqueue({ bytes, start }));
    try {
      return await call();
    } finally {
      this.leave(number, bytes);
    }
  }

  /** Resolves when the calls made so far have ended. */
  async settled(): Promise<void> {
    if (this.unfinished === 0) return;
    await new Promise<void>((pass) => this.barriers.add({ before: this.made, left: this.unfinished, pass }));
  }

  private hasRoom(bytes: number): boolean {
    return this.calls < MAX_CALLS && (this.bytes === 0 || bytes === 0 || this.bytes + bytes <= MAX_BYTES);
  }

  private enter(bytes: number): void {
    this.calls++;
    this.bytes += bytes;
  }

  private enqueue(waiter: Waiter): void {
    if (this.first && this.last) this.last.next = waiter;
    else this.first = waiter;
    this.last = waiter;
  }

  private leave(number: number, bytes: number): void {
    this.calls--;
    this.bytes -= bytes;
    this.unfinished--;
    for (; this.first && this.hasRoom(this.first.bytes); this.first = this.first.next) {
      this.enter(this.first.bytes);
      this.first.start();
    }
    if (!this.first) this.last = undefined;
    for (const barrier of this.barriers) {
      if (number >= barrier.before || --barrier.left > 0) continue;
      this.barriers.delete(barrier);
      barrier.pass();
    }
  }
}
