// Appending by `shape`, `resize` and `write` keeps every row, or fails and names `append`.
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { scratchFolder } from "../support/scratch.ts";

let files, mine, theirs;
const rowsOf = async (dataset) => [...(await dataset.read()).data];
const changed = { code: "SHAPE_CHANGED", message: expect.stringContaining("append") };
const cuts = { code: "INVALID_ARGUMENT", message: expect.stringMatching(/append.*shrink/) };

beforeEach(async () => {
  const path = join(scratchFolder(), "test.h5");
  files = [
    await open(path, "w", { durability: "process" }),
    await open(path, "a", { durability: "process" }),
  ];
  mine = await files[0].createDataset("d", { shape: [0], dtype: "int32", maxShape: [null], chunks: [4096] });
  theirs = await files[1].dataset("d");
});

afterEach(() => Promise.all(files.map((file) => file.close())));

const length = async (dataset) => (await dataset.shape())[0];
const idioms = {
  "its index": (_, n) => [n],
  "the last row": () => [-1],
  "a slice from the end": () => [slice(-1, null)],
  "the length less one": async (dataset) => [(await length(dataset)) - 1],
};

for (const [name, select] of Object.entries(idioms)) {
  test.each(["resize", "write"])(`another's row before the %s is kept, with ${name}`, async (step) => {
    const add = async () => {
      const n = await length(mine);
      if (step === "resize") await theirs.append([9]);
      await mine.resize([n + 1]);
      if (step === "write") await theirs.append([9]);
      await mine.write(await select(mine, n), 1);
    };
    if (step === "write" && name === "its index") await add();
    else await expect(add()).rejects.toMatchObject(changed);
    expect((await rowsOf(mine)).at(-1)).toBe(9);
  });

  test.each(["files", "tasks"])(`racing %s keep all that was acknowledged, with ${name}`, async (racers) => {
    const kept = [];
    const work = async (dataset, first) => {
      for (let value = first; value < first + 40; value++) {
        try {
          const n = await length(dataset);
          await dataset.resize([n + 1]);
          await dataset.write(await select(dataset, n), value);
          kept.push(value);
        } catch (error) {
          expect(error.message).toContain("append");
        }
      }
    };
    await Promise.all([work(mine, 100), work(racers === "files" ? theirs : mine, 200)]);
    expect(kept.length).toBeGreaterThan(0);
    expect(await rowsOf(mine)).toEqual(expect.arrayContaining(kept));
  });
}

test("a write of whole chunks keeps clear of other rows too", async () => {
  await mine.resize([8192]);
  await theirs.append(new Int32Array(8192).fill(9));
  await mine.read();
  await expect(mine.write([slice(-8192, null)], new Int32Array(8192))).rejects.toMatchObject(changed);
});

test("only rows of one's own are cut without shrink", async () => {
  await theirs.append([9, 9]);
  await mine.append([1, 2]);
  await mine.resize([6]);
  await mine.resize([3]);
  await expect(mine.resize([1])).rejects.toMatchObject(cuts);
  await theirs.append([9]);
  await expect(mine.resize([2])).rejects.toMatchObject(cuts);
  expect(await rowsOf(mine)).toEqual([9, 9, 1, 9]);
  await mine.resize([1], { shrink: true });
  expect(await rowsOf(theirs)).toEqual([9]);
});

test("grow never cuts and never conflicts", async () => {
  for (const [dataset, row] of [
    [mine, 5],
    [theirs, 2],
    [mine, 3],
    [theirs, 7],
  ]) {
    await dataset.shape();
    await dataset.grow(row + 1);
    await dataset.write([row], row);
  }
  await mine.grow([2]);
  expect(await rowsOf(mine)).toEqual([0, 0, 2, 3, 0, 5, 0, 7]);
  await expect(mine.grow(1, 1)).rejects.toMatchObject({ code: "OUT_OF_BOUNDS" });
  await expect(mine.grow([1, 1])).rejects.toMatchObject({ code: "SHAPE_MISMATCH" });
  await expect(mine.grow(-1)).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("a transaction that runs again, or fails, leaves no false expectation", async () => {
  const lengths = [];
  await files[0].transaction(async (root) => {
    const dataset = await root.dataset("d");
    if (lengths.push(await length(dataset)) === 1) await theirs.append([9]);
    await dataset.resize([lengths.at(-1) + 1]);
    await dataset.write([-1], 1);
  });
  const failing = files[0].transaction(async (root) => {
    await (await root.dataset("d")).resize([9]);
    throw new Error("undone");
  });
  await expect(failing).rejects.toThrow("undone");
  await mine.resize([3]);
  expect([lengths, await rowsOf(mine)]).toEqual([
    [0, 1],
    [9, 1, 0],
  ]);
});

test("a dataset at the address of a deleted one has no history", async () => {
  const options = { shape: [3], maxShape: [null] };
  const names = Array.from({ length: 20 }, (_, index) => `d${index}`);
  for (const name of names) await files[0].createDataset(name, { ...options, dtype: "float64" });
  for (const name of names) await files[1].delete(name);
  await files[1].flush();
  // So many that the space reserved ahead runs out, and the freed space is used again.
  const later = Array.from({ length: 500 }, (_, index) => `e${index}`);
  await Promise.all(later.map((name) => files[1].createDataset(name, { ...options, dtype: "int64" })));
  const resizes = later.map(async (name) => (await files[0].dataset(name)).resize([1]));
  await Promise.all(resizes.map((resize) => expect(resize).rejects.toMatchObject(cuts)));
  const own = await files[1].dataset("e0");
  await own.resize([1]);
  expect(await own.shape()).toEqual([1]);
});
