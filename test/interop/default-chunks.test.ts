// Ordinary code with default chunks leaves files that libhdf5 reads and edits, and that are about as small as its own.
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { judges, runPython } from "../support/tools.ts";

const openUnsynced = (path, mode) => open(path, mode, { durability: "process" });
const PRELUDE = "import sys, h5py, numpy as np\n";

/** Values that gzip saves little of. The judge computes the same. */
const valueAt = (index) => (index * index * 7919) % 1_000_003;
const valuesAt = (count, first, step) =>
  Int32Array.from({ length: count }, (_, at) => valueAt(first + at * step));

/** Compares every dataset, stores the same values in a file of its own, and edits ours. */
const JUDGE = `${PRELUDE}
with h5py.File(sys.argv[1], "r") as ours, h5py.File(sys.argv[1] + ".own", "w") as own:
    for name, found in ours.items():
        values = (np.arange(found.size) ** 2 * 7919 % 1000003).astype("i4").reshape(found.shape)
        assert np.array_equal(found[...], values), name
        maxshape = found.maxshape if None in found.maxshape else None
        own.create_dataset(name, data=values, maxshape=maxshape, compression=found.compression)
with h5py.File(sys.argv[1], "r+") as ours:
    for found in ours.values():
        found[-1] = 7
        assert (found[-1] == 7).all()
`;

async function fillColumns(dataset, [rows, columns], first = 0, step = 1) {
  for (let column = first; column < columns; column += step)
    await dataset.write([null, column], valuesAt(rows, column, columns));
}

const CASES = {
  async planes(file) {
    const dataset = await file.createDataset("x", { dtype: "int32", shape: [128, 128, 24] });
    for (let plane = 0; plane < 24; plane++)
      await dataset.write([null, null, plane], valuesAt(128 * 128, plane, 24));
  },
  async "gzip rows"(file) {
    const dataset = await file.createDataset("x", { dtype: "int32", shape: [300, 500], compression: "gzip" });
    for (let row = 0; row < 300; row++) await dataset.write([row], valuesAt(500, row * 500, 1));
  },
  async columns(file) {
    await fillColumns(await file.createDataset("x", { dtype: "int32", shape: [9000, 20] }), [9000, 20]);
  },
  async "LZF columns"(file) {
    const options = { dtype: "int32", shape: [9000, 20], compression: "lzf" };
    await fillColumns(await file.createDataset("x", options), [9000, 20]);
  },
  async "columns over rows"(file) {
    const dataset = await file.createDataset("x", { dtype: "int32", shape: [9000, 20] });
    await dataset.write(null, 1);
    await fillColumns(dataset, [9000, 20]);
  },
  async "small growable datasets"(file) {
    for (let index = 0; index < 50; index++)
      await file.createDataset(`d${index}`, { data: valuesAt(3, 0, 1), maxShape: [null] });
  },
  async "four writers of shared gzip chunks"(file, path) {
    const shape = [1000, 32];
    await file.createDataset("x", { dtype: "int32", shape, chunks: [250, 16], compression: "gzip" });
    const fill = async (first) => {
      await using own = await openUnsynced(path, "r+");
      await fillColumns(await own.dataset("x"), shape, first, 4);
    };
    await Promise.all([0, 1, 2, 3].map(fill));
  },
};

test.each(Object.keys(CASES))("%s", async (name) => {
  const folder = scratchFolder();
  const path = join(folder, "ours.h5");
  const file = await openUnsynced(path, "x");
  await CASES[name](file, path);
  await file.close();
  const { bytes } = await checkedPath(path);
  for (const [index, judge] of judges.entries()) {
    const copy = join(folder, `${index}.h5`);
    writeFileSync(copy, bytes);
    await runPython(judge, JUDGE, copy);
    expect(bytes.length, judge.name).toBeLessThan(1.5 * statSync(`${copy}.own`).size);
    await checkedPath(copy);
  }
});

describe.each(judges)("$name", (judge) => {
  test.each([2, 500])("adds %i values to provisional chunks, and we go on", async (count) => {
    const path = join(scratchFolder(), "turns.h5");
    const first = await openUnsynced(path, "x");
    await first.createDataset("short", { data: valuesAt(3, 0, 1), maxShape: [null] });
    await first.createDataset("empty", { dtype: "int32", shape: [0], maxShape: [null] });
    await first.close();
    const add = `${PRELUDE}
with h5py.File(sys.argv[1], "r+") as file:
    for dataset in file.values():
        start = len(dataset)
        dataset.resize((int(sys.argv[2]),))
        dataset[start:] = np.arange(start, len(dataset)) ** 2 * 7919 % 1000003
`;
    await runPython(judge, add, path, String(3 + count));
    const second = await openUnsynced(path, "r+");
    for (const name of ["short", "empty"])
      await (await second.dataset(name)).append(valuesAt(600, 3 + count, 1));
    await second.close();
    await runPython(judge, add, path, "20000");
    await runPython(judge, JUDGE, path);
    await checkedPath(path);
  });
});
