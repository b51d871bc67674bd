import type { ProcessId } from "../../shared/environment.ts";
import type { AcquireReply, LocksStatus, NamedLockStatus } from "../../shared/protocol/locks.ts";
import type { Deferred } from "../../shared/wait.ts";
import type { LockMode, LockTable } from "../core/lock-table.ts";
import type { Peer, Reply } from "../core/service.ts";
import { LISTED } from "./wording.ts";

/** A session that holds or waits for locks. */
export interface LockOwner {
  readonly session: string;
  readonly name: string;
  readonly process: ProcessId;
  readonly requests: Map<number, LockRequest>;
  /** Names in all its requests. */
  lockCount: number;
  /** The connection on which it last spoke of locks. */
  peer?: Peer;
}

/** A group of named locks, held or waited for. */
export interface LockRequest {
  readonly owner: LockOwner;
  readonly number: number;
  readonly wants: ReadonlyMap<string, LockMode>;
  readonly leaseMs: number;
  readonly scoped: boolean;
  /** 0 until it is granted. */
  token: number;
  /** Since it was made, and then since its grant. Like the next, it leaves out pauses of the coordinator. */
  ageMs: number;
  leaseLeftMs: number;
  /** By the clock, since a tick also counts the time before a renewal. */
  leaseEndsAt: number;
  /** Set by an operator. It is not renewed any more, and this resolves when it ends. */
  broken?: Deferred<void>;
  /** While it waits. */
  waiting?: { reply: Reply<AcquireReply>; within: readonly number[]; after: number };
}

export type NamedLocks = LockTable<string, LockRequest>;

export function listLocks({ held, queued }: NamedLocks): LocksStatus["locks"] {
  const locks = new Map<string, NamedLockStatus>();
  for (const { owner, wants, token, ageMs, leaseLeftMs } of [...queued, ...held]) {
    for (const [name, mode] of wants) {
      if (!locks.has(name) && locks.size < LISTED) locks.set(name, { name, holders: [], waiters: [] });
      const lock = locks.get(name);
      const common = { client: owner.name, mode };
      const ms = Math.round(ageMs);
      if (token === 0) lock?.waiters.push({ ...common, waitedMs: ms });
      else
        lock?.holders.push({
          ...common,
          token,
          heldMs: ms,
          leaseLeftMs: Math.max(0, Math.round(leaseLeftMs)),
        });
    }
  }
  return [...locks.values()];
}
