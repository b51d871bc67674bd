// The time for which one coordinator is active. The lease only decides when another may take over; what keeps a
// deposed coordinator harmless is that each of its transactions compares the leader key with its epoch.
import type { Cancel, Clock } from "../../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../../shared/errors.ts";
import { deferred, ignore } from "../../../shared/wait.ts";
import {
  type Condition,
  type Etcd,
  type EtcdOperation,
  type EtcdOutcome,
  type KeyValue,
  persist,
} from "./etcd.ts";

const RENEWALS_PER_LEASE = 5;
/** etcd extends leases when it changes its own leader, so silence is borne for a little longer than the lease. */
const GRACE_MS = 1000;
const MAX_CALL_MS = 30_000;

export interface TermOptions {
  clock: Clock;
  etcd: Etcd;
  leaderKey: string;
  /** The revision that created the leader key. */
  epoch: number;
  lease: string;
  leaseMs: number;
  /** Called once, before any call fails because the term is over. */
  onEnd: (reason: string) => void;
}

/** Happens at most once, however often it is sent: its conditions never hold again after it has. */
export interface Write {
  conditions: Condition[];
  /** No other write puts this value under this key. */
  key: string;
  value: Uint8Array;
  also: EtcdOperation[];
}

export class Term {
  readonly epoch: number;
  /** The latest revision that left something to compact. */
  garbageRevision = 0;
  readonly #options: TermOptions;
  readonly #calls = new Set<(error: unknown) => void>();
  #over: H5CoordError | undefined;
  #problem = "";
  #stopRenewing: Cancel = ignore;
  #stopWatching: Cancel = ignore;

  constructor(options: TermOptions) {
    this.#options = options;
    this.epoch = options.epoch;
    this.#renewed();
    this.#renew();
  }

  get ended(): boolean {
    return this.#over !== undefined;
  }

  end(reason: string): H5CoordError {
    if (this.#over) return this.#over;
    this.#over = new H5CoordError("NOT_ACTIVE", `The coordinator is no longer active: ${reason}`);
    this.#stopRenewing();
    this.#stopWatching();
    this.#options.onEnd(reason);
    for (const reject of this.#calls) reject(this.#over);
    return this.#over;
  }

  /** Runs operations that may be repeated, and proves that the term had not ended when it was called. */
  async run(operations: EtcdOperation[], conditions: Condition[] = []): Promise<KeyValue[][]> {
    return (await this.#transact(conditions, operations, [], ignore)).results;
  }

  /** Resolves if the write has happened. If it rejects and the term goes on, the write will never happen. */
  async write({ conditions, key, value, also }: Write): Promise<number> {
    const readBack: EtcdOperation[] = [{ kind: "get", key }];
    let mayYetLand = false;
    let refusal: unknown;
    let found: KeyValue | undefined;
    try {
      const operations: EtcdOperation[] = [{ kind: "put", key, value }, ...also];
      const outcome = await this.#transact(conditions, operations, readBack, () => (mayYetLand = true));
      if (outcome.succeeded) return outcome.revision;
      [[found]] = outcome.results;
    } catch (error) {
      if (this.#over) throw this.#over;
      refusal = error;
      // etcd applies the write that passes its quota, and then reports an error.
      [[found]] = await this.run(readBack).catch((cause: unknown) => {
        // Nobody can tell whether it has happened, and a caller would undo what it takes for a failure.
        throw this.end(messageOf(cause));
      });
    }
    if (found && Buffer.compare(found.value, value) === 0) return found.modRevision;
    if (refusal === undefined)
      throw new H5CoordError("IO_ERROR", `The key ${key} in etcd was changed by something else`);
    throw mayYetLand ? this.end(messageOf(refusal)) : refusal;
  }

  async #transact(
    conditions: Condition[],
    success: EtcdOperation[],
    failure: EtcdOperation[],
    onDoubt: () => void,
  ): Promise<EtcdOutcome> {
    const { clock, etcd, leaderKey, epoch } = this.#options;
    const transaction = {
      conditions: [{ key: leaderKey, field: "createRevision", equals: epoch } as const, ...conditions],
      success,
      // The delete finds nothing, but sends the transaction through Raft: some releases serve stale reads.
      failure: [
        ...failure,
        { kind: "delete", key: `${leaderKey}/none` } as const,
        { kind: "get", key: leaderKey } as const,
      ],
    };
    const attempt = (timeoutMs: number): Promise<EtcdOutcome> =>
      this.#over ? Promise.reject(this.#over) : etcd.transact(transaction, timeoutMs);
    const call = deferred<EtcdOutcome>();
    this.#calls.add(call.reject);
    persist(clock, attempt, (spentMs) => (onDoubt(), !this.#over && spentMs < MAX_CALL_MS)).then(
      call.resolve,
      call.reject,
    );
    try {
      const outcome = await call.promise;
      if (success.some(({ kind }) => kind === "delete")) {
        this.garbageRevision = Math.max(this.garbageRevision, outcome.revision);
      }
      if (outcome.succeeded || outcome.results.at(-1)?.[0]?.createRevision === epoch) return outcome;
      throw this.end("its lease ran out");
    } catch (error) {
      // With a new epoch, whatever is still on its way can do nothing.
      throw hasCode(error, "DISK_FULL", "LIMIT_EXCEEDED") ? error : this.end(messageOf(error));
    } finally {
      this.#calls.delete(call.reject);
    }
  }

  /** Does not wait for the renewal before, which may have gone to a member that is dead. */
  #renew(): void {
    const { clock, etcd, lease, leaseMs } = this.#options;
    const intervalMs = leaseMs / RENEWALS_PER_LEASE;
    this.#stopRenewing = clock.after(intervalMs, () => this.#renew());
    etcd.renewLease(lease, 2 * intervalMs).then(
      (alive) => (alive ? this.#renewed() : this.end("its lease ran out")),
      (error: unknown) => (this.#problem = messageOf(error)),
    );
  }

  /** One that is cut off cannot learn that it was deposed, and must let its clients go. */
  #renewed(): void {
    if (this.#over) return;
    const { clock, leaseMs } = this.#options;
    this.#stopWatching();
    this.#problem = "it could not renew its lease in time";
    this.#stopWatching = clock.after(leaseMs + GRACE_MS, () => void this.end(this.#problem));
  }
}
