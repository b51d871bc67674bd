// What a file format needs of a transaction, in a client or in the engine. Addresses are offsets in the logical file.
import type { SpaceKind } from "../allocation.ts";
import type { ReadRequest } from "../storage/storage.ts";

/**
 * The unit of versions, locks and caching: any whole number, by convention the address of the object's
 * first block. Every live byte belongs to exactly one object, and is read and written under that id alone.
 */
export type ObjectId = number;

export type { SpaceKind };

/** The moment at which a transaction took effect. Opaque; it is filled in when the transaction ends. */
export interface CommitPosition {
  /** The open period's id. */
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
  readonly position: CommitPosition;
  /** Whether work that can go on in another commit should stop, since this one is well filled. */
  readonly isFull: boolean;
  /** Cached metadata, as a copy that the caller may change. Bytes past the end of the file are zero. */
  read(object: ObjectId, address: number, length: number): Promise<Buffer>;
  /** Raw data, straight into the caller's buffers and not cached. Fails where the file is too short. */
  readData(object: ObjectId, requests: readonly ReadRequest[]): Promise<void>;
  /** Bytes that go inline in the commit. They are copied, and only those that differ are sent. */
  write(object: ObjectId, address: number, bytes: Uint8Array): void;
  /** Fresh space with unknown contents. */
  allocate(size: number, kind: SpaceKind): Promise<number>;
  /**
   * Stores raw bytes in fresh space and gives the address. A few KiB go inline in the commit; more goes straight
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
  /**
   * Gives live raw data the bytes that this attempt has put at `source`, of which `readData` alone knows. They must have
   * gone straight to the file, and the attempt must free them.
   */
  redirect(object: ObjectId, address: number, length: number, source: number): void;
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
  liveness(object: ObjectId, since: CommitPosition): Promise<"live" | "retired" | "unknown">;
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
