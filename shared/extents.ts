import { invariant } from "./errors.ts";
import { SortedMap } from "./sorted-map.ts";

export type ExtentTuple = [address: number, size: number];

export function alignUp(address: number, alignment: number): number {
  return Math.ceil(address / alignment) * alignment;
}

export function alignDown(address: number, alignment: number): number {
  return address - (address % alignment);
}

/** What the parts, which are in order and inside the range, leave of it. */
export function gapsBetween(
  parts: readonly (readonly [address: number, size: number, ...unknown[]])[],
  address: number,
  size: number,
): ExtentTuple[] {
  const gaps: ExtentTuple[] = [];
  let at = address;
  for (const [start, length] of parts) {
    if (start > at) gaps.push([at, start - at]);
    at = start + length;
  }
  if (at < address + size) gaps.push([at, address + size - at]);
  return gaps;
}

/** Cuts the extents into groups of at most `bytes` in all, and at most `count` extents. */
export function* inGroups(
  extents: readonly ExtentTuple[],
  bytes: number,
  count: number,
): Generator<ExtentTuple[]> {
  let group: ExtentTuple[] = [];
  let room = bytes;
  for (const [address, size] of extents) {
    for (let done = 0; done < size;) {
      const length = Math.min(size - done, room);
      group.push([address + done, length]);
      done += length;
      if ((room -= length) > 0 && group.length < count) continue;
      yield group;
      [group, room] = [[], bytes];
    }
  }
  if (group.length > 0) yield group;
}

/** A set of addresses, kept as extents with neighbours merged. */
export class ExtentSet {
  private readonly sizes = new SortedMap<number>();
  /** The sum of the sizes. */
  total = 0;

  constructor(extents: Iterable<ExtentTuple> = []) {
    for (const [address, size] of extents) this.add(address, size);
  }

  get count(): number {
    return this.sizes.size;
  }

  /** In address order. */
  toArray(): ExtentTuple[] {
    return this.sizes.between(-Infinity, Infinity);
  }

  /** The last extent that starts before `address`. */
  before(address: number): ExtentTuple | undefined {
    return this.sizes.before(address);
  }

  contains(address: number, size: number): boolean {
    const extent = this.before(address + 1);
    return extent !== undefined && extent[0] + extent[1] >= address + size;
  }

  overlaps(address: number, size: number): boolean {
    const extent = this.before(address + size);
    return extent !== undefined && extent[0] + extent[1] > address;
  }

  /** The parts of the range that are in the set, in address order. */
  within(address: number, size: number): ExtentTuple[] {
    const end = address + size;
    const first = this.before(address + 1);
    if (first && first[0] + first[1] >= end) return size > 0 ? [[address, size]] : [];
    const from = first && first[0] + first[1] > address ? first[0] : address;
    return this.sizes.between(from, end).map(([start, length]) => {
      const at = Math.max(start, address);
      return [at, Math.min(start + length, end) - at];
    });
  }

  /** The parts of the range that are not in the set. */
  outside(address: number, size: number): ExtentTuple[] {
    return gapsBetween(this.within(address, size), address, size);
  }

  /** Adds whatever part of it is not in the set. */
  include(address: number, size: number): void {
    for (const gap of this.outside(address, size)) this.add(...gap);
  }

  /** None of it may be in the set. */
  add(address: number, size: number): void {
    if (size === 0) return;
    let end = address + size;
    const left = this.before(end);
    invariant(!left || left[0] + left[1] <= address, "extents do not overlap");
    const right = this.sizes.get(end);
    if (right !== undefined) {
      this.unlink(end, right);
      end += right;
    }
    if (left && left[0] + left[1] === address) this.link(left[0], end - left[0], left[1]);
    else this.link(address, end - address, 0);
    this.total += size;
  }

  /** All of it must be in the set. */
  remove(address: number, size: number): void {
    if (size === 0) return;
    const end = address + size;
    const around = this.before(address + 1);
    invariant(around && around[0] + around[1] >= end, "an extent is in the set that it leaves");
    const [start, whole] = around;
    if (start < address) this.link(start, address - start, whole);
    else this.unlink(start, whole);
    if (start + whole > end) this.link(end, start + whole - end, 0);
    this.total -= size;
  }

  /** Removes whatever part of it is in the set, and gives those parts. */
  subtract(address: number, size: number): ExtentTuple[] {
    const parts: ExtentTuple[] = [];
    const end = address + size;
    for (let at = this.before(end); size > 0 && at && at[0] + at[1] > address; at = this.before(end)) {
      const start = Math.max(address, at[0]);
      parts.push([start, Math.min(end, at[0] + at[1]) - start]);
      this.remove(...parts[parts.length - 1]);
    }
    return parts;
  }

  /** `replaced` is the size of the extent that started there, or 0. */
  protected link(address: number, size: number, _replaced: number): void {
    this.sizes.set(address, size);
  }

  protected unlink(address: number, _size: number): void {
    this.sizes.delete(address);
  }
}

/** How many extents that are large enough, but not once aligned, a search looks at. */
const MISFITS_TRIED = 32;

/** An extent set that also finds the best fit. */
export class FreeList extends ExtentSet {
  /** For each size, the addresses of the extents that have it. */
  private readonly bySize = new SortedMap<SortedMap<undefined>>();

  // Takes no extents, since its own index does not exist while the base class is made.
  constructor() {
    super();
  }

  /** The smallest extent of at least `size` bytes. */
  smallest(size: number): ExtentTuple | undefined {
    const alike = this.bySize.from(size);
    const first = alike?.[1].from(0);
    return alike && first && [first[0], alike[0]];
  }

  /** Whether the extents of at least `least` bytes add up to `total`. */
  offers(total: number, least: number): boolean {
    let sum = 0;
    for (let at = this.bySize.before(Infinity); at && at[0] >= least; at = this.bySize.before(at[0])) {
      if ((sum += at[0] * at[1].size) >= total) return true;
    }
    return false;
  }

  /** Removes `size` bytes from the smallest extent that has room for them, and gives their address. */
  take(size: number, alignment: number, pageSize?: number): number | undefined {
    const address = this.find(size, alignment, pageSize)?.[0];
    if (address !== undefined) this.remove(address, size);
    return address;
  }

  /** That extent, from where the bytes can start. With `pageSize`, which is larger, they lie within one page. */
  find(size: number, alignment: number, pageSize?: number): ExtentTuple | undefined {
    let extent = this.smallest(size);
    for (let tried = 1; extent; tried++) {
      let address = alignUp(extent[0], alignment);
      if (pageSize && (address % pageSize) + size > pageSize) address = alignUp(address, pageSize);
      const room = extent[0] + extent[1] - address;
      if (size <= room) return [address, room];
      extent =
        tried < MISFITS_TRIED
          ? this.nextBySize(extent)
          : this.smallest(size + (pageSize ? size : alignment) - 1);
    }
    return undefined;
  }

  protected override link(address: number, size: number, replaced: number): void {
    super.link(address, size, replaced);
    if (replaced > 0) this.unindex(address, replaced);
    let alike = this.bySize.get(size);
    if (!alike) this.bySize.set(size, (alike = new SortedMap()));
    alike.set(address, undefined);
  }

  protected override unlink(address: number, size: number): void {
    super.unlink(address, size);
    this.unindex(address, size);
  }

  private unindex(address: number, size: number): void {
    const alike = this.bySize.get(size);
    if (alike?.size === 1) this.bySize.delete(size);
    else alike?.delete(address);
  }

  private nextBySize([address, size]: ExtentTuple): ExtentTuple | undefined {
    const next = this.bySize.get(size)?.from(address + 1);
    return next ? [next[0], size] : this.smallest(size + 1);
  }
}
