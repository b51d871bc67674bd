// Copies of netCDF-4, judged by netCDF-C. h5netcdf goes by attached scales alone, and would hide wrong ids.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { attempt, expectRefusal, makeFile, output, workspace } from "../commands/support.ts";
import { runCli } from "../support/serve.ts";
import { hdf5Middle, runPython, runTool } from "../support/tools.ts";

/** Runs functions of netcdf.py, each given with its arguments, and gives their results. */
async function netcdf(...calls) {
  const script = fileURLToPath(new URL("netcdf.py", import.meta.url));
  return JSON.parse(await runTool(hdf5Middle.python, [script, JSON.stringify(calls)]));
}

/** A folder with jan.nc and feb.nc, and what netCDF reads in them. */
async function months(...more) {
  const at = workspace();
  const made = [["month", "jan.nc", 31], ["month", "feb.nc", 28], ...more];
  const results = await netcdf(
    ...made.map(([make, name, ...rest]) => [make, at(name), ...rest]),
    ...made.map(([, name]) => ["read", at(name)]),
  );
  return [at, ...results.slice(made.length)];
}

const added = { dimensions: ["added"], shape: [4], type: "int32", values: ["1", "2", "3", "4"] };

/** What netCDF reads, once `check` and ncdump have passed the file and netCDF has added a variable to it. */
async function judged(path) {
  expect(await output("check", path)).toMatch(/^\S+ is sound/);
  await runTool(join(hdf5Middle.bin, "ncdump"), [path]);
  const [before, , after] = await netcdf(["read", path], ["extend", path], ["read", path]);
  expect(after).toEqual({ ...before, added });
  return before;
}

test("merge keeps each source's dimensions, whatever else it merges and with several processes", async () => {
  const [at, jan, feb, old, scales] = await months(["old", "old.nc"], ["scales", "scales.h5"]);
  const [plain] = await netcdf(["read", await makeFile(at("plain.h5"), { scalar: { data: 1 } })]);
  const sources = ["plain.h5", "scales.h5", "old.nc", "jan.nc", "feb.nc"].map((name) => at(name));
  await output("merge", at("all.nc"), ...sources);
  expect(await runCli(["merge", "-j", "3", at("jobs.nc"), ...sources])).toMatchObject({
    status: 0,
    stderr: "",
  });
  for (const name of ["all.nc", "jobs.nc"])
    expect(await judged(at(name))).toEqual({ plain, scales, old, jan, feb });
  expect(await netcdf(["attributes", at("all.nc")])).toEqual([[]]);
  const code = `import sys, xarray
print(xarray.open_dataset(sys.argv[1], group="jan", engine="netcdf4")["t"].shape)`;
  expect(await runPython(hdf5Middle, code, at("all.nc"))).toBe("(31,)\n");

  // netCDF has given an id of its own since, which our count does not include.
  await output("cp", at("feb.nc"), at("all.nc:/again"));
  expect(await netcdf(["read", at("all.nc")])).toEqual([{ plain, scales, old, jan, feb, added, again: feb }]);
});

test("cp of variables brings their dimensions and types, and shares those that are there", async () => {
  const [at, jan] = await months();
  await output("cp", at("jan.nc:/v"), at("one.nc:/v"));
  const { v, t, time, station, log, weather } = jan;
  expect(await judged(at("one.nc"))).toEqual({ v, time, station });

  for (const name of ["t", "v", "log", "weather"]) await output("cp", at(`jan.nc:/${name}`), at("all.nc:/"));
  await output("cp", at("jan.nc:/log"), at("all.nc:/log2"));
  await output("cp", at("jan.nc:/inner"), at("all.nc:/deep/inner"));
  const deep = { inner: jan.inner };
  expect(await judged(at("all.nc"))).toEqual({ v, t, time, station, log, log2: log, weather, deep });
});

test("a dimension of the same name and another meaning is refused, and a new group gets its own", async () => {
  const [at, jan, feb] = await months(["month", "later.nc", 31, "days since 2021-01-01"]);
  await output("cp", at("jan.nc"), at("all.nc"));
  await expectRefusal(["cp", at("feb.nc:/t"), at("all.nc:/t2")], "EXISTS", /\/time.*length.*new group/);
  await expectRefusal(["cp", at("feb.nc:/log"), at("all.nc:/log2")], "EXISTS", /\/record.*length/);
  await expectRefusal(["cp", at("later.nc:/t"), at("all.nc:/t2")], "EXISTS", /\/time.*attributes/);
  await expectRefusal(["cp", at("feb.nc:/t"), at("all.nc:/inner/t")], "EXISTS", /\/time.*length/);
  await output("cp", at("feb.nc:/t"), at("all.nc:/feb/t"));
  expect(await judged(at("all.nc"))).toEqual({ ...jan, feb: { t: feb.t, time: feb.time } });
});

test("copies within a netCDF file, and a new scale in it, leave every variable its dimensions", async () => {
  const [at, jan] = await months();
  await using file = await open(at("jan.nc"), "a");
  await file.copy("t", "t2");
  await file.transaction(async (tx) => {
    await tx.copy("inner", "inner2");
    await tx.copy("inner/p", "other/p");
  });
  const [x, y] = [
    await file.createDataset("x", { data: [1, 2] }),
    await file.createDataset("y", { data: [3, 4] }),
  ];
  await y.attachScale(0, x);
  await file.close();
  const along = (values) => ({ dimensions: ["x"], shape: [2], type: "float64", values });
  const scaled = { x: along(["1.0", "2.0"]), y: along(["3.0", "4.0"]) };
  expect(await judged(at("jan.nc"))).toEqual({
    ...jan,
    t2: jan.t,
    inner2: jan.inner,
    other: jan.inner,
    ...scaled,
  });
});

test("files of older netCDF and of the classic model are copied whole, and take other files in", async () => {
  const [at, jan, , old, classic] = await months(
    ["old", "old.nc"],
    ["month", "classic.nc", 29, "s", "NETCDF4_CLASSIC"],
  );
  for (const [name, content] of Object.entries({ old, classic })) {
    await output("cp", at(`${name}.nc`), at(`${name}2.nc`));
    expect(await judged(at(`${name}2.nc`))).toEqual(content);
    await output("cp", at("jan.nc"), at(`${name}.nc:/jan`));
    expect(await judged(at(`${name}.nc`))).toEqual({ ...content, jan });
  }
});

test("variables that name their dimensions by id alone keep them", async () => {
  const [at, jan, , ids] = await months(["unattached", "ids.nc"]);
  expect(await output("check", at("ids.nc"))).toMatch(/is sound/);
  await output("merge", at("all.nc"), at("jan.nc"), at("ids.nc"));
  await output("cp", at("ids.nc:/v"), at("all.nc:/one/v"));
  const { v, time, station } = ids;
  expect(await judged(at("all.nc"))).toEqual({ jan, ids, one: { v, time, station } });
});

test("ids stay apart in a file that was emptied and filled again, and in an empty one of libhdf5's", async () => {
  const [at, jan, feb] = await months(["stock_empty", "all.nc"]);
  await using first = await open(at("jan.nc"));
  await using second = await open(at("feb.nc"));
  await using file = await open(at("all.nc"), "a");
  await file.copy(await first.dataset("t"), "gone/t");
  await file.delete("gone");
  await file.copy(first, "/");
  await file.copy(second, "feb");
  await file.close();
  expect(await judged(at("all.nc"))).toEqual({ ...jan, feb });
});

test("a copy keeps a dimension that is deleted from its source meanwhile", async () => {
  const [at, jan] = await months();
  await using source = await open(at("jan.nc"), "a");
  await using file = await open(at("all.nc"), "w");
  const { binding } = file;
  const update = binding.update.bind(binding);
  // Only the commit that shows the copy runs on the destination's own handle.
  binding.update = async (...rest) => {
    await source.delete("time");
    return update(...rest);
  };
  await file.copy(await source.dataset("t"), "t");
  expect(await source.has("time")).toBe(false);
  await file.close();
  expect(await judged(at("all.nc"))).toMatchObject({ t: jan.t, time: jan.time });
});

test("a new file tracks creation order once it gets netCDF content, or with trackOrder, and others do not", async () => {
  const [at, jan] = await months();
  const fill = async (name, mode, options, source) => {
    await using file = await open(at(name), mode, options);
    await file.createGroup("days/sorted");
    if (mode === "w") await file.createDataset("b", { data: 1 });
    if (source) await file.copy(source, "days/jan");
    await file.createGroup("a");
    return await file.keys();
  };
  await using source = await open(at("jan.nc"));
  expect(await fill("content.nc", "w", {}, source)).toEqual(["b", "days", "a"]);
  expect(await fill("appended.nc", "a", {}, source)).toEqual(["days", "a"]);
  expect(await fill("option.nc", "a", { trackOrder: true })).toEqual(["days", "a"]);
  for (const name of ["content.nc", "appended.nc"]) expect((await judged(at(name))).days.jan).toEqual(jan);
  await judged(at("option.nc"));

  expect(await fill("plain.h5", "w")).toEqual(["a", "b", "days"]);
  await using plain = await open(at("plain.h5"), "a", { trackOrder: true });
  await plain.copy(source, "c");
  expect(await plain.keys()).toEqual(["a", "b", "c", "days"]);
  await plain.close();
  expect(await output("check", at("plain.h5"))).toMatch(/note: \/: it does not track creation order/);
});

test("check finds ids that clash or name nothing, and cp mends those that clash", async () => {
  const [at, jan, feb] = await months();
  await netcdf(["stock_copy", at("bad.nc"), at("jan.nc"), at("feb.nc")]);
  const clash = await attempt("check", at("bad.nc"));
  expect(clash.text).toMatch(/fault: \/1\/time: its netCDF dimension id, 0, is that of \/0\/time too/);
  expect(clash.error.code).toBe("CORRUPT");
  await output("cp", at("bad.nc"), at("good.nc"));
  expect(await judged(at("good.nc"))).toEqual({
    0: { t: jan.t, time: jan.time },
    1: { t: feb.t, time: feb.time },
  });

  await using file = await open(at("jan.nc"), "a");
  await (await file.dataset("t")).attrs.set("_Netcdf4Coordinates", Int32Array.of(2));
  await file.delete("record");
  await file.close();
  const { text } = await attempt("check", at("jan.nc"));
  expect(text).toMatch(/fault: \/t: .* has the id 0, but it names the id 2/);
  expect(text).toMatch(/fault: \/log: .* is missing/);
});
