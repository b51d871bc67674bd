// What one open file has seen of a dataset's shape, and done to it.
//
// h5py appends by asking for the length, resizing and writing, and with several writers those three calls race. So a
// resize names the shape that it expects, cuts only the file's own rows, and is followed by writes that must keep
// clear of the rows of others.
import { product, sameNumbers } from "../../../shared/hdf5/datasets/selection.ts";
import type { WireRoom } from "../../../shared/protocol/operations.ts";

type Shape = readonly number[];

export interface ShapeHistory {
  /** The shape that the program was told last, with its own changes since. */
  readonly expected?: Shape;
  /** The first that it was told since its last resize, on which it may still be counting. */
  readonly firstTold?: Shape;
  /** From the one shape to the other, only this file has added. */
  readonly own?: [Shape, Shape];
  /** What the last resize has added, while that is not all written. */
  readonly room?: WireRoom & { readonly unwritten: number };
  /** Whether the shape was last asked for during another such call or a resize. Then tasks are racing each other. */
  readonly isContested?: boolean;
}

function least(one: Shape, other: Shape): Shape {
  return one.map((length, axis) => Math.min(length, other[axis]));
}

function ownAfter({ own }: ShapeHistory, before: Shape, after: Shape): [Shape, Shape] {
  return [least(own && sameNumbers(own[1], before) ? own[0] : before, after), after];
}

export function historyOfNew(shape: Shape): ShapeHistory {
  return { own: [shape.map(() => 0), shape] };
}

export function afterTelling(history: ShapeHistory, shape: Shape, isContested: boolean): ShapeHistory {
  return { ...history, expected: shape, firstTold: history.firstTold ?? shape, isContested };
}

/** After `append` or `grow`. */
export function afterGrowth(history: ShapeHistory, before: Shape, after: Shape): ShapeHistory {
  const expected = history.expected?.map((length, axis) => length + after[axis] - before[axis]);
  return { expected, own: ownAfter(history, before, after) };
}

/** `seen` is the shape that the handle had met, which counts if the program has asked for none. */
export function afterResize(history: ShapeHistory, before: Shape, after: Shape, seen: Shape): ShapeHistory {
  const { expected, firstTold, isContested } = history;
  const unwritten = product(after) - product(least(before, after));
  return {
    // To a task that races this one, it is another writer's change.
    expected: isContested ? expected : expected && after,
    own: ownAfter(history, before, after),
    room: { known: firstTold ?? expected ?? seen, before, after, unwritten, isFresh: true },
    isContested,
  };
}

export function afterWrite(history: ShapeHistory, count: number): ShapeHistory {
  const { room } = history;
  const unwritten = (room?.unwritten ?? 0) - count;
  return { ...history, room: room && unwritten > 0 ? { ...room, unwritten, isFresh: false } : undefined };
}
