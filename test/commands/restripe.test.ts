import { once } from "node:events";
import {
  copyFileSync,
  cpSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  watch,
  writeFileSync,
} from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { MemoryStorage, open } from "../../client/index.ts";
import { readStoredStripes } from "../../shared/hdf5/structures/superblock.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import { snapshot, subfilesIn } from "../storage/support.ts";
import { readTree } from "../support/libhdf5.ts";
import { cliPath, startNode } from "../support/serve.ts";
import { attempt, expectRefusal, makeFile, output, saved, workspace } from "./support.ts";

const fixture = (name) => new URL(`../api/fixtures/${name}.h5`, import.meta.url);
const values = Array.from({ length: 5000 }, (_, i) => i);

async function stripedCopy(at, name = "default") {
  copyFileSync(fixture(name), at("a.h5"));
  await output("stripe", at("a.h5"), "--count", "3", "--size", "1KiB");
  return at("a.h5");
}

test.each(["default", "latest", "ordered"])(
  "h5py's %s file is striped, read and fused to the same bytes",
  async (name) => {
    const at = workspace();
    const path = await stripedCopy(at, name);
    expect(subfilesIn(at())).toHaveLength(3);
    expect(await output("cat", `${path}:/run/log`)).toBe("first\nsecond\n");
    expect(await output("check", path)).toMatch(/is sound/);
    await output("fuse", path, at("b.h5"));
    await output("fuse", path, path);
    const original = readFileSync(fixture(name), "latin1");
    expect(snapshot(at())).toEqual({ "a.h5": original, "b.h5": original });
  },
);

test("striping a set again replaces its subfiles and its driver information", async () => {
  const at = workspace();
  const path = await makeFile(at("a.h5"), { x: { data: values } }, { stripes: { count: 2, size: 4096 } });
  await output("stripe", path, "--count", "5", "--size", "1000");
  expect(readdirSync(at())).toHaveLength(7);
  await output("fuse", path, at("b.h5"));
  expect(await readStoredStripes(new MemoryStorage(readFileSync(at("b.h5"))), "b")).toEqual({
    count: 5,
    size: 1000,
  });
  expect((await readTree(at("b.h5"))).members.x.value).toEqual(values);
});

test("check finds a config that contradicts the superblock", async () => {
  const at = workspace();
  const path = await makeFile(at("a.h5"), { x: { data: values } }, { stripes: { count: 1, size: 4096 } });
  const config = at(readdirSync(at()).find((name) => name.endsWith(".config")));
  writeFileSync(config, readFileSync(config, "utf8").replace("=4096", "=8192"));
  expect((await attempt("check", path)).text).toMatch(/^fault: .*8192 bytes, but the superblock 1 and 4096/);
});

test("a short or missing subfile is an error, and nothing is written", async () => {
  const at = workspace();
  const path = await stripedCopy(at);
  truncateSync(subfilesIn(at())[1], 5000);
  await expectRefusal(["fuse", path, at("b.h5")], "CORRUPT", /2_of_3 is too short/);
  expect((await attempt("check", path)).text).toMatch(/^fault: .*2_of_3 is too short/);
  rmSync(subfilesIn(at())[1]);
  await expectRefusal(["fuse", path, at("b.h5")], "NOT_FOUND", /2_of_3 is missing/);
  expect(readdirSync(at()).filter((name) => name.startsWith("b"))).toEqual([]);
});

test("wrong requests change nothing", async () => {
  const at = workspace();
  const path = await stripedCopy(at);
  const [text, plain] = [saved(at("notes"), "text"), saved(at("plain.h5"), readFileSync(fixture("default")))];
  const before = snapshot(at());
  await expectRefusal(["fuse", path, text], "EXISTS", /notes exists/);
  await expectRefusal(["fuse", path, subfilesIn(at())[0]], "EXISTS", /exists/);
  await expectRefusal(["fuse", plain, at("b.h5")], "INVALID_ARGUMENT", /not striped/);
  await expectRefusal(["stripe", text], "NOT_HDF5", /notes/);
  await expectRefusal(["stripe", plain, "--count", "99999"], "INVALID_ARGUMENT", /1 to 16384/);
  await expectRefusal(["stripe", plain, "--size", "1MB"], "commander.invalidArgument", /64KiB/);
  expect(snapshot(at())).toEqual(before);
});

test("a file that a writer or another program has open is left alone", async () => {
  const at = workspace();
  const file = await open(at("a.h5"), "a");
  await expectRefusal(["stripe", at("a.h5")], "FILE_IN_USE", /is open/);
  await expectRefusal(["rm", at("a.h5")], "FILE_IN_USE", /is open/);
  await file.close();
  const reader = await nodeDisk.open(at("a.h5"), "read");
  onTestFinished(() => reader.close());
  reader.tryLock("shared");
  await expectRefusal(["stripe", at("a.h5")], "FILE_IN_USE", /is open in/);
  expect(readdirSync(at())).toEqual(["a.h5"]);
});

test("rm removes a whole set, a damaged copy too, and nothing else", async () => {
  const [at, copy] = [workspace(), workspace()];
  const path = await stripedCopy(at);
  const before = snapshot(at());
  cpSync(at(), copy(), { recursive: true });
  rmSync(subfilesIn(copy())[1]);
  await output("rm", copy("a.h5"));
  expect(readdirSync(copy())).toEqual([]);
  copyFileSync(path, copy("a.h5"));
  await expectRefusal(["rm", copy("a.h5")], "NOT_FOUND", /No subfiles/);
  await expectRefusal(["rm", saved(copy("notes"), "text")], "NOT_FOUND", /No subfiles/);
  expect(snapshot(at())).toEqual(before);
  await output("rm", path);
  expect(readdirSync(at())).toEqual([]);
});

test("Ctrl-C leaves only the old file", async () => {
  const at = workspace();
  copyFileSync(fixture("default"), at("a.h5"));
  truncateSync(at("a.h5"), 2 ** 38);
  const watcher = watch(at());
  onTestFinished(() => watcher.close());
  const { child, exited } = startNode([cliPath, "stripe", at("a.h5")]);
  await once(watcher, "change");
  child.kill("SIGINT");
  expect(await exited).toMatchObject({ status: 1, stderr: expect.stringContaining("[ABORTED]") });
  expect(readdirSync(at())).toEqual(["a.h5"]);
});
