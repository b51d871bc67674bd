// A write under a lossy filter leaves the chunk's other values as they are.
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { Pipeline } from "../../shared/hdf5/datasets/filters/pipeline.ts";
import { scaleOffsetParameters } from "../../shared/hdf5/datasets/filters/scale-offset-parameters.ts";
import { scratchFolder } from "../support/scratch.ts";

const openNew = () => open(join(scratchFolder(), "lossy.h5"), "w", { durability: "process" });
const valuesOf = async (dataset) => (await dataset.read()).data;
const wave = (length) => Float32Array.from({ length }, (_, at) => 50 * Math.sin(at * at));

test.each([[[30]], [[9, 10]], [[5, 1, 6, 7]], [[5, 5, 5, 6]]])(
  "ZFP codes anew only the blocks that a write to a chunk of %j touches",
  async (shape) => {
    await using file = await openNew();
    const data = wave(shape.reduce((a, b) => a * b));
    const precision = { compression: "zfp", compressionOptions: [2, 0, 14] };
    const dataset = await file.createDataset("x", { data, shape, chunks: shape, ...precision });
    const indexOf = (at) =>
      shape.map((length, axis) => Math.floor(at / shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % length);
    const blockOf = (at) =>
      indexOf(at)
        .map((index) => index >> 2)
        .join();
    for (const target of [0, 5, data.length >> 1, data.length - 1]) {
      const before = await valuesOf(dataset);
      await dataset.write(indexOf(target), 200);
      const after = await valuesOf(dataset);
      const outside = (values) => values.filter((_, at) => blockOf(at) !== blockOf(target));
      expect(outside(after)).toEqual(outside(before));
      expect(Math.abs(after[target] - 200)).toBeLessThan(40);
    }
  },
);

test.each([Float32Array, Float64Array])(
  "scale-offset rounds a value once, whatever is written beside it: %o",
  async (Floats) => {
    const size = Floats.BYTES_PER_ELEMENT;
    const parameters = scaleOffsetParameters(2, { datatype: { class: "float", size }, chunks: [16] });
    const pipeline = new Pipeline(
      [{ id: 6, name: "scaleoffset", optional: true, parameters }],
      16 * size,
      false,
    );
    const usual = fc.integer({ min: -1e7, max: 1e7 }).map((value) => value / 99991);
    const odd = fc.constantFrom(0, NaN, Infinity, -Infinity, -1e6, 1e30, -1e30);
    const writes = fc.array(fc.tuple(fc.nat(15), fc.oneof({ arbitrary: usual, weight: 12 }, odd)), {
      maxLength: 60,
      size: "max",
    });
    const property = fc.asyncProperty(writes, async (changes) => {
      const given = new Floats(16);
      let chunk = Buffer.alloc(16 * size);
      let bound = 0.0052;
      for (const [at, value] of changes) {
        // A distance of this size does not fit a float32 exactly.
        if (value === -1e6) bound = 0.0075;
        given[at] = value;
        chunk.set(new Uint8Array(given.buffer, at * size, size), at * size);
        chunk = await pipeline.decode(await pipeline.encode(chunk), 0);
        const read = new Floats(Uint8Array.from(chunk).buffer);
        const isOff = (wanted, index) =>
          !Object.is(read[index], wanted) &&
          !(Math.abs(read[index] - wanted) <= bound + 2 ** -22 * Math.abs(wanted));
        expect([...given].filter(isOff)).toEqual([]);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  },
);

test("a cut through a chunk does not round what is left", async () => {
  await using file = await openNew();
  const dataset = await file.createDataset("x", {
    data: wave(40),
    maxShape: [40],
    chunks: [40],
    scaleOffset: 1,
  });
  const before = await valuesOf(dataset);
  await dataset.resize([4], { shrink: true });
  const left = await valuesOf(dataset);
  expect(Math.max(...left.map((value, at) => Math.abs(value - before[at])))).toBeLessThan(1e-5);
});

test.each([
  [{ scaleOffset: -1 }, "INVALID_ARGUMENT"],
  [{ scaleOffset: true }, "INVALID_ARGUMENT"],
  [{ scaleOffset: 17, dtype: "int16" }, "INVALID_ARGUMENT"],
  [{ scaleOffset: 1, dtype: "float16" }, "TYPE_MISMATCH"],
  [{ scaleOffset: 1, fletcher32: true }, "INVALID_ARGUMENT"],
  [{ scaleOffset: 1, compression: "zfp" }, "INVALID_ARGUMENT"],
  [{ shuffle: true, compression: "zfp" }, "INVALID_ARGUMENT"],
  [{ compression: "szip", compressionOptions: [32, 7] }, "INVALID_ARGUMENT"],
  [{ compression: "szip", dtype: "string" }, "INVALID_ARGUMENT"],
  [{ compression: "lzf", shape: [2 ** 27], chunks: [2 ** 27] }, "LIMIT_EXCEEDED"],
])("%j could not be written, so it is refused with %s", async (options, code) => {
  await using file = await openNew();
  await expect(file.createDataset("x", { shape: [64], ...options })).rejects.toMatchObject({ code });
});
