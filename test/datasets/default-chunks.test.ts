// How the first writes correct default chunks, and what handles from before that do.
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

const TABLE = { dtype: "int32", shape: [6000, 40] };
const ramp = (length, first = 0) => Int32Array.from({ length }, (_, index) => first + index);
const chunksNow = async (file) => (await file.dataset("x")).chunks;

async function newFile() {
  const path = join(scratchFolder(), "chunks.h5");
  return { path, file: await open(path, "x", { durability: "process" }) };
}

async function expectStored(path, values) {
  await checkedPath(path);
  expect((await readTree(path)).members.x.value.join() === values.join()).toBe(true);
}

test.each([
  ["a row", TABLE, [7], [1024, 40]],
  ["one value", TABLE, [7, 7], [1024, 40]],
  ["every other row", TABLE, [slice(0, null, 2)], [1024, 40]],
  ["a column", TABLE, [null, 3], [6000, 1]],
  ["most of a column", TABLE, [slice(1), 3], [6000, 1]],
  ["a short column", { shape: [500, 1000] }, [null, 3], [500, 4]],
  ["a plane", { dtype: "float32", shape: [256, 256, 100] }, [null, null, 0], [128, 128, 1]],
  ["a frame", { dtype: "float32", shape: [100, 256, 256] }, [0], [1, 256, 256]],
  ["a tile", { shape: [2000, 2000] }, [slice(0, 80), slice(0, 80)], [80, 80]],
  ["a column under gzip", { ...TABLE, compression: "gzip" }, [null, 3], [6000, 1]],
  ["a column under Blosc", { ...TABLE, compression: "blosc" }, [null, 3], [1024, 40]],
  ["a column of given chunks", { ...TABLE, chunks: [1024, 40] }, [null, 3], [1024, 40]],
  ["a column of large growable rows", { shape: [9, 4096], maxShape: [null, 4096] }, [null, 3], [1, 4096]],
  ["a few growable values", { shape: [3], maxShape: [null] }, [0], [32]],
])("the chunks after a first write of %s", async (_, options, selection, chunks) => {
  await using file = (await newFile()).file;
  const dataset = await file.createDataset("x", options);
  await dataset.write(selection, 1);
  expect(await chunksNow(file)).toEqual(chunks);
  await dataset.write(
    options.shape.map((_length, axis) => (axis === 0 ? null : 0)),
    2,
  );
  expect(await chunksNow(file)).toEqual(chunks);
});

test.each([{}, { compression: "gzip" }])(
  "a handle from before the first write stores whole rows in the new chunks, with %j",
  async (filters) => {
    const { path, file } = await newFile();
    const early = await file.createDataset("x", { ...TABLE, ...filters });
    await (await file.dataset("x")).write([null, 3], ramp(6000, 1));
    await early.write([slice(0, 5000)], ramp(5000 * 40));
    await file.close();
    const expected = new Int32Array(6000 * 40);
    for (let row = 0; row < 6000; row++) expected[row * 40 + 3] = row + 1;
    expected.set(ramp(5000 * 40));
    await expectStored(path, expected);
  },
);

test("writeChunk keeps the chunks as they are, and refuses one that was cut for others", async () => {
  await using file = (await newFile()).file;
  const chunk = deflateSync(ramp(1024 * 40));
  const kept = await file.createDataset("kept", { ...TABLE, compression: "gzip" });
  await kept.writeChunk([0, 0], chunk);
  await kept.write([null, 3], 0);
  expect((await kept.read([1, slice(2, 5)])).data).toEqual(Int32Array.of(42, 0, 44));
  const changed = await file.createDataset("x", { ...TABLE, compression: "gzip" });
  await changed.write([null, 3], 1);
  await expect(changed.writeChunk([0, 0], chunk)).rejects.toMatchObject({ code: "SHAPE_CHANGED" });
  expect((await changed.read([1, slice(2, 5)])).data).toEqual(Int32Array.of(0, 1, 0));
});

test("readChunk gives no chunk of another shape than the program has been told", async () => {
  await using file = (await newFile()).file;
  const dataset = await file.createDataset("x", TABLE);
  expect(dataset.chunks).toEqual([1024, 40]);
  await dataset.write([null, 3], ramp(6000));
  for (const offset of [
    [0, 0],
    [1024, 0],
  ])
    await expect(dataset.readChunk(offset)).rejects.toMatchObject({ code: "SHAPE_CHANGED" });
  await dataset.read([0]);
  await expect(dataset.readChunk([0, 0])).rejects.toMatchObject({ code: "SHAPE_CHANGED" });
  expect(dataset.chunks).toEqual([6000, 1]);
  expect(Buffer.from(ramp(6000).buffer).equals((await dataset.readChunk([0, 3])).bytes)).toBe(true);
});

test("a transaction that fails leaves the chunks open to another first write", async () => {
  await using file = (await newFile()).file;
  const dataset = await file.createDataset("x", TABLE);
  const failing = file.transaction(async (root) => {
    await (await root.dataset("x")).write([null, 3], 1);
    throw new Error("regret");
  });
  await expect(failing).rejects.toThrow("regret");
  await dataset.write(null, 2);
  expect(await chunksNow(file)).toEqual([1024, 40]);
});

test.each([
  [
    "numbers",
    { dtype: "int32", fillValue: -1 },
    (count) => Array.from(ramp(count)),
    [64, 256, 1024, 4096, 16_384],
  ],
  [
    "strings",
    { dtype: "string", fillValue: "none" },
    (count) => Array.from(ramp(count), String),
    [16, 64, 256, 1024, 4096],
  ],
])(
  "the one chunk of a short dataset of %s grows with it, over several opens",
  async (_, options, valuesOf, lengths) => {
    const { path, file: first } = await newFile();
    await first.createDataset("x", { ...options, shape: [0], maxShape: [null] });
    await first.close();
    const values = valuesOf(lengths.at(-2) + 1);
    let stored = 0;
    for (const length of lengths) {
      await using file = await open(path, "r+", { durability: "process" });
      await (await file.dataset("x")).append(values.slice(stored, (stored = length / 4 + 1)));
      expect(await chunksNow(file)).toEqual([length]);
    }
    const file = await open(path, "r+", { durability: "process" });
    await (await file.dataset("x")).grow(stored + 2);
    await file.close();
    await expectStored(path, [...values, options.fillValue, options.fillValue]);
  },
);
