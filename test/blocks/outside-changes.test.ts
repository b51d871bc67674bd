// Files that are changed behind the coordinator's back, and files that their writers left open.
import {
  copyFileSync,
  cpSync,
  existsSync,
  linkSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { recoverFile } from "../../client/blocks/recover.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { code, crashedFile, folderGone, scratchFile } from "./support.ts";

const recover = (path, force = false) => recoverFile(nodeEnvironment(), path, hdf5Format, { force });
const names = async (path) => Object.keys((await readTree(path)).members).sort();

async function openWithMember(path) {
  const file = await open(path, "a");
  await file.createDataset("dumped", { data: [1, 2, 3] });
  await file.flush();
  return file;
}

test.each([
  ["recover", (path) => recover(path)],
  ["a writer's open", async (path) => (await open(path, "r+")).close()],
  ["a reader's open", async (path) => (await open(path, "r")).close()],
])("%s finishes a file whose processes were all killed", async (_, finish) => {
  const path = await crashedFile();
  await finish(path);
  expect(await names(path)).toEqual(["dumped", "journaled"]);
  expect(readdirSync(dirname(path))).toEqual(["run.h5"]);
  expect(await recover(path)).toEqual({ recovered: false, finished: true });
});

test("a crashed file that is copied with its folder is recovered in both places", async () => {
  const path = await crashedFile();
  const copy = join(scratchFolder(), "run.h5");
  cpSync(dirname(path), dirname(copy), { recursive: true });
  for (const each of [copy, path]) {
    expect(await recover(each)).toEqual({ recovered: true, finished: true });
    expect(await names(each)).toEqual(["dumped", "journaled"]);
  }
});

test("a journal is never replayed onto a file that libhdf5 has written anew", async () => {
  const path = await crashedFile();
  const { bytes } = await withLibhdf5(path, "w", (file) => void file.create_group("stock"));
  writeFileSync(path, bytes);
  await expect(open(path, "a")).rejects.toMatchObject(code("FILE_CHANGED", "--force"));
  await expect(recover(path)).rejects.toMatchObject(code("FILE_CHANGED"));
  expect(readFileSync(path).equals(bytes)).toBe(true);

  await recover(path, true);
  expect(await names(path)).toEqual(["stock"]);
  const [aside] = readdirSync(dirname(path)).filter((name) => name.startsWith("run.h5.coord-"));
  expect(readdirSync(join(dirname(path), aside))).toContainEqual(expect.stringMatching(/^journal-/));
});

test("a renamed file is recovered once it is put back", async () => {
  const path = await crashedFile();
  renameSync(path, `${path}.moved`);
  await expect(open(`${path}.moved`, "a")).rejects.toMatchObject(code("NEEDS_RECOVERY"));
  await expect(recover(path)).rejects.toMatchObject(code("FILE_CHANGED"));
  renameSync(`${path}.moved`, path);
  await recover(path);
  expect(await names(path)).toEqual(["dumped", "journaled"]);
});

test("a crashed file that was removed can be made anew", async () => {
  const path = await crashedFile();
  rmSync(path);
  await (await open(path, "a")).close();
  expect([await names(path), existsSync(`${path}.coord`)]).toEqual([[], false]);
});

test.each([
  ["truncated", (path) => truncateSync(path, 100)],
  ["emptied", (path) => truncateSync(path, 0)],
  [
    "replaced by its copy",
    (path) => {
      copyFileSync(path, `${path}.copy`);
      renameSync(`${path}.copy`, path);
    },
  ],
])("a file that is %s while it is open is left alone", async (_, change) => {
  const path = scratchFile();
  const file = await openWithMember(path);
  change(path);
  const left = readFileSync(path);
  const write = async () => {
    await file.attrs.set("late", 1);
    await file.flush();
  };
  await expect(write()).rejects.toMatchObject(code("FILE_CHANGED"));
  await expect(file.close()).rejects.toMatchObject(code("FILE_CHANGED"));
  expect(readFileSync(path).equals(left)).toBe(true);
  expect(readdirSync(`${path}.coord`)).toContainEqual(expect.stringMatching(/^journal-/));
});

test.each([
  ["copy", copyFileSync],
  ["second name", linkSync],
])("a %s of an open file can be read, but not written", async (_, make) => {
  const path = scratchFile();
  const file = await openWithMember(path);
  make(path, `${path}.other`);
  const reader = await open(`${path}.other`, "r");
  expect(await reader.keys()).toEqual(["dumped"]);
  await reader.close();
  await expect(open(`${path}.other`, "a")).rejects.toMatchObject(code("NEEDS_RECOVERY", "--force"));
  await file.close();
  expect(readdirSync(dirname(path)).sort()).toEqual(["run.h5", "run.h5.other"]);
});

test("a copy can be written after a forced recovery", async () => {
  const path = scratchFile();
  const file = await openWithMember(path);
  copyFileSync(path, `${path}.copy`);
  await file.close();
  await expect(recover(`${path}.copy`)).rejects.toMatchObject(code("NEEDS_RECOVERY"));
  expect(await recover(`${path}.copy`, true)).toEqual({ recovered: true, finished: true });
  const copy = await open(`${path}.copy`, "r+");
  await copy.createGroup("more");
  await copy.close();
  expect(await names(`${path}.copy`)).toEqual(["dumped", "more"]);
});

test("a stock reader delays dumps, and no commit", async () => {
  const path = scratchFile();
  const file = await openWithMember(path);
  const stock = await nodeEnvironment().disk.open(path, "read");
  expect(stock.tryLock("shared")).toBe(true);
  await file.createGroup("later");
  await expect(file.flush({ timeoutMs: 3000 })).rejects.toMatchObject(
    code("DUMP_BLOCKED", String(process.pid)),
  );
  expect(await file.close({ timeoutMs: 1000 })).toEqual({ flushed: false });
  expect(await names(path)).toEqual(["dumped"]);
  await stock.close();
  await folderGone(path);
  expect(await names(path)).toEqual(["dumped", "later"]);
});
