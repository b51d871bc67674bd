// Files that other programs wrote: read, copied and edited, with h5py as the judge.
import { chmodSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { describeFile } from "../api/describe.ts";
import { checkedBytes, fixturePath } from "../api/support.ts";
import { startWorkers } from "../api/workers.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, hdf5New, runTool, sampleFolder } from "../support/tools.ts";

const fixtures = ["default", "latest", "ordered", "narrow"].map((name) => fixturePath(`${name}.h5`));
const sets = [{ name: "the fixtures", files: fixtures, judge: hdf5New }];
const corpus = sampleFolder("corpus");
if (corpus) {
  const names = readdirSync(corpus, { recursive: true }).filter((name) => /\/.*\.\w+$/.test(name));
  const files = names.sort((a, b) => a.localeCompare(b)).map((name) => join(corpus, name));
  const needsPlugin = (path) => /blosc|bzip2/.test(path);
  sets.push(
    { name: "sample files", files: files.filter((path) => !needsPlugin(path)), judge: hdf5New },
    { name: "sample files with filter plugins", files: files.filter(needsPlugin), judge: hdf5Middle },
  );
}

async function reading(path, read) {
  const file = await open(path);
  return read(file).finally(() => file.close());
}

/** The datasets that have room for two more rows. */
async function growable(file) {
  const paths = [];
  for await (const { path, object, sameAs } of file.walk()) {
    if (object?.kind !== "dataset" || sameAs || !object.chunks) continue;
    const [rows, ...rest] = await object.shape();
    if ((object.maxShape[0] ?? Infinity) >= rows + 2 && !rest.includes(0)) paths.push(path);
  }
  return paths;
}

describe.each(sets)("$files.length of $name", { timeout: 600_000 }, ({ files, judge }) => {
  const script = (name, ...args) =>
    runTool(judge.python, [fileURLToPath(new URL(name, import.meta.url)), ...args]);
  const placesIn = (folder) => files.map((path, i) => join(folder, `${i}-${basename(path)}`));
  const pairedWith = (copies) => files.flatMap((path, i) => [path, copies[i]]);

  async function expectSameReading(paths) {
    const readings = (await script("describe.py", ...paths)).trim().split("\n");
    for (const [i, path] of paths.entries()) {
      expect(await reading(path, describeFile), path).toEqual(JSON.parse(readings[i]));
    }
  }

  test("read as they do in h5py", () => expectSameReading(files));

  test("are copied whole", async () => {
    const copies = placesIn(scratchFolder());
    for (const [i, path] of files.entries()) {
      const copy = await open(copies[i], "x", { durability: "process" });
      await reading(path, (source) => copy.copy(source, "/"));
      await copy.close();
      await checkedBytes(readFileSync(copies[i]), copies[i]);
    }
    expect(await script("compare.py", ...pairedWith(copies))).toBe("");
  });

  test("are edited by two processes at once, and then by h5py", async () => {
    const folder = scratchFolder();
    const [copies, run, appended] = [placesIn(folder), await startWorkers(2), {}];
    for (const [i, path] of files.entries()) {
      copyFileSync(path, copies[i]);
      chmodSync(copies[i], 0o644);
      const names = await reading(path, growable);
      const indices = await run("extend", copies[i], names);
      appended[copies[i]] = Object.fromEntries(names.map((name) => [name, indices.map((of) => of[name])]));
      const edited = readFileSync(copies[i]);
      await checkedBytes(edited, copies[i]);
      const original = readFileSync(path);
      const userBlock = original.subarray(0, original.indexOf("\x89HDF", 0, "latin1"));
      expect(edited.subarray(0, userBlock.length).equals(userBlock), `the user block of ${path}`).toBe(true);
    }
    await script("compare.py", "--additions", ...pairedWith(copies));
    writeFileSync(join(folder, "appended.json"), JSON.stringify(appended));
    await script("corpus-edits.py", join(folder, "appended.json"));
    await expectSameReading(copies);
    for (const path of copies) await checkedBytes(readFileSync(path), path);
  });
});
