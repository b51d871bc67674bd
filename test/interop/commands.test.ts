import { readdirSync } from "node:fs";
import { join, parse } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { attempt, makeFile, output, saved, workspace } from "../commands/support.ts";
import { cliPath, runCli } from "../support/serve.ts";
import { hdf5New, judges, runPython, runTool, sampleFolder } from "../support/tools.ts";

const script = (name) => fileURLToPath(new URL(name, import.meta.url));
const corpus = sampleFolder("corpus");

async function printNpy(location, to) {
  const { error, bytes } = await attempt("cat", location, "--npy");
  expect(error).toBeUndefined();
  return saved(to, bytes);
}

test("NumPy's arrays, in both orders of bytes and of axes, reach h5py and come back", async () => {
  const at = workspace();
  const names = await runTool(hdf5New.python, [script("npy.py"), "write", at()]);
  for (const name of names.trim().split("\n")) {
    await output("append", at(`all.h5:/${name}`), at(`${name}.npy`));
    await printNpy(at(`all.h5:/${name}`), at(`${name}.out.npy`));
  }
  expect(await runTool(hdf5New.python, [script("npy.py"), "judge", at()])).toBe(names);
});

test("cat --npy gives what h5py reads, also for types whose bytes NumPy lacks", async () => {
  const at = workspace();
  const file = script("../api/fixtures/default.h5");
  const names = ["13 bits", "20-bit float", "space padded", "bits", "enum", "scalar", "text"];
  for (const name of names) await printNpy(`${file}:/types/${name}`, at(`${name}.npy`));
  const code = `
import sys, h5py, numpy
for name in sys.argv[3:]:
    dataset = h5py.File(sys.argv[1])["types"][name]
    expected = (dataset.asstr() if dataset.dtype.hasobject else dataset)[()]
    print(numpy.load(f"{sys.argv[2]}/{name}.npy").tolist() == numpy.asarray(expected).tolist())`;
  expect(await runPython(hdf5New, code, file, at(), ...names)).toBe("True\n".repeat(names.length));
});

if (corpus) {
  test("merge --jobs 4 of real files equals its sources", async () => {
    const at = workspace();
    const sources = ["scanpy-10x", "keras", "nexpy", "snirf"].flatMap((folder) =>
      readdirSync(join(corpus, folder))
        .filter((name) => name !== "LICENSE")
        .map((name) => join(corpus, folder, name)),
    );
    expect(await runCli(["merge", at("all.h5"), ...sources, "--jobs", "4"])).toMatchObject({
      status: 0,
      stderr: "",
    });
    expect(readdirSync(at())).toEqual(["all.h5"]);
    const pairs = sources.flatMap((source) => [source, at(`all.h5:/${parse(source).name}`)]);
    for (const judge of judges) await runTool(judge.python, [script("compare.py"), ...pairs]);
    expect(await output("check", at("all.h5"))).toMatch(/is sound/);
  });
}

test("long work shows a progress bar on a terminal", async () => {
  const at = workspace();
  await makeFile(at("a.h5"), { x: { data: new Uint8Array(8e6) } });
  const onTerminal = (...args) =>
    runPython(
      hdf5New,
      "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))",
      process.execPath,
      cliPath,
      ...args,
    );
  for (const args of [
    ["merge", at("all.h5"), at("a.h5")],
    ["cp", at("a.h5"), at("all.h5:/b")],
    ["append", at("all.h5:/c"), await printNpy(at("a.h5:/x"), at("x.npy"))],
    ["stripe", at("a.h5")],
  ]) {
    expect(await onTerminal(...args)).toMatch(/\] +\d+% +\d\.\d of 8\.0 MB/);
  }
});

test.each(judges)(
  "$name edits the backup of a live file, with its user block or from stripes",
  async (judge) => {
    const at = workspace();
    const make = `
import sys, h5py
h5py.File(sys.argv[1], "w", userblock_size=512).close()
open(sys.argv[1], "r+b").write(b"MATLAB")`;
    await runPython(judge, make, at("block.h5"));
    for (const [name, stripes] of Object.entries({ block: undefined, striped: { count: 2, size: 700 } })) {
      await using file = await open(at(`${name}.h5`), "a", { durability: "process", stripes });
      await file.createDataset("x", { data: [1, 2] });
      await output("backup", file.filename, at(`${name}.copy`));
    }
    const edit = `
import sys, h5py
for path in sys.argv[1:]:
    with h5py.File(path, "r+") as f: f["y"] = f["x"][:] + 1
    print(h5py.File(path, "r")["y"][:].tolist(), open(path, "rb").read(6) == b"MATLAB")`;
    expect(await runPython(judge, edit, at("block.copy"), at("striped.copy"))).toBe(
      "[2.0, 3.0] True\n[2.0, 3.0] False\n",
    );
  },
);
