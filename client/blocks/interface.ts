// What a file format needs from the block layer. Addresses are absolute offsets in the logical file.
import type { SpaceKind } from "../../shared/allocation.ts";
import type { Extent } from "../../shared/extents.ts";
import type { WaitOptions } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../environment.ts";
import type { ReadRequest, Storage, Stripes, WriteRequest } from "../storage/storage.ts";

/**
 * The unit of versions, locks and caching: any whole number, by convention the address of the object's
 * first block. Every live byte belongs to exactly one object, and is read and written under that id alone.
 */
export type ObjectId = number;

export type { SpaceKind };

/** The moment at which a transaction took effect. Opaque; it is filled in when the transaction ends. */
export interface Mark {
  readonly life: string;
  readonly seq: number;
}

/** Raw bytes that were written to fresh space ahead of a transaction. */
export interface Staged {
  readonly bytes: Uint8Array;
}

/**
 * One attempt at an atomic operation. Until it is validated it may see torn or stale bytes, so code that
 * runs in it must be bounded on garbage, must let unknown errors pass, and may run again. Neither its result
 * nor its error leaves the block layer before validation. Reads see the transaction's own writes.
 * Reads may run concurrently; await everything before the operation returns.
 */
export interface Transaction {
  readonly mark: Mark;
  /** Whether work that can go on in another commit should stop, since this one is well filled. */
  readonly isFull: boolean;
  /** Cached metadata, as a copy that the caller may change. Bytes past the end of the file are zero. */
  read(object: ObjectId, address: number, length: number): Promise<Buffer>;
  /** Raw data, straight into the caller's buffers and not cached. Fails where the file is too short. */
  readData(object: ObjectId, requests: readonly ReadRequest[]): Promise<void>;
  /** Bytes that ride in the commit. They are copied, and only those that differ are sent. */
  write(object: ObjectId, address: number, bytes: Uint8Array): void;
  /** Fresh space with unknown contents. */
  allocate(size: number, kind: SpaceKind): Promise<number>;
  /**
   * Stores raw bytes in fresh space and gives the address. A few KiB ride in the commit; more goes straight
   * to the file. A `Staged` is put at most once in an attempt.
   */
  put(object: ObjectId, data: Uint8Array | Staged): Promise<number>;
  /** As `put`, for bytes that are a new object of their own. Its id is their address less `origin`. */
  putObject(bytes: Uint8Array, origin?: number): Promise<number>;
  /** As `put`, for `size` bytes that come in pieces. */
  putStream(
    object: ObjectId,
    size: number,
    pieces: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  ): Promise<number>;
  /** Any live range, or a part of one. */
  free(object: ObjectId, address: number, size: number): void;
  /** Declares an object whose space was all allocated in this transaction, before its first write. */
  create(object: ObjectId): void;
  /** Declares that the object is deleted, so that handles to it stop working. */
  retire(object: ObjectId): void;
  /** Gives the object a new version without writing to it. */
  touch(object: ObjectId): void;
  /**
   * Whether the object that was at this id at `since` still is. After `unknown` (the file was closed by
   * all, or has no coordinator) the caller finds it again by its name.
   */
  standing(object: ObjectId, since: Mark): Promise<"live" | "retired" | "unknown">;
  /**
   * For long reads. Validates all that was read so far; from then on only `readData` is allowed, and the
   * result stands unless someone touches `guard`. Does nothing in a transaction that may write.
   */
  narrow(guard: ObjectId): Promise<void>;
  /** For long work between reads. In a coordinator, it lets others be served when that is due. */
  giveWay(): Promise<void> | undefined;
  /** Runs once this attempt is known to have committed, before its caller is told. */
  onCommit(callback: () => void): void;
  /** If the operation fails, all that it changed is undone. What it read still counts. */
  nested<T>(operation: Operation<T>): Promise<T>;
}

export type Operation<T> = (tx: Transaction) => Promise<T>;

export interface UpdateOptions extends WaitOptions {
  /**
   * Operations with the same lane run in call order, one after the other, and share commits; the failure of
   * one leaves the others alone. They must be short. Without a lane the operation has a commit of its own.
   */
  lane?: ObjectId;
  /** An object that it will read. It is fetched while the operation waits in its lane. */
  uses?: ObjectId;
}

/** Calls that are made within this time may share one wait for a lost coordinator. A later one is owed its own. */
export const SHARED_WAIT_MS = 1000;

/** An open file. */
export interface Blocks {
  readonly env: ClientEnvironment;
  /** The real path. */
  readonly path: string;
  readonly writable: boolean;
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
  /** Overwrites live raw data where `locate` says: not atomic, but never in space that has been reused. */
  writeInPlace(
    locate: Operation<{ object: ObjectId; requests: WriteRequest[] }>,
    options?: WaitOptions,
  ): Promise<void>;
  /** Resolves once the object may have changed after `since`. It may resolve early. */
  changed(object: ObjectId, since: Mark, options?: WaitOptions): Promise<void>;
  /**
   * Runs one whole call of the user's, which holds about `bytes` of memory while it runs. Calls start in
   * order and wait while too much is in flight; `flush` and `close` wait for those made before them.
   */
  admit<T>(bytes: number, call: () => Promise<T>): Promise<T>;
  flush(options?: WaitOptions): Promise<void>;
  close(options?: WaitOptions): Promise<{ flushed: boolean }>;
}

/** What the dumper needs to know of a file format. */
export interface FileFormat {
  readonly name: "hdf5" | "raw";
  /** The contents of a new file. */
  initialBytes(stripes?: Stripes): Uint8Array;
  /** Absent where the file's length is its end. */
  readonly end?: StoredEnd;
  /** Only where there is a stored end. */
  readonly guard?: Guard;
  readonly writerMark?: WriterMark;
}

/** What the format's own library sets in a file while it writes it, and leaves there when it is killed. */
export interface WriterMark {
  isSet(storage: Storage, path: string): Promise<boolean>;
  /** For a marked file whose writer is gone: whether the header shows that more than the mark was left unfinished. */
  needsRepair(storage: Storage, path: string): Promise<boolean>;
  /** In one write. */
  clear(storage: Storage): Promise<void>;
}

/** A change to a file at rest, yet to be made. Its writes apply in order, and the stored end is to be set after them. */
export interface FileEdit {
  writes: WriteRequest[];
  freed: Extent[];
  /** Where the space that it took ends. */
  end: number;
}

/** A mark that makes other programs refuse to write the file, even when no process is left to hold a lock. */
export interface Guard {
  isIn(storage: Storage): Promise<boolean>;
  /** The structure that has the mark, or is to have it. A dump that tears it could hide the mark. */
  extents(storage: Storage): Promise<Extent[]>;
  /** Takes any space that it needs from `end` on. Has no writes if the mark is there already. */
  add(storage: Storage, end: number): Promise<FileEdit>;
  remove(storage: Storage): Promise<Omit<FileEdit, "end">>;
}

/** The end-of-file address that a format keeps in its header. Transactions never write that header. */
export interface StoredEnd {
  /** `address` is undefined in a half-dumped file. Fails if the file is not of this format. Never checks the length. */
  read(storage: Storage, path: string): Promise<{ address: number | undefined; maxAddress: number }>;
  /** The same address, from that header alone: the rest of the file may be torn by a power cut. */
  peek(storage: Storage, path: string): Promise<number | undefined>;
  /** In one write. Undefined stores an address that makes other programs refuse the file. */
  write(storage: Storage, address: number | undefined): Promise<void>;
  /** Fails if the file as a whole cannot be edited safely. */
  assertEditable(storage: Storage, path: string): Promise<void>;
}
