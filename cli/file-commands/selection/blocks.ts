// Cuts a region into reads of a bounded size, whose values follow each other in the order of the result.
import type { ElementSelection, IndexList } from "../../../shared/hdf5/datasets/scattered/picks.ts";
import { product, type Slice, slice } from "../../../shared/hdf5/datasets/selection.ts";
import { slicesPerBatch } from "../batches.ts";
import { countOf, type Part, type Region } from "./resolve.ts";

/** Roughly what an element costs in memory where it is read as a point, or by an index in a list. */
const [POINT_BYTES, INDEX_BYTES] = [160, 32];

export interface ReadBlock {
  selection: ElementSelection;
  elements: number;
}

function axesOf(part: Part): number[] {
  return "span" in part ? [part.axis] : part.axes;
}

/** For each of the part's axes. */
export function indicesOf(part: Part): number[][] {
  if (!("span" in part)) return part.lists;
  const { start, count, step } = part.span;
  return [Array.from({ length: count }, (_, entry) => start + entry * step)];
}

function cut(part: Part, first: number, count: number): Part {
  if (!("span" in part))
    return { ...part, lists: part.lists.map((list) => list.slice(first, first + count)) };
  const { start, step } = part.span;
  return { ...part, span: { start: start + first * step, count, step } };
}

function isSlice(part: Part): boolean {
  return "span" in part && part.span.step > 0;
}

/** Whether an entry for each axis gives the values in the right order. A part with one entry has no order. */
function isOrthogonal(parts: readonly Part[]): boolean {
  const axes = parts.filter((part) => countOf(part) > 1).map(axesOf);
  return axes.every((each, at) => each.length === 1 && (at === 0 || axes[at - 1][0] < each[0]));
}

function selectionOf(fixed: Region["fixed"], parts: readonly Part[]): ElementSelection {
  const corner: number[] = [];
  for (const [axis, index] of fixed) corner[axis] = index;
  if (isOrthogonal(parts)) {
    const entries: (number | Slice | IndexList)[] = corner;
    for (const part of parts) {
      if ("span" in part && isSlice(part)) {
        const { start, count, step } = part.span;
        entries[part.axis] = slice(start, start + (count - 1) * step + 1, step);
      } else {
        const axes = axesOf(part);
        for (const [at, list] of indicesOf(part).entries())
          entries[axes[at]] = list.length === 1 ? list[0] : list;
      }
    }
    return entries;
  }
  let points = [corner];
  for (const part of parts) {
    const [axes, lists] = [axesOf(part), indicesOf(part)];
    points = points.flatMap((outer) =>
      lists[0].map((_, entry) => {
        const point = [...outer];
        for (const [at, axis] of axes.entries()) point[axis] = lists[at][entry];
        return point;
      }),
    );
  }
  return { points };
}

/** The parts before `at` have been cut to one entry each. */
function* blocksFrom(
  region: Region,
  at: number,
  elementBytes: number,
  chunks: readonly number[] | null,
): Generator<ReadBlock> {
  const { fixed, parts } = region;
  if (at === parts.length) return yield { selection: selectionOf(fixed, parts), elements: 1 };
  const part = parts[at];
  const inner = product(parts.slice(at + 1).map(countOf));
  const extraBytes = !isOrthogonal(parts) ? POINT_BYTES : parts.slice(at).every(isSlice) ? 0 : INDEX_BYTES;
  const sliceBytes = inner * (elementBytes + extraBytes);
  const step = slicesPerBatch(sliceBytes, "span" in part ? chunks?.[part.axis] : undefined);
  for (let done = 0; done < countOf(part); done += step) {
    const count = Math.min(step, countOf(part) - done);
    const some = parts.with(at, cut(part, done, count));
    if (step === 1) yield* blocksFrom({ ...region, parts: some }, at + 1, elementBytes, chunks);
    else yield { selection: selectionOf(fixed, some), elements: count * inner };
  }
}

/** It also cuts a row that is too large. */
export function blocksOf(
  region: Region,
  elementBytes: number,
  chunks: readonly number[] | null,
): Iterable<ReadBlock> {
  return region.shape.includes(0) ? [] : blocksFrom(region, 0, elementBytes, chunks);
}
