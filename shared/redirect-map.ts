import { type ExtentTuple, gapsBetween } from "./extents.ts";
import { SortedMap } from "./sorted-map.ts";

/** The `length` bytes of `address` are to be read at `source`, in the same file. */
export type Redirect = [address: number, length: number, source: number];

/** Redirects that do not overlap. The newest wins, and neighbours whose sources are neighbours are merged. */
export class RedirectMap {
  private readonly targets = new SortedMap<[length: number, source: number]>();
  /** The sum of the lengths. */
  size = 0;

  get count(): number {
    return this.targets.size;
  }

  /** In address order. */
  toArray(): Redirect[] {
    return this.targets.between(-Infinity, Infinity).map(([address, rest]) => [address, ...rest]);
  }

  /** The parts that lie in the range, in address order. */
  within(address: number, length: number): Redirect[] {
    if (!this.overlaps(address, length)) return [];
    const end = address + length;
    const first = this.targets.before(address + 1);
    const from = first && first[0] + first[1][0] > address ? first[0] : address;
    return this.targets.between(from, end).map(([start, [size, source]]) => {
      const at = Math.max(start, address);
      return [at, Math.min(start + size, end) - at, source + at - start];
    });
  }

  /** The parts of the range that are not redirected. */
  outside(address: number, length: number): ExtentTuple[] {
    return gapsBetween(this.within(address, length), address, length);
  }

  overlaps(address: number, length: number): boolean {
    if (this.size === 0 || length === 0) return false;
    const last = this.targets.before(address + length);
    return last !== undefined && last[0] + last[1][0] > address;
  }

  set(address: number, length: number, source: number): void {
    this.delete(address, length);
    this.size += length;
    const right = this.targets.get(address + length);
    if (right?.[1] === source + length) {
      this.targets.delete(address + length);
      length += right[0];
    }
    const [start, left] = this.targets.before(address) ?? [];
    if (left && start === address - left[0] && left[1] === source - left[0]) left[0] += length;
    else this.targets.set(address, [length, source]);
  }

  delete(address: number, length: number): void {
    const end = address + length;
    while (this.overlaps(address, length)) {
      const [start, [size, source]] = this.targets.before(end) as [number, [number, number]];
      if (start < address) this.targets.set(start, [address - start, source]);
      else this.targets.delete(start);
      if (start + size > end) this.targets.set(end, [start + size - end, source + end - start]);
      this.size -= Math.min(start + size, end) - Math.max(start, address);
    }
  }
}
