// The locks that transactions take on a file's objects. They only make progress fair: versions decide what commits.
import { H5CoordError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { ObjectLockStatus } from "../../shared/protocol/file-status.ts";
import { type LockMode, LockTable } from "../core/lock-table.ts";

const MAX_OBJECTS_SHOWN = 16;

export interface TicketOwner {
  readonly name: string;
  readonly tickets: Map<number, Ticket>;
}

export interface Ticket {
  readonly owner: TicketOwner;
  readonly number: number;
  readonly wants: Map<number, LockMode>;
  /** The owner's versions of the objects that it reads. */
  readonly asOf: Map<number, number>;
  readonly leaseMs: number;
  /** Called once. */
  readonly answer: (granted: boolean) => void;
  ageMs: number;
  /** The last commit before the grant. */
  grantedAt?: number;
}

export class ObjectLocks {
  private readonly table = new LockTable<number, Ticket>();

  /** Answers the ticket at once or later. Without `wait` it is always at once. */
  request(ticket: Ticket, wait: boolean): void {
    const { tickets } = ticket.owner;
    if (tickets.has(ticket.number))
      throw new H5CoordError("PROTOCOL", `The ticket ${ticket.number} is in use`);
    if (tickets.size >= LIMITS.lockGroups) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `An open file may have ${LIMITS.lockGroups} transactions that lock`,
      );
    }
    if (!wait && !this.table.canGrant(ticket)) return ticket.answer(false);
    tickets.set(ticket.number, ticket);
    if (this.table.request(ticket)) ticket.answer(true);
  }

  /** Gives whether that let anyone in. */
  release(ticket: Ticket | undefined): boolean {
    if (!ticket?.owner.tickets.delete(ticket.number)) return false;
    if (this.table.queued.has(ticket)) ticket.answer(false);
    const grants = this.table.release(ticket);
    for (const grant of grants) {
      grant.ageMs = 0;
      grant.answer(true);
    }
    return grants.length > 0;
  }

  releaseAll(owner: TicketOwner): void {
    this.cancelWaiting(owner);
    for (const ticket of owner.tickets.values()) this.release(ticket);
  }

  isHeldByOther(object: number, own: Ticket | undefined): boolean {
    for (const holder of this.table.holders(object)) if (holder !== own) return true;
    return false;
  }

  tick(elapsedMs: number): void {
    for (const ticket of [...this.table.held, ...this.table.queued]) ticket.ageMs += elapsedMs;
    for (const ticket of Array.from(this.table.held)) {
      if (ticket.ageMs <= ticket.leaseMs || !this.isInTheWay(ticket)) continue;
      // Or a paused owner would use up one lease after another.
      this.cancelWaiting(ticket.owner);
      this.release(ticket);
    }
  }

  status(): ObjectLockStatus[] {
    return [...this.table.held, ...this.table.queued].map((ticket) => {
      const held = this.table.held.has(ticket);
      const objects = (mode: LockMode): number[] =>
        [...ticket.wants.keys()]
          .filter((object) => ticket.wants.get(object) === mode)
          .slice(0, MAX_OBJECTS_SHOWN);
      const blockers = held ? [] : Array.from(this.table.blockers(ticket), (blocker) => blocker.owner.name);
      const { owner, ageMs } = ticket;
      return {
        client: owner.name,
        read: objects("read"),
        write: objects("write"),
        held,
        ageMs: Math.round(ageMs),
        waitsFor: [...new Set(blockers)],
      };
    });
  }

  private cancelWaiting(owner: TicketOwner): void {
    // Last first, so that none is granted on the way.
    for (const ticket of [...owner.tickets.values()].reverse())
      if (this.table.queued.has(ticket)) this.release(ticket);
  }

  private isInTheWay(holder: Ticket): boolean {
    if (!this.table.isWanted(holder)) return false;
    for (const waiter of this.table.queued) {
      for (const [object, mode] of waiter.wants) {
        const held = holder.wants.get(object);
        if (held !== undefined && (held === "write" || mode === "write")) return true;
      }
    }
    return false;
  }
}
