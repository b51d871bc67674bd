// Large overwrites of contiguous values are atomic, and leave the values where they were stored.
import { readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { open, slice, StorageLayer } from "../../client/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { code, scratchFile } from "../blocks/support.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { ArrayModel } from "../support/array-model.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree } from "../support/libhdf5.ts";

const SHAPE = [40, 6000];
const COUNT = SHAPE[0] * SHAPE[1];
const series = (count, first) => Int32Array.from({ length: count }, (_, at) => first + at);
const isSame = (one, other) =>
  Buffer.from(Int32Array.from(one).buffer).equals(Buffer.from(Int32Array.from(other).buffer));

const SELECTIONS = {
  all: [slice(0, 40)],
  rows: [slice(3, 30)],
  "long runs": [slice(0, 40, 2), slice(100, 4000)],
  "short runs far apart": [slice(0, 40), slice(0, 500)],
  "every other element": [slice(1, 39), slice(1, 6000, 2)],
};

test.each([
  ["with values", true],
  ["with no storage yet", false],
])("each kind of selection, in a dataset %s, reads right before and after its dump", async (_, hasData) => {
  const path = scratchFile();
  const file = await open(path, "w", { durability: "process" });
  const data = hasData ? series(COUNT, 0) : undefined;
  const dataset = await file.createDataset("x", { dtype: "int32", shape: SHAPE, chunks: false, data });
  await file.flush();
  await using reader = await open(path);
  const seen = await reader.dataset("x");
  const stock = await blockDumps(path);
  const before = await readTree(path);
  const model = new ArrayModel(SHAPE, 0, Array.from(data ?? new Int32Array(COUNT)));
  for (const [round, [name, selection]] of Object.entries(SELECTIONS).reverse().entries()) {
    for (const values of [-round - 1, series(model.places(selection).length, round * COUNT)]) {
      await dataset.write(selection, values);
      await dataset.write([5, 102], round);
      model.write(selection, typeof values === "number" ? values : Array.from(values));
      model.write([5, 102], round);
      for (const each of [dataset, seen])
        expect(isSame((await each.read()).data, model.read([])), name).toBe(true);
    }
    if (round === 2) await (await file.snapshot()).close();
  }
  expect(await readTree(path)).toEqual(before);
  await stock.close();
  await file.close();
  expect(isSame((await readTree(path)).members.x.value, model.read([]))).toBe(true);
  await checkedPath(path);
});

test("the values stay at their address, and the file does not keep the room that the write took", async () => {
  const path = scratchFile();
  await using first = await open(path, "w");
  await first.createDataset("x", { data: series(COUNT, 0) });
  await first.close();
  const [address, { size }] = [
    readFileSync(path).indexOf(Buffer.from(series(100, 0).buffer)),
    statSync(path),
  ];
  await using file = await open(path, "r+");
  await (await file.dataset("x")).write(null, series(COUNT, 7));
  await file.close();
  expect(readFileSync(path).indexOf(Buffer.from(series(COUNT, 7).buffer))).toBe(address);
  expect(statSync(path).size).toBe(size);
});

test("in a transaction it is seen by that alone, and is undone with it", async () => {
  await using file = await open(scratchFile(), "w", { durability: "process" });
  const dataset = await file.createDataset("x", { data: series(COUNT, 0) });
  const overwrite = (fails) =>
    file.transaction(async (tx) => {
      const own = await tx.dataset("x");
      await own.write([slice(10, COUNT)], 5);
      await own.write([slice(100_000, COUNT)], 6);
      expect([...(await own.read([slice(9, 200_010, 50_000)])).data]).toEqual([9, 5, 6, 6, 6]);
      if (fails) throw new Error("changed my mind");
    });
  await expect(overwrite(true)).rejects.toThrow("changed my mind");
  expect(isSame((await dataset.read()).data, series(COUNT, 0))).toBe(true);
  await overwrite(false);
  expect([...(await dataset.read([slice(9, 200_010, 50_000)])).data]).toEqual([9, 5, 6, 6, 6]);
});

test("a write that fails halfway leaves nothing of itself", async () => {
  let isFailing = false;
  class HalfWrites extends StorageLayer {
    async write(requests) {
      if (!isFailing) return super.write(requests);
      await super.write(
        requests.map(({ address, bytes }) => ({ address, bytes: bytes.subarray(0, bytes.length / 2) })),
      );
      throw new H5CoordError("IO_ERROR", "half of it");
    }
  }
  const path = scratchFile();
  await using file = await open(path, "w", { wrapStorage: (storage) => new HalfWrites(storage) });
  const dataset = await file.createDataset("x", { data: series(COUNT, 0) });
  isFailing = true;
  await expect(dataset.write(null, series(COUNT, 1))).rejects.toMatchObject(code("IO_ERROR"));
  await file.close();
  expect(isSame((await readTree(path)).members.x.value, series(COUNT, 0))).toBe(true);
});
