import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { scratchFolder } from "../support/scratch.ts";

/** Release 0.1.0 made it from hdf5plugin's options. Each dataset is one chunk of 20 by 30 float64. */
const RELEASED = new URL("stored/unfinished-filters.h5", import.meta.url);
const openUnsynced = (path, mode) => open(path, mode, { durability: "process" });

/** By dataset, whether the check's note on unfinished parameters offers a copy as the remedy. */
async function unfinished(path) {
  const { faults, notes } = await checkFile(new MemoryStorage(readFileSync(path)), path);
  expect(faults).toEqual([]);
  const found = notes.filter((note) => note.includes("unfinished"));
  return Object.fromEntries(found.map((note) => [note.split(":")[0], note.includes("h5coord cp")]));
}

test("parameters that were stored unfinished are reported, and a copy has them finished where that is safe", async () => {
  const path = join(scratchFolder(), "old.h5");
  copyFileSync(RELEASED, path);
  const lasting = { "/bitshuffle-zstd": false, "/sz": false };
  const mendable = { "/bitshuffle": true, "/blosc": true, "/blosc2": true, "/zfp": true };
  expect(await unfinished(path)).toEqual({ ...lasting, ...mendable });

  const file = await openUnsynced(path, "a");
  await (await file.dataset("blosc")).write([0, 0], 77);
  const parameters = {};
  for (const name of await file.keys()) {
    await file.copy(name, "copy");
    await file.delete(name);
    await file.move("copy", name);
    parameters[name] = (await file.dataset(name)).filters[0].parameters;
  }
  const { data } = await (await file.dataset("blosc")).read();
  await file.close();
  expect([...data]).toEqual(Array.from({ length: 600 }, (_, at) => (at === 0 ? 77 : at >> 6)));
  expect(parameters).toMatchObject({
    bitshuffle: [0, 4, 8, 0, 2],
    "bitshuffle-zstd": [0, 3, 3],
    blosc: [0, 0, 8, 4800, 5, 1, 1],
    blosc2: [1, 0, 8, 4800, 5, 1, 0, 2, 20, 30],
    zfp: [269504785, 91252346, 805306839, 133169153],
  });
  expect(await unfinished(path)).toEqual(lasting);
});

test("parameters that the filter could not work with are refused, and make nothing", async () => {
  await using file = await openUnsynced(join(scratchFolder(), "refused.h5"), "w");
  for (const [compression, compressionOptions, more] of [
    [32001, [0, 0, 0, 0, 10, 1, 1]],
    [32001, [0, 0, 0, 0, 5, 3, 1]],
    [32001, [0, 0, 0, 0, 5, 1, 6]],
    [32026, [0, 0, 0, 0, 10]],
    [32008, [7, 2]],
    [32008, [0, 1]],
    [32013, [9, 0, 0, 0, 0, 0]],
    [32013, [], { dtype: "uint16" }],
    [32013, [], { dtype: ">f8" }],
    [32013, [], { chunks: [1, 1] }],
    [32013, [269504785, 91252346, 805306839, 133169153], { chunks: [10, 30] }],
  ]) {
    const options = Object.assign(
      { shape: [20, 30], chunks: [20, 30], compression, compressionOptions },
      more,
    );
    await expect(file.createDataset("x", options), JSON.stringify(options)).rejects.toMatchObject({
      code: "INVALID_ARGUMENT",
    });
  }
  expect(await file.keys()).toEqual([]);
});
