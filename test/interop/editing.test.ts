import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { attempt, expectRefusal, output, workspace } from "../commands/support.ts";
import { runCli } from "../support/serve.ts";
import { hdf5Middle, hdf5New, hdf5Old, judges, runPython, runTool } from "../support/tools.ts";

const script = fileURLToPath(new URL("editing.py", import.meta.url));
const python = (name, at, judge = hdf5New) => runTool(judge.python, ["-B", script, name, at()]);

test("h5py finds what the command has set, moved and removed beside a live writer", async () => {
  const at = workspace();
  const make = `
import sys, h5py, numpy
with h5py.File(sys.argv[1], "w") as f:
    f["old/dark"], f["gain"] = [1, 2], 3
    f["gain"].attrs.update(scale=numpy.float32([1]), code=numpy.bytes_("ab"), version="1.9", gone=1)`;
  await runPython(hdf5New, make, at("a.h5"));
  const file = await open(at("a.h5"), "a", { durability: "process" });
  const rows = await file.createDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });
  const writer = { count: 0, stops: false };
  const writing = (async () => {
    while (!writer.stops)
      await rows.append(writer.count++).then(() => new Promise((go) => setTimeout(go, 5)));
  })();
  try {
    for (const args of [
      ["attr", at("a.h5:/rows"), "units", "µm"],
      ["mv", at("a.h5:/rows"), at("a.h5:/entry/")],
      ["rm", at("a.h5:/old")],
    ])
      expect(await runCli(args)).toMatchObject({ status: 0, stderr: "" });
    const refused = await runCli(["compact", at("a.h5")]);
    expect(refused).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/does not work beside writers/),
    });
    const values = {
      scale: "0.5",
      code: "longer",
      version: "1.10",
      id: "9007199254740993",
      grid: "[[1, -2.5]]",
    };
    for (const [name, value] of Object.entries({ ...values, on: "true", zip: "007", names: `["a", 'b c']` }))
      await output("attr", at("a.h5:/gain"), name, value);
    await output("attr", at("a.h5:/gain"), "gone", "--delete");
  } finally {
    writer.stops = true;
    await writing.finally(() => file.close());
  }
  const read = `
import sys, h5py, numpy
f = h5py.File(sys.argv[1])
print(list(f), f["entry/rows"].attrs["units"], f["entry/rows"][:].tolist() == list(range(int(sys.argv[2]))))
for name, value in f["gain"].attrs.items(): print(name, f["gain"].attrs.get_id(name).dtype, numpy.asarray(value).tolist())`;
  expect((await runPython(hdf5New, read, at("a.h5"), String(writer.count))).trim().split("\n")).toEqual([
    "['entry', 'gain'] µm True",
    "code |S6 b'longer'",
    "grid float64 [[1.0, -2.5]]",
    "id int64 9007199254740993",
    "names object ['a', 'b c']",
    "on bool True",
    "scale float32 [0.5]",
    "version object 1.10",
    "zip object 007",
  ]);
});

test("attr keeps the character set, the padding and the shape of text", async () => {
  const at = workspace();
  await python("make_texts", at);
  const values = { utf8: "µs", c: "longer", fortran: "x", names: '["y"]', units: "[1]" };
  for (const [name, value] of Object.entries(values)) await output("attr", at("texts.h5"), name, value);
  await python("judge_texts", at);
});

test("compact keeps all that h5py finds in a file, in each of its formats, and h5py can go on editing", async () => {
  const at = workspace();
  const names = (await python("make_wasteful", at, hdf5Old)).trim().split(" ");
  expect(await runCli(["compact", at(`${names[0]}.h5`)])).toMatchObject({ status: 0, stderr: "" });
  for (const name of names.slice(1)) expect(await output("compact", at(`${name}.h5`))).toMatch(/^Compacted/);
  for (const judge of judges) await python("judge_compacted", at, judge);
  for (const name of names) expect(await output("check", at(`${name}.edited`))).toMatch(/is sound/);
});

test("compact refuses a file that holds what it would drop, and the way out that it names works", async () => {
  const at = workspace();
  await python("make_unkeepable", at);
  const before = readdirSync(at());
  const reasons = {
    external: /\/e names other files/,
    dangling: /\/x holds references to an object that is deleted/,
    appended: /11 bytes after the end/,
    unknown: /\/x has a header message of the unknown type 144/,
  };
  for (const [name, reason] of Object.entries(reasons)) {
    const bytes = readFileSync(at(`${name}.h5`));
    await expectRefusal(["compact", at(`${name}.h5`)], "UNSUPPORTED", reason);
    expect(readFileSync(at(`${name}.h5`)).equals(bytes)).toBe(true);
  }
  expect(readdirSync(at())).toEqual(before);
  expect((await runCli(["cat", at("external.h5:/e")])).stderr).toMatch(/give --external-storage to/);
  expect(await output("cat", at("external.h5:/e"), "--external-storage")).toBe("1\n2\n");
  await output("cp", at("external.h5"), at("inside.h5"), "--external-storage");
  expect(await output("cat", at("inside.h5:/e"))).toBe("1\n2\n");
});

test("netCDF reads and extends a file after attr, a compressing cp, rm and compact", async () => {
  const at = workspace();
  const make = `
import sys, netCDF4, numpy
with netCDF4.Dataset(sys.argv[1], "w", format="NETCDF4_CLASSIC") as f:
    f.createDimension("time", None), f.createDimension("x", 5000)
    f.createVariable("junk", "f8", "x")[:] = numpy.random.default_rng(1).random(5000)
    f.createVariable("t", "f4", ("time", "x"))[:2] = 3
    f.title = "old"`;
  await runPython(hdf5Middle, make, at("a.nc"));
  await output("attr", at("a.nc:/t"), "units", "K");
  await output("attr", at("a.nc"), "title", "newer");
  await output("cp", at("a.nc"), at("b.nc"), "--compression", "gzip", "--chunks", "2,100");
  await expectRefusal(["rm", at("b.nc:/x")], "INVALID_ARGUMENT", /\/x is a dimension of .* Remove the var/);
  await expectRefusal(["mv", at("b.nc:/time"), at("b.nc:/g/")], "INVALID_ARGUMENT", /dimension of \/t,/);
  await output("cp", at("a.nc"), at("c.nc:/day"));
  await expectRefusal(["mv", at("c.nc:/day/t"), at("c.nc:/")], "INVALID_ARGUMENT", /or in one above/);
  await output("mv", at("c.nc:/day"), at("c.nc:/old/"));
  await output("mv", at("c.nc:/old/day/time"), at("c.nc:/"));
  const dimensions = `
import sys, netCDF4
print(netCDF4.Dataset(sys.argv[1])["old/day/t"].dimensions)`;
  expect(await runPython(hdf5Middle, dimensions, at("c.nc"))).toBe("('time', 'x')\n");
  await output("rm", at("c.nc:/old"));
  await output("rm", at("b.nc:/junk"));
  expect(await output("compact", at("b.nc"))).toMatch(/^Compacted/);
  const read = `
import sys, netCDF4
with netCDF4.Dataset(sys.argv[1], "a") as f:
    t = f["t"]
    t[2] = 1
    print(f.data_model, list(f.variables), t.dimensions, t.units, t.chunking(), t.filters()["zlib"], t[:].sum(), f.title)`;
  expect(await runPython(hdf5Middle, read, at("b.nc"))).toBe(
    "NETCDF4_CLASSIC ['t'] ('time', 'x') K [2, 100] True 35000.0 newer\n",
  );
});

test("cp gives datasets other chunks and filters, and the same values", async () => {
  const at = workspace();
  await python("make_sources", at);
  const gzip = ["cp", at("source.h5"), at("gzip.h5"), "--compression", "gzip", "--shuffle", "--chunks", "16"];
  expect(await runCli(gzip)).toMatchObject({ status: 0, stderr: "" });
  await output("cp", at("source.h5"), at("chunks.h5"), "--chunks", "64,4,3");
  await output("cp", at("source.h5"), at("none.h5"), "--compression", "none");
  const [GZIP, SHUFFLE, CHECKSUM, LZF] = [1, 2, 3, 32000];
  const [rows, columns] = [
    [16, 30, 20],
    [50, 4, 3],
  ];
  const found = JSON.parse(await python("judge_copies", at));
  expect(found.gzip).toEqual({
    plain: [rows, SHUFFLE, GZIP],
    checked: [rows, SHUFFLE, GZIP, CHECKSUM],
    rounded: [rows, SHUFFLE, GZIP],
    sparse: [[16], SHUFFLE, GZIP],
    growing: [[16, 2], SHUFFLE, GZIP],
    words: [[2]],
    scalar: [null],
    none: [null],
    empty: [null],
  });
  expect(found.chunks).toMatchObject({
    plain: [columns],
    checked: [columns, LZF, CHECKSUM],
    rounded: [columns],
    sparse: [[100]],
  });
  expect(found.none).toMatchObject({ plain: [null], checked: [[1, 30, 20], CHECKSUM] });
});

test("cat selects what NumPy selects, and refuses what it refuses", async () => {
  const at = workspace();
  for (const [text, shape, hex] of JSON.parse(await python("make_selections", at))) {
    const { error, bytes } = await attempt("cat", at("cube.h5:/x") + text, "--npy");
    if (shape === null) {
      expect(error?.code, text).toMatch(/OUT_OF_BOUNDS|SHAPE_MISMATCH|INVALID_ARGUMENT/);
      continue;
    }
    expect(error, text).toBeUndefined();
    const start = bytes.indexOf("\n", 10) + 1;
    expect(bytes.toString("latin1", 0, start), text).toContain(`'shape': ${shape}`);
    expect(bytes.toString("hex", start), text).toBe(hex);
  }
});
