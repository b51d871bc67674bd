// h5py and h5coord take turns at random edits of one file, and both must read what a plain model holds.
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { Model } from "../structures/model.ts";
import { applyBurst, check, describeFile, fixture, seedsFrom } from "../structures/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5New, hdf5Old, runTool } from "../support/tools.ts";
import { startH5py } from "./h5py-turns.ts";

const ROUNDS = 5;

async function alternate(judge, libver, seed, start?, style?) {
  const path = `${scratchFolder()}/edited.h5`;
  if (start) writeFileSync(path, start);
  const h5py = startH5py(judge, "alternate.py", path, libver);
  const model = new Model(seed, style);
  const bursts = (forH5py) => Array.from({ length: 5 }, () => model.burst(100, forH5py));
  for (let round = 0; round < ROUNDS; round++) {
    expect(await h5py(bursts(true).flat())).toEqual(model.describe());
    expect((await check(readFileSync(path))).faults, "after h5py").toEqual([]);
    const file = await open(path, "r+", { durability: "process" });
    expect(await describeFile(file)).toEqual(model.describe());
    for (const burst of bursts(false)) await applyBurst(file, burst, round % 2 === 1);
    await file.close();
    expect((await check(readFileSync(path))).faults, "after h5coord").toEqual([]);
    expect(await h5py([])).toEqual(model.describe());
  }
  await runTool(judge.h5dump, ["-n", path]);
  // Deleting makes libhdf5 walk and free every structure that is left.
  const last = model.clear();
  expect(await h5py(last)).toEqual(model.describe());
  expect((await check(readFileSync(path))).faults).toEqual([]);
}

describe.each([
  { judge: hdf5Old, libvers: ["earliest", "v108", "v110", "latest"] },
  { judge: hdf5New, libvers: ["earliest", "v108", "v110", "v112", "v114", "v200", "latest"] },
])("taking turns with h5py on $judge.name", ({ judge, libvers }) => {
  const seeded = (names, first) =>
    names.flatMap((name, i) => seedsFrom(first + i).map((seed) => [name, seed]));

  test.each(seeded(libvers, 20))("on its file of libver %s (seed %i)", (libver, seed) =>
    alternate(judge, libver, seed),
  );

  test.each(seeded(["default", "latest"], 40))("on our file, with libver %s (seed %i)", (libver, seed) =>
    alternate(judge, libver, seed, hdf5Format.initialBytes()),
  );

  test.each(seeded(["small-nodes", "narrow", "ordered", "shared"], 50))(
    "on the style %s (seed %i)",
    (style, seed) => alternate(judge, "default", seed, fixture(style), style),
  );
});
