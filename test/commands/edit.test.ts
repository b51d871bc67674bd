import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { forShell, SHELL_ADVICE } from "../../cli/advice.ts";
import { open } from "../../client/index.ts";
import { cliPath, runCli } from "../support/serve.ts";
import { attempt, expectRefusal, makeFile, npy, output, saved, workspace } from "./support.ts";

const growable = (data, ...row) => ({ data, dtype: "int32", maxShape: [null, ...row] });

describe("attr", () => {
  test("prints each value in the form that sets it", async () => {
    const at = workspace();
    await makeFile(at("a.h5"), {});
    for (const [index, [text, dtype, printed = text]] of [
      ["two\nlines", "string"],
      ["", "string"],
      ["1,5", "string"],
      ["-5", "int64"],
      ["18446744073709551615", "uint64"],
      ["+.5e1", "float64", "5"],
      ["False", "bool", "false"],
      ["[[1, NaN], [-Infinity, -0]]", "float64 [2, 2]"],
      ['["a, b", "\\"]"]', "string [2]"],
    ].entries()) {
      expect(await output("attr", at("a.h5"), `a${index}`, text)).toContain(`, as ${dtype}\n`);
      expect(await output("attr", at("a.h5"), `a${index}`)).toBe(`${printed}\n`);
    }
    expect(await output("attr", at("a.h5"))).toMatch(/^a0 = "two\\nlines"\na1 = ""\n/);
  });

  test("refuses what is unclear or does not fit, and changes nothing", async () => {
    const at = workspace();
    await makeFile(at("a.h5"), { x: { data: 1, attrs: { n: new Uint8Array([1]) } } });
    const x = at("a.h5:/x");
    for (const [args, code, message] of [
      [["n", "256"], "VALUE_OUT_OF_RANGE", /dtype uint8; --dtype/],
      [["n", "2.5"], "VALUE_OUT_OF_RANGE", /--dtype/],
      [["n", ""], "TYPE_MISMATCH", /not a number/],
      [["m", "[1 2]"], "INVALID_ARGUMENT", /--dtype string/],
      [["m", '[1, "a"]'], "TYPE_MISMATCH", /only numbers/],
      [["m", "[[1], [2, 3]]"], "SHAPE_MISMATCH", /ragged/],
      [["m", "1e999"], "TYPE_MISMATCH", /too large/],
      [["m", "123456789012345678901"], "VALUE_OUT_OF_RANGE", /uint64.*--dtype/],
      [["m"], "NOT_FOUND", /no attribute "m"/],
      [["n", "1", "--delete"], "INVALID_ARGUMENT", /no value/],
    ])
      await expectRefusal(["attr", x, args].flat(), code, message);
    expect(await output("attr", x)).toBe("n = [1]\n");
    await output("attr", x, "at", "2026-01-02T03:04:05", "--dtype", "datetime64[s]");
    expect(await output("attr", x, "at")).toBe("2026-01-02T03:04:05\n");
    await output("attr", x, "n", "[m]", "--dtype", "string");
    expect(await output("attr", x, "n")).toBe("[m]\n");
    await output("attr", x, "count", "1");
    expect((await runCli(["attr", x, "count", "1e18"])).stderr).toMatch(/must be written in full/);
    expect(forShell("256n does not fit uint8")).toBe("256 does not fit uint8");
  });
});

test("rm and mv take no empty name, replace nothing, and create no file", async () => {
  const at = workspace();
  await makeFile(at("a.h5"), { "g/x": { data: 1 }, y: { data: 2 } });
  const a = at("a.h5");
  for (const path of ["", "/", "/.", "/g/", "//y", "/g/."]) {
    await expectRefusal(["rm", `${a}:${path}`], "INVALID_ARGUMENT", /empty/);
    await expectRefusal(["mv", `${a}:${path}`, `${a}:/z`], "INVALID_ARGUMENT", /empty/);
  }
  await expectRefusal(["rm", a], "NOT_FOUND", /name an object in it/);
  await expectRefusal(["mv", `${a}:/y`, `${a}:/g`], "EXISTS", /\/g exists/);
  await expectRefusal(["mv", `${a}:/g`, `${a}:/g/h/`], "INVALID_ARGUMENT", /inside it/);
  await expectRefusal(
    ["mv", `${a}:/y`, at("b.h5:/y")],
    "INVALID_ARGUMENT",
    /"h5coord cp" and then "h5coord rm"/,
  );
  await expectRefusal(["rm", at("b.h5:/y")], "NOT_FOUND", /b\.h5/);
  await expectRefusal(["attr", at("b.h5"), "a", "1"], "NOT_FOUND", /b\.h5/);
  expect(readdirSync(at())).toEqual(["a.h5"]);
  expect(await output("ls", a)).toBe(
    "/\n/g/\n/g/x  float64  scalar  stored 8 B\n/y  float64  scalar  stored 8 B\n",
  );
  expect(await output("ls", a, "--depth", "1")).toBe("/\n/g/\n/y  float64  scalar  stored 8 B\n");
  expect(await output("ls", `${a}:/g`, "--depth", "0")).toBe("/g/\n");
});

test("a reader that loses a dataset to mv is not told that it is gone for good", async () => {
  const at = workspace();
  await using file = await open(await makeFile(at("a.h5"), { x: { data: 1 } }), "r");
  const x = await file.dataset("x");
  await output("mv", at("a.h5:/x"), at("a.h5:/y"));
  await expect(x.read()).rejects.toThrow(/or moved within it/);
});

test("append takes chunks, also so small that one commit cannot hold them, and says when it keeps others", async () => {
  const at = workspace();
  const rows = saved(
    at("rows.npy"),
    npy(
      "'<i2'",
      "(2500, 2)",
      Int16Array.from({ length: 5000 }, (_, i) => i),
    ),
  );
  const table = saved(
    at("rows.csv"),
    await output("append", at("a.h5:/x"), rows, "--chunks", "1,1").then(() => output("cat", at("a.h5:/x"))),
  );
  await output("append", at("a.h5:/y"), table, "--chunks", "1x1");
  expect(await output("cat", at("a.h5:/y"))).toBe(readFileSync(table, "utf8"));
  await output("append", at("a.h5:/z"), rows, "--chunks", "100", "--compression", "none");
  expect(JSON.parse(await output("ls", at("a.h5"), "--json")).slice(1)).toMatchObject([
    { chunks: [1, 1], storedBytes: 10_000 },
    { chunks: [1, 1], storedBytes: 40_000 },
    { chunks: [100, 2], compression: null },
  ]);
  await expectRefusal(["append", at("a.h5:/w"), rows, "--chunks", "1,2,3"], "INVALID_ARGUMENT", /2 lengths/);
  const { stderr } = await runCli(["append", at("a.h5:/z"), rows, "--compression", "gzip"]);
  expect(stderr).toMatch(/stays with the chunks \[100, 2\] and no compression/);
});

describe("cat", () => {
  test("selects fields, names columns by their indices, and finds names with brackets", async () => {
    const at = workspace();
    const data = [
      { n: 1, s: "a" },
      { n: 2, s: "b]" },
    ];
    await makeFile(at("a.h5"), {
      t: { data },
      "m[0]": growable(
        [
          [1, 2, 3],
          [4, 5, 6],
        ],
        3,
      ),
      m: { data: [9] },
    });
    expect(await output("cat", at('a.h5:/t["s"][::-1]'), "--csv")).toBe("s\nb]\na\n");
    expect(await output("cat", at("a.h5:/t[1:, ['s', 'n']]"))).toBe("b]\t2\n");
    expect((await attempt("cat", at("a.h5:/t['n']"), "--npy")).bytes.subarray(-16)).toEqual(
      Buffer.from(Float64Array.of(1, 2).buffer),
    );
    expect(await output("cat", at("a.h5:/m[0]"), "--rows=1:")).toBe("4\t5\t6\n");
    expect(await output("cat", at("a.h5:/m[0][:, [2, 0]]"), "--csv")).toBe("m[0][2],m[0][0]\n3,1\n6,4\n");
    expect(await output("cat", at("a.h5:/m[()]"))).toBe("9\n");
    for (const text of ["[]", "[1", "[n]", "[1.5]", "[::0]", "[0][0]", "[[0, True]]", "['none']"])
      await expectRefusal(["cat", at("a.h5:/t") + text], "INVALID_ARGUMENT", /selection|no field/);
    for (const text of ["[::-1]", "[0]", "[:-1]", "[[0]]"])
      await expectRefusal(["cat", at("a.h5:/t") + text, "--follow"], "INVALID_ARGUMENT", /forward/);
  });

  test("follows a writer that comes later, and ends at the selection's end", async () => {
    const at = workspace();
    await makeFile(at("a.h5"), {
      x: growable(
        [
          [0, 0],
          [1, 10],
        ],
        2,
      ),
    });
    const child = spawn(process.execPath, [cliPath, "cat", at("a.h5:/x[-1:6:2, ::-1]"), "--follow", "--csv"]);
    onTestFinished(() => void child.kill());
    const closed = once(child, "close");
    let text = "";
    child.stdout.on("data", (piece) => (text += piece));
    const printed = (ending) => vi.waitUntil(() => text.endsWith(ending), { timeout: 20_000 });
    await printed("10,1\n");
    await using file = await open(at("a.h5"), "a", { durability: "process" });
    const x = await file.dataset("x");
    await x.append([2, 20, 3, 30]);
    await printed("30,3\n");
    await x.append([4, 40, 5, 50, 6, 60, 7, 70]);
    expect(await closed).toEqual([0, null]);
    expect(text).toBe("x[1],x[0]\n10,1\n30,3\n50,5\n");
  });
});

test("each phrase that the command words anew is still in a message of the library", () => {
  const root = fileURLToPath(new URL("../../", import.meta.url));
  const source = ["shared", "client/api", "client/blocks", "client/services", "coordinator"]
    .flatMap((folder) =>
      readdirSync(root + folder, { recursive: true, encoding: "utf8" }).map(
        (name) => `${root}${folder}/${name}`,
      ),
    )
    .filter((path) => path.endsWith(".ts"))
    .map((path) => readFileSync(path, "utf8"))
    .join();
  expect(SHELL_ADVICE.filter(([phrase]) => !source.includes(phrase))).toEqual([]);
});
