// The operations that change a dataset's shape. None takes another writer's rows away unless it is told to.
import { H5CoordError } from "../../errors.ts";
import type { WireRoom } from "../../protocol/operations.ts";
import { resizableLayout, resize as setShape } from "../datasets/resize.ts";
import { sameNumbers, showShape, type Slab } from "../datasets/selection.ts";
import { loadDataset } from "../objects/target.ts";
import { change } from "./operation.ts";

type Shape = readonly number[];

export function shapeChanged(what: string): H5CoordError {
  const advice = "To add rows, use append(rows). To make room for rows that are yours, use grow.";
  return new H5CoordError("SHAPE_CHANGED", `${what} ${advice}`);
}

/** Fails if a write after a resize meets rows that others have added. Later ones than the first count only at the end. */
export function assertKeepsClear(path: string, room: WireRoom, slab: Slab): void {
  slab.forEach(({ start, count, step }, axis) => {
    const last = start + (count - 1) * step;
    const meets =
      last >= room.after[axis] || Math.max(start, room.known[axis]) <= Math.min(last, room.before[axis] - 1);
    if (count > 0 && meets && (room.isFresh || last >= room.after[axis] - 1))
      throw shapeChanged(`Another writer has added rows to ${path} too, and this write would replace them.`);
  });
}

function cutsOnlyOwn(before: Shape, shape: Shape, own: readonly Shape[] | null | undefined): boolean {
  const least = own && sameNumbers(own[1], before) ? own[0] : before;
  return shape.length !== before.length || shape.every((length, axis) => length >= least[axis]);
}

/**
 * A null length stays as it is. The others must be as `expected`. From the first shape of `own` to the second, only
 * the caller has added, so that much can be cut without `shrink`.
 */
export const resize = change({
  args: ({ z, lengths, shape, flag }) =>
    z.object({
      shape: lengths,
      shrink: flag,
      expected: shape.nullish(),
      own: z.array(shape).length(2).nullish(),
    }),
  async run({ ctx, at }, { shape: lengths, shrink, expected, own }) {
    const dataset = await loadDataset(ctx, at);
    const before = dataset.shape;
    const shape = lengths.map((length, axis) => length ?? before[axis]);
    resizableLayout(dataset);
    const now = `${at.path} has the shape ${showShape(before)} by now`;
    if (!shrink && !cutsOnlyOwn(before, shape, own)) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${now}, so ${showShape(shape)} would cut off values that others may have written. To add rows, use ` +
          "append(rows). To make room and never cut, use grow. To cut, pass shrink=True, or { shrink: true } in Node.",
      );
    }
    if (expected?.some((length, axis) => lengths[axis] !== null && length !== before[axis]))
      throw shapeChanged(`${now}: another writer has changed it since it was ${showShape(expected)}.`);
    await setShape(dataset, shape);
    return { before, shape };
  },
});

/** No axis gets shorter. A null length stays as it is. */
export const grow = change({
  args: ({ z, lengths }) => z.object({ shape: lengths }),
  async run({ ctx, at }, { shape: lengths }) {
    const dataset = await loadDataset(ctx, at);
    const before = dataset.shape;
    const shape = lengths.map((length, axis) => Math.max(length ?? 0, before[axis] ?? 0));
    await setShape(dataset, shape);
    return { before, shape };
  },
});
