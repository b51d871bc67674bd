// What all handles of one open file share.
import { AsyncLocalStorage } from "node:async_hooks";
import { LRUCache } from "lru-cache";
import { H5CoordError } from "../../shared/errors.ts";
import type { Geometry } from "../../shared/hdf5/context.ts";
import { type FileStep, Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import { confined, type OtherFiles, otherFiles } from "../../shared/hdf5/objects/other-files.ts";
import type { HeapCursor } from "../../shared/hdf5/types/global-heap.ts";
import type { ObjectId, Transaction } from "../../shared/transactions/transaction.ts";
import { ignore, onGiveUp, type WaitOptions } from "../../shared/wait.ts";
import type { Blocks, SnapshotOptions, UpdateOptions } from "../blocks/interface.ts";
import { SnapshotBlocks } from "../blocks/snapshot-blocks.ts";
import { AnonymousObjects } from "./anonymous.ts";
import { CallOrder } from "./call-order.ts";
import type { ShapeHistory } from "./datasets/shape-history.ts";
import { SharedUpdates } from "./shared-updates.ts";

const MAX_IDLE_CURSORS = 16;
const MAX_HISTORIES = 2 ** 16;

export interface FileSettings {
  /** Whether datasets may read raw data from the other files that they name. */
  externalStorage?: boolean;
  /** Absent where external links and virtual datasets may not lead into other files. */
  others?: OtherFiles & { openLinked(name: string): Promise<OpenFile> };
}

/** The address of a deleted dataset passes to others, which the signature tells apart. */
interface KeptHistory {
  readonly signature: number | undefined;
  readonly history: ShapeHistory;
}

/** One attempt at a user's transaction. Its calls run one at a time. */
export class Scope {
  state: "running" | "ended" | "committed" = "running";
  readonly tx: Transaction;
  readonly heap: HeapCursor;
  /** What it has learnt of shapes, which counts only if it commits. */
  readonly histories = new Map<number, KeptHistory>();
  private last: Promise<void> = Promise.resolve();

  constructor(tx: Transaction, heap: HeapCursor) {
    this.tx = tx;
    this.heap = heap;
  }

  enqueue<T>(call: () => Promise<T>): Promise<T> {
    const result = this.last.then(call);
    this.last = result.then(ignore, ignore);
    return result;
  }

  /** Takes no more calls, and waits for those that the callback left running. */
  end(): Promise<void> {
    this.state = "ended";
    return this.last;
  }
}

export class OpenFile extends Hdf5File {
  readonly blocks: Blocks;
  readonly order: CallOrder;
  private readonly others: FileSettings["others"];
  private readonly linked = new Map<string, Promise<OpenFile>>();
  private readonly snapshots = new Set<OpenFile>();
  private onClosed = ignore;
  closed = false;
  readonly anonymous = new AnonymousObjects();
  /** By each dataset's address. */
  readonly histories = new LRUCache<number, KeptHistory>({
    maxSize: MAX_HISTORIES,
    sizeCalculation: () => 1,
  });
  /** The calls in flight that ask for each dataset's shape, or set it. */
  readonly shapeCalls = new Map<number, number>();
  /** Enabled only while a transaction runs, since it slows every promise in the process down. */
  private readonly surrounding = new AsyncLocalStorage<Scope>();
  private transactions = 0;
  /** Object queues in flight together fill different heap collections, or their commits would refuse each other. */
  private readonly busyCursors = new Map<ObjectId | symbol, { users: number; cursor: HeapCursor }>();
  private readonly idleCursors: HeapCursor[] = [];
  readonly shared = new SharedUpdates(
    () => this.blocks.env.clock.now(),
    (queue, operation) =>
      this.withCursor(queue, (heap) =>
        this.blocks.update(
          (tx) => operation((step) => tx.nested((inner) => this.attempt(inner, heap, step))),
          { queue },
        ),
      ),
  );

  constructor(blocks: Blocks, geometry: Geometry, settings: FileSettings = {}) {
    super(blocks.env, blocks.path, geometry, settings.externalStorage);
    this.blocks = blocks;
    this.order = new CallOrder(blocks.env.clock);
    this.others = settings.others;
    if (this.others) otherFiles.set(this, this.others);
  }

  /** The file that an external link names, open for reading until this one is closed. */
  async linkedFile(name: string): Promise<OpenFile> {
    this.assertOpen();
    if (this.others === undefined) throw confined(this, name);
    let opening = this.linked.get(name);
    if (opening === undefined) {
      this.linked.set(name, (opening = this.others.openLinked(name)));
      opening.catch(() => this.linked.delete(name));
    }
    return opening;
  }

  /** It ends with its own close, or with this file's. */
  async snapshot(options?: WaitOptions): Promise<OpenFile> {
    this.assertOpen();
    this.assertOutsideTransaction();
    const snapshot = await this.takeSnapshot({ signal: options?.signal, timeoutMs: options?.timeoutMs });
    this.snapshots.add(snapshot);
    snapshot.onClosed = () => void this.snapshots.delete(snapshot);
    if (this.closed) await snapshot.close();
    return snapshot;
  }

  /** The caller closes it, before this file. */
  async takeSnapshot(options: SnapshotOptions): Promise<OpenFile> {
    const { blocks, geometry, externalStorage, others } = this;
    const image = new SnapshotBlocks(blocks, await blocks.snapshot(options));
    return new OpenFile(image, geometry, { externalStorage, others });
  }

  /** A close that is given up goes on, and a later one waits for it again. */
  close(options?: WaitOptions): Promise<{ flushed: boolean }> {
    this.assertOutsideTransaction();
    if (!this.closed && this.anonymous.isInUse)
      this.blocks.admit(0, () => this.anonymous.discardAll()).catch(ignore);
    this.closed = true;
    const closeAll = (files: Iterable<OpenFile | Promise<OpenFile>>): Promise<unknown> =>
      Promise.allSettled(Array.from(files, async (file) => (await file).close()));
    // The calls that were made on its snapshots still need the file.
    if (this.snapshots.size > 0) this.blocks.admit(0, () => closeAll(this.snapshots)).catch(ignore);
    return this.blocks.close(options).finally(() => {
      this.onClosed();
      return closeAll(this.linked.values());
    });
  }

  assertOpen(): void {
    if (this.closed) throw new H5CoordError("CLOSED", `${this.blocks.path} has been closed. Open it again.`);
  }

  assertOutsideTransaction(): void {
    if (this.transactions > 0 && this.surrounding.getStore()?.state === "running") {
      throw new H5CoordError(
        "IN_TRANSACTION",
        `A handle from outside was used in a transaction on ${this.blocks.path}. Get the object from the transaction's own group.`,
      );
    }
  }

  /** Runs one whole call of the user's, outside any transaction. */
  admit<T>(bytes: number, call: () => Promise<T>, options?: WaitOptions): Promise<T> {
    this.assertOpen();
    this.assertOutsideTransaction();
    if (options?.signal === undefined && options?.timeoutMs === undefined)
      return this.anonymous.track(this.blocks.admit(bytes, call));
    return new Promise((resolve, reject) => {
      let refusal: H5CoordError | undefined;
      const started = onGiveUp(this.blocks.env.clock, options, "The call", (error) =>
        reject((refusal = error)),
      );
      const start = (): Promise<T> => {
        started();
        return refusal ? Promise.reject(refusal) : call();
      };
      this.anonymous.track(this.blocks.admit(bytes, start)).finally(started).then(resolve, reject);
    });
  }

  /** Without a queue, the step has a commit of its own. */
  update<T>(step: FileStep<T>, options: UpdateOptions): Promise<T> {
    const { queue } = options;
    if (queue !== undefined) this.shared.close(queue);
    return this.withCursor(queue ?? Symbol(), (heap) =>
      this.blocks.update((tx) => this.attempt(tx, heap, step), options),
    );
  }

  /** In a file that is open for reading, a transaction is one consistent view. */
  async transaction<T>(callback: (scope: Scope) => T | Promise<T>, options?: WaitOptions): Promise<T> {
    const [result, scope] = await this.withCursor(Symbol(), (heap) => {
      const operation = (tx: Transaction): Promise<[T, Scope]> =>
        this.runScope(new Scope(tx, heap), callback);
      const wait = { signal: options?.signal, timeoutMs: options?.timeoutMs };
      return this.blocks.writable ? this.blocks.update(operation, wait) : this.blocks.view(operation, wait);
    });
    scope.state = "committed";
    for (const [address, history] of scope.histories) this.histories.set(address, history);
    return result;
  }

  private async runScope<T>(scope: Scope, callback: (scope: Scope) => T | Promise<T>): Promise<[T, Scope]> {
    this.transactions++;
    try {
      return [await this.surrounding.run(scope, callback, scope), scope];
    } finally {
      if (--this.transactions === 0) this.surrounding.disable();
      await scope.end();
    }
  }

  private async withCursor<T>(queue: ObjectId | symbol, use: (cursor: HeapCursor) => Promise<T>): Promise<T> {
    const entry = this.busyCursors.get(queue) ?? { users: 0, cursor: this.idleCursors.pop() ?? {} };
    if (entry.users++ === 0) this.busyCursors.set(queue, entry);
    try {
      return await use(entry.cursor);
    } finally {
      if (--entry.users === 0) {
        this.busyCursors.delete(queue);
        if (entry.cursor.current && this.idleCursors.length < MAX_IDLE_CURSORS)
          this.idleCursors.push(entry.cursor);
      }
    }
  }
}
