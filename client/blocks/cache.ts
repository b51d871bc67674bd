// What a client knows of a file's objects during one epoch.
import { LRUCache } from "lru-cache";
import {
  Change,
  type ChangeEntry,
  changesObject,
  decodeChanges,
  writtenBytes,
} from "../../shared/protocol/changes.ts";
import type { Joined, Progress, Refresh } from "../../shared/protocol/files.ts";
import { allocateLasting, RangeMap } from "../../shared/range-map.ts";

const CACHE_BYTES = 64 * 2 ** 20;
/** Room for the heap and the index of a group with half a million members. */
const ENTRY_BYTES = 32 * 2 ** 20;
const ENTRY_OVERHEAD = 512;
/** Of objects that are made in bulk, few are used again. */
const MAX_NEW_KEPT = 8;

export class CacheEntry {
  readonly object: number;
  /** The object as it was after commit `asOf`. They hold all that was written to it after commit `since`. */
  bytes = new RangeMap(allocateLasting);
  asOf: number;
  since: number;
  /** No change that it knows of is later. */
  changedAt = 0;
  /** It knows of every retirement after commit `watchedFrom`. */
  retiredAt = 0;
  watchedFrom: number;
  /** What the cache has on its books for it. */
  weight = ENTRY_OVERHEAD;

  constructor(object: number, asOf: number) {
    this.object = object;
    this.asOf = this.since = this.watchedFrom = asOf;
  }

  clear(since: number): void {
    if (this.bytes.size > 0) this.bytes = new RangeMap(allocateLasting);
    this.since = since;
  }

  /** The change was made in commit `seq`, or before. */
  apply(list: Uint8Array, change: ChangeEntry, seq: number): void {
    const { kind, address, length } = change;
    if (kind === Change.write) this.bytes.set(address, writtenBytes(list, change));
    else if (kind === Change.stored || kind === Change.free) this.bytes.delete(address, length);
    else if (kind === Change.create) this.clear(0);
    else if (kind === Change.redirect) {
      // Only the coordinator knows for how long the bytes are at their source.
      this.bytes.delete(address, length);
      this.since = seq;
    }
  }
}

/** The versions that a request named. */
export type ReadSet = ReadonlyMap<number, { readonly asOf: number }>;

export class Cache {
  readonly openPeriod: string;
  readonly epochId: string;
  seq = 0;
  dumped = 0;
  forgotten = 0;
  private readonly entries = new LRUCache<number, CacheEntry>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (entry) => entry.weight,
  });

  constructor({ life: openPeriod, run: epochId }: Joined) {
    this.openPeriod = openPeriod;
    this.epochId = epochId;
  }

  learn({ seq, dumped }: Progress): void {
    if (seq > this.seq) this.seq = seq;
    if (dumped > this.dumped) this.dumped = dumped;
  }

  get(object: number): CacheEntry | undefined {
    return this.entries.get(object);
  }

  /** An entry that says no more than that the file holds the object as of the last dump. */
  start(object: number): CacheEntry {
    return this.adopt(new CacheEntry(object, this.dumped));
  }

  /** Takes in an entry, unless it has a later one. Gives the one that it keeps. */
  adopt(entry: CacheEntry): CacheEntry {
    const known = this.entries.get(entry.object);
    if (known && known.asOf >= entry.asOf) return known;
    entry.weight = entry.bytes.weight + ENTRY_OVERHEAD;
    this.entries.set(entry.object, entry);
    return entry;
  }

  /** Whether the file has every byte that the entry lacks. */
  isComplete(entry: CacheEntry): boolean {
    return entry.since <= this.dumped;
  }

  /** Call it when an entry has grown. */
  weigh(entry: CacheEntry): void {
    if (entry.bytes.weight > ENTRY_BYTES) entry.clear(entry.asOf);
    const weight = entry.bytes.weight + ENTRY_OVERHEAD;
    if (Math.abs(weight - entry.weight) <= entry.weight / 4 || this.entries.peek(entry.object) !== entry)
      return;
    this.entries.delete(entry.object);
    entry.weight = weight;
    this.entries.set(entry.object, entry);
  }

  /** `named` objects that it leaves out have not changed. `held` is an entry that may have been evicted. */
  refresh(refresh: Refresh, named?: ReadSet, held?: CacheEntry): void {
    const { bytes, seq, forgotten } = refresh;
    this.learn(refresh);
    this.forgotten = Math.max(this.forgotten, forgotten);
    const changes = decodeChanges(bytes);
    for (let at = 0, end = 0; at < changes.length; at = end) {
      for (end = at + 2; end < changes.length && changes[end].kind !== Change.version;) end++;
      const { object, address: changedAt, length: retiredAt } = changes[at];
      const entry = held?.object === object ? held : this.entries.peek(object);
      if (!entry) continue;
      entry.retiredAt = Math.max(entry.retiredAt, retiredAt);
      entry.watchedFrom = Math.min(entry.watchedFrom, forgotten);
      if (entry.asOf >= seq) continue;
      const from = changes[at + 1].address;
      if (from > entry.asOf) entry.clear(from);
      if (changedAt > entry.asOf) {
        for (let index = at + 2; index < end; index++) entry.apply(bytes, changes[index], seq);
        entry.changedAt = changedAt;
      }
      entry.asOf = seq;
      this.weigh(entry);
    }
    if (named) this.advance(named, seq);
  }

  /** None of the objects changed between its named version and `seq`. */
  advance(named: ReadSet, seq: number): void {
    for (const [object, { asOf }] of named) {
      const entry = this.entries.peek(object);
      if (entry && entry.asOf >= asOf && entry.asOf < seq) entry.asOf = seq;
    }
  }

  /** Our own change list has become commit number `at`. */
  committed(list: Uint8Array, named: ReadSet, at: number): void {
    this.advance(named, at - 1);
    const changes = decodeChanges(list);
    // Only the coordinator knows which dirty bytes still lie over what was written in place.
    const isInPlace = changes.some(({ kind }) => kind === Change.unpin);
    let made = 0;
    for (let first = 0, end = 0; first < changes.length; first = end) {
      const { object, kind } = changes[first];
      end = first + 1;
      if (!changesObject(changes[first])) continue;
      while (end < changes.length && changes[end].object === object && changesObject(changes[end])) end++;
      const known = this.entries.peek(object);
      if (known && known.asOf >= at) continue;
      const isCurrent = known?.asOf === at - 1 && !isInPlace;
      if (!isCurrent && known) this.entries.delete(object);
      if (!isCurrent && (kind !== Change.create || ++made > MAX_NEW_KEPT)) continue;
      const entry = isCurrent ? known : new CacheEntry(object, at - 1);
      for (let index = first; index < end; index++) entry.apply(list, changes[index], at);
      if (changes[end - 1].kind === Change.retire) entry.retiredAt = at;
      entry.asOf = entry.changedAt = at;
      if (!isCurrent) {
        entry.weight += Math.min(entry.bytes.weight, ENTRY_BYTES);
        this.entries.set(object, entry);
      }
      this.weigh(entry);
    }
    this.advance(named, at);
  }
}
