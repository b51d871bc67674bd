// A snapshot, as formats see it: a file that is open for reading and never changes.
import { sleep } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { StorageLayer } from "../../shared/storage/layer.ts";
import { PageCache } from "../../shared/storage/page-cache.ts";
import { readOnlyTransaction } from "../../shared/transactions/direct-reads.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import type {
  CommitPosition,
  ObjectId,
  Operation,
  Transaction,
} from "../../shared/transactions/transaction.ts";
import { waitFor, type WaitOptions } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { Admission } from "./admission.ts";
import { type Blocks, POLL_MS } from "./interface.ts";

/** The same moment, which stays its first holder's to end. */
class Borrowed extends StorageLayer implements Snapshot {
  readonly seq: number | undefined;
  readonly corrections: Snapshot["corrections"];

  constructor(snapshot: Snapshot) {
    super(snapshot);
    this.seq = snapshot.seq;
    this.corrections = (ranges) => snapshot.corrections(ranges);
  }

  override async close(): Promise<void> {}
}

export class SnapshotBlocks implements Blocks {
  readonly env: ClientEnvironment;
  readonly path: string;
  readonly writable = false;
  readonly hasEngine = false;
  private readonly image: Snapshot;
  private readonly cache: PageCache;
  private readonly tx: Transaction;
  private readonly admission = new Admission();
  private closing?: Promise<void>;

  constructor({ env, path }: Blocks, image: Snapshot) {
    this.env = env;
    this.path = path;
    this.image = image;
    this.cache = new PageCache(image);
    this.tx = readOnlyTransaction(this.cache, path);
  }

  view<T>(operation: Operation<T>, options: WaitOptions = {}): Promise<T> {
    return waitFor(this.env.clock, options, "The call", async () => {
      const { misses } = this.cache;
      const result = await operation(this.tx);
      // Or whether a call on an ended snapshot fails would depend on the cache.
      if (this.cache.misses === misses) await this.image.read([]);
      return result;
    });
  }

  update(): Promise<never> {
    return Promise.reject(new H5CoordError("READ_ONLY", `A snapshot of ${this.path} cannot be changed`));
  }

  sendToEngine(): Promise<never> {
    return this.update();
  }

  stage(): Promise<never> {
    return this.update();
  }

  async snapshot(): Promise<Snapshot> {
    return new Borrowed(this.image);
  }

  changed(_object: ObjectId, _since: CommitPosition, options: WaitOptions = {}): Promise<void> {
    return waitFor(this.env.clock, options, "The wait for a change", () => sleep(this.env.clock, POLL_MS));
  }

  admit<T>(bytes: number, call: () => Promise<T>): Promise<T> {
    return this.admission.admit(bytes, call);
  }

  async flush(): Promise<void> {}

  async close(options: WaitOptions = {}): Promise<{ flushed: boolean }> {
    const closing = (this.closing ??= this.admission.settled().then(() => this.image.close()));
    await waitFor(this.env.clock, options, "The close", () => closing);
    return { flushed: true };
  }
}
