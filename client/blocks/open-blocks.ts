// An open file, as formats see it.
import { type Cancel, sleep } from "../../shared/environment.ts";
import { H5CoordError, isInterruption } from "../../shared/errors.ts";
import type { DataReader } from "../../shared/transactions/reader.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import type { CommitPosition, ObjectId, Operation, Staged } from "../../shared/transactions/transaction.ts";
import { ignore, waitFor, type WaitOptions } from "../../shared/wait.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";
import { Admission } from "./admission.ts";
import { engineSender } from "./engine-calls.ts";
import { type Blocks, POLL_MS, type SnapshotOptions, type UpdateOptions } from "./interface.ts";
import type { Transactions } from "./transactions.ts";

/** The coordinator times `flush` and `close`, since it knows what is in the way. Our own timer is the fallback. */
const TIMER_SLACK_MS = 1000;

export type Reader = Pick<DataReader, "view" | "snapshot">;

function withSlack({ signal, timeoutMs }: WaitOptions): WaitOptions {
  return {
    signal,
    timeoutMs: timeoutMs !== undefined && timeoutMs >= 0 ? timeoutMs + TIMER_SLACK_MS : timeoutMs,
  };
}

function finite(timeoutMs: number | undefined): number | undefined {
  return timeoutMs === undefined ? undefined : Math.min(timeoutMs, Number.MAX_SAFE_INTEGER);
}

export class OpenBlocks implements Blocks {
  readonly env: ClientEnvironment;
  readonly path: string;
  readonly writable: boolean;
  readonly transactions: Transactions;
  readonly sendToEngine: Blocks["sendToEngine"];
  readonly remote?: Route;
  private readonly reader?: Reader;
  private readonly usesEngine: boolean;
  private readonly admission = new Admission();
  private readonly cancelCloseAtExit?: Cancel;
  private closing?: Promise<{ flushed: boolean }>;

  /** A client with a storage layer of its own does not use the engine, whose I/O would go round that. */
  constructor(transactions: Transactions, reader: Reader | undefined, usesEngine: boolean, remote?: Route) {
    this.remote = remote;
    this.usesEngine = usesEngine;
    ({ env: this.env, path: this.path, writable: this.writable } = transactions.membership);
    this.transactions = transactions;
    this.reader = reader;
    const { membership, io } = transactions;
    this.sendToEngine = engineSender(membership);
    if (this.writable)
      this.cancelCloseAtExit = this.env.closeAtExit?.(() => membership.leftOpen(io.isWriting));
  }

  view<T>(operation: Operation<T>, options?: WaitOptions): Promise<T> {
    return (this.reader ?? this.transactions).view(operation, options);
  }

  update<T>(operation: Operation<T>, options?: UpdateOptions): Promise<T> {
    return this.writable ? this.transactions.update(operation, options) : Promise.reject(this.readOnly());
  }

  get hasEngine(): boolean {
    return this.usesEngine && this.transactions.membership.hasEngine;
  }

  stage<T>(pieces: readonly Uint8Array[], use: (staged: Staged[]) => Promise<T>): Promise<T> {
    return this.writable ? this.transactions.stage(pieces, use) : Promise.reject(this.readOnly());
  }

  async snapshot(options: SnapshotOptions = {}): Promise<Snapshot> {
    const take = (): Promise<Snapshot> => (this.reader ?? this.transactions).snapshot();
    const takeAfter = (earlier: Promise<void>): Promise<Snapshot> => this.admit(0, () => earlier.then(take));
    const taking = options.inCall ? take() : takeAfter(this.admission.settled());
    try {
      return await waitFor(this.env.clock, options, "The snapshot", () => taking);
    } catch (error) {
      taking.then((snapshot) => snapshot.close()).catch(ignore);
      throw error;
    }
  }

  changed(object: ObjectId, since: CommitPosition, options: WaitOptions = {}): Promise<void> {
    const { membership } = this.transactions;
    return waitFor(this.env.clock, options, "The wait for a change", async () => {
      const session = membership.current;
      if (session?.joined.life !== since.life) return session ? undefined : sleep(this.env.clock, POLL_MS);
      try {
        await session.call("watch", { member: membership.id, object, from: since.seq });
      } catch (error) {
        if (!isInterruption(error)) throw error;
      }
    });
  }

  admit<T>(bytes: number, call: () => Promise<T>): Promise<T> {
    return this.closing ? Promise.reject(this.closed()) : this.admission.admit(bytes, call);
  }

  async flush(options: WaitOptions = {}): Promise<void> {
    if (this.closing) throw this.closed();
    const earlier = this.admission.settled();
    const flush = async (): Promise<void> => {
      await earlier;
      if (this.writable)
        await this.transactions.membership.call("flush", { timeoutMs: finite(options.timeoutMs) });
    };
    await waitFor(this.env.clock, withSlack(options), "The flush", () => this.admission.admit(0, flush));
  }

  async close(options: WaitOptions = {}): Promise<{ flushed: boolean }> {
    const { timeoutMs } = options;
    const closing = (this.closing ??= this.shut(
      timeoutMs !== undefined && timeoutMs >= 0 ? finite(timeoutMs) : undefined,
    ));
    // It goes on when its caller gives up.
    closing.catch(() => undefined);
    return waitFor(this.env.clock, withSlack(options), "The close", () => closing);
  }

  private async shut(timeoutMs: number | undefined): Promise<{ flushed: boolean }> {
    const { membership, io } = this.transactions;
    await this.admission.settled();
    await io.stop();
    try {
      const { flushed, blocker } = await membership.leave(timeoutMs);
      if (blocker !== undefined)
        this.env.warn(
          `The commits to ${this.path} are safe, and other programs will see them later. ${blocker}`,
        );
      return { flushed };
    } finally {
      this.cancelCloseAtExit?.();
      await io.storage.close();
    }
  }

  private readOnly(): H5CoordError {
    return new H5CoordError("READ_ONLY", `${this.path} is open for reading. Open it with "r+" or "a".`);
  }

  private closed(): H5CoordError {
    return new H5CoordError("CLOSED", `${this.path} has been closed. Open it again.`);
  }
}
