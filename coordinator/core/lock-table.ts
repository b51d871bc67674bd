import { invariant } from "../../shared/errors.ts";

export type LockMode = "read" | "write";

/** A group of locks that is granted whole or not at all. */
export interface LockGroup<Key> {
  readonly wants: ReadonlyMap<Key, LockMode>;
}

interface LockQueue<Group> {
  /** All readers, or one writer. */
  holders: Set<Group>;
  /** In order of arrival. */
  waiters: Set<Group>;
}

/** Read and write locks, first come, first served: no group overtakes an earlier one that it conflicts with. */
export class LockTable<Key, Group extends LockGroup<Key>> {
  private readonly lines = new Map<Key, LockQueue<Group>>();
  private readonly granted = new Set<Group>();
  private readonly waiting = new Set<Group>();

  /** In order of their grants. */
  get held(): ReadonlySet<Group> {
    return this.granted;
  }

  /** In order of arrival. */
  get queued(): ReadonlySet<Group> {
    return this.waiting;
  }

  holders(key: Key): Iterable<Group> {
    return this.lines.get(key)?.holders ?? [];
  }

  waiterCount(key: Key): number {
    return this.lines.get(key)?.waiters.size ?? 0;
  }

  /** The holders and earlier waiters that stand in the way of a waiting group, or of a new one. May repeat. */
  *blockers(group: Group): Generator<Group> {
    for (const [key, mode] of group.wants) {
      const line = this.lines.get(key);
      if (!line) continue;
      for (const holder of line.holders) {
        if (mode === "read" && holder.wants.get(key) === "read") break;
        yield holder;
      }
      for (const waiter of line.waiters) {
        if (waiter === group) break;
        if (mode === "write" || waiter.wants.get(key) === "write") yield waiter;
      }
    }
  }

  canGrant(group: Group): boolean {
    return this.blockers(group).next().done === true;
  }

  /** Whether anyone waits for a lock of this group. */
  isWanted(group: Group): boolean {
    for (const key of group.wants.keys()) if (this.waiterCount(key) > 0) return true;
    return false;
  }

  /** Grants the group and gives true, or queues it. */
  request(group: Group): boolean {
    invariant(!this.granted.has(group) && !this.waiting.has(group), "a lock group is requested once");
    const free = this.canGrant(group);
    (free ? this.granted : this.waiting).add(group);
    for (const key of group.wants.keys()) {
      let line = this.lines.get(key);
      if (!line) this.lines.set(key, (line = { holders: new Set(), waiters: new Set() }));
      (free ? line.holders : line.waiters).add(group);
    }
    return free;
  }

  /** Removes a group, held or waiting, and gives those that are granted as a result. */
  release(group: Group): Group[] {
    if (!this.granted.delete(group) && !this.waiting.delete(group)) return [];
    const lines: [Key, LockQueue<Group>][] = [];
    for (const key of group.wants.keys()) {
      const line = this.lines.get(key)!;
      line.holders.delete(group);
      line.waiters.delete(group);
      if (line.waiters.size > 0) lines.push([key, line]);
      else if (line.holders.size === 0) this.lines.delete(key);
    }
    const grants: Group[] = [];
    for (const [key, line] of lines) {
      for (const waiter of line.waiters) {
        if (this.canGrant(waiter)) {
          this.promote(waiter);
          grants.push(waiter);
        }
        if (waiter.wants.get(key) === "write") break;
      }
    }
    return grants;
  }

  private promote(group: Group): void {
    this.waiting.delete(group);
    this.granted.add(group);
    for (const key of group.wants.keys()) {
      const line = this.lines.get(key)!;
      line.waiters.delete(group);
      line.holders.add(group);
    }
  }
}
