import { readdirSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { arraysOfFile, readRows } from "../../cli/file-commands/npy/input.ts";
import { H5CoordError, MemoryStorage } from "../../client/index.ts";
import { readTree } from "../support/libhdf5.ts";
import { runCli } from "../support/serve.ts";
import { expectRefusal, makeFile, npy, output, saved, workspace } from "./support.ts";

const growable = (dtype, ...row) => ({ dtype, shape: [0, ...row], maxShape: [null, ...row] });
const stored = async (path, name = "x") => (await readTree(path)).members[name];

describe("NumPy arrays", () => {
  test("create the dataset, and go on in any byte order, in Fortran order and as a lone row", async () => {
    const at = workspace();
    const inputs = [
      npy("'<i2'", "(1, 3)", Int16Array.of(1, 2, 3)),
      npy("'>i2'", "(2, 3)", Buffer.from(Int16Array.of(4, 7, 5, 8, 6, 9).buffer).swap16(), "True"),
      npy("'<f8'", "(3,)", Float64Array.of(10, 11, 12)),
    ];
    const input = saved(at("in.npy"), Buffer.concat(inputs));
    expect(await output("append", at("a.h5:/x"), input)).toMatch(/^Appended 4 rows .* now \[4, 3\]\n$/);
    expect(await stored(at("a.h5"))).toMatchObject({
      dtype: "<h",
      value: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12],
    });
  });

  test("create the dataset with the filters that are asked for", async () => {
    const at = workspace();
    const input = saved(at("in.npy"), npy("'<f8'", "(3,)", Float64Array.of(1.04, 2.51, 3.27)));
    const filters = ["--scale-offset", "1", "--compression", "szip", "--compression-options", "4,2"];
    await output("append", at("a.h5:/x"), input, ...filters);
    expect(await stored(at("a.h5"))).toMatchObject({
      value: [1.04, 2.54, 3.24].map((value) => expect.closeTo(value, 9)),
    });
    expect(await output("ls", at("a.h5"))).toContain("szip");
    await expectRefusal(
      ["append", at("a.h5:/y"), input, "--compression", "zip"],
      "INVALID_ARGUMENT",
      /"bitshuffle"/,
    );
  });

  test.each([
    ["objects", npy("'|O'", "(1,)", Buffer.alloc(8)), "UNSUPPORTED", /pickled/],
    ["dates", npy("'<M8[10ns]'", "(1,)", Buffer.alloc(8)), "UNSUPPORTED", /dates/],
    ["a cut file", npy("'<i2'", "(9,)", Buffer.alloc(8)), "INVALID_ARGUMENT", /18 bytes.* 8 follow/],
    ["a damaged header", npy("'<i2", "(1,)", Buffer.alloc(2)), "INVALID_ARGUMENT", /header .* damaged/],
    ["a .npz", "PK\x03\x04 and so on", "INVALID_ARGUMENT", /unzip/],
    ["other bytes", Buffer.from("\x89HDF\0", "latin1"), "INVALID_ARGUMENT", /neither/],
    ["nothing", "# only this\n", "INVALID_ARGUMENT", /no rows/],
  ])("%s creates nothing", async (_, contents, code, message) => {
    const at = workspace();
    await expectRefusal(["append", at("a.h5:/x"), saved(at("in"), contents)], code, message);
    expect(readdirSync(at())).toEqual(["in"]);
  });

  test("that do not suit the dataset leave it as it was, however late the fault comes", async () => {
    const at = workspace();
    await makeFile(at("a.h5"), { x: growable("uint8"), fixed: { data: [1] } });
    const long = new Float64Array(2_000_000);
    long[long.length - 1] = 256;
    const refused = (name, contents, ...rest) =>
      expectRefusal(["append", at(`a.h5:/${name}`), saved(at("in"), contents)], ...rest);
    await refused("x", npy("'<f8'", `(${long.length},)`, long), "VALUE_OUT_OF_RANGE", /256/);
    await refused("x", npy("'|u1'", "(1, 2)", Buffer.alloc(2)), "SHAPE_MISMATCH", /\[1, 2\]/);
    await refused("x", npy("'|S2'", "(1,)", Buffer.alloc(2)), "TYPE_MISMATCH", /uint8.*S2/);
    await refused("fixed", "2", "OUT_OF_BOUNDS", /at most 1/);
    expect((await stored(at("a.h5"))).shape).toEqual([0]);
  });

  test("give only typed errors when damaged", async () => {
    const sound = npy("[('a', '<i2', (2,)), ('b', [('c', '<U1')])]", "(2, 2)", Buffer.alloc(32), "True");
    const edit = fc.tuple(
      fc.nat(sound.length - 33),
      fc.constantFrom(...Buffer.from("09()[]{}',:\\U\0\xff", "latin1")),
    );
    const property = fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
      const bytes = Buffer.from(sound);
      for (const [place, byte] of edits) bytes[place] = byte;
      try {
        for (const array of await arraysOfFile(new MemoryStorage(bytes), "in"))
          await readRows(array, 0, array.shape[0]);
      } catch (error) {
        expect(error).toBeInstanceOf(H5CoordError);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});

describe("text", () => {
  test("is read however it is separated and saved", async () => {
    const at = workspace();
    const forms = [
      "1.5\t-2\n300\tnan\n",
      "  1.5   -2\n300 NaN",
      "\ufeff1.5,-2\r\n300,nan\r\n,\r\n",
      "1.5; -2;\r300; nan;\r",
      '"1.5","-2"\n"300","nan"\n',
      "# a, b\n\n1.500000e+00 -2.\n+3E2 nan\n\n",
    ];
    for (const form of forms) await output("append", at("a.h5:/x"), saved(at("in"), form));
    expect(await stored(at("a.h5"))).toMatchObject({
      shape: [12, 2],
      value: forms.flatMap(() => [1.5, -2, 300, NaN]),
    });
  });

  test("is read as cat prints it: 64-bit integers, three axes and fields", async () => {
    const at = workspace();
    const table = growable({ fields: { n: "int16", t: "float32" } });
    await makeFile(at("a.h5"), { cube: growable("uint8", 2, 3), table, wide: growable("float64") });
    const texts = {
      signed: "-9223372036854775808\n9007199254740993\n",
      unsigned: "18446744073709551615\n0\n",
      cube: "1\t2\t3\n4\t5\t6\n",
      table: "1\t0.1\n2\t-Infinity\n",
      wide: "100000000000000000000\n-0\n",
    };
    for (const [name, text] of Object.entries(texts)) {
      await output("append", at(`a.h5:/${name}`), saved(at("in"), text));
      expect(await output("cat", at(`a.h5:/${name}`))).toBe(text);
    }
    const half = ["append", at("a.h5:/cube"), saved(at("in"), "1 2 3")];
    await expectRefusal(half, "SHAPE_MISMATCH", /2 lines of 3 values, and .* ends with 1 line of one/);
  });

  test.each([
    ["1\n0x10\n", "INVALID_ARGUMENT", /Line 2 .*"0x10"/],
    ["1,2\n#DIV/0!,2\n", "INVALID_ARGUMENT", /Line 2 .*"#DIV/],
    ["1,2\n3,4,5\n", "SHAPE_MISMATCH", /Line 2 .* 3 values/],
    ["1 2\n3\n", "SHAPE_MISMATCH", /Line 2 .* 1 value,/],
    ["1e999\n", "VALUE_OUT_OF_RANGE", /Line 1/],
  ])("%j is refused by its line", async (text, code, message) => {
    const at = workspace();
    await expectRefusal(["append", at("a.h5:/x"), saved(at("in"), text)], code, message);
    expect(readdirSync(at())).toEqual(["in"]);
  });
});

describe("standard input", () => {
  test("takes arrays and text from several processes at once", async () => {
    const at = workspace();
    const inputs = ["1 1\n1 1\n", npy("'<f8'", "(1, 2)", Float64Array.of(2, 2)), "3,3"];
    const results = await Promise.all(inputs.map((input) => runCli(["append", at("a.h5:/x")], { input })));
    expect(results).toMatchObject(inputs.map(() => ({ status: 0, stderr: "" })));
    expect((await stored(at("a.h5"))).value.sort((a, b) => a - b)).toEqual([1, 1, 1, 1, 2, 2, 3, 3]);
    expect(readdirSync(at())).toEqual(["a.h5"]);
  });

  test("that ends within an array keeps the arrays before it, one too long for memory too", async () => {
    const at = workspace();
    const long = Buffer.alloc(33 * 2 ** 20, "abcdefg");
    const input = Buffer.concat([
      npy("'|u1'", `(33, ${2 ** 20})`, long),
      npy("'|u1'", `(${2 ** 20},)`, Buffer.alloc(5)),
    ]);
    const { status, stderr } = await runCli(["append", at("a.h5:/x"), "-"], { input });
    expect([status, stderr]).toEqual([1, expect.stringMatching(/cut short.*33 rows had been appended/)]);
    const last = await output("cat", at("a.h5:/x"), "--rows=-1:");
    expect(last === `${long.subarray(-(2 ** 20)).join("\t")}\n`).toBe(true);
    expect(readdirSync(at())).toEqual(["a.h5"]);
  });
});
