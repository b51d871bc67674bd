// What the dumper and recovery need of a file format.
import type { ExtentTuple } from "../extents.ts";
import type { FreePiece } from "../free-space.ts";
import type { Storage, Stripes, WriteRequest } from "../storage/storage.ts";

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
  /** It first spoils the stored free space, which that writer may have made wrong. The mark goes in one write. */
  clear(storage: Storage): Promise<void>;
}

/** A change to a file at rest, yet to be made. Its writes do not overlap, and the stored end is to be set after them. */
export interface FileEdit {
  writes: WriteRequest[];
  freed: ExtentTuple[];
  /** Where the file ends after it. */
  end: number;
}

export interface OpeningEdit extends FileEdit {
  /** The free space that the file had stored, and has no longer after this edit. */
  pieces: FreePiece[];
  /** Only for a file that allocates in pages. */
  pageSize?: number;
}

/** What is free in a file whose open period ends. */
export interface ClosingSpace {
  pieces: FreePiece[];
  /** The stamp's address. It is free once the file is closed. */
  stamp: number;
}

/** A mark that makes other programs refuse to write the file, even when no process is left to hold a lock. */
export interface Guard {
  isIn(storage: Storage): Promise<boolean>;
  /** Takes any space that it needs from `end` on. Stored free space counts only if the file `wasClosed`. */
  add(storage: Storage, end: number, wasClosed: boolean): Promise<OpeningEdit>;
  /** For a file that is in use up to `end`. With `closing`, it stores that free space, and cuts off what it can. */
  remove(storage: Storage, end: number, closing?: ClosingSpace): Promise<FileEdit>;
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
