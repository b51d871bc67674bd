import { expect, test } from "vitest";
import { defaultChunks } from "../../shared/hdf5/datasets/default-chunks.ts";
import { resolveSelection, slice } from "../../shared/hdf5/datasets/selection.ts";

// The indices are those of Python's range(10)[start:stop:step].
test.each([
  [slice(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]],
  [slice(7), [7, 8, 9]],
  [slice(null, 2), [0, 1]],
  [slice(-3, -1), [7, 8]],
  [slice(-30, 30, 4), [0, 4, 8]],
  [slice(1, 10, 3), [1, 4, 7]],
  [slice(6, 2), []],
  [slice(10, 20), []],
  [-1, [9]],
])("%j selects what Python does", (entry, indices) => {
  const [{ start, count, step }] = resolveSelection([entry], [10]).slab;
  expect(Array.from({ length: count }, (_, i) => start + i * step)).toEqual(indices);
});

test("an index drops its axis, and axes that are left out are whole", () => {
  expect(resolveSelection([slice(0, 1), 2], [4, 5, 6]).shape).toEqual([1, 6]);
  expect(resolveSelection(null, []).shape).toEqual([]);
});

test.each([
  [[10], "OUT_OF_BOUNDS"],
  [[-11], "OUT_OF_BOUNDS"],
  [[0, 0], "SHAPE_MISMATCH"],
  [[1.5], "INVALID_ARGUMENT"],
  [[NaN], "INVALID_ARGUMENT"],
  [["1"], "INVALID_ARGUMENT"],
  [[[0, 2]], "INVALID_ARGUMENT"],
  [[{ start: 0, stop: 2, step: 0 }], "INVALID_ARGUMENT"],
  [slice(0, 2), "INVALID_ARGUMENT"],
  [3, "INVALID_ARGUMENT"],
])("the selection %j is refused with %s", (selection, code) => {
  expect(() => resolveSelection(selection, [10])).toThrow(expect.objectContaining({ code }));
});

test.each([
  ["a table that grows", [0, 16], [null, 16], 8, [512, 16]],
  ["frames", [0, 512, 1024], [null, 512, 1024], 2, [1, 512, 1024]],
  ["frames that are too large for one chunk", [5, 4096, 4096], [5, 4096, 4096], 4, [1, 512, 4096]],
  ["a short axis", [10], [10], 8, [10]],
  ["a long fixed axis", [1e9], [1e9], 8, [32768]],
  ["empty axes", [0, 0, 0], [null, null, 0], 8, [128, 64, 1]],
])("default chunks for %s", (_, shape, maxShape, elementSize, chunks) => {
  expect(defaultChunks(shape, maxShape, elementSize)).toEqual(chunks);
});
