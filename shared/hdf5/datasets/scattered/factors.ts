// What picks come to on a given shape: a product of factors, each of which selects along some of the axes.
import { H5CoordError } from "../../../errors.ts";
import { product, resolveSelection, showShape, type Slab, type Span } from "../selection.ts";
import { isListed, type Listed, type Picks } from "./picks.ts";

/** `stride` is the distance in the selection's values from one of its entries to the next, in elements. */
export interface SpanFactor {
  readonly axis: number;
  readonly stride: number;
  readonly span: Span;
  /** Which entry of the whole factor its first is. */
  readonly first: number;
}

/** A list of indices along one axis, or of points in `rank` axes from `axis` on. */
export interface ListFactor {
  readonly axis: number;
  readonly stride: number;
  readonly rank: number;
  readonly indices: Float64Array;
  /** Which of the entries in `indices` belong to it. */
  readonly entries: Uint32Array;
}

export type Factor = SpanFactor | ListFactor;

export interface Scatter {
  /** In the order of their axes. */
  readonly factors: readonly Factor[];
  /** That of the selected values. */
  readonly shape: number[];
}

export function lengthOf(factor: Factor): number {
  return "span" in factor ? factor.span.count : factor.entries.length;
}

function assertMaskFits({ of }: Listed, length: number): void {
  if (typeof of === "number" && of !== length)
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `A mask of ${of} booleans cannot select from ${length} elements`,
    );
}

/** Negative indices count from the end. */
function listFactor(
  given: Float64Array,
  axis: number,
  lengths: readonly number[],
  stride: number,
): ListFactor {
  const rank = lengths.length;
  const indices = new Float64Array(given.length);
  for (let at = 0; at < given.length; at++) {
    const [index, length] = [given[at], lengths[at % rank]];
    if (!Number.isInteger(index) || index < -length || index >= length) {
      const message = `Index ${index} is outside axis ${axis + (at % rank)}, of length ${length}`;
      throw new H5CoordError("OUT_OF_BOUNDS", message);
    }
    indices[at] = index < 0 ? index + length : index;
  }
  const entries = new Uint32Array(given.length / rank);
  for (let at = 0; at < entries.length; at++) entries[at] = at;
  return { axis, stride, rank, indices, entries };
}

function unravel(places: Float64Array, extent: readonly number[]): Float64Array {
  const rank = extent.length;
  const points = new Float64Array(places.length * rank);
  for (let at = 0; at < places.length; at++) {
    let rest = places[at];
    for (let axis = rank - 1; axis > 0; rest = Math.floor(rest / extent[axis--]))
      points[at * rank + axis] = rest % extent[axis];
    points[at * rank] = rest;
  }
  return points;
}

export function resolvePicks({ pattern, indices }: Picks, extent: readonly number[]): Scatter {
  if ("points" in pattern || "mask" in pattern) {
    if (extent.length === 0 || ("points" in pattern && pattern.rank !== extent.length))
      throw new H5CoordError(
        "SHAPE_MISMATCH",
        `The mask or the points do not fit the shape ${showShape(extent)}`,
      );
    if ("mask" in pattern) assertMaskFits(pattern.mask, product(extent));
    const factor = listFactor("mask" in pattern ? unravel(indices, extent) : indices, 0, extent, 1);
    return { factors: [factor], shape: [factor.entries.length] };
  }
  const { slab } = resolveSelection(
    pattern.map((entry) => (isListed(entry) ? null : entry)),
    extent,
  );
  const counts = slab.map(({ count }, axis) => {
    const entry = pattern[axis];
    return isListed(entry) ? entry.listed : count;
  });
  let taken = 0;
  const factors = slab.map((span, axis): Factor => {
    const [entry, stride] = [pattern[axis], product(counts.slice(axis + 1))];
    if (!isListed(entry)) return { axis, stride, span, first: 0 };
    assertMaskFits(entry, extent[axis]);
    return listFactor(indices.subarray(taken, (taken += entry.listed)), axis, [extent[axis]], stride);
  });
  return { factors, shape: counts.filter((_, axis) => typeof pattern[axis] !== "number") };
}

/** The smallest hyperslab that holds all that the factors select, which must be something. */
export function boundsOf(factors: readonly Factor[]): Slab {
  return factors.flatMap((factor) => {
    if ("span" in factor) return [factor.span];
    const { rank, indices, entries } = factor;
    return Array.from({ length: rank }, (_, along) => {
      let [least, most] = [Infinity, 0];
      for (let at = 0; at < entries.length; at++) {
        const index = indices[entries[at] * rank + along];
        if (index < least) least = index;
        if (index > most) most = index;
      }
      return { start: least, count: most - least + 1, step: 1 };
    });
  });
}

function cutFactor(factor: Factor, axis: number, index: number): [Factor, Factor] {
  if ("span" in factor) {
    const { start, count, step } = factor.span;
    const before = Math.ceil((index - start) / step);
    const rest = { start: start + before * step, count: count - before, step };
    return [
      { ...factor, span: { start, count: before, step } },
      { ...factor, span: rest, first: factor.first + before },
    ];
  }
  const { rank, indices, entries } = factor;
  const along = axis - factor.axis;
  const parted = new Uint32Array(entries.length);
  let [low, high] = [0, entries.length];
  for (let at = 0; at < entries.length; at++)
    parted[indices[entries[at] * rank + along] < index ? low++ : --high] = entries[at];
  return [
    { ...factor, entries: parted.subarray(0, low) },
    { ...factor, entries: parted.subarray(low).reverse() },
  ];
}

/** Parts what lies before an index of an axis from the rest. */
export function cutFactors(factors: readonly Factor[], axis: number, index: number): Factor[][] {
  const place = factors.findLastIndex((factor) => factor.axis <= axis);
  return cutFactor(factors[place], axis, index).map((part) => factors.with(place, part));
}
