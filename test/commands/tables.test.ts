import { readdirSync } from "node:fs";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { linesOf } from "../../cli/file-commands/table/lines.ts";
import { RecordReader } from "../../cli/file-commands/table/records.ts";
import { open } from "../../client/index.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { expectRefusal, makeFile, output, saved, workspace } from "./support.ts";

const growable = (dtype, ...row) => ({ dtype, shape: [0, ...row], maxShape: [null, ...row] });

/** Holds the file open, so that each command need not finish it. */
async function bench() {
  const at = workspace();
  const file = await open(at("a.h5"), "w", { durability: "process" });
  return {
    at,
    file,
    args: (name, text, ...options) => ["append", at(`a.h5:/${name}`), saved(at("in"), text), ...options],
    read: async (name) => Array.from((await (await file.dataset(name)).read()).data),
    [Symbol.asyncDispose]: () => file.close(),
  };
}

test("a text that leaves doubt is refused with its cause, and creates nothing", async () => {
  await using b = await bench();
  const invalid = "INVALID_ARGUMENT";
  for (const [text, code, message] of [
    ["a;b\n1,234;2\n", invalid, /Line 2 .*"1,234".*--decimal-comma/],
    ["a;b\n1,5;2.5\n", invalid, /Line 2 .*"1,5".* one decimal mark/],
    ["a;b\n1.234,5;2\n", invalid, /Line 2 .*"1.234,5".* thousands/],
    ['a,b\n"1,234.5",2\n', invalid, /Line 2 .* thousands/],
    ["Report,,\n1,2,3\n", invalid, /Line 1 .*--skip/],
    ["a,b\n(3.5),2\n", invalid, /Line 2 .* sign first/],
    ["a,b\n1,2\n3,about 4\n5,6\n", invalid, /Line 3 .*"about 4".*--text "b"/],
    ["t,v\ns,mV\n1,2\n", invalid, /Line 2 .* units/],
    ["name,v\nAnn,1\nBob,2\nTotal,3\n", invalid, /Line 4 .* totals/],
    ["sample,400,410\nA,1,2\n", invalid, /Line 1 .*--header/],
    ["a,a\n1,2\n", invalid, /two columns "a"/],
    ["a,b\n", invalid, /no rows/],
    ["colour,n\nred,1\n#ff0000,2\n", invalid, /Line 3 .* starts with #/],
    ['a,b\n1,x\n2,"y\n3,z\n', invalid, /Line 3 .* not closed/],
    ['a,b\n1,"5" disk"\n', invalid, /Line 2 .* closing quote/],
    [Buffer.from("a,b\n1,Zürich\n", "latin1"), invalid, /Line 2 .*--encoding/],
    ["a,b,c\n1,2,3\n4,5", "SHAPE_MISMATCH", /Line 3 .* 2 values, and the header in line 1 has 3/],
    ["temp\n1,5\n2,5\n", "SHAPE_MISMATCH", /Line 2 .*--decimal-comma/],
    ["id,v\n9007199254740993,1\n,2\n", "VALUE_OUT_OF_RANGE", /Line 2 .* would round/],
  ]) {
    await expectRefusal(b.args("x", text), code, message);
  }
  expect(await b.file.has("x")).toBe(false);
});

test("options settle the doubt", async () => {
  await using b = await bench();
  const cases = [
    ["a;b\n1,234;2\n", ["--decimal-comma"], [{ a: 1.234, b: 2 }]],
    ["temp\n1,5\n", ["--decimal-comma"], [{ temp: 1.5 }]],
    ["id,n\n1.10,1\n", ["--text", "id"], [{ id: "1.10", n: 1 }]],
    ["sample,400\nA,1\n", ["--header"], [{ sample: "A", 400: 1 }]],
    ["A,1\n", ["--no-header"], [{ f0: "A", f1: 1 }]],
    ["1,2,3\na:b\n1:2\n", ["--skip", "1", "--separator", ":"], [{ a: 1, b: 2 }]],
    [Buffer.from("a,b\n1,\x80 \xfc\n", "latin1"), ["--encoding", "windows-1252"], [{ a: 1, b: "€ ü" }]],
  ];
  for (const [i, [text, options, rows]] of cases.entries()) {
    await output(...b.args(`t${i}`, text, ...(options as string[])));
    expect(await b.read(`t${i}`)).toEqual(rows);
  }
});

test("each column of a new table gets the type of its cells", async () => {
  await using b = await bench();
  const cases = [
    [",ns,ok,v\n0,1700000000000000001,True,NA\n", [{ f0: 0, ns: 1700000000000000001n, ok: true, v: NaN }]],
    ["2024-01-15T10:30 21.5\n", [{ f0: "2024-01-15T10:30", f1: 21.5 }]],
    ["name\nAnn Lee\nBob Ray\n", [{ name: "Ann Lee" }, { name: "Bob Ray" }]],
    [
      "a,b\nNA,x\nDE,1\nFR,y\n",
      [
        { a: "NA", b: "x" },
        { a: "DE", b: "1" },
        { a: "FR", b: "y" },
      ],
    ],
    ["1,\n3,4\n", [1, NaN, 3, 4]],
    ["1,5;2\n", [1.5, 2]],
    ["1.5D+03 -.25d-01\n", [1500, -0.025]],
    ["id,n,x\n007,0,01.5\n", [{ id: "007", n: 0, x: 1.5 }]],
    ["2024 01 05\n", [2024, 1, 5]],
    ["2024-01-15T10:30\n2024-01-16T10:30\n", ["2024-01-15T10:30", "2024-01-16T10:30"]],
    ["ok,9:30\nbad,9:31\n", ["ok", "9:30", "bad", "9:31"]],
    ["from,9:30\nto,9:31\n\na,b\n1,2\n", [{ a: 1, b: 2 }]],
    ["site,2024-01-15\nnorth,3\n", [{ site: "north", "2024-01-15": 3 }]],
    [",0,1\n0,5,6\n", [{ f0: 0, 0: 5, 1: 6 }]],
    [Buffer.from("# \xb0C\n9007199254740993 0.5\n", "latin1"), [9007199254740992, 0.5]],
  ];
  for (const [i, [text, rows]] of cases.entries()) {
    await output(...b.args(`t${i}`, text));
    expect(await b.read(`t${i}`)).toEqual(rows);
  }
});

test("an existing table takes columns by name, and is left as it was by a fault on any line", async () => {
  await using b = await bench();
  await b.file.createDataset("x", growable({ fields: { n: "uint8", id: "S3", t: "float32" } }));
  await b.file.createDataset("words", growable("string"));
  await output(...b.args("x", "T;ID;n\n0,5;007;12,0\n"));
  await output(...b.args("x", "1,b,\n"));
  await output(...b.args("x", "# run 5\n# t id n\n# s - -\n2 c 3\n"));
  const many = `n,id,t\n${"1,a,2\n".repeat(40_000)}`;
  for (const [text, code, message] of [
    ["n,id\n1,a\n", "TYPE_MISMATCH", /no column for "t"/],
    ["n,id,t,u\n1,a,2,3\n", "TYPE_MISMATCH", /no field for "u"/],
    ["n,id,t\n1.5,a,2\n", "VALUE_OUT_OF_RANGE", /Line 2 .*"1.5".*"n".* whole/],
    ["n,id,t\n,a,2\n", "VALUE_OUT_OF_RANGE", /Line 2 .* no NaN/],
    ["n,id,t\n1,a,2\n1,long,2\n", "VALUE_OUT_OF_RANGE", /Line 3 .* room for 3/],
    [`${many}256,a,2\n`, "VALUE_OUT_OF_RANGE", /Line 40002 .*256/],
  ]) {
    await expectRefusal(b.args("x", text), code, message);
  }
  expect(await b.read("x")).toEqual([
    { n: 12, id: "007", t: 0.5 },
    { n: 1, id: "b", t: NaN },
    { n: 3, id: "c", t: 2 },
  ]);
  await b.file.createDataset("numbers", growable("float64"));
  await expectRefusal(b.args("numbers", "timeout\n"), "INVALID_ARGUMENT", /no rows/);
  await expectRefusal(b.args("words", "hello\nworld\n"), "INVALID_ARGUMENT", /--no-header/);
});

test("records are the same wherever the bytes of a stream are cut", async () => {
  const text = '\ufeffa,"b\r\n\r\n# ü"\r\n\r\n1,2\r3,4';
  for (const bytes of [Buffer.from(text), Buffer.from(text, "utf16le")]) {
    for (let cut = 2; cut < bytes.length; cut++) {
      const reader = new RecordReader(",");
      const records = [];
      for await (const lines of linesOf([bytes.subarray(0, cut), bytes.subarray(cut)], "in"))
        records.push(...reader.read(lines).map(({ line, cells }) => [line, ...cells]));
      expect(records).toEqual([
        [1, "a", "b\r\n\r\n# ü"],
        [5, "1", "2"],
        [6, "3", "4"],
      ]);
    }
  }
});

test("cat --csv, appended again, gives the same table whatever its text is", async () => {
  await using b = await bench();
  const bits = [...Array.from(`'"=+-@,;|# \t\r\n1.aé`), "NA", "true", "sep=", "Total", "j"];
  const text = fc.array(fc.constantFrom(...bits), { maxLength: 4 }).map((parts) => parts.join(""));
  const names = fc.uniqueArray(text.filter(Boolean), { minLength: 1, maxLength: 3 });
  const tables = names.chain((all) =>
    fc.tuple(...all.map(() => fc.boolean())).chain((areText) => {
      const cells = all.map((name, i) => [name, areText[i] ? text : fc.double()]);
      return fc.array(fc.record(Object.fromEntries(cells), { noNullPrototype: true }), {
        minLength: 1,
        maxLength: 4,
      });
    }),
  );
  let count = 0;
  const property = fc.asyncProperty(tables, async (rows) => {
    const keys = Object.keys(rows[0]);
    // Nothing tells an empty column of text from one of numbers.
    fc.pre(keys.every((key) => rows.some((row) => row[key] !== "")));
    const fields = Object.fromEntries(
      keys.map((key) => [key, typeof rows[0][key] === "string" ? "string" : "float64"]),
    );
    const name = `t${count++}`;
    await b.file.createDataset(name, { dtype: { fields }, data: rows, maxShape: [null] });
    const csv = await output("cat", b.at(`a.h5:/${name}`), "--csv");
    await output(...b.args(`${name}-new`, csv));
    await output(...b.args(name, csv));
    expect([await b.read(`${name}-new`), await b.read(name)]).toEqual([rows, [...rows, ...rows]]);
  });
  await fc.assert(property, { seed: 1, numRuns: 40, endOnFailure: true });
});

test("cat --csv names the columns of arrays and of nested fields, which append takes back", async () => {
  await using b = await bench();
  const fields = {
    at: { array: "float32", shape: [2] },
    in: { fields: { z: "complex128", ok: "bool" } },
    state: { enum: { off: 0, on: 1 } },
    n: "uint64",
  };
  const row = { at: [0.1, -2], in: { z: [1, -2e-9], ok: true }, state: "on", n: 2n ** 64n - 1n };
  const cases: [string, object, string, string][] = [
    [
      "t",
      { dtype: { fields }, data: [row], maxShape: [null] },
      "at[0],at[1],in.z,in.ok,state,n",
      "0.1,-2,1-2e-9j,true,1,18446744073709551615\n",
    ],
    ["v", { data: [1, NaN], maxShape: [null] }, "v", "1\nNaN\n"],
    [
      "m",
      {
        dtype: "int8",
        data: [
          [
            [1, 2],
            [3, 4],
          ],
        ],
        maxShape: [null, 2, 2],
      },
      "m[0],m[1]",
      "1,2\n3,4\n",
    ],
    ["s", { data: ["=1+1", "", "a b"], maxShape: [null] }, "s", `'=1+1\n""\n"a b"\n`],
  ];
  for (const [name, options, header, lines] of cases) {
    await b.file.createDataset(name, options);
    const csv = await output("cat", b.at(`a.h5:/${name}`), "--csv");
    expect(csv).toBe(`${header}\n${lines}`);
    await output(...b.args(name, csv));
    expect(await output("cat", b.at(`a.h5:/${name}`), "--csv")).toBe(csv + lines);
  }
  await b.file.createDataset("ragged", growable({ vlen: "int8" }));
  await expectRefusal(["cat", b.at("a.h5:/ragged"), "--csv"], "TYPE_MISMATCH", /sequences/);
});

test("lines from a pipe are stored as they arrive, up to the first that does not fit", async () => {
  await using b = await bench();
  const { child, exited } = startNode([cliPath, "append", b.at("a.h5:/x")]);
  const rows = [];
  for (const [line, row] of [
    ["n,v,note\n1,21,a\n", { n: 1, v: 21, note: "a" }],
    ["2,21.5,7\r", { n: 2, v: 21.5, note: "7" }],
    ['\n3,,"b\nc"\n', { n: 3, v: NaN, note: "b\nc" }],
  ]) {
    child.stdin.write(line);
    rows.push(row);
    await vi.waitFor(async () => expect(await b.read("x")).toEqual(rows), { timeout: 60_000 });
  }
  // The pipe stays open.
  child.stdin.write("4,1,d\n9007199254740993,1,e\n6,1,f\n");
  const message = /Line 7 .* would round.*4 rows had been appended/;
  expect(await exited).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
  expect(await b.read("x")).toEqual([...rows, { n: 4, v: 1, note: "d" }]);
});

test("a file as standard input is checked whole, as a named one is", async () => {
  const at = workspace();
  await makeFile(at("a.h5"), { x: growable("uint8") });
  const prefix = ["sh", "-c", 'exec "$@" < "$0"', saved(at("in"), "1\n256\n")];
  const { status, stderr } = await runCli(["append", at("a.h5:/x")], { prefix });
  expect([status, stderr]).toEqual([1, expect.stringMatching(/Line 2 of standard input/)]);
  expect(await output("cat", at("a.h5:/x"))).toBe("");
  expect(readdirSync(at())).toEqual(["a.h5", "in"]);
});
