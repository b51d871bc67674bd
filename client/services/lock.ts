import type { WaitOptions } from "../../shared/wait.ts";

/** One lock of a group. A plain name is a write lock. */
export type LockName = string | { name: string; /** Default `write`. */ mode?: "read" | "write" };

/** One lock, or a group that is granted whole or not at all. */
export type LockNames = LockName | readonly LockName[];

/** Options of `lock`, `tryLock` and `withLock`. `signal` and `timeoutMs` end the wait, not the holding. */
export interface LockOptions extends WaitOptions {
  /** How long the lock outlasts a holder that is paused, busy or cut off. Default: the client's, else 4000. */
  leaseMs?: number;
  /** Says that no lock which this client holds waits for this request, so that no deadlock is seen in it. */
  independent?: boolean;
}

/** A held lock, or group of locks. It is renewed in the background until it is released. */
export interface Lock extends AsyncDisposable {
  /** The names in the group. */
  readonly names: readonly string[];
  /** The fencing token. It is larger than that of every earlier grant. */
  readonly token: number;
  /** Aborts, with a `LOCK_LOST` error, before the coordinator can give the lock away. Release it all the same. */
  readonly signal: AbortSignal;
  /** Asks the coordinator whether the lock has been held without a break since its grant. */
  isHeld(options?: WaitOptions): Promise<boolean>;
  /** Never fails: it does nothing to a lock that is lost or released, and an unreachable one runs out. */
  release(): Promise<void>;
}
