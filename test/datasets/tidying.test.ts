// What the engine does about rewritten chunks: in the open file, and before the last close.
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { planCompaction } from "../../coordinator/engine/compaction.ts";
import { ExtentSet } from "../../shared/extents.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

const MIB = 2 ** 20;

async function newFile() {
  const path = join(scratchFolder(), "tidy.h5");
  return { path, file: await open(path, "x", { durability: "process" }) };
}

test.each([
  [
    "fills the lowest holes",
    [
      [0, 10],
      [30, 10],
      [60, 20],
    ],
    [
      [60, 10],
      [70, 10],
    ],
    [
      [70, 10],
      [60, 20],
    ],
    40,
  ],
  [
    "stops at what cannot move",
    [
      [0, 10],
      [40, 30],
    ],
    [
      [40, 10],
      [60, 10],
    ],
    [[60, 10]],
    10,
  ],
  [
    "moves nothing up",
    [
      [0, 10],
      [15, 10],
    ],
    [[15, 10]],
    [],
    0,
  ],
])("a compaction %s", (_, extents, movable, moved, gain) => {
  const live = new ExtentSet(extents);
  const movables = movable.map(([address, size]) => ({ address, size }));
  const plan = planCompaction(movables, live, live.outside(0, 200));
  expect(plan.moves.map(({ address, to }) => [address, to])).toEqual(moved);
  expect(plan.gain).toBe(gain);
});

test("the last close moves chunks, and an index of several levels, into the space that rewrites have freed", async () => {
  const { path, file } = await newFile();
  const early = await file.createDataset("early", { dtype: "uint8", shape: [MIB], chunks: [MIB] });
  const dataset = await file.createDataset("x", { dtype: "uint8", shape: [5000 * 16], chunks: [16] });
  await early.write(null, 1);
  const values = Uint8Array.from({ length: 5000 * 16 }, (_, index) => index % 251);
  for (let first = 0; first < values.length; first += 16_000)
    await dataset.write(
      [{ start: first, stop: first + 16_000, step: 1 }],
      values.subarray(first, first + 16_000),
    );
  await dataset.write([{ start: 0, stop: 16, step: 1 }], values.subarray(0, 16));
  await early.resize([0], { shrink: true });
  await file.close();
  const { usedBytes, bytes } = await checkedPath(path);
  expect(bytes.length).toBeLessThan(1.2 * usedBytes);
  expect((await readTree(path)).members.x.value.join() === values.join()).toBe(true);
});

test("gzip chunks that are left half filled are compressed by the close, and before it past 32 MiB of them", async () => {
  const { path, file } = await newFile();
  const options = {
    dtype: "uint8",
    shape: [96, MIB],
    chunks: [1, MIB],
    compression: "gzip",
    compressionLevel: 1,
  };
  const dataset = await file.createDataset("x", options);
  for (let row = 0; row < 96; row++) {
    for (const column of [0, 1, 2]) await dataset.write([row, column], row + column);
    if (row % 8 === 7) await file.flush();
  }
  expect((await dataset.readChunk([95, 0])).bytes.length).toBeGreaterThan(MIB);
  expect(statSync(path).size).toBeLessThan(64 * MIB);
  await file.close();
  const { usedBytes } = await checkedPath(path);
  expect(usedBytes).toBeLessThan(MIB);
  expect(statSync(path).size).toBeLessThan(1.5 * usedBytes);
  await using reader = await open(path);
  expect(Array.from((await (await reader.dataset("x")).read([95])).data.subarray(0, 4))).toEqual([
    95, 96, 97, 0,
  ]);
});

test("the close leaves alone what has taken the place of a rewritten dataset", async () => {
  const { path, file } = await newFile();
  const options = { dtype: "int32", shape: [100, 100], chunks: [100, 100], compression: "gzip" };
  const dataset = await file.createDataset("x", options);
  for (let row = 0; row < 10; row++) await dataset.write([row], row);
  await file.delete("x");
  await file.flush();
  await file.createDataset("y", { data: Array.from({ length: 20 }, (_, index) => index) });
  await file.close();
  await checkedPath(path);
  expect((await readTree(path)).members.y.value.at(-1)).toBe(19);
});
