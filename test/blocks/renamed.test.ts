// recover finds the journal that a renamed file has left under its old name.
import { copyFileSync, cpSync, linkSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { recoverFile } from "../../client/blocks/recover.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { workspace } from "../commands/support.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { startServe } from "../support/serve.ts";
import { code, crashedFile, newClient } from "./support.ts";

const FINISHED = { recovered: true, finished: true };
const recover = (path, options = {}) => recoverFile(nodeEnvironment(), path, hdf5Format, options);
const names = async (path) => Object.keys((await readTree(path)).members).sort();

test("each of two files that have swapped their stems gets its own journal, with or without force", async () => {
  const at = workspace();
  for (const name of ["a.h5", "b.h5"]) await crashedFile(at(name));
  renameSync(at("a.h5"), at("b.old"));
  renameSync(at("b.h5"), at("a.old"));
  writeFileSync(at("unrelated.coord"), "");
  await expect(open(at("b.old"), "a")).rejects.toMatchObject(
    code("NEEDS_RECOVERY", "renamed file's journal"),
  );
  expect([await recover(at("a.old")), await recover(at("b.old"), { force: true })]).toEqual([
    FINISHED,
    FINISHED,
  ]);
  for (const name of ["a.old", "b.old"]) expect(await names(at(name))).toEqual(["dumped", "journaled"]);
  expect(readdirSync(at())).toEqual(["a.old", "b.old", "unrelated.coord"]);
});

test("a journal is found after a new file of the old name has set it aside", async () => {
  const at = workspace();
  renameSync(await crashedFile(at("a.h5")), at("b.h5"));
  await using next = await open(at("a.h5"), "w");
  expect(await recover(at("b.h5"))).toEqual(FINISHED);
  await next.createGroup("next");
  await next.close();
  expect([await names(at("a.h5")), await names(at("b.h5"))]).toEqual([["next"], ["dumped", "journaled"]]);
  expect(readdirSync(at())).toEqual(["a.h5", "b.h5"]);
});

test("neither a copy nor a second name takes the journal, wherever the original is", async () => {
  const at = workspace();
  copyFileSync(await crashedFile(at("a.h5")), at("copy.h5"));
  linkSync(at("a.h5"), at("link.h5"));
  for (const name of ["copy.h5", "link.h5"])
    await expect(recover(at(name))).rejects.toMatchObject(code("NEEDS_RECOVERY"));
  renameSync(at("a.h5"), at("b.h5"));
  await expect(recover(at("copy.h5"))).rejects.toMatchObject(code("NEEDS_RECOVERY"));
  expect(await recover(at("copy.h5"), { force: true })).toEqual(FINISHED);
  expect(readdirSync(at())).toEqual(["a.h5.coord", "b.h5", "copy.h5", "link.h5"]);
  expect(await recover(at("b.h5"))).toEqual(FINISHED);
  expect([await names(at("copy.h5")), await names(at("b.h5"))]).toEqual([
    ["dumped"],
    ["dumped", "journaled"],
  ]);
});

test("a file that was left in the middle of a dump finds its journal", async () => {
  const at = workspace();
  cpSync(new URL("../journal/stored/crashes/0.1.0/new-in-a-dump", import.meta.url), at(), {
    recursive: true,
  });
  renameSync(at("crashed.h5"), at("b.h5"));
  writeFileSync(at("b.h5"), Buffer.alloc(3 * 2 ** 20, "h5coord"), { flag: "a" });
  expect(await recover(at("b.h5"))).toEqual(FINISHED);
  expect((await withLibhdf5(at("b.h5"), "r", (file) => file.keys())).result).toEqual(["ramp", "series"]);
});

test.each([["--root"], ["its own journals"]])(
  "a file that is renamed under a serve with %s",
  async (kind) => {
    const at = workspace();
    const server = await startServe({ args: kind === "--root" ? [kind, at()] : [] });
    const coordinator = await newClient(server);
    const file = await open(at("a.h5"), "w", { coordinator });
    const reader = await blockDumps(at("a.h5"));
    onTestFinished(() => reader.close());
    await file.createGroup("journaled");
    renameSync(at("a.h5"), at("b.h5"));
    await reader.close();
    await expect(file.close()).rejects.toMatchObject(code("FILE_CHANGED", "under its new name"));
    expect(await recover(at("b.h5"), { force: true })).toEqual(FINISHED);
    expect([await names(at("b.h5")), readdirSync(at())]).toEqual([["journaled"], ["b.h5"]]);
  },
);
