import type { Reply } from "../core/service.ts";

/** All are answered this often, so that those of vanished clients do not pile up. */
const MAX_WAIT_MS = 30_000;

/** Requests that wait for an object to change. */
export class Watches {
  /** By object, each with the member that asked. */
  private readonly replies = new Map<number, Map<Reply<object>, string>>();
  private ageMs = 0;

  add(object: number, member: string, reply: Reply<object>): void {
    const waiting = this.replies.get(object) ?? new Map<Reply<object>, string>();
    this.replies.set(object, waiting.set(reply, member));
  }

  wake(object: number): void {
    const waiting = this.replies.get(object);
    if (!waiting) return;
    this.replies.delete(object);
    for (const reply of waiting.keys()) reply.ok({});
  }

  wakeMember(member: string): void {
    for (const waiting of this.replies.values()) {
      for (const [reply, asker] of waiting) if (asker === member && waiting.delete(reply)) reply.ok({});
    }
  }

  tick(elapsedMs: number): void {
    if ((this.ageMs += elapsedMs) < MAX_WAIT_MS) return;
    this.ageMs = 0;
    for (const object of this.replies.keys()) this.wake(object);
  }
}
