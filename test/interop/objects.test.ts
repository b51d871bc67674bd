// Committed datatypes, anonymous objects, times, fill times and scales, judged by libhdf5 and netCDF-C.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { fails } from "../api/support.ts";
import { attempt, output } from "../commands/support.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, judges, runPython, runTool } from "../support/tools.ts";

const QUICK = { durability: "process" };
const newPath = () => join(scratchFolder(), "objects.h5");

/** Runs code on the open file `f`, and gives what it has put in `result`. */
async function inH5py(judge, path, code) {
  const program = `import h5py, json, sys, numpy as np
f, result = h5py.File(sys.argv[1], "a"), None
info = lambda o: h5py.h5o.get_info(o.id)
${code}
f.close()
print(json.dumps(result))`;
  return JSON.parse(await runPython(judge, program, path));
}

describe.each(judges)("$name", (judge) => {
  test("each uses and deletes the other's committed datatypes", async () => {
    const path = newPath();
    await inH5py(judge, path, `f["theirs"] = np.dtype({"names": ["a"], "formats": [">i2"], "itemsize": 6})`);
    {
      await using file = await open(path, "a", QUICK);
      const ours = await file.createDatatype("ours", { fields: { a: "string" } }, { attrs: { n: 1 } });
      await file.createDataset("d", { dtype: ours, data: [{ a: "text" }] });
      const theirs = await file.datatype("theirs");
      await (await file.createDataset("e", { dtype: theirs, shape: [2] })).write([1], { a: 7 });
      await file.attrs.set("a", { a: 5 }, { dtype: theirs });
    }
    const code = `result = [info(f["ours"]).rc, info(f["theirs"]).rc, f["e"]["a"].tolist(), f["d"][0][0].decode(),
  f["d"].id.get_type().committed(), f.attrs.get_id("a").get_type().committed(), int(f.attrs["a"][0])]
f.create_dataset("more", (1,), f["ours"])
del f["d"], f["e"], f["ours"]`;
    expect(await inH5py(judge, path, code)).toEqual([2, 3, [0, 7], "text", true, true, 5]);
    await runTool(judge.h5dump, [path]);
    {
      await using file = await open(path, "a", QUICK);
      await file.delete("more");
      await file.attrs.delete("a");
    }
    expect(await inH5py(judge, path, `result = [list(f), info(f["theirs"]).rc]`)).toEqual([["theirs"], 1]);
    await checkedPath(path);
  });

  test("a committed datatype whose uses are not counted, as in JLD2, outlives every deletion", async () => {
    const path = newPath();
    const make = `f["types/t"] = np.dtype([("a", "i4")])
for name in "abcd": f.create_dataset(name, data=np.array([(7,)], f["types/t"].dtype), dtype=f["types/t"])
for name in "xy": f.attrs.create(name, f["a"][()], dtype=f["types/t"])
result = info(f["types/t"]).addr`;
    const address = await inH5py(judge, path, make);
    const bytes = readFileSync(path);
    // The header is of version 1, which has no checksum.
    expect([bytes[address], bytes[address + 4]]).toEqual([1, 7]);
    writeFileSync(path, bytes.fill(1, address + 4, address + 5));
    {
      await using file = await open(path, "a", QUICK);
      await file.createDataset("ours", { dtype: await file.datatype("types/t"), shape: [1] });
      for (const name of ["a", "b", "ours", "types"]) await file.delete(name);
      await file.attrs.delete("x");
      await file.attrs.set("y", 1);
      await file.delete("c");
    }
    {
      await using file = await open(path, "a", QUICK);
      for (let index = 0; index < 20; index++) await file.createDataset(`new/${index}`, { data: [index] });
    }
    expect(await inH5py(judge, path, `result = f["d"]["a"].tolist()`)).toEqual([7]);
    await output("check", path);
  });

  test("it sees linked anonymous objects, fill times and times", async () => {
    const path = newPath();
    await inH5py(judge, path, `f.create_dataset("old", data=[1], track_times=True)`);
    const start = Math.floor(Date.now() / 1000);
    {
      await using file = await open(path, "a", QUICK);
      await file.createDataset(null, { data: [9] });
      await file.link("d", { hard: await file.createDataset(null, { data: [1, 2], trackTimes: true }) });
      for (const fillTime of ["alloc", "never", "ifset"])
        await file.createDataset(fillTime, { shape: [4], chunks: [2], fillValue: 3, fillTime });
      const old = await file.dataset("old");
      old.binding.file.env = { ...old.binding.file.env, clock: { wall: () => 5_000_000 } };
      await file.transaction(async (tx) => (await tx.dataset("old")).attrs.set("a", 1));
      expect(await old.times()).toEqual({ created: null, changed: new Date(5_000_000) });
    }
    const code = `fills = [f[name].id.get_create_plist().get_fill_time() for name in ("alloc", "never", "ifset")]
changed = lambda name: h5py.h5g.get_objinfo(f.id, name).mtime
result = [list(f), info(f["d"]).rc, f["d"][:].tolist(), fills, changed(b"old"), changed(b"alloc"), changed(b"d")]
f["d"].attrs["a"], f["never"][1] = 1, 2`;
    const seen = await inH5py(judge, path, code);
    expect(seen.pop() - start).toSatisfy((late) => late >= 0 && late < 600);
    expect(seen).toEqual([["alloc", "d", "ifset", "never", "old"], 1, [1, 2], [0, 1, 2], 5000, 0]);
    await checkedPath(path);
  });

  test("each lists, attaches and detaches the other's scales", async () => {
    const path = newPath();
    const listing = `result = [[axis.label, *[name + scale.name for name, scale in axis.items()]] for axis in f["d"].dims]`;
    const setUp = `f["d"], f["x"], f["y"], f["z"] = np.zeros((2, 3)), [1, 2], [1, 2, 3], [4, 5, 6]
f["x"].make_scale("ex"); f["d"].dims[0].attach_scale(f["x"]); f["d"].dims[1].attach_scale(f["y"]); f["d"].dims[0].label = "first"`;
    await inH5py(judge, path, setUp);
    const edit = async (change) => {
      await using file = await open(path, "a", QUICK);
      const [d, x, y, z] = await Promise.all(["d", "x", "y", "z"].map((name) => file.dataset(name)));
      const axes = await d.dimensions();
      await change({ d, x, y, z });
      return axes.map(({ label, scales }) => [label, ...scales.map((s) => s.name + s.dataset.path)]);
    };
    const first = await edit(async ({ d, y, z }) => {
      await z.makeScale("zé");
      await d.attachScale(1, z);
      await d.detachScale(1, y);
      await d.setLabel(1, "zweite Größe");
    });
    expect(first).toEqual([
      ["first", "ex/x"],
      ["", "/y"],
    ]);
    const code = `${listing}\nf["d"].dims[1].detach_scale(f["z"]); f["d"].dims[1].label = "second"`;
    expect(await inH5py(judge, path, code)).toEqual([
      ["first", "ex/x"],
      ["zweite Größe", "zé/z"],
    ]);
    expect(await edit(({ d, x }) => d.detachScale(0, x))).toEqual([["first", "ex/x"], ["second"]]);
    const names = `result = [list(f[name].attrs) for name in "dx"]`;
    expect(await inH5py(judge, path, names)).toEqual([["DIMENSION_LABELS"], ["CLASS", "NAME"]]);
    await checkedPath(path);
  });
});

test.each([true, false])("netCDF follows a variable's scales (ids stored: %s)", async (hasIds) => {
  const path = newPath();
  const inNetcdf = async (mode, code = "") => {
    const program = `import json, sys, netCDF4
with netCDF4.Dataset(sys.argv[1], "${mode}") as nc:
    ${code}
    print(json.dumps({name: [*v.dimensions, v[:].size] for name, v in nc.variables.items()}))`;
    return JSON.parse(await runPython(hdf5Middle, program, path));
  };
  const setUp = `[nc.createDimension(*d) for d in dict(a=2, b=3, c=3, e=5).items()]; nc.createVariable("v", "i4", ("a", "b"))[:] = 1`;
  await inNetcdf("w", setUp);
  if (!hasIds) await inH5py(hdf5Middle, path, `del f["v"].attrs["_Netcdf4Coordinates"]`);
  {
    await using file = await open(path, "a", QUICK);
    const [v, b] = [await file.dataset("v"), await file.dataset("b")];
    await v.detachScale(1, b);
    await b.makeScale("");
    await fails(b.makeScale("other"), "INVALID_ARGUMENT", "variable");
    await fails(v.attachScale(1, await file.dataset("e")), "SHAPE_MISMATCH");
    await fails(v.attachScale(1, await file.createDataset("g/x", { data: [1, 2, 3] })), "INVALID_ARGUMENT");
    await fails(v.attachScale(1, await file.createDataset(null, { shape: [3] })), "INVALID_ARGUMENT", "Link");
    for (const shape of [[], [2, 2]])
      await fails((await file.createDataset(null, { shape })).makeScale(), "INVALID_ARGUMENT", "netCDF");
    await file.delete("g");
  }
  expect(await inNetcdf("r")).toEqual({ v: ["a", "b", 6] });
  {
    await using file = await open(path, "a", QUICK);
    const [v, time] = [await file.dataset("v"), await file.createDataset("time", { data: [1, 2] })];
    await time.makeScale("time");
    await v.attachScale(1, await file.dataset("c"));
    await v.attachScale(0, time);
    await v.detachScale(0, await file.dataset("a"));
    await v.setLabel(0, "when");
    await (await file.createDataset("other", { shape: [2, 3] })).attachScale(1, await file.dataset("b"));
  }
  expect(await output("check", path)).toMatch(/is sound/);
  const added = `nc.createDimension("n", 4); nc.createVariable("w", "i4", ("n", "time"))`;
  await inNetcdf("a", added);
  expect(await inNetcdf("r")).toMatchObject({ v: ["time", "c", 6], time: ["time", 2], w: ["n", "time", 8] });
  await runTool(join(hdf5Middle.bin, "ncdump"), [path]);

  {
    await using file = await open(path, "a", QUICK);
    await (await file.createDataset("half", { shape: [2, 3] })).attachScale(0, await file.dataset("time"));
  }
  await expect(inNetcdf("r")).rejects.toThrow();
  expect(JSON.stringify(await attempt("check", path))).toContain("netCDF needs one on axis 1 too");
});
