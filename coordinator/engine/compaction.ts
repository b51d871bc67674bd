// Which extents at the end of a file go into which holes, so that the last close can cut the end off.
import { type ExtentSet, type ExtentTuple, FreeList } from "../../shared/extents.ts";

interface Placed {
  readonly address: number;
  readonly size: number;
}

export interface Compaction<T> {
  readonly moves: (T & { readonly to: number })[];
  /** By how much the end of the live space comes down. */
  readonly gain: number;
}

function endBelow(live: ExtentSet, limit: number): number {
  const [address, size] = live.before(limit) ?? [0, 0];
  return Math.min(address + size, limit);
}

/** It goes down from the end, and stops at the first live byte that cannot move. `holes` are in the file's order. */
export function planCompaction<T extends Placed>(
  movables: readonly T[],
  live: ExtentSet,
  holes: readonly ExtentTuple[],
): Compaction<T> {
  const moves: Compaction<T>["moves"] = [];
  const end = endBelow(live, Infinity);
  // Holes are opened from the lowest up, and only as needed, or one move could block the next.
  const opened = new FreeList();
  let [top, filledTo, nextHole] = [end, 0, 0];
  for (const movable of movables.toSorted((a, b) => b.address - a.address)) {
    const { address, size } = movable;
    if (address + size !== top || address < filledTo) break;
    let to = opened.take(size, 1);
    while (to === undefined && nextHole < holes.length && holes[nextHole][0] < address) {
      opened.add(...holes[nextHole++]);
      to = opened.take(size, 1);
    }
    if (to === undefined || to > address) break;
    moves.push({ ...movable, to });
    filledTo = Math.max(filledTo, to + size);
    top = endBelow(live, address);
  }
  return { moves, gain: end - Math.max(top, filledTo) };
}
