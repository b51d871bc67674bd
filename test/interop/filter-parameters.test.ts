// The parameters that we store for each filter of hdf5plugin are those that libhdf5 stores.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, runTool } from "../support/tools.ts";

const script = fileURLToPath(new URL("filter-parameters.py", import.meta.url));
const h5py = (...args) => runTool(hdf5Middle.python, [script, ...args]);
const openUnsynced = (path, mode) => open(path, mode, { durability: "process" });

test("a new dataset has libhdf5's parameters or is refused, and h5py then writes it through its filter", async () => {
  const [theirPath, ourPath] = ["theirs.h5", "ours.h5"].map((name) => join(scratchFolder(), name));
  const cases = JSON.parse(await h5py("cases", theirPath));
  await using theirs = await open(theirPath, "r");
  const ours = await openUnsynced(ourPath, "w");
  const refused = [];
  for (const [name, compression, given, stored] of cases) {
    const { dtype, chunks } = await theirs.dataset(name);
    const create = async (compressionOptions) =>
      ours.createDataset(name, { dtype, shape: chunks, chunks, compression, compressionOptions });
    expect((await create(stored)).filters[0].parameters, `${name}, finished`).toEqual(stored);
    await ours.delete(name);
    const made = await create(given).catch(
      (error) => void refused.push(`${name.split(" ")[0]} ${error.code}`),
    );
    // Blosc's plugins differ in whether they fill in the first two, which are versions that none of them reads.
    const from = compression === 32001 ? 2 : 0;
    if (made) expect(made.filters[0].parameters.slice(from), name).toEqual(stored.slice(from));
  }
  await ours.close();
  expect(refused).toEqual(["/fcidecomp", "/sperr", "/sz", "/sz3"].map((name) => `${name} UNSUPPORTED`));
  // Blosc2's plugin fails on these in libhdf5's own datasets too.
  const beyondBlosc2 = ["blosc2-bare <f4 (600,)", "blosc2 S300 (4, 5)", "blosc2-bare S300 (4, 5)"];
  expect(JSON.parse(await h5py("fill", ourPath))).toEqual(beyondBlosc2);
  const { faults } = await checkFile(new MemoryStorage(readFileSync(ourPath)), ourPath);
  expect(faults.map((fault) => fault.slice(1, fault.indexOf(":")))).toEqual(beyondBlosc2.slice(1));
});
