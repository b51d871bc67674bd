import { once } from "node:events";
import {
  chmodSync,
  copyFileSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  truncateSync,
  watch,
} from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { writeNewFile } from "../../cli/file-commands/new-file.ts";
import { open } from "../../client/index.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { snapshot } from "../storage/support.ts";
import { after, freshHome } from "../support/jobs.ts";
import { readTree } from "../support/libhdf5.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { expectRefusal, makeFile, output, saved, workspace } from "./support.ts";

const fixture = readFileSync(new URL("../api/fixtures/default.h5", import.meta.url));

test("a file at rest is copied byte for byte, into a folder too, with no coordinator", async () => {
  const [at, env] = [workspace(), freshHome()];
  mkdirSync(at("out"));
  const result = await runCli(["backup", saved(at("a.h5"), fixture), at("out")], { env });
  expect(result).toMatchObject({ status: 0, stdout: "", stderr: "" });
  expect(snapshot(at("out"))).toEqual({ "a.h5": fixture.toString("latin1") });
  expect(readdirSync(env.H5COORD_HOME)).toEqual([]);
});

test.each([undefined, { count: 3, size: 1000 }])(
  "the copy of a live file has what no dump has written, and is closed (stripes %j)",
  async (stripes) => {
    const at = workspace();
    await using file = await open(at("a.h5"), "a", { durability: "process", stripes });
    const values = await file.createDataset("values", { data: new Int32Array(5000) });
    await file.flush();
    const reader = await blockDumps(at("a.h5"));
    await values.write(undefined, new Int32Array(5000).fill(7));
    await file.createGroup("late");
    await output("backup", at("a.h5"), at("b.h5")).finally(() => reader.close());
    expect(await output("check", at("b.h5"))).toMatch(/^\S+ is sound/);
    const { members } = await readTree(at("b.h5"));
    expect([Object.keys(members), members.values.value]).toEqual([["late", "values"], Array(5000).fill(7)]);
    await (await open(at("b.h5"), "r+")).close();
  },
);

test("a copy that was made of an open file gives a closed one, with a warning", async () => {
  const at = workspace();
  await using file = await open(at("a.h5"), "a", { durability: "process" });
  await file.createGroup("g");
  await file.flush();
  copyFileSync(at("a.h5"), at("b.h5"));
  const result = await runCli(["backup", at("b.h5"), at("c.h5")]);
  expect(result).toMatchObject({ status: 0, stderr: expect.stringContaining("as of its last dump") });
  await using copy = await open(at("c.h5"), "r+");
  expect(await copy.keys()).toEqual(["g"]);
});

test("wrong requests change nothing", async () => {
  const at = workspace();
  const path = saved(at("a.h5"), fixture);
  linkSync(path, at("hard"));
  symlinkSync(path, at("soft"));
  mkdirSync(at("gone.h5.coord"));
  saved(at("gone.h5.coord/owner.json"), "{}");
  const [notes, short] = [saved(at("notes"), "text"), saved(at("short.h5"), fixture.subarray(0, -1))];
  const before = snapshot(at());
  for (const copy of [path, at("hard"), at("soft"), at(), notes, at("gone.h5")])
    await expectRefusal(["backup", path, copy], "EXISTS", /a new file/);
  await expectRefusal(["backup", path, at("none/b.h5")], "NOT_FOUND", /folder .*none/);
  await expectRefusal(["backup", at("none.h5"), at("b.h5")], "NOT_FOUND", /none\.h5/);
  await expectRefusal(["backup", notes, at("b.h5")], "NOT_HDF5", /notes/);
  await expectRefusal(["backup", short, at("b.h5")], "CORRUPT", /truncated/);
  await expectRefusal(["backup", at(), at("b.h5")], "INVALID_ARGUMENT", /folder/);
  expect(snapshot(at())).toEqual(before);
});

test("a file that takes the copy's name meanwhile is not replaced", async () => {
  const at = workspace();
  const writing = writeNewFile(systemEnvironment(), at("b.h5"), new AbortController(), async () => {
    saved(at("b.h5"), "theirs");
  });
  await expect(writing).rejects.toMatchObject({ code: "EXISTS" });
  expect(snapshot(at())).toEqual({ "b.h5": "theirs" });
});

test.each([
  ["600", "600"],
  ["440", "640"],
  ["777", "644"],
])("under umask 022 a source of mode %s gives a copy of mode %s", async (mode, expected) => {
  const at = workspace();
  const before = process.umask(0o022);
  onTestFinished(() => void process.umask(before));
  chmodSync(saved(at("a.h5"), fixture), mode);
  await output("backup", at("a.h5"), at("b.h5"));
  expect((statSync(at("b.h5")).mode & 0o777).toString(8)).toBe(expected);
});

test("zeros take no room in the copy", async () => {
  const at = workspace();
  const data = new Uint8Array(5 * 2 ** 20).map((_, i) => Number(i % 1_000_003 === 0));
  await output("backup", await makeFile(at("a.h5"), { x: { data } }), at("b.h5"));
  expect(readFileSync(at("b.h5")).equals(readFileSync(at("a.h5")))).toBe(true);
  expect(statSync(at("b.h5")).blocks * 512).toBeLessThan(2 ** 20);
});

test("a lack of room leaves nothing", async () => {
  const at = workspace();
  const result = await runCli(["backup", saved(at("a.h5"), fixture), at("b.h5")], {
    prefix: after("ulimit -f 8"),
  });
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining("[DISK_FULL]") });
  expect(readdirSync(at())).toEqual(["a.h5"]);
});

test.each([
  ["SIGINT", []],
  ["SIGKILL", [expect.stringMatching(/\.partial$/)]],
])("%s leaves no copy", async (signal, left) => {
  const at = workspace();
  truncateSync(saved(at("a.h5"), fixture), 2 ** 38);
  mkdirSync(at("out"));
  const watcher = watch(at("out"));
  onTestFinished(() => watcher.close());
  const { child, exited } = startNode([cliPath, "backup", at("a.h5"), at("out")]);
  await once(watcher, "change");
  child.kill(signal);
  expect((await exited).status).not.toBe(0);
  expect(readdirSync(at("out"))).toEqual(left);
});
