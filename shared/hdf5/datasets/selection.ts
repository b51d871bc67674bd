// What users select, and the hyperslab that it comes to on a given shape.
import { H5CoordError } from "../../errors.ts";
import { show } from "../types/numbers.ts";

/** A range along one axis. Make one with {@link slice}. */
export interface Slice {
  readonly start: number | null;
  readonly stop: number | null;
  readonly step: number;
}

/**
 * `null` for everything, or one entry per axis: an index, which drops the axis, a {@link slice}, or `null`
 * for the whole axis. Axes left out at the end are taken whole.
 */
export type Selection = readonly (number | Slice | null)[] | null;

/** `count` indices along one axis, `step` apart. */
export interface Span {
  readonly start: number;
  readonly count: number;
  readonly step: number;
}

export type Slab = readonly Span[];

/**
 * Selects from `start` up to, but not including, `stop`, as in Python: `null` leaves an end open, negative
 * ends count from the back, and ends past the extent are cut to it. `step` is 1 or more.
 */
export function slice(start: number | null = null, stop: number | null = null, step = 1): Slice {
  for (const end of [start, stop]) {
    if (end !== null && !Number.isSafeInteger(end)) {
      throw new H5CoordError("INVALID_ARGUMENT", `A slice's ends are integers or null, not ${show(end)}`);
    }
  }
  if (!Number.isSafeInteger(step) || step < 1) {
    throw new H5CoordError("INVALID_ARGUMENT", `A slice's step is an integer from 1 up, not ${show(step)}`);
  }
  return { start, stop, step };
}

export function product(numbers: readonly number[]): number {
  let result = 1;
  for (let index = 0; index < numbers.length; index++) result *= numbers[index];
  return result;
}

export function countsOf(slab: Slab): number[] {
  return slab.map((span) => span.count);
}

export function slabSize(slab: Slab): number {
  return slab.reduce((result, span) => result * span.count, 1);
}

export function wholeSlab(shape: readonly number[]): Span[] {
  return shape.map((count) => ({ start: 0, count, step: 1 }));
}

/** `count` whole rows from `start` on. */
export function rowSlab(shape: readonly number[], start: number, count: number): Slab {
  return wholeSlab(shape).with(0, { start, count, step: 1 });
}

export function sameNumbers(a: readonly (number | null)[], b: readonly (number | null)[]): boolean {
  return a.length === b.length && a.every((number, index) => number === b[index]);
}

export function showShape(shape: readonly (number | null)[]): string {
  return `[${shape.map(String).join(", ")}]`;
}

function indexSpan(index: number, length: number, axis: number): Span {
  if (index < -length || index >= length) {
    throw new H5CoordError("OUT_OF_BOUNDS", `Index ${index} is outside axis ${axis}, of length ${length}`);
  }
  return { start: index < 0 ? index + length : index, count: 1, step: 1 };
}

function sliceSpan({ start, stop, step }: Slice, length: number): Span {
  const place = (end: number): number => (end < 0 ? Math.max(0, end + length) : Math.min(end, length));
  const first = place(start ?? 0);
  const count = Math.max(0, Math.ceil((place(stop ?? length) - first) / step));
  return { start: first, count, step: count > 1 ? step : 1 };
}

/** Also gives the shape of the selected values, in which indexed axes are dropped. */
export function resolveSelection(
  selection: Selection | undefined,
  extent: readonly number[],
): { slab: Slab; shape: number[] } {
  const entries: Selection = selection ?? [];
  if (!Array.isArray(entries)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `A selection is null or an array with one entry per axis, such as [slice(0, 10), 3], not ${show(selection)}`,
    );
  }
  if (entries.length > extent.length) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `The selection has ${entries.length} entries, but the dataset's shape is ${showShape(extent)}`,
    );
  }
  const shape: number[] = [];
  const slab = extent.map((length, axis) => {
    const entry: Slice | number = entries[axis] ?? slice();
    if (typeof entry === "number" && Number.isInteger(entry)) return indexSpan(entry, length, axis);
    if (typeof entry !== "object" || !("step" in entry)) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `Axis ${axis} is selected by an integer, slice(start, stop) or null, not ${show(entry)}`,
      );
    }
    const span = sliceSpan(slice(entry.start, entry.stop, entry.step), length);
    shape.push(span.count);
    return span;
  });
  return { slab, shape };
}

/** A plain copy of a selection whose entries are of the right kinds. Whether it fits depends on the shape. */
export function checkSelection(selection: Selection, extent: readonly number[]): (number | Slice | null)[] {
  resolveSelection(selection, extent.length < (selection?.length ?? 0) ? extent : extent.map(() => Infinity));
  return Array.from(selection ?? [], (entry) =>
    typeof entry === "number" ? entry : entry ? slice(entry.start, entry.stop, entry.step) : null,
  );
}
