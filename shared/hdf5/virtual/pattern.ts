// The elements that one side of a mapping selects, numbered in C order. The nth of the source is the nth of the target.
import { unsupported } from "../bytes/fields.ts";
import { product, type Span } from "../datasets/selection.ts";
import type { Hyperslab } from "../structures/stored-selection.ts";

/** `length` indices, in blocks that are `stride` apart. The last block may be cut short. */
export interface Axis {
  readonly start: number;
  readonly stride: number;
  readonly block: number;
  readonly length: number;
}

/** Adjacent indices along one axis, which all select the same along the later ones. */
export interface Stretch {
  readonly start: number;
  readonly length: number;
  /** The elements that earlier stretches select. */
  readonly before: number;
  readonly inner: Pattern | undefined;
}

export interface Pattern {
  /** The number of elements. */
  readonly size: number;
  readonly stretchCount: number;
  /** Along the first axis, in increasing order. */
  stretch(index: number): Stretch;
  /** Where it is the product of its axes. */
  readonly axes?: readonly Axis[];
}

/** Blocks that touch become blocks of one index, so that `block` is 1 wherever the indices are evenly spaced. */
export function axesOf({ start, stride, count, block }: Hyperslab): Axis[] {
  return start.map((first, axis) => {
    const length = count[axis] === 0 || block[axis] === 0 ? 0 : count[axis] * block[axis];
    return count[axis] === 1 || stride[axis] === block[axis]
      ? { start: first, stride: 1, block: 1, length }
      : { start: first, stride: stride[axis], block: block[axis], length };
  });
}

export function indexAt({ start, stride, block }: Axis, nth: number): number {
  return start + Math.floor(nth / block) * stride + (nth % block);
}

/** One past the last index. */
export function endOf(axis: Axis): number {
  return axis.length === 0 ? 0 : indexAt(axis, axis.length - 1) + 1;
}

/** How many of an unlimited axis's indices are below `extent`. */
export function countBelow({ start, stride, block }: Axis, extent: number): number {
  const room = Math.max(0, extent - start);
  return Math.floor(room / stride) * block + Math.min(block, room % stride);
}

export function regularPattern(axes: readonly Axis[]): Pattern {
  const { start, stride, length } = axes[0];
  const block = stride === 1 ? length : axes[0].block;
  const inner = axes.length > 1 ? regularPattern(axes.slice(1)) : undefined;
  return {
    axes,
    size: product(axes.map((axis) => axis.length)),
    stretchCount: length === 0 ? 0 : Math.ceil(length / block),
    stretch: (index) => ({
      start: start + index * stride,
      length: Math.min(block, length - index * block),
      before: index * block * (inner?.size ?? 1),
      inner,
    }),
  };
}

/** The blocks must be cut as libhdf5 lists them: in C order, and along each axis either level or apart. */
export function listedPattern(blocks: readonly Hyperslab[], axis = 0): Pattern {
  const stretches: Stretch[] = [];
  let [size, end] = [0, 0];
  for (let first = 0, next = 0; first < blocks.length; first = next) {
    const [start, length] = [blocks[first].start[axis], blocks[first].block[axis]];
    while (blocks[next]?.start[axis] === start && blocks[next].block[axis] === length) next++;
    const isLast = axis === blocks[first].start.length - 1;
    if (start < end || (isLast && next - first > 1))
      throw unsupported("A mapping whose blocks overlap, or are not listed in C order, is not supported");
    const inner = isLast ? undefined : listedPattern(blocks.slice(first, next), axis + 1);
    stretches.push({ start, length, before: size, inner });
    size += length * (inner?.size ?? 1);
    end = start + length;
  }
  return { size, stretchCount: stretches.length, stretch: (index) => stretches[index] };
}

/** The one hyperslab that a list of blocks spells out, if there is one. HDF5's first encoding has only lists. */
export function asRegular(blocks: readonly Hyperslab[]): Hyperslab | undefined {
  const { start, block } = blocks[0];
  const starts = start.map((_, axis) => [...new Set(blocks.map((each) => each.start[axis]))]);
  const count = starts.map(({ length }) => length);
  const stride = starts.map(([first, second = first + 1]) => second - first);
  const isInPlace = (each: Hyperslab, place: number): boolean => {
    for (let axis = start.length - 1; axis >= 0; place = Math.floor(place / count[axis--])) {
      const expected = start[axis] + (place % count[axis]) * stride[axis];
      if (each.start[axis] !== expected || each.block[axis] !== block[axis]) return false;
    }
    return true;
  };
  const areApart = count.every((number, axis) => number === 1 || stride[axis] >= block[axis]);
  const isRegular = areApart && product(count) === blocks.length && blocks.every(isInPlace);
  return isRegular ? { start, stride, count, block } : undefined;
}

/** The index of the last stretch that passes the test, which all before it pass too. Zero if there is none. */
function lastStretch(pattern: Pattern, passes: (stretch: Stretch) => boolean): number {
  let [low, high] = [0, pattern.stretchCount - 1];
  while (low < high) {
    const middle = high - Math.floor((high - low) / 2);
    if (passes(pattern.stretch(middle))) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Each stretch along the first axis that the span meets, with the places in the span that fall on it. */
export function* crossings(
  pattern: Pattern,
  { start, count, step }: Span,
): Generator<{ stretch: Stretch; first: number; end: number }> {
  for (let place = 0; place < count && pattern.size > 0;) {
    const at = start + place * step;
    let index = lastStretch(pattern, (stretch) => stretch.start <= at);
    let stretch = pattern.stretch(index);
    if (stretch.start + stretch.length <= at) {
      if (++index === pattern.stretchCount) return;
      stretch = pattern.stretch(index);
    }
    const first = Math.max(place, Math.ceil((stretch.start - start) / step));
    const end = Math.min(count, Math.ceil((stretch.start + stretch.length - start) / step));
    if (first < end) yield { stretch, first, end };
    place = Math.max(first, end);
  }
}

/** Whether the slab holds any of the elements. */
export function meets(pattern: Pattern, [span, ...rest]: readonly Span[]): boolean {
  for (const { stretch } of crossings(pattern, span)) {
    if (!stretch.inner || meets(stretch.inner, rest)) return true;
    if (pattern.axes) return false;
  }
  return false;
}

/** Where the nth element is, and how many are adjacent along the last axis from there on. */
export function locate(pattern: Pattern, nth: number): { position: number[]; adjacent: number } {
  const position: number[] = [];
  for (let left = nth, level = pattern; ;) {
    const { start, length, before, inner } = level.stretch(lastStretch(level, (each) => each.before <= left));
    const within = Math.floor((left - before) / (inner?.size ?? 1));
    position.push(start + within);
    if (!inner) return { position, adjacent: length - within };
    left -= before + within * inner.size;
    level = inner;
  }
}
