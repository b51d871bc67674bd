// What the API needs of an open file.
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import type {
  CommitPosition,
  ObjectId,
  Operation,
  Staged,
  Transaction,
} from "../../shared/transactions/transaction.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";

export interface UpdateOptions extends WaitOptions {
  /**
   * Operations with the same queue run in call order, one after the other, and share commits; the failure of
   * one leaves the others alone. They must be short. Without a queue the operation has a commit of its own.
   */
  queue?: ObjectId;
  /** An object that it will read. It is fetched while the operation waits in its queue. */
  uses?: ObjectId;
}

export interface SnapshotOptions extends WaitOptions {
  /** Whether it is taken for a call that has been admitted. It then waits for no other, since calls must not nest. */
  inCall?: boolean;
}

/** Calls that are made within this time may share one wait for a lost coordinator. A later one is owed its own. */
export const SHARED_WAIT_MS = 1000;

/** How often a reader looks at a file that has no coordinator to tell it of changes. */
export const POLL_MS = 200;

/** A transaction that a coordinator validates, unlike a read of a file at rest. */
export interface CoordinatedTransaction extends Transaction {
  /** For a format in which bytes may be read before they are written. */
  sparse: boolean;
  /** Makes the transaction depend on the object, without reading any of it. */
  depend(object: ObjectId): Promise<void>;
}

export function isCoordinated(tx: Transaction): tx is CoordinatedTransaction {
  return "depend" in tx;
}

/** An open file. */
export interface Blocks {
  readonly env: ClientEnvironment;
  /** The real path. */
  readonly path: string;
  readonly writable: boolean;
  /** The `serve` on whose host the path is, where this host does not have the file. */
  readonly remote?: Route;
  /** Runs a read-only operation on a consistent, durable state no older than the call. */
  view<T>(operation: Operation<T>, options?: WaitOptions): Promise<T>;
  /** Runs an operation exactly once, atomically and durably. */
  update<T>(operation: Operation<T>, options?: UpdateOptions): Promise<T>;
  /** Whether the coordinator runs this format's operations on the file. */
  readonly hasEngine: boolean;
  /**
   * Has the engine run a change exactly once, and gives its answer. `bulk` follows the pieces that are not in the
   * file. Gives undefined, with nothing done, if there is no engine any more or the staged space has lapsed.
   */
  sendToEngine(
    type: `hdf5.${string}`,
    fields: { at: unknown; args: unknown },
    pieces: readonly (Uint8Array | Staged)[],
    bulk: readonly Uint8Array[],
  ): Promise<object | undefined>;
  /**
   * Writes raw bytes to fresh space, outside any lock, and calls `use` with one `Staged` for each. The space
   * of those that no committed transaction has put is given back when `use` settles.
   */
  stage<T>(pieces: readonly Uint8Array[], use: (staged: Staged[]) => Promise<T>): Promise<T>;
  /** Of all that was committed before the call, and of the calls before it. Closing the file ends it. */
  snapshot(options?: SnapshotOptions): Promise<Snapshot>;
  /** Resolves once the object may have changed after `since`. It may resolve early. */
  changed(object: ObjectId, since: CommitPosition, options?: WaitOptions): Promise<void>;
  /**
   * Runs one whole call of the user's, which holds about `bytes` of memory while it runs. Calls start in
   * order and wait while too much is in flight; `flush` and `close` wait for those made before them.
   */
  admit<T>(bytes: number, call: () => Promise<T>): Promise<T>;
  flush(options?: WaitOptions): Promise<void>;
  close(options?: WaitOptions): Promise<{ flushed: boolean }>;
}
