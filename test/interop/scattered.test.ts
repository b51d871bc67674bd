// Region references, and writes by lists and fields, judged by libhdf5.
import { join } from "node:path";
import { expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { judges, runPython, runTool } from "../support/tools.ts";

const MAKE = `import h5py, json, sys, numpy as np
with h5py.File(sys.argv[1], "w") as f:
    d = f.create_dataset("d", data=np.arange(48.0).reshape(6, 8), chunks=(4, 3), compression="gzip")
    keys = [..., np.s_[1:5:2, ::3], np.s_[2], np.s_[:, [0, 1, 5]], d[:] % 7 == 0, np.s_[0:0], h5py.MultiBlockSlice(0, 3, 2, 2)]
    refs = [d.regionref[key] for key in keys]
    space = d.id.get_space()
    space.select_hyperslab((0, 4), (2, 3))
    space.select_hyperslab((1, 0), (3, 2), op=h5py.h5s.SELECT_OR)
    refs.append(h5py.h5r.create(d.id, b".", h5py.h5r.DATASET_REGION, space))
    f.create_dataset("theirs", data=refs, dtype=h5py.regionref_dtype)
    f["records"] = np.array([(n, f"row {n}") for n in range(4)], [("n", ">i2"), ("text", h5py.string_dtype())])
    print(json.dumps([[d[ref].shape, d[ref].ravel().tolist()] for ref in refs]))`;

const READ = `import h5py, json, sys
with h5py.File(sys.argv[1], "a") as f:
    regions = [[f[ref][ref].shape, f[ref][ref].ravel().tolist()] for ref in f["ours"]]
    print(json.dumps([regions, [[int(n), text.decode()] for n, text in f["records"]]]))
    f["records"][1] = (1, "libhdf5 frees the string that was here")`;

test.each(judges)("$name and h5coord select the same by each other's regions", async (judge) => {
  const path = join(scratchFolder(), "regions.h5");
  const theirs = JSON.parse(await runPython(judge, MAKE, path));
  const file = await open(path, "a", { durability: "process" });
  const dataset = await file.dataset("d");
  const readAll = (selections) =>
    Promise.all(
      selections.map((each) => dataset.read(each).then(({ shape, data }) => [shape, Array.from(data)])),
    );
  const stored = (await (await file.dataset("theirs")).read()).data;
  expect(await readAll(stored)).toEqual(theirs);

  await dataset.write(stored.at(-1), -1);
  const mask = Array.from({ length: 48 }, (_, at) => at % 5 === 0);
  const points = [
    [5, 1],
    [0, 7],
    [3, 3],
  ];
  const selections = [
    null,
    [slice(1, 4), slice(2, 8, 2)],
    [
      [0, 1, 4],
      [2, 6],
    ],
    [[1, 5], slice(0, 8, 3)],
    { mask },
    { points },
  ];
  const refs = await Promise.all(selections.map((selection) => dataset.regionRef(selection)));
  await file.createDataset("ours", { data: refs });
  const expected = await readAll(selections);
  expect(expected[0][1].filter((value) => value === -1)).toHaveLength(12);
  expect(await readAll(refs)).toEqual(expected);
  const records = await file.dataset("records");
  await records.write([[3, 1]], ["three", "one"], { fields: "text" });
  await records.write([slice(0, 2)], 9, { fields: "n" });
  await file.close();

  const rows = [
    [9, "row 0"],
    [9, "one"],
    [2, "row 2"],
    [3, "three"],
  ];
  expect(JSON.parse(await runPython(judge, READ, path))).toEqual([expected, rows]);
  await runTool(judge.h5dump, [path]);
  await checkedPath(path);
});
