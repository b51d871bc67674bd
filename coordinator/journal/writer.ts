// Group commit: a state machine adds records as it applies them, and holds back its answers until they are durable.
import type { Clock } from "../../shared/environment.ts";
import { hasCode } from "../../shared/errors.ts";
import { type Deferred, deferred, ignore } from "../../shared/wait.ts";
import type { Journal } from "./journal.ts";

const CHECKPOINT_BYTES = 4 * 1024 * 1024;

export interface WriterOptions {
  sync: boolean;
  /** The whole state as records, with all that was added so far. Their bytes must not change afterwards. */
  snapshot: () => Uint8Array[];
  /** Called at most once, also with what `snapshot` or a callback throws. No callback runs after it. */
  onFailure: (error: unknown) => void;
  /** The journal is cut back when it passes both this and twice its last snapshot. */
  checkpointBytes?: number;
}

/** What one write carries, and who waits for it. */
interface JournalWrite {
  records: Uint8Array[];
  callbacks: (() => void)[];
  checkpoint: boolean;
}

export class JournalWriter {
  readonly #clock: Clock;
  readonly #journal: Journal;
  readonly #options: WriterOptions;
  readonly #checkpointBytes: number;
  #checkpointAt: number;
  #next: JournalWrite | undefined;
  #writing: JournalWrite | undefined;
  #idle: Deferred<void> | undefined;
  #ended = false;
  #failure: { error: unknown } | undefined;
  #closed: Promise<void> | undefined;

  constructor(clock: Clock, journal: Journal, options: WriterOptions) {
    this.#clock = clock;
    this.#journal = journal;
    this.#options = options;
    this.#checkpointBytes = options.checkpointBytes ?? CHECKPOINT_BYTES;
    this.#checkpointAt = this.#checkpointBytes;
  }

  /** The bytes in the journal. */
  get size(): number {
    return this.#journal.size;
  }

  /** The record has been applied already, and its bytes must not change. */
  add(record: Uint8Array): void {
    if (!this.#ended) this.#nextBatch().records.push(record);
  }

  /** Calls back, in order and perhaps at once, when all that was added is durable and no other has taken over. */
  whenDurable(callback: () => void): void {
    if (this.#ended) return;
    if (this.#next || this.#journal.confirm) this.#nextBatch().callbacks.push(callback);
    else if (this.#writing) this.#writing.callbacks.push(callback);
    else callback();
  }

  /** Replaces the journal with a snapshot at the next write, if there is room. It is no substitute for a record. */
  checkpoint(): void {
    if (!this.#ended) this.#nextBatch().checkpoint = true;
  }

  /** Writes what is pending. A failure to do so goes to `onFailure`. */
  close(): Promise<void> {
    return this.#end(() => this.#journal.close().catch(ignore));
  }

  /** Writes what is pending, then removes the journal. After a failure it rejects, and the journal stays. */
  async destroy(): Promise<void> {
    await this.#end(() => (this.#failure ? this.#journal.close().catch(ignore) : this.#journal.destroy()));
    if (this.#failure) throw this.#failure.error;
  }

  async #end(finish: () => Promise<void>): Promise<void> {
    while (this.#next || this.#writing) await (this.#idle ??= deferred()).promise;
    this.#ended = true;
    await (this.#closed ??= finish());
  }

  #nextBatch(): JournalWrite {
    if (!this.#next && !this.#writing) this.#clock.soon(this.#start);
    return (this.#next ??= { records: [], callbacks: [], checkpoint: false });
  }

  readonly #start = (): void => void this.#writeNext();

  async #writeNext(): Promise<void> {
    const batch = (this.#writing = this.#next as JournalWrite);
    this.#next = undefined;
    try {
      await this.#write(batch);
      // A callback may add to this list.
      for (const callback of batch.callbacks) callback();
    } catch (error) {
      this.#failure = { error };
      this.#ended = true;
      this.#next = undefined;
    }
    this.#writing = undefined;
    if (this.#next) return this.#clock.soon(this.#start);
    this.#idle?.resolve();
    this.#idle = undefined;
    if (this.#failure) {
      this.#options.onFailure(this.#failure.error);
      void this.close();
    }
  }

  #write(batch: JournalWrite): Promise<void> | undefined {
    const isLong = batch.records.length > 0 && this.#journal.size > this.#checkpointAt;
    return batch.checkpoint || isLong ? this.#replace(batch) : this.#append(batch);
  }

  #append({ records }: JournalWrite): Promise<void> | undefined {
    return records.length > 0 ? this.#journal.append(records, this.#options.sync) : this.#journal.confirm?.();
  }

  async #replace(batch: JournalWrite): Promise<void> {
    const journal = this.#journal;
    const snapshot = this.#options.snapshot();
    try {
      await journal.replace(snapshot, this.#options.sync);
      this.#checkpointAt = Math.max(this.#checkpointBytes, 2 * journal.size);
    } catch (error) {
      if (!hasCode(error, "DISK_FULL")) throw error;
      // The records may still fit, and may be the ones that make the next snapshot smaller.
      this.#checkpointAt = Math.max(this.#checkpointAt, journal.size + this.#checkpointBytes);
      await this.#append(batch);
    }
  }
}
