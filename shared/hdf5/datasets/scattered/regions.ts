// Between picks and the selections that region references store.
import { H5CoordError } from "../../../errors.ts";
import { OPERATION_LIMITS } from "../../../limits.ts";
import { corrupt } from "../../bytes/fields.ts";
import { decodeSelection, encodeSelection, type Hyperslab } from "../../structures/stored-selection.ts";
import { product, showShape, slice } from "../selection.ts";
import { type Factor, lengthOf, type ListFactor, resolvePicks } from "./factors.ts";
import { joinIndices, type Picks } from "./picks.ts";

const WHAT = "a region reference";
/** The most that a point or a block takes for each axis, with room for the selection's header. */
const STORED_INDEX_BYTES = 17;

/** Along one axis, `count` blocks of `block` elements. */
type Blocks = Record<keyof Hyperslab, number>;

function assertFew(indices: number): void {
  if (indices <= OPERATION_LIMITS.regionIndices) return;
  throw new H5CoordError(
    "LIMIT_EXCEEDED",
    `A region may take ${OPERATION_LIMITS.regionIndices} indices to list: one for each axis of each point or block`,
  );
}

function runsIn({ indices }: ListFactor): Blocks[] {
  const runs: Blocks[] = [];
  for (const index of indices) {
    const last = runs.at(-1);
    const next = last ? last.start + last.block : 0;
    if (index < next) {
      const message =
        "HDF5 keeps no order among a region's blocks, so a list must be increasing. Points keep theirs.";
      throw new H5CoordError("INVALID_ARGUMENT", message);
    }
    if (last && index === next) last.block++;
    else runs.push({ start: index, stride: 1, count: 1, block: 1 });
  }
  return runs;
}

function blocksOf(factor: Factor): Blocks[] {
  if ("rank" in factor) return runsIn(factor);
  const { start, count, step } = factor.span;
  return [
    step === 1 ? { start, stride: 1, count: 1, block: count } : { start, stride: step, count, block: 1 },
  ];
}

/** Every way to take one item from each list, in C order. */
function combine<T>(lists: readonly (readonly T[])[]): T[][] {
  return lists.reduce<T[][]>(
    (heads, list) => heads.flatMap((head) => list.map((item) => [...head, item])),
    [[]],
  );
}

export function encodeRegion(picks: Picks, extent: readonly number[]): Uint8Array {
  const { factors } = resolvePicks(picks, extent);
  const rank = extent.length;
  if (rank === 0) return encodeSelection({ kind: "all" });
  if (factors.some((factor) => lengthOf(factor) === 0)) return encodeSelection({ kind: "none" });
  if (!Array.isArray(picks.pattern)) {
    const { indices, entries } = factors[0] as ListFactor;
    assertFew(indices.length);
    const points = Array.from(entries, (at) => Array.from(indices.subarray(at * rank, (at + 1) * rank)));
    return encodeSelection({ kind: "points", points });
  }
  const axes = factors.map(blocksOf);
  // Only a lone hyperslab is stored as a pattern. Of several, every block is listed.
  if (axes.some(({ length }) => length > 1))
    assertFew(rank * product(axes.map((runs) => runs.length * runs[0].count)));
  const hyperslabs = combine(axes).map((blocks) => ({
    start: blocks.map(({ start }) => start),
    stride: blocks.map(({ stride }) => stride),
    count: blocks.map(({ count }) => count),
    block: blocks.map(({ block }) => block),
  }));
  return encodeSelection({ kind: "hyperslabs", hyperslabs });
}

function along({ start, stride, count, block }: Hyperslab, axis: number): Blocks {
  return { start: start[axis], stride: stride[axis], count: count[axis], block: block[axis] };
}

function indicesIn({ start, stride, count, block }: Blocks): number[] {
  assertFew(count * block);
  return Array.from(
    { length: count * block },
    (_, at) => start + Math.floor(at / block) * stride + (at % block),
  );
}

/** The indices that any of the hyperslabs has along an axis, as one pattern or as runs in order. */
function unionAlong(hyperslabs: readonly Hyperslab[], axis: number): Blocks[] {
  const all = hyperslabs.map((hyperslab) => along(hyperslab, axis)).sort((a, b) => a.start - b.start);
  const runs = [all[0]];
  for (const next of all.slice(1)) {
    const last = runs[runs.length - 1];
    if (next.start > last.start + last.block) runs.push(next);
    else last.block = Math.max(last.block, next.start + next.block - last.start);
  }
  return runs;
}

function sizeOf(runs: readonly Blocks[]): number {
  return runs.reduce((sum, { count, block }) => sum + count * block, 0);
}

function productPicks(axes: readonly Blocks[][]): Picks {
  const lists: number[][] = [];
  const pattern = axes.map((runs) => {
    const [{ start, stride, count, block }] = runs;
    if (runs.length === 1 && (count === 1 || stride === block)) return slice(start, start + count * block);
    if (runs.length === 1 && block === 1) return slice(start, start + (count - 1) * stride + 1, stride);
    assertFew(sizeOf(runs));
    lists.push(runs.flatMap(indicesIn));
    return { listed: sizeOf(runs) };
  });
  return { pattern, indices: joinIndices(lists) };
}

function pointPicks(points: readonly number[][], rank: number): Picks {
  return { pattern: { points: points.length, rank }, indices: joinIndices(points) };
}

function inCOrder(a: readonly number[], b: readonly number[]): number {
  const axis = a.findIndex((index, at) => index !== b[at]);
  return axis < 0 ? 0 : a[axis] - b[axis];
}

/** As in h5py, blocks that make a full grid keep the axes, and any others give a flat list. */
export function decodeRegion(bytes: Uint8Array, extent: readonly number[]): Picks {
  assertFew(bytes.length / STORED_INDEX_BYTES);
  const stored = decodeSelection(bytes, WHAT);
  const rank = extent.length;
  if (stored.kind === "all") return { pattern: [], indices: new Float64Array(0) };
  const corners =
    stored.kind === "points"
      ? stored.points
      : stored.kind === "none"
        ? []
        : stored.hyperslabs.map(({ start }) => start);
  if (rank === 0 || corners.some(({ length }) => length !== rank))
    throw corrupt(WHAT, "does not have its dataset's axes");
  if (stored.kind === "points") return pointPicks(stored.points, rank);
  const given = stored.kind === "none" ? [] : stored.hyperslabs;
  const hyperslabs = given.filter(({ count, block }) => !count.includes(0) && !block.includes(0));
  if (hyperslabs.length === 0)
    return { pattern: extent.map(() => slice(0, 0)), indices: new Float64Array(0) };
  const axes = extent.map((length, axis) => {
    const runs = unionAlong(hyperslabs, axis);
    const { start, stride, count, block } = runs[runs.length - 1];
    if (start + (count - 1) * stride + block <= length) return runs;
    throw new H5CoordError("OUT_OF_BOUNDS", `The region reaches past the shape ${showShape(extent)}`);
  });
  const size = hyperslabs.reduce((sum, { count, block }) => sum + product(count) * product(block), 0);
  if (hyperslabs.length === 1 || size === product(axes.map(sizeOf))) return productPicks(axes);
  assertFew(size * rank);
  const points = hyperslabs.flatMap((hyperslab) =>
    combine(extent.map((_, axis) => indicesIn(along(hyperslab, axis)))),
  );
  return pointPicks(points.sort(inCOrder), rank);
}
