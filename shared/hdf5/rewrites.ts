// What an engine remembers of the chunks that it has rewritten. None of it is durable: without it a file is only larger.
import { LRUCache } from "lru-cache";
import type { CommitPosition, Transaction } from "../transactions/transaction.ts";

const MAX_DATASETS = 4096;
const RECENT_CHUNKS = 256;
/** Until a dataset has had this many small writes to chunks that had just had one, it is not being filled bit by bit. */
const REPEATS_TO_OPEN = 4;

/** A dataset, and a moment at which it was at that address. */
export interface Rewritten {
  readonly address: number;
  readonly position: CommitPosition;
}

export interface OpenChunk extends Rewritten {
  readonly offset: readonly number[];
  readonly bytes: number;
}

function keyOf(address: number, offset: readonly number[]): string {
  return `${address}:${offset.join()}`;
}

export class Rewrites {
  /** The datasets whose chunks have been replaced, by address. */
  readonly datasets = new LRUCache<number, Rewritten>({ max: MAX_DATASETS });
  /** The bytes of the replaced chunks. */
  freedBytes = 0;
  openBytes = 0;
  /** Is called after a commit that has left a chunk open. */
  onOpen?: () => void;
  /** The one that was written longest ago comes first. */
  private readonly open = new Map<string, OpenChunk>();
  private readonly recent = new LRUCache<string, true>({ max: RECENT_CHUNKS });
  private readonly repeats = new LRUCache<number, number>({ max: RECENT_CHUNKS });

  /** Counts a small write to a compressed chunk, and tells whether more are likely to follow. */
  expectsMore(address: number, offset: readonly number[]): boolean {
    const key = keyOf(address, offset);
    const isRepeat = this.recent.has(key);
    this.recent.set(key, true);
    const repeats = isRepeat ? (this.repeats.get(address) ?? 0) + 1 : 0;
    if (isRepeat) this.repeats.set(address, repeats);
    return repeats >= REPEATS_TO_OPEN;
  }

  noteFreed(tx: Transaction, address: number, bytes: number): void {
    tx.onCommit(() => {
      this.datasets.set(address, { address, position: tx.position });
      this.freedBytes += bytes;
    });
  }

  noteOpen(tx: Transaction, address: number, offset: readonly number[], bytes: number): void {
    tx.onCommit(() => {
      const key = keyOf(address, offset);
      this.forget(key);
      this.open.set(key, { address, position: tx.position, offset, bytes });
      this.openBytes += bytes;
      this.onOpen?.();
    });
  }

  noteCompressed(tx: Transaction, address: number, offset: readonly number[]): void {
    if (this.open.size > 0) tx.onCommit(() => this.forget(keyOf(address, offset)));
  }

  /** Gives the open chunk that was written longest ago, and forgets it. */
  takeOldestOpen(): OpenChunk | undefined {
    const [oldest] = this.open;
    if (oldest) this.forget(oldest[0]);
    return oldest?.[1];
  }

  private forget(key: string): void {
    this.openBytes -= this.open.get(key)?.bytes ?? 0;
    this.open.delete(key);
  }
}
