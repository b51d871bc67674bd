// The layer that counts and times I/O.
import type { Storage } from "./storage.ts";

/** The totals for one method of {@link Storage}. */
export interface TraceTotals {
  calls: number;
  /** The calls that failed. They add to `ms`, but not to `requests` or `bytes`. */
  failures: number;
  requests: number;
  /** The bytes written, or those read that existed. */
  bytes: number;
  /** The sum of the calls' durations, so more than the time that passed where they overlap. */
  ms: number;
}

function noCalls(): TraceTotals {
  return { calls: 0, failures: 0, requests: 0, bytes: 0, ms: 0 };
}

/** Counts and times I/O: `open(path, mode, { wrapStorage: trace.wrap })`. One trace can serve several files. */
export class StorageTrace {
  /** The totals so far, by method. */
  readonly totals: Readonly<Record<keyof Storage, TraceTotals>> = {
    read: noCalls(),
    write: noCalls(),
    size: noCalls(),
    truncate: noCalls(),
    sync: noCalls(),
    close: noCalls(),
  };
  readonly #now: () => number;

  /** `now` is the clock, in milliseconds. */
  constructor(now: () => number = () => performance.now()) {
    this.#now = now;
  }

  /** Puts the tracing layer over a storage. */
  readonly wrap = (inner: Storage): Storage => ({
    read: (requests) =>
      this.#record(
        "read",
        () => inner.read(requests),
        (counts) => counts,
      ),
    write: (requests) =>
      this.#record(
        "write",
        () => inner.write(requests),
        () => requests.map(({ bytes }) => bytes.length),
      ),
    size: () => this.#record("size", () => inner.size()),
    truncate: (size) => this.#record("truncate", () => inner.truncate(size)),
    sync: () => this.#record("sync", () => inner.sync()),
    close: () => this.#record("close", () => inner.close()),
  });

  async #record<T>(
    method: keyof Storage,
    call: () => Promise<T>,
    lengths?: (result: T) => number[],
  ): Promise<T> {
    const totals = this.totals[method];
    const start = this.#now();
    totals.calls++;
    try {
      const result = await call();
      for (const length of lengths?.(result) ?? []) {
        totals.requests++;
        totals.bytes += length;
      }
      return result;
    } catch (error) {
      totals.failures++;
      throw error;
    } finally {
      totals.ms += this.#now() - start;
    }
  }
}
