// What the coordinator needs of a journal, wherever it is kept. Records are opaque bytes.

/** One call at a time. After any failure it is closed and opened again; the failed call may have taken effect. */
export interface Journal {
  /** The bytes that it holds, with their framing. */
  readonly size: number;
  /** Adds all the records or none. They survive killed processes and, with `sync`, a power cut. */
  append(records: readonly Uint8Array[], sync: boolean): Promise<void>;
  /** Replaces all that it holds, in one step. Failing with `DISK_FULL` changes nothing, and leaves it open. */
  replace(records: readonly Uint8Array[], sync: boolean): Promise<void>;
  /** Proves that no other coordinator had taken over when it was called. Absent where none can. */
  confirm?(): Promise<void>;
  close(): Promise<void>;
  /** Closes and removes it. */
  destroy(): Promise<void>;
}

/** Journals by name. Names consist of letters, digits and hyphens. */
export interface JournalStore {
  /** Makes the journal with its first records, in one step. */
  create(name: string, records: readonly Uint8Array[], sync: boolean): Promise<Journal>;
  /**
   * Undefined when there is none. The records that it gives are durable, and opening needs no free space.
   * A torn tail is dropped; damage before it is `JOURNAL_DAMAGED`.
   */
  open(name: string): Promise<{ journal: Journal; records: Uint8Array[] } | undefined>;
}
