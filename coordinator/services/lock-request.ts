import type { ProcessId } from "../../shared/environment.ts";
import type { AcquireReply, LocksStatus, NamedLockStatus } from "../../shared/protocol/locks.ts";
import type { Deferred } from "../../shared/wait.ts";
import type { LockMode, LockTable } from "../core/lock-table.ts";
import type { Peer, Reply } from "../core/service.ts";
import type { Epoch } from "../files/epoch.ts";
import type { OwnedFile } from "../files/owned-file.ts";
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

/** What ties a request to its file. */
export interface FileTie {
  readonly path: string;
  /** Absent in a grant from the coordinator's own journal, until the file is loaded. */
  place?: { owned: OwnedFile; epoch: Epoch };
  /** Whether another coordinator granted it, so that it is in the file's journal alone. */
  readonly isInherited?: boolean;
}

/** A group of named locks, held or waited for. */
export interface LockRequest {
  readonly owner: LockOwner;
  readonly number: number;
  readonly wants: ReadonlyMap<string, LockMode>;
  readonly leaseMs: number;
  readonly scoped: boolean;
  /** Present for the locks of a file. */
  readonly file?: FileTie;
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

/** A held group, as the coordinator's journal has it. */
export interface Grant {
  type: "grant";
  token: number;
  session: string;
  client: string;
  process: ProcessId;
  request: number;
  locks: [name: string, mode: LockMode][];
  leaseMs: number;
  scoped: boolean;
  /** The path, for the locks of a file. */
  file?: string;
}

export function grantEntry({ owner, token, number, wants, leaseMs, scoped, file }: LockRequest): Grant {
  const { session, name: client, process } = owner;
  const terms = { request: number, locks: [...wants], leaseMs, scoped };
  return { type: "grant", token, session, client, process, ...terms, ...(file && { file: file.path }) };
}

export type NamedLocks = LockTable<string, LockRequest>;

/** With a `prefix`, only the names that have it. */
export function listLocks({ held, queued }: NamedLocks, prefix = ""): LocksStatus["locks"] {
  const locks = new Map<string, NamedLockStatus>();
  for (const { owner, wants, token, ageMs, leaseLeftMs } of [...queued, ...held]) {
    for (const [name, mode] of wants) {
      if (!name.startsWith(prefix)) continue;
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
