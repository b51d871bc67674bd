// What NumPy's indices select of a given shape.
import { H5CoordError } from "../../../shared/errors.ts";
import { product, resolveSelection, showShape, type Span } from "../../../shared/hdf5/datasets/selection.ts";
import type { Index, IndexArray, Range } from "./parse.ts";

/** Lists are broadcast against each other, so short ones can stand for many points. */
const MAX_POINTS = 2 ** 22;

/** Entries along one axis of the dataset, whose step may be negative; or points, with a list of indices for each axis. */
export type Part = { axis: number; span: Span } | { axes: number[]; lists: number[][] };

export interface Region {
  /** The axes that one index drops. */
  fixed: Map<number, number>;
  /** For all other axes, in the order in which the result has them. The last varies fastest. */
  parts: Part[];
  /** That of the result. */
  shape: number[];
}

interface AxisList {
  axis: number;
  shape: number[];
  values: number[];
}

export function countOf(part: Part): number {
  return "span" in part ? part.span.count : part.lists[0].length;
}

export function isRange(index: Index | undefined): index is Range {
  return index instanceof Object && "step" in index;
}

function isArray(index: Index): index is IndexArray {
  return index instanceof Object && "values" in index;
}

function isMask({ values }: IndexArray): boolean {
  return typeof values[0] === "boolean";
}

function axesTaken(index: Index): number {
  return index === null || index === "..." ? 0 : isArray(index) && isMask(index) ? index.shape.length : 1;
}

function spanOf({ start, stop, step }: Range, length: number): Span {
  const [least, most] = step > 0 ? [0, length] : [-1, length - 1];
  const place = (end: number): number => Math.max(least, Math.min(most, end < 0 ? end + length : end));
  const first = start === null ? (step > 0 ? least : most) : place(start);
  const end = stop === null ? (step > 0 ? most : least) : place(stop);
  return { start: first, count: Math.max(0, Math.ceil((end - first) / step)), step };
}

function placeIndex(index: number, axis: number, extent: readonly number[]): number {
  const selection = extent.map((_, at) => (at === axis ? index : null));
  return resolveSelection(selection, extent).slab[axis].start;
}

/** The index along `axis` of the element that is the `place`th of the shape in C order. */
function unravel(place: number, shape: readonly number[], axis: number): number {
  return Math.floor(place / product(shape.slice(axis + 1))) % shape[axis];
}

function listsOf(array: IndexArray, axis: number, extent: readonly number[]): AxisList[] {
  const { shape, values } = array;
  if (!isMask(array))
    return [{ axis, shape, values: values.map((index) => placeIndex(index as number, axis, extent)) }];
  const covered = extent.slice(axis, axis + shape.length);
  if (String(covered) !== String(shape)) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `A list of True and False has the shape ${showShape(shape)}, and the axes that it selects from have ${showShape(covered)}`,
    );
  }
  const places = values.flatMap((flag, place) => (flag ? place : []));
  return shape.map((_, at) => ({
    axis: axis + at,
    shape: [places.length],
    values: places.map((place) => unravel(place, shape, at)),
  }));
}

function broadcast(given: AxisList[]): { part: Part; shape: number[] } {
  const rank = Math.max(...given.map(({ shape }) => shape.length));
  const shapes = given.map(({ shape }) => [...Array<number>(rank - shape.length).fill(1), ...shape]);
  const shape = shapes[0].map((_, at) => shapes.find((each) => each[at] !== 1)?.[at] ?? 1);
  if (shapes.some((each) => each.some((length, at) => length !== 1 && length !== shape[at]))) {
    const all = given.map((list) => showShape(list.shape)).join(" and ");
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `Lists are paired entry by entry, which the shapes ${all} do not allow`,
    );
  }
  if (product(shape) > MAX_POINTS)
    throw new H5CoordError("LIMIT_EXCEEDED", `Lists may pick ${MAX_POINTS} points, not ${product(shape)}`);
  const lists = given.map(({ values }, n) =>
    Array.from({ length: product(shape) }, (_, place) => {
      const own = shapes[n].reduce(
        (sum, length, at) => sum * length + (unravel(place, shape, at) % length),
        0,
      );
      return values[own];
    }),
  );
  return { part: { axes: given.map(({ axis }) => axis), lists }, shape };
}

/** Gives each axis an index. The ellipsis stays, since even an empty one stands between lists. */
function expanded(indices: Index[], extent: readonly number[]): Index[] {
  const taken = indices.reduce<number>((sum, index) => sum + axesTaken(index), 0);
  if (taken > extent.length) {
    const message = `The selection is for ${taken} axes, and the dataset's shape is ${showShape(extent)}`;
    throw new H5CoordError("SHAPE_MISMATCH", message);
  }
  const at = indices.indexOf("...");
  if (at !== indices.lastIndexOf("..."))
    throw new H5CoordError("INVALID_ARGUMENT", "A selection can have ... only once");
  const whole = Array<Index>(extent.length - taken).fill({ start: null, stop: null, step: 1 });
  return indices.toSpliced(at < 0 ? indices.length : at, 0, ...whole);
}

export function resolveIndices(given: Index[], extent: readonly number[]): Region {
  const indices = expanded(given, extent);
  const fixed = new Map<number, number>();
  const lists: AxisList[] = [];
  const results = indices.map((): { part?: Part; shape: number[] } => ({ shape: [] }));
  let axis = 0;
  for (const [at, index] of indices.entries()) {
    if (index === null) results[at] = { shape: [1] };
    else if (typeof index === "number") fixed.set(axis, placeIndex(index, axis, extent));
    else if (isArray(index)) lists.push(...listsOf(index, axis, extent));
    else if (index !== "...") {
      const span = spanOf(index, extent[axis]);
      results[at] = { part: { axis, span }, shape: [span.count] };
    }
    axis += axesTaken(index);
  }
  if (lists.length > 0) {
    // NumPy's rule: the points stand where the lists and integers do, or first if anything separates those.
    const places = indices.flatMap((index, at) => (typeof index === "number" || isArray(index) ? at : []));
    const areAdjacent = places.at(-1)! - places[0] === places.length - 1;
    results.splice(areAdjacent ? places[0] : 0, 0, broadcast(lists));
  }
  return {
    fixed,
    parts: results.flatMap(({ part }) => part ?? []),
    shape: results.flatMap(({ shape }) => shape),
  };
}
