// What becomes of free space, and of deleted bytes, when a real file is closed.
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { useLibhdf5 } from "../../simulations/hdf5/libhdf5.ts";
import { scratchFile } from "../blocks/support.ts";
import { output } from "../commands/support.ts";
import { check } from "../structures/support.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";

const MIB = 2 ** 20;
const SECRET = "never-to-be-seen";
const STRIPES = { count: 3, size: 5000 };

async function edit(path, change, options = {}) {
  const file = await open(path, "a", { durability: "process", ...options });
  await change(file);
  await file.close();
}

const filesOf = (path) => readdirSync(dirname(path)).map((name) => join(dirname(path), name));
const sizeOf = (path) => filesOf(path).reduce((sum, each) => sum + statSync(each).size, 0);

async function appending(file, name, data) {
  const dataset = await file.createDataset(name, {
    dtype: "uint8",
    shape: [0, MIB / 16],
    maxShape: [null, MIB / 16],
  });
  for (let at = 0; at < data.length; at += MIB / 4) await dataset.append(data.subarray(at, at + MIB / 4));
}

test.each([
  ["contiguous values", (file, name, data) => file.createDataset(name, { data })],
  ["chunks", (file, name, data) => file.createDataset(name, { data, chunks: [100_000] })],
  ["appended rows", appending],
  [
    "a striped file",
    (file, name, data) => file.createDataset(name, { data }),
    { stripes: { count: 2, size: MIB } },
  ],
])(
  "runs that each add 2 MiB and delete the last run's stay within 3 times that, with %s",
  async (_, add, options) => {
    const path = scratchFile();
    const sizes = [];
    for (let run = 0; run < 10; run++) {
      const change = async (file) => {
        await add(file, `run ${run}`, new Uint8Array(2 * MIB).fill(run));
        if (run > 0) await file.delete(`run ${run - 1}`);
      };
      await edit(path, change, options);
      sizes.push(sizeOf(path) / (2 * MIB));
    }
    expect(Math.max(...sizes), sizes.join()).toBeLessThan(3);
    await output("check", path);
    await using file = await open(path);
    expect((await (await file.dataset("run 9")).read()).data.every((value) => value === 9)).toBe(true);
  },
);

test("opening and closing, again and again, neither loses free space nor makes the file grow", async () => {
  const path = scratchFile();
  await edit(path, async (file) => {
    for (const name of "abc") await file.createDataset(name, { data: new Uint8Array(MIB) });
    await file.delete("b");
  });
  const { size } = statSync(path);
  for (let run = 0; run < 8; run++) await edit(path, () => {});
  expect(statSync(path).size).toBeLessThanOrEqual(size + 128);
  await edit(path, (file) => file.createDataset("d", { data: new Uint8Array(MIB) }));
  expect(statSync(path).size).toBeLessThan(size + 8192);
});

test("the scratch space of a snapshot and of a large overwrite comes back", async () => {
  const path = scratchFile();
  await edit(path, (file) => file.createDataset("values", { data: new Uint8Array(2 * MIB) }));
  for (let run = 1; run <= 6; run++) {
    await edit(path, async (file) => {
      await using _ = await file.snapshot();
      await (await file.dataset("values")).write(null, new Uint8Array(2 * MIB).fill(run));
      await file.flush();
      // It lies behind the scratch space, which thus cannot be cut off.
      await file.createDataset(`after ${run}`, { data: new Uint8Array(20_000) });
    });
  }
  expect(statSync(path).size).toBeLessThan(3.5 * 2 * MIB);
  await checkedPath(path);
});

test.each([{}, { stripes: STRIPES }])(
  "a closed file has no bytes of what was deleted, with %j",
  async (options) => {
    const path = scratchFile();
    const texts = (count) => Array.from({ length: count }, (_, index) => `${SECRET} ${index}`);
    const bytes = (count) => Buffer.from(SECRET.repeat(count));
    const create = async (file) => {
      await file.createDataset("kept text", { data: ["kept"] });
      await file.createDataset("gone/small", { data: bytes(2) });
      await file.createDataset("gone/large", { data: bytes(MIB / 16) });
      await file.createDataset("gone/chunks", { data: bytes(1000), chunks: [300] });
      await file.createDataset("gone/text", { data: texts(20) });
      await (await file.group("gone")).attrs.set(SECRET, SECRET);
      const many = await file.createGroup("many");
      for (const name of ["kept", ...texts(20)]) {
        await many.attrs.set(name, bytes(name === "kept" ? 0 : 1));
        await many.createGroup(name);
      }
      await file.createDataset("kept", { data: new Uint8Array(20_000).fill(7) });
    };
    await edit(path, create, options);
    const held = () => filesOf(path).reduce((sum, each) => sum + statSync(each).blocks * 512, 0);
    const before = held();
    await edit(path, async (file) => {
      await file.delete("gone");
      const many = await file.group("many");
      for (const name of texts(20)) await Promise.all([many.attrs.delete(name), many.delete(name)]);
    });
    for (const each of filesOf(path)) expect(readFileSync(each).indexOf(SECRET), each).toBe(-1);
    expect(held()).toBeLessThan(before - MIB / 2);
    await output("check", path);
    await using file = await open(path);
    expect((await (await file.dataset("kept")).read()).data.every((value) => value === 7)).toBe(true);
  },
);

test("the space of a record whose note libhdf5 has written over stays unused", async () => {
  const path = scratchFile();
  writeFileSync(path, useLibhdf5(Buffer.alloc(0), "w", () => {}, { libver: ["earliest", "latest"] }).bytes);
  await edit(path, async (file) => {
    for (const name of "abc") await file.createDataset(name, { data: new Uint8Array(20_000).fill(1) });
    await file.delete("b");
  });
  expect((await check(readFileSync(path))).free).not.toEqual([]);
  const annotate = (file) => {
    for (let index = 0; index < 8; index++) file.create_attribute(`${index}`, index);
  };
  writeFileSync(path, (await withLibhdf5(path, "a", annotate)).bytes);
  expect((await check(readFileSync(path))).free).toEqual([]);
  await edit(path, (file) => file.createDataset("d", { data: new Uint8Array(20_000).fill(2) }));
  await checkedPath(path);
  const { attrs, members } = await readTree(path);
  expect(Object.keys(attrs)).toHaveLength(8);
  expect(["a", "c", "d"].map((name) => [...new Set(members[name].value)])).toEqual([[1], [1], [2]]);
});
