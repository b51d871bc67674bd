// What libhdf5 takes for granted in datasets that it made: shared fill values, and early allocation.
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, judges, runPython } from "../support/tools.ts";

const h5py = async (judge, path, mode, code, libver = "earliest") =>
  JSON.parse(
    (await runPython(
      judge,
      `import h5py, json, sys, numpy as np\nshow = lambda value: print(json.dumps(value))\n` +
        `with h5py.File(sys.argv[1], "${mode}", libver="${libver}") as f:${code.replace(/^\n? */gm, "\n    ")}`,
      path,
    )) || "null",
  );

async function edit(path, change) {
  const file = await open(path, "r+", { durability: "process" });
  await change(file).finally(() => file.close());
  await checkedPath(path);
}

const EARLY = `
  early = lambda: (plist := h5py.h5p.create(h5py.h5p.DATASET_CREATE), plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY))[0]`;

describe.each(judges)("h5py on $name", (judge) => {
  test.each(["a", "b"])("reads one of a dataset and its copy after %s is deleted", async (deleted) => {
    const path = `${scratchFolder()}/copied.h5`;
    await h5py(
      judge,
      path,
      "w",
      `
      a = f.create_dataset("a", (4,), h5py.string_dtype(), chunks=(2,), fillvalue="none")
      a[0] = "first"
      a.attrs["note"] = "kept"
      a.attrs["part"] = a.regionref[1:3]
      f.copy("a", "b")`,
    );
    await edit(path, (file) => file.delete(deleted));
    const read = `
      (left,) = f.values()
      left[3] = "last"
      show([left.asstr()[:].tolist(), left.attrs["note"]])`;
    expect(await h5py(judge, path, "r+", read)).toEqual([["first", "none", "none", "last"], "kept"]);
    await checkedPath(path);
  });

  test.each(["earliest", "latest"])(
    "finds every chunk of an early dataset that has grown (%s)",
    async (libver) => {
      const path = `${scratchFolder()}/early.h5`;
      await h5py(
        judge,
        path,
        "w",
        `${EARLY}
      make = lambda name, shape, dtype, **more: f.create_dataset(name, shape, dtype, chunks=(2, 3), dcpl=early(), **{"maxshape": (None, None), **more})
      make("plain", (3, 4), "i4", fillvalue=7)
      make("empty", (0, 0), "i4")
      make("bounded", (3, 4), "i4", maxshape=(20, 20))
      make("gzip", (3, 4), "i4", fillvalue=7, compression="gzip")
      make("narrower", (3, 12), "i4", fillvalue=7)
      make("text", (3, 4), h5py.string_dtype(), fillvalue="none")
      f.create_dataset("lazy", (3, 4), "i4", chunks=(2, 3), maxshape=(None, None))`,
        libver,
      );
      await edit(path, async (file) => {
        await file.copy("plain", "copied");
        for (const name of await file.keys())
          await (await file.dataset(name)).resize([7, 8], { shrink: true });
        await (await file.dataset("plain")).append(new Int32Array(24).fill(7));
      });
      const read = `
      f["text"][6, 7] = "none"
      show({name: [d.id.get_num_chunks(), sorted({str(value) for value in d[:].flat})] for name, d in f.items()})`;
      expect(await h5py(judge, path, "r+", read)).toEqual({
        plain: [15, ["7"]],
        copied: [12, ["7"]],
        empty: [12, ["0"]],
        bounded: [12, ["0"]],
        gzip: [12, ["7"]],
        narrower: [12, ["7"]],
        text: [12, ["b'none'"]],
        lazy: [0, ["0"]],
      });
      await checkedPath(path);
    },
  );
});

test("an early dataset refuses to grow by more chunks than a commit holds, and stays as it was", async () => {
  const path = `${scratchFolder()}/early.h5`;
  await h5py(
    hdf5Middle,
    path,
    "w",
    `${EARLY}
    f.create_dataset("d", (1,), "u1", chunks=(1,), maxshape=(None,), dcpl=early())`,
  );
  await edit(path, async (file) => {
    const dataset = await file.dataset("d");
    await expect(dataset.resize([2 ** 40])).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
    expect(await dataset.shape()).toEqual([1]);
  });
});

test("netCDF reads a copy of a string variable whose original is deleted", async () => {
  const path = `${scratchFolder()}/names.nc`;
  const netcdf = (mode, code) =>
    runPython(
      hdf5Middle,
      `import netCDF4, sys\nwith netCDF4.Dataset(sys.argv[1], "${mode}") as f: ${code}`,
      path,
    );
  await netcdf("w", `f.createVariable("a", str)[0] = "kept"`);
  await h5py(hdf5Middle, path, "r+", `f.copy("a", "b")`);
  await edit(path, (file) => file.delete("a"));
  expect(await netcdf("r", `print(f["b"][0])`)).toBe("kept\n");
});
