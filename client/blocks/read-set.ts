// The objects that an attempt has read, and the versions of them on which its commit depends.
import { Change, ChangeWriter } from "../../shared/protocol/changes.ts";
import type { ObjectId } from "../../shared/transactions/transaction.ts";
import { type Cache, CacheEntry } from "./cache.ts";

export interface Seen {
  readonly entry: CacheEntry;
  asOf: number;
}

export class SeenObjects {
  private readonly cache: Cache;
  private readonly seen = new Map<ObjectId, Seen>();
  private readonly loading = new Map<ObjectId, Promise<Seen>>();

  constructor(cache: Cache) {
    this.cache = cache;
  }

  get(object: ObjectId): Seen | undefined {
    return this.seen.get(object);
  }

  /** Adds the object, unless the coordinator has to be asked for it. */
  fromCache(object: ObjectId): Seen | undefined {
    const { cache } = this;
    const entry = this.loading.has(object)
      ? undefined
      : (cache.get(object) ?? (cache.seq === cache.dumped ? cache.start(object) : undefined));
    return entry && this.add(entry);
  }

  /** Adds the object once `refresh` has brought it up to date. Reads that want it meanwhile share that request. */
  load(object: ObjectId, refresh: (entry: CacheEntry) => Promise<void>): Promise<Seen> {
    let loading = this.loading.get(object);
    if (!loading) {
      // Kept out of the cache until it is current, or other attempts would work on it in vain.
      const entry = new CacheEntry(object, this.cache.dumped);
      this.loading.set(object, (loading = refresh(entry).then(() => this.add(this.cache.adopt(entry)))));
    }
    return loading;
  }

  /** The objects that are known to have changed since they were read. */
  overtaken(): ObjectId[] {
    const objects: ObjectId[] = [];
    for (const [object, { entry, asOf }] of this.seen) if (entry.changedAt > asOf) objects.push(object);
    return objects;
  }

  /** With a `guard`, only that object's version counts. */
  versions(guard: ObjectId | undefined): Map<ObjectId, { asOf: number }> {
    const named = new Map<ObjectId, { asOf: number }>();
    for (const [object, { entry }] of this.seen)
      if (guard === undefined || object === guard) named.set(object, { asOf: entry.asOf });
    return named;
  }

  private add(entry: CacheEntry): Seen {
    const seen = { entry, asOf: entry.asOf };
    this.seen.set(entry.object, seen);
    return seen;
  }
}

export function listOf(named: ReadonlyMap<ObjectId, { asOf: number }>): ChangeWriter {
  const out = new ChangeWriter();
  for (const [object, { asOf }] of named) out.add(Change.read, object, asOf);
  return out;
}
