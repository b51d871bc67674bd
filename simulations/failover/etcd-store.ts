// What an etcd cluster does with the requests that reach it: one store of keys with revisions, and leases.
import type {
  EtcdOperation,
  EtcdOutcome,
  EtcdTransaction,
  KeyRange,
  KeyValue,
} from "../../coordinator/journal/etcd/etcd.ts";
import type { Cancel } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";

const MAX_REQUEST_BYTES = 1.5 * 1024 * 1024;

type Timer = (ms: number, callback: () => void) => Cancel;

interface EtcdLease {
  ms: number;
  stopTimer: Cancel;
}

export class EtcdStore {
  revision = 1;
  /** A write that passes it is applied and still fails, as in etcd. Later ones are refused. */
  quotaBytes = Infinity;
  readonly #after: Timer;
  readonly #entries = new Map<string, KeyValue>();
  readonly #leases = new Map<string, EtcdLease>();
  #lastLease = 0;
  #bytes = 0;
  #quorum = true;

  constructor(after: Timer) {
    this.#after = after;
  }

  get quorum(): boolean {
    return this.#quorum;
  }

  /** Leases do not run out without a quorum, and start afresh under the next leader. */
  set quorum(present: boolean) {
    this.#quorum = present;
    for (const id of this.#leases.keys()) this.renewLease(id);
  }

  transact({ conditions, success, failure }: EtcdTransaction): EtcdOutcome {
    const puts = [...success, ...failure].filter((operation) => operation.kind === "put");
    if (puts.reduce((sum, { value }) => sum + value.length, 0) > MAX_REQUEST_BYTES) {
      throw new H5CoordError("LIMIT_EXCEEDED", "etcd: request is too large");
    }
    if (puts.length > 0) this.#checkQuota();
    if (puts.some(({ lease }) => lease !== undefined && !this.#leases.has(lease))) {
      throw new H5CoordError("NOT_FOUND", "etcd: requested lease not found");
    }
    const succeeded = conditions.every(
      ({ key, field, equals }) => (this.#entries.get(key)?.[field] ?? 0) === equals,
    );
    const next = this.revision + 1;
    const results = (succeeded ? success : failure).map((operation) => this.#apply(operation, next));
    if (puts.length > 0) this.#checkQuota();
    return { succeeded, revision: this.revision, results };
  }

  grantLease(seconds: number): string {
    const id = String(++this.#lastLease);
    this.#leases.set(id, { ms: 1000 * seconds, stopTimer: () => {} });
    this.renewLease(id);
    return id;
  }

  renewLease(id: string): boolean {
    const lease = this.#leases.get(id);
    if (!lease) return false;
    lease.stopTimer();
    if (this.#quorum) lease.stopTimer = this.#after(lease.ms, () => this.revokeLease(id));
    return true;
  }

  revokeLease(id: string): void {
    this.#leases.get(id)?.stopTimer();
    this.#leases.delete(id);
    const next = this.revision + 1;
    for (const { key, lease } of this.#entries.values())
      if (lease === id) this.#apply({ kind: "delete", key }, next);
  }

  find({ key, end }: KeyRange): KeyValue[] {
    if (end === undefined) return [this.#entries.get(key) ?? []].flat();
    const found = [...this.#entries.values()].filter(
      (entry) => entry.key >= key && (end === "\0" || entry.key < end),
    );
    return found.sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  #checkQuota(): void {
    if (this.#bytes > this.quotaBytes) throw new H5CoordError("DISK_FULL", "etcd: database space exceeded");
  }

  #apply(operation: EtcdOperation, revision: number): KeyValue[] {
    const found = this.find(operation);
    if (operation.kind === "get") return found.slice(0, operation.limit);
    for (const { key, value } of found) {
      this.#entries.delete(key);
      this.#bytes -= value.length;
      this.revision = revision;
    }
    if (operation.kind === "put") {
      const { key, value, lease } = operation;
      const createRevision = found[0]?.createRevision ?? revision;
      this.#entries.set(key, {
        key,
        value: Uint8Array.from(value),
        lease,
        createRevision,
        modRevision: revision,
      });
      this.#bytes += value.length;
      this.revision = revision;
    }
    return [];
  }
}
