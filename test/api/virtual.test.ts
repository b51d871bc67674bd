import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { expectRefusal, makeFile, output, saved, workspace } from "../commands/support.ts";
import { check } from "../structures/support.ts";
import { memoryFile } from "../support/memory-file.ts";
import { collectWarnings } from "../support/warnings.ts";

const QUICK = { durability: "process" } as const;
const ENDLESS = [{ start: [0], stride: [1], count: [1], block: [Infinity] }];
const values = async (dataset, selection?) => Array.from((await dataset.read(selection)).data);
const over = (group, name, source, length = 2) =>
  group.createVirtualDataset(name, { shape: [length], fillValue: -1, sources: [source] });

test("joins selections of datasets in this file and in others", async () => {
  const at = workspace();
  await makeFile(at("part.h5"), { x: { data: [1, 2, 3, 4, 5, 6], dtype: "int8", shape: [2, 3] } });
  await using file = await open(at("all.h5"), "w", QUICK);
  await file.createDataset("own", { data: [7, 8, 9] });
  const joined = await file.createVirtualDataset("a/joined", {
    shape: [3, 3],
    fillValue: -1,
    attrs: { units: "K" },
    sources: [
      { file: "part.h5", path: "x", shape: [2, 3], from: [null, 1], to: [0, slice(0, 3, 2)] },
      { path: "own", to: [2] },
    ],
  });
  expect(await values(joined)).toEqual([2, -1, 5, -1, -1, -1, 7, 8, 9]);
  expect(await values(joined, [[0, 2], 2])).toEqual([5, 9]);
  const out = new Float64Array(3);
  expect((await joined.read([null, 2], { out })).data).toEqual(Float64Array.of(5, -1, 9));
  expect([await joined.attrs.get("units"), (await file.dataset("own")).isVirtual]).toEqual(["K", false]);
  await file.transaction(async (root) => {
    await (await root.dataset("own")).write([0], 70);
    expect(await values(await root.dataset("a/joined"), [2])).toEqual([70, 8, 9]);
  });
  for (const change of [
    () => joined.write([0], 1),
    () => joined.append([1, 2, 3]),
    () => joined.resize([4, 3]),
  ])
    await expect(change()).rejects.toMatchObject({
      code: "UNSUPPORTED",
      message: expect.stringContaining("virtual"),
    });
  expect(await output("ls", at("all.h5"))).toContain("/a/joined  float64  [3, 3]  virtual (2 mappings)\n");
  expect(await output("cat", `${at("all.h5")}:/a/joined`)).toBe("2\t-1\t5\n-1\t-1\t-1\n70\t8\t9\n");
});

test("follows a source that appears, grows and is replaced", async () => {
  const at = workspace();
  await using file = await open(at("all.h5"), "w", QUICK);
  const sources = [{ file: "live.h5", path: "x", from: ENDLESS, to: ENDLESS }];
  const virtual = await file.createVirtualDataset("x", { shape: [0], maxShape: [null], sources });
  expect(await virtual.shape()).toEqual([0]);
  await expect(virtual.follow({ timeoutMs: 1 }).next()).rejects.toMatchObject({ code: "TIMEOUT" });
  {
    await using live = await open(at("live.h5"), "w", QUICK);
    const source = await live.createDataset("x", { data: [1], maxShape: [null] });
    const rows = virtual.follow();
    expect((await rows.next()).value).toMatchObject({ start: 0, data: Float64Array.of(1) });
    const [next] = await Promise.all([rows.next(), source.append([2, 3])]);
    expect(next.value).toMatchObject({ start: 1, data: Float64Array.of(2, 3) });
  }
  await makeFile(at("live.h5"), { x: { data: [4, 5] } });
  expect(await values(virtual)).toEqual([4, 5]);
});

test("a source that is there and cannot be read is an error", async () => {
  const at = workspace();
  saved(at("junk.h5"), "junk".repeat(500));
  await using file = await open(at("all.h5"), "w", QUICK);
  await using other = await open(at("other.h5"), "w", QUICK);
  await over(other, "back", { file: "all.h5", path: "circle" });
  await file.createDataset("text", { data: ["a", "b"] });
  await file.createDataset("short", { data: [1] });
  const cases = {
    junk: [{ file: "junk.h5", path: "x" }, "NOT_HDF5"],
    group: [{ path: "/" }, "WRONG_KIND"],
    circle: [{ file: "other.h5", path: "back" }, "LIMIT_EXCEEDED"],
    "of text": [{ path: "text" }, "TYPE_MISMATCH"],
    "too short": [{ path: "short" }, "SHAPE_MISMATCH"],
    "other rank": [{ path: "short", shape: [2, 2], from: [0] }, "SHAPE_MISMATCH"],
  };
  for (const [name, [source, code]] of Object.entries(cases))
    await expect((await over(file, name, source)).read(), name).rejects.toMatchObject({ code });
  const sources = [{ file: "junk.h5", path: "x", from: ENDLESS, to: ENDLESS }];
  await file.createVirtualDataset("endless", { shape: [0], maxShape: [null], sources });
  expect(await output("ls", at("all.h5"))).toMatch(/\/endless .* shape unknown: .*junk\.h5/);
  await expectRefusal(
    ["cp", "--materialize", `${at("all.h5")}:/junk`, `${at("copy.h5")}:/`],
    "NOT_HDF5",
    /\/junk: .*junk\.h5/,
  );
  expect(readdirSync(at())).not.toContain("copy.h5");
});

test("with externalLinks: false, only sources in the same file are read", async () => {
  const at = workspace();
  await makeFile(at("part.h5"), { x: { data: [1, 2] } });
  await using file = await open(at("all.h5"), "w", { ...QUICK, externalLinks: false });
  await file.createDataset("own", { data: [3, 4] });
  await file.link("link", { file: "part.h5", path: "x" });
  expect(await values(await over(file, "inside", { path: "own" }))).toEqual([3, 4]);
  const refusal = { code: "PERMISSION_DENIED" };
  for (const [name, source] of [
    { file: "part.h5", path: "x" },
    { file: "none.h5", path: "x" },
    { path: "link" },
  ].entries()) {
    await expect((await over(file, `v${name}`, source)).read()).rejects.toMatchObject(refusal);
    await expect(file.copy(`v${name}`, "copy", { materialize: true })).rejects.toMatchObject(refusal);
  }
});

test.each([
  [{ sources: [{ path: "x", shape: [3], from: [slice()] }] }, /pairs 3 elements of its source with 2/],
  [{ sources: [{ path: "x", from: [slice(0, 2)] }] }, /needs its shape/],
  [{ sources: [{ path: "100%" }] }, /neither %b nor %%/],
  [{ sources: [{ path: "%b" }] }, /needs %b/],
  [{ sources: [{ path: "x", from: ENDLESS }] }, /unlimited source/],
  [{ sources: [{ path: "x", from: ENDLESS, to: ENDLESS }] }, /greatest shape/],
  [{ sources: [{ path: "x", to: [{ start: [1], stride: [1], count: [1], block: [2] }] }] }, /does not fit/],
  [{ sources: [{ path: "x", to: [{ start: [0], stride: [1], count: [2], block: [2] }] }] }, /apart/],
  [{ sources: [{ dataset: "x" }] }, /A source has only/],
  [{ sources: [], chunks: [1] }, /not an option/],
  [{}, /sources is an array/],
])("refuses %j", async (options: any, message) => {
  const { file } = await memoryFile();
  const refusal = { code: "INVALID_ARGUMENT", message: expect.stringMatching(message) };
  await expect(file.createVirtualDataset("v", { shape: [2], ...options })).rejects.toMatchObject(refusal);
  expect(await file.keys()).toEqual([]);
});

test("deleting one gives back the block of its mappings", async () => {
  const { file, blocks } = await memoryFile();
  await over(file, "v", { path: "the deleted one's" });
  await over(file, "w", { path: "the other one's" });
  await file.delete("v");
  const bytes = await blocks.finish();
  expect([bytes.includes("the deleted one's"), bytes.includes("the other one's")]).toEqual([false, true]);
  expect((await check(bytes)).faults).toEqual([]);
});

test("a copy within a file reads the copies of the sources that it includes", async () => {
  const { file } = await memoryFile();
  await file.createDataset("run/x", { data: [1, 2] });
  await file.createDataset("outside", { data: [3, 4] });
  await file.link("run/soft", { soft: "/outside" });
  for (const path of ["run/x", "outside", "run/soft"])
    await over(file, `run/of ${path.replace("/", " ")}`, { path });
  await file.copy("run", "kept");
  await file.delete("run");
  const read = async (name) => values(await file.dataset(`kept/of ${name}`));
  expect([await read("run x"), await read("outside"), await read("run soft")]).toEqual([
    [1, 2],
    [3, 4],
    [3, 4],
  ]);
});

test("materializing follows external links once each, and keeps those that lead nowhere", async () => {
  const warnings = collectWarnings();
  const at = workspace();
  mkdirSync(at("raw"));
  {
    await using a = await open(at("raw/a.h5"), "w", QUICK);
    await using b = await open(at("raw/b.h5"), "w", QUICK);
    await b.createDataset("g/x", { data: ["one", "two"], attrs: { n: 1 } });
    await b.link("g/back", { file: "a.h5", path: "/" });
    await b.link("hop", { file: "b.h5", path: "/g/x" });
    await a.link("first", { file: "b.h5", path: "/g" });
    await a.link("again", { file: "b.h5", path: "/hop" });
    await a.link("nowhere", { file: "c.h5", path: "/" });
  }
  await output("cp", "--materialize", at("raw/a.h5"), `${at("copy.h5")}:/a`);
  expect(warnings()).toMatch(/\/nowhere leads nowhere/);
  rmSync(at("raw"), { recursive: true });
  await using copy = await open(at("copy.h5"));
  for (const path of ["a/first/x", "a/again", "a/first/back/first/x"])
    expect(await values(await copy.dataset(path))).toEqual(["one", "two"]);
  expect(await copy.has("a/nowhere")).toBe(true);
  expect(await output("check", at("copy.h5"))).not.toMatch(/link count/);
});

test("a materialized copy of many chunks has the values, and stores none that are only fill", async () => {
  const { file } = await memoryFile();
  const data = Int32Array.from({ length: 600_000 }, (_, i) => i);
  await file.createDataset("x", { data });
  const sources = [{ path: "x", to: [1, slice(100_001, 700_001)] }];
  const virtual = await file.createVirtualDataset("v", {
    shape: [3, 700_001],
    dtype: "int32",
    fillValue: 5,
    sources,
  });
  await file.copy("v", "real", { materialize: true });
  const real = await file.dataset("real");
  const bytes = async (dataset) => Buffer.from((await dataset.read()).data.buffer);
  expect((await bytes(real)).equals(await bytes(virtual))).toBe(true);
  expect(await values(real, [1, slice(100_000, 100_003)])).toEqual([5, 0, 1]);
  expect([real.isVirtual, await real.readChunk([0, 0])]).toEqual([false, null]);
});
