// Each filter in both directions, with libhdf5 and its plugins as the judge.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { FILTER } from "../../shared/hdf5/datasets/filters/codec.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5NewWithPlugins, hdf5Old, runTool } from "../support/tools.ts";

const script = fileURLToPath(new URL("filters.py", import.meta.url));
const openUnsynced = (path, mode) => open(path, mode, { durability: "process" });
const bytesOf = async (dataset) => Buffer.from((await dataset.readElements()).bytes);

/** The options that give a new dataset the filters of this one. */
function optionsOf(name, { filters }) {
  const options = {};
  for (const { id, parameters } of filters) {
    if (id === FILTER.shuffle) options.shuffle = true;
    else if (id === FILTER.fletcher32) options.fletcher32 = true;
    else if (id === FILTER.scaleoffset) options.scaleOffset = parameters[1];
    else Object.assign(options, { compression: id, compressionOptions: parameters });
  }
  return { ...options, fillValue: { "scaled-integers": 9, "scaled-floats": -1.5 }[name.split(" ")[0]] };
}

test.each([hdf5Old, hdf5NewWithPlugins])(
  "$name and h5coord read and rewrite each other's chunks",
  async (judge) => {
    const path = join(scratchFolder(), "filters.h5");
    await runTool(judge.python, [script, "make", path]);
    const file = await openUnsynced(path, "a");
    const names = await file.keys();
    expect(names.length).toBeGreaterThan(150);
    for (const name of names) {
      const group = await file.group(name);
      const [theirs, given, read] = await Promise.all(
        ["theirs", "given", "read"].map((member) => group.dataset(member)),
      );
      expect.soft((await bytesOf(theirs)).equals(await bytesOf(read)), name).toBe(true);
      const { dtype, chunks } = theirs;
      const shape = await theirs.shape();
      const ours = await group.createDataset("ours", { dtype, shape, chunks, ...optionsOf(name, theirs) });
      expect.soft(ours.filters, name).toEqual(theirs.filters);
      await ours.writeElements([], await bytesOf(given));
      await (
        await group.createDataset("read by us", { dtype, shape })
      ).writeElements([], await bytesOf(ours));
    }
    await file.close();
    await checkedPath(path);
    expect(JSON.parse(await runTool(judge.python, [script, "judge", path]))).toEqual([]);
  },
);

test("a lossy dataset that is written row by row is as close to its values as libhdf5's from its cache", async () => {
  const path = join(scratchFolder(), "rows.h5");
  const shape = [61, 20];
  // It falls, so that each row is less than all before it.
  const rows = Array.from({ length: shape[0] }, (_, row) =>
    Float32Array.from({ length: shape[1] }, (__, column) => 100 - 1.2345 * row + Math.sin(row * column)),
  );
  const zfp = (mode, value) => ({
    compression: "zfp",
    compressionOptions: [mode, 0, ...new Uint32Array(Float64Array.of(value).buffer)],
  });
  const cases = { scaled: { scaleOffset: 2 }, accuracy: zfp(3, 0.01), rate: zfp(1, 12) };
  const file = await openUnsynced(path, "w");
  await file.createDataset("given", { data: rows, dtype: "float32" });
  for (const [name, filters] of Object.entries(cases)) {
    const create = (side, form) =>
      file.createDataset(`lossy/${name}/${side}`, {
        dtype: "float32",
        chunks: [32, 20],
        ...form,
        ...filters,
      });
    await create("theirs", { shape });
    const written = await create("written", { shape });
    const appended = await create("appended", { shape: [0, 20], maxShape: [null, 20] });
    for (const [index, row] of rows.entries())
      await Promise.all([written.write([index], row), appended.append(row)]);
    for (const dataset of [written, appended])
      expect((await dataset.readChunk([0, 0])).bytes.length, name).toBeLessThan(0.6 * 32 * 20 * 4);
  }
  await file.close();
  const errors = JSON.parse(await runTool(hdf5NewWithPlugins.python, [script, "rewrite", path]));
  expect(Object.keys(errors)).toHaveLength(3);
  for (const [name, { theirs, written, appended }] of Object.entries(errors))
    expect(Math.max(written, appended), name).toBeLessThanOrEqual(1.02 * theirs);
});
