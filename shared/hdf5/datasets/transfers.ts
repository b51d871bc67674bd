// Turns runs of stored bytes into reads of a good size, and runs several at once.
import type { ReadRequest } from "../../storage/storage.ts";
import { batches, inParallel } from "./parallel.ts";
import { copyToMemory, forEachRun, type Runs, splitRuns, storedSpan } from "./runs.ts";
import { product } from "./selection.ts";

/** Runs that lie closer together than this are read with what is between them, to save system calls. */
const SIEVE_BELOW = 16 * 1024;
const SIEVE_SPAN = 1024 * 1024;
/** A longer run is read in parts, on several threads. */
const MAX_READ = 16 * 1024 * 1024;
const BATCH_WEIGHT = 1024 * 1024;
/** What a request weighs at least, which bounds their number in a batch. */
const MIN_WEIGHT = 1024;

export type ReadBytes = (requests: readonly ReadRequest[]) => Promise<void>;

export interface Transfer extends ReadRequest {
  /** The memory that it comes to, where that is more than `into`. */
  readonly weight?: number;
  /** Absent where `into` is the caller's own array. */
  readonly finish?: (stored: Uint8Array) => void | Promise<void>;
}

/** Of runs in unfiltered data at `address`. */
export function* transfersOf(address: number, runs: Runs, memory: Uint8Array): Generator<Transfer> {
  for (const part of splitRuns(runs, SIEVE_SPAN)) {
    const count = product(part.counts);
    const span = storedSpan(part);
    if (count > 1 && span / count < SIEVE_BELOW) {
      const origin = part.stored.offset;
      const finish = (stored: Uint8Array): void => copyToMemory(part, stored, memory, origin);
      yield { address: address + origin, into: Buffer.allocUnsafe(span), finish };
      continue;
    }
    const direct: Transfer[] = [];
    forEachRun(part, (storedAt, memoryAt) => {
      for (let done = 0; done < part.length; done += MAX_READ) {
        const into = memory.subarray(memoryAt + done, memoryAt + Math.min(part.length, done + MAX_READ));
        direct.push({ address: address + storedAt + done, into });
      }
    });
    yield* direct;
  }
}

export function runTransfers(transfers: Iterable<Transfer>, read: ReadBytes): Promise<void> {
  const weigh = ({ weight, into }: Transfer): number => Math.max(weight ?? into.length, MIN_WEIGHT);
  return inParallel(batches(transfers, BATCH_WEIGHT, weigh), async (batch) => {
    await read(batch);
    for (const { into, finish } of batch) if (finish) await finish(into);
  });
}
