import { mkdirSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { open, slice } from "../../client/api/index.ts";
import { SeededRandom } from "../../simulations/world/random.ts";
import { output, workspace } from "../commands/support.ts";
import { hdf5New, hdf5Old, judges, runPython, runTool } from "../support/tools.ts";
import { collectWarnings } from "../support/warnings.ts";

const CASES = fileURLToPath(new URL("../../client/python/tests/virtual_cases.py", import.meta.url));

async function makeCases(judge, libver = "latest") {
  const at = workspace();
  await runTool(judge.python, [CASES, "make", at("data"), libver]);
  return { at, path: at("data/virtual.h5"), expected: await judged(judge, at("data/virtual.h5")) };
}

/** Each dataset of a group as libhdf5 reads it: its shape, and its strings or its bytes in hexadecimal. */
async function judged(judge, path, group = "/") {
  return JSON.parse(await runTool(judge.python, [CASES, "read", path, group]));
}

async function valuesOf(dataset, selection?) {
  if (dataset.dtype === "string") return dataset.read(selection).then(({ shape, data }) => [shape, data]);
  const { shape, bytes } = await dataset.readElements(selection);
  return [shape, Buffer.from(bytes).toString("hex")];
}

function cut([shape, values], selection) {
  const size = shape.reduce((a, b) => a * b, 1);
  const width = values.length / size;
  let places = [0];
  const counts = selection.map(({ start, step }, axis) => {
    const indices = Array.from(
      { length: Math.ceil((shape[axis] - start) / step) },
      (_, i) => start + i * step,
    );
    places = places.flatMap((outer) => indices.map((index) => outer * shape[axis] + index));
    return indices.length;
  });
  const picked = places.map((place) => values.slice(place * width, (place + 1) * width));
  return [counts, Array.isArray(values) ? picked.flat() : picked.join("")];
}

test.each([
  { ...hdf5Old, libver: "earliest" },
  { ...hdf5New, libver: "earliest" },
  { ...hdf5New, libver: "latest" },
])("every kind of mapping that $name makes, as $libver, reads as it does there", async (judge) => {
  const { path, expected } = await makeCases(judge, judge.libver);
  const random = new SeededRandom(1);
  await using file = await open(path);
  expect(Object.keys(expected).length).toBeGreaterThan(80);
  for (const [name, values] of Object.entries<any>(expected)) {
    const dataset = await file.dataset(name);
    expect.soft([dataset.isVirtual, await dataset.shape()], name).toEqual([true, values[0]]);
    expect.soft(await valuesOf(dataset), name).toEqual(values);
    for (let round = 0; round < 3 && values[1].length > 0; round++) {
      const selection = values[0].map((length) => slice(random.int(0, length - 1), null, random.int(1, 4)));
      expect.soft(await valuesOf(dataset, selection), name).toEqual(cut(values, selection));
    }
  }
  expect(await output("check", path)).not.toMatch(/note/i);
});

describe.each(judges)("$name", (judge) => {
  test("reads the same from a copy, wherever that lands, and from a materialized one without the sources", async () => {
    const warnings = collectWarnings();
    const { at, path, expected } = await makeCases(judge);
    mkdirSync(at("far"));
    await output("cp", path, `${at("far/copy.h5")}:/50% of it`);
    await output("merge", at("merged.h5"), path);
    await output("cp", `${path}:/same file`, `${at("far/one.h5")}:/`);
    await output("cp", `${path}:/through a link`, `${at("far/one.h5")}:/`);
    expect(warnings()).toBe("");
    await output("cp", "--materialize", path, at("far/real.h5"));
    expect(warnings()).toMatch(/nothing, of \/missing dataset, is missing/);
    expect(await judged(judge, at("far/copy.h5"), "50% of it")).toEqual(expected);
    expect(await judged(judge, at("merged.h5"), "virtual")).toEqual(expected);
    expect(await judged(judge, at("far/one.h5"))).toEqual({
      "same file": expected["same file"],
      "through a link": expected["through a link"],
    });
    rmSync(at("data"), { recursive: true });
    expect(await judged(judge, at("far/real.h5"))).toEqual(expected);
    expect((await judged(judge, at("far/real.h5"), "own")).link).toEqual(expected.whole);
    expect((await judged(judge, at("far/copy.h5"), "50% of it"))["same file"]).toEqual(expected["same file"]);
    expect(await output("ls", at("far/real.h5"))).not.toMatch(/virtual \(|->/);
    for (const name of ["far/copy.h5", "far/real.h5"]) await output("check", at(name));
  });

  test("reads what is created from the mappings that it made, and deletes it", async () => {
    const { at, path, expected } = await makeCases(judge);
    {
      await using file = await open(path, "r+", { durability: "process" });
      for (const name of Object.keys(expected)) {
        const old = await file.dataset(name);
        const { dtype, maxShape } = old;
        const [shape, fillValue, sources] = [
          await old.shape(),
          await old.fillValue(),
          await old.virtualSources(),
        ];
        await file.createVirtualDataset(`new/${name}`, {
          dtype,
          shape,
          maxShape,
          fillValue: dtype === "string" ? undefined : fillValue,
          sources,
        });
      }
    }
    expect(await judged(judge, path, "new")).toEqual(expected);
    await runPython(judge, "import h5py, sys\nwith h5py.File(sys.argv[1], 'r+') as f: del f['new']", path);
    await output("check", at("data/virtual.h5"));
    expect(await judged(judge, path)).toEqual(expected);
  });

  test("finds in a copy the objects that only references lead to", async () => {
    const warnings = collectWarnings();
    const at = workspace();
    // h5py cannot raise a link count, so a group that links to itself is cut loose with its members.
    const make = `
import h5py, numpy as np, sys
with h5py.File(sys.argv[1], "w") as f:
    f["type"] = np.dtype([("a", "i4")])
    loose = f.create_group("loose")
    loose["self"], loose["leaf"] = loose, np.arange(5)
    loose.create_dataset("typed", data=np.array([(3,)], f["type"].dtype), dtype=f["type"])
    loose["inner"] = np.array([loose["leaf"].ref, loose["typed"].ref], h5py.ref_dtype)
    loose["group/x"] = 4
    f["top/refs"] = np.array([loose["inner"].ref, loose["group"].ref], h5py.ref_dtype)
    f["top"].attrs["region"] = loose["leaf"].regionref[1:3]
    del f["loose"]`;
    const read = `
import h5py, json, sys
f = h5py.File(sys.argv[1], "r+")
top = f[sys.argv[2]]
inner, group = (f[ref] for ref in top["refs"])
region = top.attrs["region"]
print(json.dumps([[f[ref][:].tolist() for ref in inner], int(group["x"][()]), f[region][region].tolist(), inner.name]))`;
    await runPython(judge, make, at("source.h5"));
    await output("cp", at("source.h5"), at("whole.h5"));
    await output("cp", `${at("source.h5")}:/top`, `${at("part.h5")}:/moved`);
    expect(warnings()).toBe("");
    for (const [name, top] of [
      ["source.h5", "top"],
      ["whole.h5", "top"],
      ["part.h5", "moved"],
    ]) {
      expect(JSON.parse(await runPython(judge, read, at(name), top))).toEqual([
        [[0, 1, 2, 3, 4], [[3]]],
        4,
        [1, 2],
        null,
      ]);
      expect(await output("check", at(name))).not.toMatch(/link count/);
    }
  });
});

test("a committed datatype whose uses are not counted, as in JLD2, is a note", async () => {
  const path = workspace()("types.h5");
  const make = `
import h5py, numpy as np, sys
with h5py.File(sys.argv[1], "w") as f:
    f["type"] = np.dtype("i4")
    f.create_dataset("x", data=[1], dtype=f["type"])
    address = h5py.h5o.get_info(f["type"].id).addr
with open(sys.argv[1], "r+b") as f:
    f.seek(address + 4)
    f.write(b"\\1")`;
  await runPython(hdf5Old, make, path);
  expect(await output("check", path)).toMatch(/link count is 1, but 1 lead to it and 1 use it/);
});

test("a reference to a deleted object whose space another has taken becomes null in a copy", async () => {
  const warnings = collectWarnings();
  const at = workspace();
  const make = `
import h5py, numpy as np, sys
with h5py.File(sys.argv[1], "w") as f:
    later = f.create_dataset("later", (4000,), "i4")
    f["gone"], f["last"] = np.zeros(4000, "i4"), np.zeros(4000, "i4")
    f.attrs["gone"], place = f["gone"].ref, f["gone"].id.get_offset()
    f.flush()
    del f["gone"]
    later[:] = 7
    assert later.id.get_offset() == place
with h5py.File(sys.argv[1]) as f:
    assert f[f.attrs["gone"]][0] == 7`;
  await runPython(hdf5New, make, at("source.h5"));
  await output("check", at("source.h5"));
  await output("cp", at("source.h5"), at("copy.h5"));
  expect(warnings()).toMatch(/they are null/);
  await using copy = await open(at("copy.h5"));
  expect(await copy.attrs.get("gone")).toBeNull();
});
