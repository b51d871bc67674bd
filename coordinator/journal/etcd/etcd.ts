// The part of etcd's version 3 API that a group of coordinators uses.
import { type Clock, sleep } from "../../../shared/environment.ts";
import { hasCode } from "../../../shared/errors.ts";

export interface KeyValue {
  key: string;
  value: Uint8Array;
  createRevision: number;
  modRevision: number;
  /** In decimal, since it has 64 bits. */
  lease?: string;
}

/** One key, or with `end` all keys from it up to, but not including, that one. With "\0" there is no end. */
export interface KeyRange {
  key: string;
  end?: string;
}

/** Holds if the key has that revision. Both revisions of an absent key are 0. */
export interface Condition {
  key: string;
  field: "createRevision" | "modRevision";
  equals: number;
}

export type EtcdOperation =
  | ({ kind: "get"; limit?: number } & KeyRange)
  | ({ kind: "delete" } & KeyRange)
  | { kind: "put"; key: string; value: Uint8Array; lease?: string };

export interface EtcdTransaction {
  conditions: Condition[];
  success: EtcdOperation[];
  failure: EtcdOperation[];
}

export interface EtcdOutcome {
  succeeded: boolean;
  revision: number;
  /** For each operation of the branch that ran, what it got. */
  results: KeyValue[][];
}

/**
 * Each call is one attempt. After `UNREACHABLE` it may have taken effect, or may yet do so at any later time.
 * After `DISK_FULL` it may have taken effect, but cannot any more. Other failures change nothing.
 */
export interface Etcd {
  transact(transaction: EtcdTransaction, timeoutMs: number): Promise<EtcdOutcome>;
  grantLease(seconds: number, timeoutMs: number): Promise<string>;
  /** False if it has expired. */
  renewLease(lease: string, timeoutMs: number): Promise<boolean>;
  /** Removes its keys. An expired lease is no failure. */
  revokeLease(lease: string, timeoutMs: number): Promise<void>;
  /** Forgets what was overwritten or deleted up to that revision. Having done so already is no failure. */
  compact(revision: number, timeoutMs: number): Promise<void>;
  close(): void;
}

/** All keys that start with `<folder>/`. */
export function under(folder: string): Required<KeyRange> {
  return { key: `${folder}/`, end: `${folder}0` };
}

export function absent(key: string): Condition {
  return { key, field: "createRevision", equals: 0 };
}

/** A request that went to a dead leader is not answered for seconds, although a new one is elected in one or two. */
const FIRST_TIMEOUT_MS = 1000;
const MAX_TIMEOUT_MS = 8000;
const MAX_PAUSE_MS = 200;

/** Repeats a call while etcd is unreachable and `goOn` agrees, with growing patience for a slow one. */
export async function persist<T>(
  clock: Clock,
  call: (timeoutMs: number) => Promise<T>,
  goOn: (spentMs: number) => boolean,
): Promise<T> {
  const began = clock.now();
  for (let attempt = 0; ; attempt++) {
    try {
      return await call(Math.min(FIRST_TIMEOUT_MS + (clock.now() - began) / 3, MAX_TIMEOUT_MS));
    } catch (error) {
      if (!hasCode(error, "UNREACHABLE") || !goOn(clock.now() - began)) throw error;
    }
    await sleep(clock, Math.min(attempt * 25, MAX_PAUSE_MS));
  }
}
