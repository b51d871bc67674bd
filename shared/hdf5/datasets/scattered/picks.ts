// Selections that are no hyperslab: lists of indices, masks and points. As `Picks` they are the same for every shape.
import { isTypedArray } from "node:util/types";
import { H5CoordError } from "../../../errors.ts";
import { type NumericArray, show } from "../../types/numbers.ts";
import type { Reference } from "../../types/reference.ts";
import { type Slice, slice } from "../selection.ts";

/** Indices along one axis, in any order, or one boolean for each of its elements. */
export type IndexList = readonly number[] | readonly boolean[] | NumericArray;

/**
 * A {@link Selection} in which any axis may have an {@link IndexList}; a `mask` with a boolean, or a 0 or 1, for every
 * element in C order; `points` with an index for each axis; or a region reference.
 */
export type ElementSelection =
  | readonly (number | Slice | null | IndexList)[]
  | { readonly mask: readonly boolean[] | Uint8Array }
  | { readonly points: readonly (readonly number[])[] }
  | Reference
  | null;

/** `listed` is a count of indices. Where they come from a mask, `of` is its length. */
export interface Listed {
  readonly listed: number;
  readonly of?: number | null;
}

/** A mask's indices count through all elements in C order. */
export type Pattern =
  | readonly (number | Slice | null | Listed)[]
  | { readonly points: number; readonly rank: number }
  | { readonly mask: Listed };

export function isListed(entry: unknown): entry is Listed {
  return typeof entry === "object" && entry !== null && "listed" in entry;
}

export function countIndices(pattern: Pattern): number {
  if ("points" in pattern) return pattern.points * pattern.rank;
  if ("mask" in pattern) return pattern.mask.listed;
  return pattern.reduce<number>((sum, entry) => sum + (isListed(entry) ? entry.listed : 0), 0);
}

export interface Picks {
  readonly pattern: Pattern;
  /** Those of each list in turn, or all of each point in turn. */
  readonly indices: Float64Array;
}

function invalid(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

function isList(entry: unknown): entry is IndexList {
  return Array.isArray(entry) || isTypedArray(entry);
}

/** Whether it needs more than a hyperslab. */
export function isScattered(selection: ElementSelection | undefined): boolean {
  if (Array.isArray(selection)) return selection.some(isList);
  return (
    typeof selection === "object" &&
    selection !== null &&
    ["mask", "points", "target"].some((key) => key in selection)
  );
}

function trueIndices(mask: ArrayLike<unknown>): number[] {
  const indices: number[] = [];
  for (let index = 0; index < mask.length; index++) {
    const flag = mask[index];
    if (flag === true || flag === 1) indices.push(index);
    else if (flag !== false && flag !== 0)
      throw invalid(`A mask is flat and has booleans, not ${show(flag)}`);
  }
  return indices;
}

function asIndex(index: unknown): number {
  const number = typeof index === "bigint" ? Number(index) : index;
  if (Number.isSafeInteger(number)) return number as number;
  throw invalid(`An index is an integer, not ${show(index)}`);
}

export function joinIndices(lists: readonly ArrayLike<number>[]): Float64Array {
  const indices = new Float64Array(lists.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const list of lists) {
    indices.set(list, at);
    at += list.length;
  }
  return indices;
}

/** Checks all that does not depend on the shape, and copies the indices. */
export function toPicks(selection: Exclude<ElementSelection, Reference> | undefined, rank: number): Picks {
  const given = selection ?? [];
  if (typeof given !== "object" || isTypedArray(given))
    throw invalid(
      `A selection is an array with one entry per axis, { mask } or { points }, not ${show(given)}`,
    );
  if (!Array.isArray(given)) return scatteredPicks(given, rank);
  const lists: ArrayLike<number>[] = [];
  const pattern = Array.from(given as readonly (number | Slice | null | IndexList)[], (entry) => {
    if (entry === null || entry === undefined) return null;
    if (typeof entry !== "object") return asIndex(entry);
    if (!isList(entry)) {
      if ("step" in entry) return slice(entry.start, entry.stop, entry.step);
      throw invalid(`An axis is selected by an integer, a slice, a list or null, not ${show(entry)}`);
    }
    const isMask = typeof entry[0] === "boolean";
    const list = isMask ? trueIndices(entry) : Float64Array.from(entry as ArrayLike<unknown>, asIndex);
    lists.push(list);
    return { listed: list.length, of: isMask ? entry.length : undefined };
  });
  return { pattern, indices: joinIndices(lists) };
}

function scatteredPicks(given: object, rank: number): Picks {
  const { mask, points } = given as { mask?: unknown; points?: unknown };
  const isAlone = Object.keys(given).length === 1;
  if (isAlone && isList(mask)) {
    const indices = Float64Array.from(trueIndices(mask));
    return { pattern: { mask: { listed: indices.length, of: mask.length } }, indices };
  }
  if (!isAlone || !Array.isArray(points))
    throw invalid(`A selection has either a mask or an array of points, not ${show(given)}`);
  const indices = new Float64Array(points.length * rank);
  for (const [at, point] of (points as unknown[]).entries()) {
    if (!isList(point) || point.length !== rank)
      throw new H5CoordError(
        "SHAPE_MISMATCH",
        `A point has ${rank} indices, one for each axis, not ${show(point)}`,
      );
    for (let axis = 0; axis < rank; axis++) indices[at * rank + axis] = asIndex(point[axis]);
  }
  return { pattern: { points: points.length, rank }, indices };
}
