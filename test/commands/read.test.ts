import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { blocksOf } from "../../cli/file-commands/selection/blocks.ts";
import { resolveIndices } from "../../cli/file-commands/selection/resolve.ts";
import { parseLocation } from "../../cli/file-commands/location.ts";
import { open } from "../../client/index.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { startJob } from "../support/jobs.ts";
import { runCli, startServe } from "../support/serve.ts";
import { attempt, expectRefusal, makeFile, output, saved, workspace } from "./support.ts";

const byH5py = fileURLToPath(new URL("../api/fixtures/default.h5", import.meta.url));

describe("ls", () => {
  test("shows shapes, types, links and attributes", async () => {
    expect((await output("ls", byH5py)).split("\n")).toEqual(
      expect.arrayContaining([
        '  @title = "made by h5py"',
        "/dangling  -> /nowhere",
        "/outside  -> other.h5:/inside",
        "/run/grid  same as /grid too",
        "/run/log  string  [2]  max [unlimited]  chunks [4]  gzip  stored 24 B",
        "/types/nothing  float32  empty",
        "  @<u8 = [0, 1, 18446744073709551615]",
      ]),
    );
  });

  test("gives JSON, for a part of a file too", async () => {
    expect(JSON.parse(await output("ls", `${byH5py}:/run/mike`, "--json"))).toEqual([
      { path: "/run/mike", kind: "group", attrs: { name: "mike" } },
    ]);
    const all = JSON.parse(await output("ls", "--json", byH5py));
    expect(all.find(({ path }) => path === "/run/log")).toMatchObject({
      shape: [2],
      maxShape: [null],
      compression: "gzip",
    });
  });

  test("sees what a writer has committed, and passes no control characters to the terminal", async () => {
    const at = workspace();
    const file = await open(at("a.h5"), "a");
    await file.createGroup("\x1b[2J\n", { attrs: { é: "\x9b" } });
    expect(await output("ls", at("a.h5"))).toBe('/\n/\\u001b[2J\\u000a/\n  @é = "\\u009b"\n');
    expect(JSON.parse(await output("ls", at("a.h5"), "--json"))[1]).toMatchObject({
      path: "/\x1b[2J\n",
      attrs: { é: "\x9b" },
    });
    await file.close();
  });
});

describe("cat", () => {
  test.each([
    ["run/grid", "0\t1\t2\t3\n4\t5\t6\t7\n8\t9\t10\t11\n"],
    ["types/>f4", "0.1\n-0\n65504\n6e-8\nInfinity\nNaN\n"],
    ["types/<c8", "1+2j\n-0-0.5j\n"],
    ["types/text", "\nnaïve\n日本語 🙂\n"],
    ["types/scalar", "just one\n"],
    ["types/ragged", "[0, 1, 2]\n[]\n"],
    ["types/nothing", ""],
    ["run/points", "1\t2\n"],
  ])("prints %s", async (path, text) => {
    expect(await output("cat", `${byH5py}:/${path}`)).toBe(text);
  });

  test("counts rows as Python does", async () => {
    const rows = (range) => output("cat", `${byH5py}:/run/x`, "--rows", range);
    expect([await rows("1:3"), await rows("-1:"), await rows(":-3"), await rows("9:")]).toEqual([
      "1\n2\n",
      "3\n",
      "0\n",
      "",
    ]);
  });

  test("says what it cannot print", async () => {
    await expectRefusal(["cat", byH5py], "INVALID_ARGUMENT", /Name the dataset/);
    await expectRefusal(["cat", `${byH5py}:/run`], "WRONG_KIND", /\/run/);
    await expectRefusal(["cat", `${byH5py}:/none`], "NOT_FOUND", /\/none/);
    await expectRefusal(["cat", `${byH5py}:/types/ragged`, "--npy"], "UNSUPPORTED", /Leave out --npy/);
  });

  test("cuts a row that is too large for memory", () => {
    const blocks = [...blocksOf(resolveIndices([{ start: 5, stop: 7, step: 1 }], [9, 3, 2 ** 20]), 8, null)];
    expect(blocks.map(({ selection: [row, { start, stop }] }) => [row.start, start, stop])).toEqual([
      [5, 0, 2],
      [5, 2, 3],
      [6, 0, 2],
      [6, 2, 3],
    ]);
  });
});

describe("check", () => {
  test("passes a sound file, and leaves nothing beside it", async () => {
    const at = workspace();
    copyFileSync(byH5py, at("a.h5"));
    expect(await output("check", at("a.h5"))).toMatch(/a\.h5 is sound: \d+ objects/);
    expect(readdirSync(at())).toEqual(["a.h5"]);
  });

  test("names a damaged header, a damaged chunk and a lost end", async () => {
    const at = workspace();
    const datasets = { x: { data: Buffer.from("the chunk"), fletcher32: true, attrs: { "the name": 1 } } };
    const sound = readFileSync(await makeFile(at("a.h5"), datasets));
    const flipped = (text) => Buffer.from(sound).fill(0, sound.indexOf(text), sound.indexOf(text) + 1);
    for (const [bytes, fault] of [
      [flipped("the name"), /^fault: \/x: .*checksum/m],
      [flipped("the chunk"), /^fault: \/x: .*checksum/m],
      [sound.subarray(0, -1), /^fault: .*truncated/m],
    ]) {
      expect(await attempt("check", saved(at("b.h5"), bytes))).toMatchObject({
        error: { code: "CORRUPT" },
        text: expect.stringMatching(fault),
      });
    }
  });

  test.each([undefined, { count: 2, size: 512 }])(
    "takes a snapshot of an open file, with what is not dumped (stripes %j)",
    async (stripes) => {
      const at = workspace();
      await using file = await open(at("a.h5"), "a", { stripes });
      const reader = await blockDumps(at("a.h5"));
      await file.createGroup("g");
      const text = await output("check", at("a.h5")).finally(() => reader.close());
      expect(text).toMatch(/snapshot of it was checked.*\n.* sound: 2 objects/);
    },
  );

  test("takes the last dump where the owner refuses it, or is gone", async () => {
    const at = workspace();
    const serve = await startServe({ args: ["--root", at()] });
    const job = startJob({ env: serve.env });
    await job(
      `const file = await open("${at("a.h5")}", "a"); await file.createGroup("g"); await file.flush()`,
    );
    const lastDump = {
      status: 0,
      stdout: expect.stringMatching(/last dump was checked.*\n.* sound: 2 objects/),
    };
    expect(await runCli(["check", at("a.h5")], { env: { H5COORD_TOKEN: "wrong" } })).toMatchObject(lastDump);
    await Promise.all([job.kill(), serve.stop("SIGKILL")]);
    expect(await runCli(["check", at("a.h5")])).toMatchObject({ ...lastDump, stderr: "" });
  });
});

test("the names of files and objects may hold colons", async () => {
  const at = workspace();
  const file = saved(at("12:30.h5"), "");
  expect(await parseLocation(file)).toEqual({ file });
  expect(await parseLocation(`${file}:/a:/b`)).toEqual({ file, path: "/a:/b" });
  expect(await parseLocation(`${file}:entry/data`)).toEqual({ file, path: "/entry/data" });
  expect(await parseLocation(at("new.h5:entry/data"))).toEqual({ file: at("new.h5"), path: "/entry/data" });
  expect(await parseLocation(at("13:00.h5"))).toEqual({ file: at("13:00.h5") });
});
