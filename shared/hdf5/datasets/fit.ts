// Whether a user's data has the shape that a call needs. Flat data needs only the right size.
import { H5CoordError } from "../../errors.ts";
import { product, sameNumbers, showShape } from "./selection.ts";

export interface Shaped {
  /** The number of elements. */
  readonly count: number;
  /** How the data was nested: empty for a lone value. */
  readonly shape: readonly number[];
}

function withoutOnes(shape: readonly number[]): number[] {
  return shape.filter((length) => length !== 1);
}

export function assertFits({ count, shape: nesting }: Shaped, shape: readonly number[]): void {
  const nestedAlike =
    nesting.length <= 1 || count === 0 || sameNumbers(withoutOnes(nesting), withoutOnes(shape));
  if (count === product(shape) && nestedAlike) return;
  throw new H5CoordError(
    "SHAPE_MISMATCH",
    `Data of shape ${showShape(nesting)} does not fit the shape ${showShape(shape)}, of ${product(shape)} elements`,
  );
}

/** How many rows the data is, for rows of this shape. */
export function countRows({ count, shape: nesting }: Shaped, row: readonly number[]): number | H5CoordError {
  const rows = count === 0 ? 0 : count / product(row);
  const nestedAlike =
    nesting.length <= 1 || sameNumbers(withoutOnes(nesting), withoutOnes([rows, ...row])) || count === 0;
  if (Number.isInteger(rows) && nestedAlike) return rows;
  return new H5CoordError(
    "SHAPE_MISMATCH",
    `Data of shape ${showShape(nesting)} is no whole number of rows of shape ${showShape(row)}`,
  );
}
