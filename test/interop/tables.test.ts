import { expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { output, saved, workspace } from "../commands/support.ts";
import { hdf5Middle, judges, runPython } from "../support/tools.ts";

const CLEAN = "site,temp,n\nZürich,21.5,1013\nOslo,-3.25,\nBern,1234.5,7\n";
const semicolons = CLEAN.replaceAll(",", ";");
const utf16 = Buffer.from(`\ufeff${CLEAN.replaceAll(",", "\t").replaceAll("\n", "\r\n")}`, "utf16le");
const SPELLINGS = {
  clean: CLEAN,
  windows: `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`,
  "old mac": CLEAN.replaceAll("\n", "\r").trim(),
  "utf-16le": utf16,
  "utf-16be": Buffer.from(utf16).swap16(),
  semicolons,
  bars: CLEAN.replaceAll(",", " | "),
  aligned: CLEAN.replace(",\n", ",nan\n").replaceAll(",", "   "),
  "decimal commas": semicolons.replaceAll(".", ","),
  "quoted decimal commas": CLEAN.replace(/(-?\d+)\.(\d+)/g, '"$1,$2"'),
  "sep line": `sep=;\n${semicolons}`,
  title: `Weather, by site\n\n${CLEAN}`,
  "padded title": `Weather,,\nRows,3,\n,,\n${CLEAN},,\n,,\n`,
  comments: `# one "\n${CLEAN.replace("Oslo", "# two\n\n  \nOslo")}`,
  quoted: CLEAN.replace(/[^,\n]+/g, '"$&"'),
  "spaced quotes": CLEAN.replace(/[^,\n]+/g, ' "$&" '),
  "trailing separators": CLEAN.replaceAll("\n", ",\n"),
  "other numbers": CLEAN.replace("21.5", "+2.15E+01").replace("-3", "−3").replace(",\n", ",#N/A\n"),
  joined: CLEAN.replace("Bern", "\ufeffsite,temp,n\nBern"),
};

test("h5py finds the same table, however it was saved", async () => {
  const at = workspace();
  const file = await open(at("a.h5"), "w", { durability: "process" });
  for (const [name, text] of Object.entries(SPELLINGS))
    await output("append", at(`a.h5:/${name}`), saved(at("in"), text));
  await file.close();
  const code = `
import json, sys, h5py
print(json.dumps({
    name: [table.dtype.names, h5py.check_string_dtype(table.dtype[0]).encoding, table.dtype[1].name,
           [[site.decode(), temp, repr(n)] for site, temp, n in table[:].tolist()]]
    for name, table in h5py.File(sys.argv[1]).items()}))`;
  const rows = [
    ["Zürich", 21.5, "1013.0"],
    ["Oslo", -3.25, "nan"],
    ["Bern", 1234.5, "7.0"],
  ];
  const table = [["site", "temp", "n"], "utf-8", "float64", rows];
  const expected = Object.fromEntries(Object.keys(SPELLINGS).map((name) => [name, table]));
  for (const judge of judges) expect(JSON.parse(await runPython(judge, code, at("a.h5")))).toEqual(expected);
});

test("a table of pandas comes back to it through cat --csv, with no formula in it", async () => {
  const at = workspace();
  const frame = `
import sys, h5py, pandas
frame = pandas.DataFrame({"z": [0.1, None], "id": [2**62 + 1, -1], "ok": [True, False], "note": ['a,"b"\\nc', "=1+1"]})`;
  await runPython(hdf5Middle, `${frame}\nframe.to_csv(sys.argv[1], index=False)`, at("in.csv"));
  await output("append", at("a.h5:/t"), at("in.csv"));
  const csv = saved(at("out.csv"), await output("cat", at("a.h5:/t"), "--csv"));
  const judge = `${frame}
stored = pandas.DataFrame(h5py.File(sys.argv[1])["t"][:])
stored["note"] = [text.decode() for text in stored["note"]]
pandas.testing.assert_frame_equal(stored, frame)
printed = pandas.read_csv(sys.argv[2])
print(list(printed), printed["note"].tolist(), printed.values[:, :3].tolist())`;
  expect(await runPython(hdf5Middle, judge, at("a.h5"), csv)).toBe(
    `['z', 'id', 'ok', 'note'] ['a,"b"\\nc', "'=1+1"] [[0.1, 4611686018427387905, True], [nan, -1, False]]\n`,
  );
});
