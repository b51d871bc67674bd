// The metadata that the engine has read of a file, by object. An entry holds until its object gets a new version.
import { Change, type ChangeEntry, changesObject, writtenBytes } from "../../shared/protocol/changes.ts";
import { allocateLasting, RangeMap } from "../../shared/range-map.ts";
import type { LoadedFile } from "../files/loaded-file.ts";

/** Room for the heap and the index of a group with half a million members. */
const CACHE_BYTES = 48 * 2 ** 20;
const ENTRY_OVERHEAD = 512;

export interface CachedObject {
  readonly bytes: RangeMap;
  /** The commit after which the object was so. */
  asOf: number;
}

export class ObjectCache {
  private readonly file: LoadedFile;
  private readonly objects = new Map<number, CachedObject>();
  private weight = 0;

  constructor(file: LoadedFile) {
    this.file = file;
  }

  /** What is known of the object as it is now, which may be nothing. */
  current(object: number): CachedObject {
    const known = this.objects.get(object);
    if (known && !this.file.isStale(object, known.asOf)) return known;
    const fresh = { bytes: new RangeMap(allocateLasting), asOf: this.file.state.seq };
    this.grow(known ? -known.bytes.weight : ENTRY_OVERHEAD);
    this.objects.set(object, fresh);
    return fresh;
  }

  fill({ bytes }: CachedObject, address: number, read: Uint8Array): void {
    const before = bytes.weight;
    bytes.fill(address, read);
    this.grow(bytes.weight - before);
  }

  /** Carries the entries that a transaction has read over its own commit. */
  committed(
    read: ReadonlyMap<number, { readonly cached: CachedObject }>,
    list: Uint8Array,
    changes: readonly ChangeEntry[],
  ): void {
    for (const change of changes) {
      const cached = changesObject(change) ? read.get(change.object)?.cached : undefined;
      if (!cached) continue;
      const { kind, address, length } = change;
      const before = cached.bytes.weight;
      if (kind === Change.write) {
        // What was never read is mostly appended rows, which would fill the cache and drive the metadata out.
        if (cached.bytes.overlaps(address, length)) cached.bytes.set(address, writtenBytes(list, change));
      } else if (kind === Change.stored || kind === Change.free || kind === Change.redirect)
        cached.bytes.delete(address, length);
      else if (kind !== Change.touch) cached.bytes.delete(0, Infinity);
      cached.asOf = this.file.state.seq;
      this.grow(cached.bytes.weight - before);
    }
  }

  /** Starting afresh costs a few reads for each object in use, which is less than an order of use would. */
  private grow(bytes: number): void {
    if ((this.weight += bytes) <= CACHE_BYTES) return;
    this.objects.clear();
    this.weight = 0;
  }
}
