// A client's own writes to the file, and the syncs that they share.
import { H5CoordError, messageOf } from "../errors.ts";
import type { Storage, WriteRequest } from "../storage/storage.ts";
import { ignore } from "../wait.ts";

export class DataIo {
  readonly storage: Storage;
  /** How many syncs have failed. Note it before a write, and pass it to `sync`. */
  failures = 0;
  readonly path: string;
  private readonly syncs: () => boolean;
  private readonly running = new Set<Promise<void>>();
  private lastFailure: unknown;
  private lastSync: Promise<void> = Promise.resolve();
  private nextSync?: Promise<void>;
  private stopped = false;

  constructor(path: string, storage: Storage, syncs: () => boolean) {
    this.path = path;
    this.storage = storage;
    this.syncs = syncs;
  }

  get isWriting(): boolean {
    return this.running.size > 0;
  }

  async write(requests: readonly WriteRequest[]): Promise<void> {
    if (this.stopped) throw new H5CoordError("CLOSED", `${this.path} has been closed`);
    const writing = this.storage.write(requests);
    this.running.add(writing);
    try {
      await writing;
    } finally {
      this.running.delete(writing);
    }
  }

  /** The system reports a lost write only once, to whichever sync comes first. So any failure since counts. */
  async sync(failuresBefore: number): Promise<void> {
    if (!this.syncs()) return;
    await (this.nextSync ??= this.lastSync.then(() => this.startSync()));
    if (this.failures === failuresBefore) return;
    const cause = this.lastFailure;
    throw cause instanceof H5CoordError ? cause : new H5CoordError("IO_ERROR", messageOf(cause), { cause });
  }

  /** Once it resolves, the handle's space may be given to others. */
  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.allSettled([...this.running, this.nextSync ?? this.lastSync]).then(ignore);
  }

  private startSync(): Promise<void> {
    this.nextSync = undefined;
    const sync = async (): Promise<void> => this.storage.sync();
    return (this.lastSync = sync().catch((error: unknown) => {
      this.failures++;
      this.lastFailure = error;
    }));
  }
}
