// When each object last changed, and its latest changes, from which clients bring their caches up to date.
// Nothing here is journaled: forgetting only makes objects look newer than they are.
import { Change, type ChangeWriter } from "../../shared/protocol/changes.ts";

const HISTORY_BYTES = 8 * 2 ** 20;
const PATCH_OVERHEAD = 200;
const MAX_OBJECTS = 65_536;

interface Patch {
  readonly seq: number;
  readonly of: Version;
  /** Entries of a change list. */
  readonly bytes: Uint8Array;
  /** The object's patch before this one. */
  earlier?: Patch;
  later?: Patch;
  /** The next patch of any object. */
  next?: Patch;
}

interface Version {
  changedAt: number;
  /** All changes after this commit are among the patches. */
  knownFrom: number;
  newest?: Patch;
}

export class Versions {
  private readonly objects = new Map<number, Version>();
  /** No object that is missing from the table has changed after this commit. */
  private floor: number;
  private oldest?: Patch;
  private newest?: Patch;
  private weight = 0;

  constructor(seq: number) {
    this.floor = seq;
  }

  changedAt(object: number): number {
    return this.objects.get(object)?.changedAt ?? this.floor;
  }

  /** The bytes must not change afterwards. */
  record(object: number, seq: number, bytes: Uint8Array): void {
    let version = this.objects.get(object);
    if (!version) this.objects.set(object, (version = { changedAt: seq, knownFrom: this.floor }));
    const patch: Patch = {
      seq,
      of: version,
      bytes,
      earlier: version.newest,
      later: undefined,
      next: undefined,
    };
    if (version.newest) version.newest.later = patch;
    version.newest = patch;
    version.changedAt = seq;
    if (this.newest) this.newest.next = patch;
    this.newest = patch;
    this.oldest ??= patch;
    this.weight += bytes.length + PATCH_OVERHEAD;
    while (this.weight > HISTORY_BYTES) this.forgetPatch(this.oldest);
    if (this.objects.size > MAX_OBJECTS) this.forgetObjects();
  }

  /** Makes every cache start the object afresh, since its patches so far would not tell all. */
  forget(object: number): void {
    const version = this.objects.get(object);
    if (version) version.knownFrom = version.changedAt;
  }

  /** Adds the object's changes after `asOf`. If those are forgotten, it starts at the last dump, or else at `seq`. */
  describe(out: ChangeWriter, object: number, asOf: number, dumped: number, seq: number): void {
    const version = this.objects.get(object);
    const knownFrom = version?.knownFrom ?? this.floor;
    const from = asOf >= knownFrom ? asOf : dumped >= knownFrom ? dumped : seq;
    out.add(Change.since, object, from);
    const patches: Uint8Array[] = [];
    for (let patch = version?.newest; patch && patch.seq > from; patch = patch.earlier)
      patches.push(patch.bytes);
    for (const bytes of patches.reverse()) out.append(bytes);
  }

  private forgetPatch(patch: Patch | undefined): void {
    const { of, seq, bytes, later, next } = patch as Patch;
    of.knownFrom = Math.max(of.knownFrom, seq);
    if (later) later.earlier = undefined;
    else of.newest = undefined;
    this.oldest = next;
    if (!next) this.newest = undefined;
    this.weight -= bytes.length + PATCH_OVERHEAD;
  }

  /** The older half goes. */
  private forgetObjects(): void {
    const ages = Float64Array.from(this.objects.values(), (version) => version.changedAt).sort();
    this.floor = Math.max(this.floor, ages[ages.length >> 1]);
    for (const [object, { changedAt }] of this.objects)
      if (changedAt <= this.floor) this.objects.delete(object);
  }
}
