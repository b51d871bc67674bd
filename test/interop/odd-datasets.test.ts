import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open, slice } from "../../client/api/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5New, runPython } from "../support/tools.ts";

test("what cannot be read fails for that dataset alone, and says why", async () => {
  const folder = scratchFolder();
  const code = `
import h5py, numpy as np, os, sys
os.chdir(sys.argv[1])
with h5py.File("odd.h5", "w", libver="latest") as f:
    values = np.arange(64, dtype="i4")
    f["plain"] = values
    f.create_dataset("szip", data=values, compression="szip", chunks=(48,), maxshape=(None,))
    layout = h5py.VirtualLayout((64,), "i4")
    layout[:] = h5py.VirtualSource(f["plain"])
    f.create_virtual_dataset("virtual", layout)
    f.create_dataset("external", data=values, external=[("a.bin", 8, 100), ("b.bin", 0, h5py.h5f.UNLIMITED)])
    f["empty"] = h5py.Empty("f4")`;
  await runPython(hdf5New, code, folder);
  const path = join(folder, "odd.h5");
  const values = Array.from({ length: 64 }, (_, i) => i);
  const original = readFileSync(path);
  {
    await using file = await open(path, "r+");
    for (const name of ["szip", "virtual", "external"]) {
      const dataset = await file.dataset(name);
      expect(await dataset.shape()).toEqual([64]);
      const refusal = { code: "UNSUPPORTED", message: expect.stringContaining(name) };
      await expect(dataset.read()).rejects.toMatchObject(refusal);
      await expect(dataset.write([0], 1)).rejects.toMatchObject(refusal);
      await expect(dataset.append([1])).rejects.toMatchObject(refusal);
      await expect(dataset.resize([50], { shrink: true })).rejects.toMatchObject(refusal);
    }
    const empty = await file.dataset("empty");
    expect([empty.nullSpace, await empty.read()]).toEqual([true, { data: new Float32Array(), shape: [0] }]);
    await expect(empty.append([1])).rejects.toMatchObject({ code: "OUT_OF_BOUNDS" });
  }
  expect(readFileSync(path).equals(original)).toBe(true);
  {
    await using file = await open(path, "r+", { externalStorage: true });
    await file.copy(await file.dataset("szip"), "szip copied");
    const external = await file.dataset("external");
    expect(Array.from((await external.read([slice(20, 40, 2)])).data)).toEqual(
      values.slice(20, 40).filter((i) => i % 2 === 0),
    );
    await file.copy(external, "external copied");
    for (const name of ["external", "virtual", "empty"]) await file.delete(name);
  }
  const list =
    "import h5py, json, sys; print(json.dumps({k: d[:].tolist() for k, d in h5py.File(sys.argv[1]).items()}))";
  const judged = JSON.parse(await runPython(hdf5New, list, path));
  expect(judged).toEqual({ plain: values, szip: values, "szip copied": values, "external copied": values });
});
