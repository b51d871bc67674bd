// Dates and durations, with h5py and NumPy as the judges.
import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { attempt, expectRefusal, makeFile, output, saved, workspace } from "../commands/support.ts";
import { hdf5New, judges, runPython } from "../support/tools.ts";

const UNITS = ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"];
const DTYPES = [...UNITS.map((unit) => `<M8[${unit}]`), ">M8[s]", "<m8[us]"];
const COUNTS = [0n, 1n, -1n, 1234n, -777n, -(2n ** 63n)];

const PRELUDE = `
import sys, json, os, h5py, numpy as np
os.chdir(sys.argv[1])
DTYPES = ${JSON.stringify(DTYPES)}
def times(dtype):
    return np.array([${COUNTS.join()}], dtype[0] + "i8").view(h5py.opaque_dtype(np.dtype(dtype)))
ROW = np.dtype([("at", h5py.opaque_dtype(np.dtype("M8[ns]"))), ("pair", h5py.opaque_dtype(np.dtype("M8[us]")), 2), ("n", "i2")])
ROWS = np.array([("2024-05-17T09:30:00.123456789", ["1969-12-31T23:59:59.999999", "NaT"], 7)], ROW)
`;
const python = (judge, at, code) => runPython(judge, PRELUDE + code, at());

test.each(judges)("h5py of $name finds its own type in what Node writes", async (judge) => {
  const at = workspace();
  const moment = new Date("2024-05-17T09:30:00.250Z");
  await makeFile(at("ours.h5"), {
    ...Object.fromEntries(DTYPES.map((dtype) => [dtype, { dtype, data: COUNTS }])),
    rows: { data: [{ at: moment, n: 1 }], attrs: { begun: moment } },
  });
  const code = `
with h5py.File("ours.h5") as f:
    for dtype in DTYPES:
        assert f[dtype].id.get_type() == h5py.h5t.py_create(times(dtype).dtype, logical=True), dtype
        assert f[dtype].dtype.str == dtype and f[dtype][:].tobytes() == times(dtype).tobytes(), dtype
    print(f["rows"][0]["at"], f["rows"].attrs["begun"])`;
  expect(await python(judge, at, code)).toBe("2024-05-17T09:30:00.250 2024-05-17T09:30:00.250\n");
});

test("Node and the command read what h5py wrote, and append it again from CSV and .npy", async () => {
  const at = workspace();
  const write = `
with h5py.File("theirs.h5", "w") as f:
    for number, dtype in enumerate(DTYPES):
        f[f"t{number}"] = times(dtype)
    f["rows"] = ROWS
    f.attrs["begun"] = np.array(ROWS["at"][0], ROW["at"])
native = [times(dtype).astype(dtype[1:]) for dtype in DTYPES]
print(json.dumps([[str(value) if a.dtype.kind == "M" or np.isnat(value) else str(value.astype("i8")) for value in a] for a in native]))`;
  const texts = JSON.parse(await python(hdf5New, at, write));
  const file = await open(at("theirs.h5"));
  const names = [...DTYPES.map((_, number) => `t${number}`), "rows"];
  for (const [number, lines] of texts.entries()) {
    expect(await output("cat", at(`theirs.h5:/t${number}`))).toBe(`${lines.join("\n")}\n`);
    const { data } = await (await file.dataset(`t${number}`, DTYPES[number])).read();
    const inUtc = (text) => new Date(text.includes("T") ? `${text.replace(/T\d\d$/, "$&:00")}Z` : text);
    const isDates = /M8\[([YMWDhms]|ms)\]/.test(DTYPES[number]);
    expect(data).toEqual(isDates ? lines.map(inUtc) : BigInt64Array.from(COUNTS));
  }
  await file.close();
  expect(await output("cat", at("theirs.h5:/rows"))).toBe(
    '2024-05-17T09:30:00.123456789\t["1969-12-31T23:59:59.999999", "NaT"]\t7\n',
  );
  const listing = await output("ls", at("theirs.h5"));
  expect(listing).toMatch(/t6 +datetime64\[s\]/);
  expect(listing).toMatch(/begun.*"2024-05-17T09:30:00.123456789"/);

  for (const name of names) {
    const [from, to] = [at(`theirs.h5:/${name}`), at(`again.h5:/${name}`)];
    await output("append", to, saved(at(`${name}.npy`), (await attempt("cat", from, "--npy")).bytes));
    await output("append", to, saved(at(`${name}.csv`), await output("cat", from, "--csv")));
  }
  const judge = `
with h5py.File("theirs.h5") as theirs, h5py.File("again.h5") as again:
    for name, dataset in theirs.items():
        saved = np.load(name + ".npy")
        assert saved.dtype == dataset.dtype == again[name].dtype, name
        assert saved.tobytes() == dataset[:].tobytes() and again[name][:].tobytes() == 2 * saved.tobytes(), name
    print(len(again))`;
  expect(await python(hdf5New, at, judge)).toBe(`${names.length}\n`);
});

test("an array in another unit is appended only where nothing is rounded", async () => {
  const at = workspace();
  const growable = (dtype) => ({ dtype, shape: [0], maxShape: [null] });
  await makeFile(at("a.h5"), { at: growable("M8[s]"), for: growable("m8[s]"), n: growable("int64") });
  await python(
    hdf5New,
    at,
    `
np.save("days.npy", np.array(["2024-05-17", "NaT"], "M8[D]"))
np.save("fine.npy", np.array(["2024-05-17T09:30:00.5"], "M8[ms]"))
np.save("hours.npy", np.array([2], "m8[h]"))`,
  );
  await output("append", at("a.h5:/at"), at("days.npy"));
  await output("append", at("a.h5:/for"), at("hours.npy"));
  await expectRefusal(["append", at("a.h5:/at"), at("fine.npy")], "VALUE_OUT_OF_RANGE", /rounded/);
  for (const name of ["for", "n"])
    await expectRefusal(["append", at(`a.h5:/${name}`), at("days.npy")], "TYPE_MISMATCH", /M8\[D\]/);
  expect(await python(hdf5New, at, 'f = h5py.File("a.h5")\nprint(*f["at"][:], *f["for"][:])')).toBe(
    "2024-05-17T00:00:00 NaT 7200 seconds\n",
  );
});

test("a table's first row of dates is not taken for a header, and an empty cell is no time", async () => {
  const at = workspace();
  const growable = (dtype) => ({ dtype, shape: [0], maxShape: [null] });
  await makeFile(at("a.h5"), {
    days: growable("M8[D]"),
    log: growable({ fields: { at: "M8[s]", note: "S4" } }),
  });
  const append = (name, text) => output("append", at(`a.h5:/${name}`), saved(at("in.csv"), text));
  await append("days", "2024-05-17\nNaT\n");
  await append("days", "day\n2024-05-18\n");
  await append("log", "2024-05-17 09:30:00,up\n,down\n");
  await append("log", "note,at\nup,2024-05-18T02:00+02:00\n");
  await expect(append("days", "17/05/2024\n18/05/2024\n")).rejects.toThrow(/Line 1.*"2024-05-17"/);
  const code = 'f = h5py.File("a.h5")\nprint(*f["days"][:], *f["log"]["at"])';
  expect(await python(hdf5New, at, code)).toBe(
    "2024-05-17 NaT 2024-05-18 2024-05-17T09:30:00 NaT 2024-05-18T00:00:00\n",
  );
});
