// From the first commit to the last close, libhdf5 reads the file and refuses to write it, whoever holds which lock.
import { copyFileSync, cpSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import h5wasm from "h5wasm/node";
import { describe, expect, onTestFinished, test } from "vitest";
import { recoverFile } from "../../client/blocks/recover.ts";
import { MemoryStorage, open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { expectRefusal, output, workspace } from "../commands/support.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { startServe } from "../support/serve.ts";
import { code, newClient, scratchFile } from "./support.ts";

const recover = (path, force = false) => recoverFile(nodeEnvironment(), path, hdf5Format, { force });
const faultsOf = async (path) => (await checkFile(new MemoryStorage(readFileSync(path)), path)).faults;
const attrsOf = async (path) => (await withLibhdf5(path, "r", (file) => Object.keys(file.attrs))).result;
const stockWrite = (path) => withLibhdf5(path, "a", (file) => void file.create_group("stock"));
const expectGuarded = (path) => expect(stockWrite(path)).rejects.toThrow("fail if unknown");

async function expectPlain(path) {
  const { bytes } = await stockWrite(path);
  expect((await checkFile(new MemoryStorage(bytes), path)).faults).toEqual([]);
  expect(await faultsOf(path)).toEqual([]);
}

const fixture = (name) => (path) =>
  copyFile(new URL(`../structures/fixtures/${name}.h5`, import.meta.url), path);

const byLibhdf5 =
  (attributes, track_order = false) =>
  async (path) => {
    await h5wasm.ready;
    const file = new h5wasm.File(path, "w", { libver: ["earliest", "latest"], track_order });
    for (let at = 0; at < attributes; at++) file.create_attribute(`a${at}`, at);
    file.close();
    expect(readFileSync(path)[8], "the superblock's version").toBe(0);
  };

describe.each([
  ["a file of ours", async (path) => (await open(path, "w")).close()],
  ["superblock 0", fixture("earliest")],
  ["superblock 0, with nothing in it", byLibhdf5(0)],
  ["superblock 0, with a root header in many chunks", byLibhdf5(12)],
  ["superblock 0, with a root header of version 2", byLibhdf5(3, true)],
  ["superblock 0, behind a user block", fixture("narrow")],
  ["superblock 1", fixture("small-nodes")],
  ["superblock 2", fixture("ordered")],
  ["superblock 2, with an extension", fixture("shared")],
  ["superblock 3", fixture("latest")],
])("%s", (_, make) => {
  async function made() {
    const path = scratchFile();
    await make(path);
    return path;
  }

  test("is guarded once it is open, and has its old bytes after a close", async () => {
    const path = await made();
    const [before, names] = [readFileSync(path), await attrsOf(path)];
    const file = await open(path, "r+");
    await expectGuarded(path);
    expect([await attrsOf(path), await faultsOf(path)]).toEqual([names, []]);
    await file.close();
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  test("stays guarded while its root changes", async () => {
    const path = await made();
    const file = await open(path, "r+");
    for (const [name, length] of Object.entries({ small: 1, medium: 500, large: 10_000 })) {
      await file.attrs.set(name, new Float64Array(length));
      await file.flush();
      await expectGuarded(path);
    }
    await file.attrs.delete("medium");
    await file.close();
    expect((await attrsOf(path)).filter((name) => !/^a\d/.test(name)).sort()).toEqual(["large", "small"]);
    await expectPlain(path);
  });

  test("loses the guard by force in a copy, and without force where the copy has no stamp", async () => {
    const path = await made();
    const file = await open(path, "r+");
    const [copy, cut] = [`${path}.copy`, `${path}.cut`];
    for (const each of [copy, cut]) copyFileSync(path, each);
    await file.close();
    truncateSync(cut, readFileSync(cut).length - 32);
    expect(await output("check", cut)).toMatch(/^note: .*recover.*\n.* is sound/);
    await expect(recover(copy)).rejects.toMatchObject(code("NEEDS_RECOVERY"));
    for (const each of [copy, cut]) {
      await expectGuarded(each);
      expect(await recover(each, each === copy)).toEqual({ recovered: true, finished: true });
      await expectPlain(each);
      expect(await recover(each)).toEqual({ recovered: false, finished: true });
    }
  });
});

test("a stock writer cannot get between a crash and its recovery", async () => {
  const at = workspace();
  const server = await startServe({ args: ["--root", at()] });
  const file = await open(at("a.h5"), "w", { coordinator: await newClient(server) });
  const reader = await blockDumps(at("a.h5"));
  await file.createDataset("journaled", { data: [1] });
  await server.stop("SIGKILL");
  await reader.close();
  await expectGuarded(at("a.h5"));
  await startServe({ ...server, args: ["--root", at()] });
  await file.close();
  expect((await readTree(at("a.h5"))).members).toMatchObject({ journaled: { value: [1] } });
  await expectPlain(at("a.h5"));
});

test.each(["earliest", "latest"])(
  "with a stock reader in the %s format, commits go on and the first dump has the guard",
  async (name) => {
    const path = scratchFile();
    await fixture(name)(path);
    const before = readFileSync(path);
    const reader = await blockDumps(path);
    onTestFinished(() => reader.close());
    const file = await open(path, "r+");
    await file.attrs.set("early", 1);
    expect(await file.attrs.get("early")).toBe(1);
    expect(readFileSync(path).subarray(0, before.length).equals(before)).toBe(true);
    await reader.close();
    await file.flush();
    await expectGuarded(path);
    await file.close();
    expect(await attrsOf(path)).toEqual(["early"]);
    await expectPlain(path);
  },
);

test("cp of a guarded root leaves the guard behind", async () => {
  const at = workspace();
  await fixture("earliest")(at("a.h5"));
  const file = await open(at("a.h5"), "r+");
  await output("cp", at("a.h5"), at("b.h5"));
  await output("cp", at("a.h5"), `${at("b.h5")}:/inner`);
  await file.close();
  await withLibhdf5(at("b.h5"), "a", (copy) => void copy.get("inner").create_group("stock"));
  await expectPlain(at("b.h5"));
});

test.each([
  ["that we made", (path) => open(path, "w", { stripes: { count: 2, size: 100 } })],
  [
    "with superblock 0",
    async (path) => {
      await fixture("earliest")(path);
      await output("stripe", path, "--count", "2", "--size", "100");
      return open(path, "r+");
    },
  ],
])("a striped set %s is fused to a plain file, and its copy once that is recovered", async (_, start) => {
  const [at, copy] = [workspace(), workspace()];
  const file = await start(at("a.h5"));
  await file.attrs.set("dumped", 1);
  await file.flush();
  cpSync(at(), copy(), { recursive: true, filter: (path) => !path.endsWith(".coord") });
  await file.close();
  await expectRefusal(["stripe", copy("a.h5"), "--count", "3"], "NEEDS_RECOVERY", /--force/);
  await expectRefusal(["fuse", copy("a.h5"), copy("b.h5")], "NEEDS_RECOVERY", /--force/);
  await recover(copy("a.h5"), true);
  for (const place of [at, copy]) {
    await output("fuse", place("a.h5"), place("b.h5"));
    expect(await attrsOf(place("b.h5"))).toEqual(["dumped"]);
    await expectPlain(place("b.h5"));
    expect(await recover(place("b.h5"))).toEqual({ recovered: false, finished: true });
  }
});

test.each(["earliest", "latest"])(
  "stripe leaves out a guard that has no stamp, in the %s format",
  async (name) => {
    const at = workspace();
    await fixture(name)(at("a.h5"));
    const file = await open(at("a.h5"), "r+");
    writeFileSync(at("cut.h5"), readFileSync(at("a.h5")).subarray(0, -32));
    await file.close();
    await output("stripe", at("cut.h5"), "--count", "2");
    await output("fuse", at("cut.h5"), at("cut.h5"));
    await expectPlain(at("cut.h5"));
  },
);
