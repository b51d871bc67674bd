import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, watch } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { open } from "../../client/index.ts";
import { readTree } from "../support/libhdf5.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { expectRefusal, makeFile, output, saved, workspace } from "./support.ts";

const run = (n) => ({
  "entry/gain": { data: [n, 2], attrs: { units: "dB" } },
  names: { data: [`run ${n}`] },
});

describe("cp", () => {
  test("copies files and objects into a file that another is writing", async () => {
    const at = workspace();
    const source = await makeFile(at("a.h5"), run(1));
    const writer = await open(at("all.h5"), "a", { durability: "process" });
    await output("cp", source, at("all.h5:/days/1"));
    await output("cp", `${source}:/entry/gain`, at("all.h5:/gains/"));
    await output("cp", at("all.h5:/gains/gain"), at("all.h5:/again"));
    expect(await writer.keys()).toEqual(["again", "days", "gains"]);
    await writer.close();
    const [original, { members }] = [await readTree(source), await readTree(at("all.h5"))];
    expect(members.days.members[1]).toEqual(original);
    expect(members.gains).toEqual(original.members.entry);
    expect(members.again).toEqual(original.members.entry.members.gain);
  });

  test("makes a whole file's members those of the root", async () => {
    const at = workspace();
    await output("cp", await makeFile(at("a.h5"), run(1)), at("b.h5"));
    expect(await readTree(at("b.h5"))).toEqual(await readTree(at("a.h5")));
    await expectRefusal(["cp", at("a.h5"), at("b.h5")], "EXISTS", /\/entry/);
  });

  test("creates nothing when the source is wrong", async () => {
    const at = workspace();
    await makeFile(at("a.h5"), run(1));
    await expectRefusal(["cp", at("a.h5:/none"), at("b.h5:/x")], "NOT_FOUND", /\/none/);
    await expectRefusal(["cp", at("none.h5"), at("b.h5:/x")], "NOT_FOUND", /none\.h5/);
    await expectRefusal(["cp", at("a.h5"), at("none/b.h5:/x")], "NOT_FOUND", /folder .*none/);
    expect(readdirSync(at())).toEqual(["a.h5"]);
  });

  test("removes a destination that it created for a copy that failed, and no other", async () => {
    const at = workspace();
    const bytes = readFileSync(await makeFile(at("bad.h5"), run(1)));
    bytes[bytes.indexOf("units")] ^= 1;
    const [bad, empty] = [saved(at("bad.h5"), bytes), await makeFile(at("empty.h5"), {})];
    await expectRefusal(["cp", bad, at("new.h5:/x")], "CORRUPT", /checksum/);
    await expectRefusal(["merge", at("new.h5"), bad], "CORRUPT", /checksum/);
    await expectRefusal(["cp", bad, empty], "CORRUPT", /checksum/);
    expect(readdirSync(at())).toEqual(["bad.h5", "empty.h5"]);
  });
});

describe("merge", () => {
  test("with the destination forgotten leaves the first source alone, and says how to go on", async () => {
    const at = workspace();
    const [a, b] = [await makeFile(at("a.h5"), run(1)), await makeFile(at("b.h5"), run(2))];
    const before = readFileSync(a);
    await expectRefusal(["merge", a, b], "EXISTS", /name a new file first.*--add/);
    expect(readFileSync(a).equals(before)).toBe(true);
    await output("merge", "--add", a, b);
    expect(await output("ls", a)).toMatch(/\bb\b/);
  });

  test("adds to what a merge has made, also while that one is making it", async () => {
    const at = workspace();
    const sources = [];
    for (const name of ["a", "b", "c", "d"]) sources.push(await makeFile(at(`${name}.h5`), run(1)));
    const racing = await Promise.all(
      sources.slice(1).map((source) => runCli(["merge", at("all.h5"), source])),
    );
    expect(racing.map(({ stderr }) => stderr)).toEqual(["", "", ""]);
    await output("merge", at("all.h5"), sources[0]);
    const file = await open(at("all.h5"));
    expect([await file.keys(), await file.attrs.keys()]).toEqual([["a", "b", "c", "d"], []]);
    await file.close();
  });

  test("copies with several processes", async () => {
    const at = workspace();
    const names = ["a.h5", "run 2.v1.nxs", "-é"];
    for (const [i, name] of names.entries()) await makeFile(at(name), run(i));
    const result = await runCli(["merge", "all.h5", "--jobs", "2", "--", ...names], { cwd: at() });
    expect(result).toMatchObject({ status: 0, stdout: "Merged 3 files into all.h5\n", stderr: "" });
    const [a, b, c] = [
      await readTree(at(names[0])),
      await readTree(at(names[1])),
      await readTree(at(names[2])),
    ];
    expect((await readTree(at("all.h5"))).members).toEqual({ a, "run 2.v1": b, "-é": c });
    expect(readdirSync(at()).sort()).toEqual([...names, "all.h5"].sort());
  });

  test("refuses what it can foresee before it writes", async () => {
    const at = workspace();
    mkdirSync(at("sub"));
    const [a, other] = [await makeFile(at("a.h5"), run(1)), await makeFile(at("a.nxs"), run(2))];
    await expectRefusal(["merge", at("all.h5"), a, other], "EXISTS", /both become \/a/);
    await expectRefusal(["merge", at("all.h5"), a, saved(at("notes"), "text")], "NOT_HDF5", /notes/);
    await expectRefusal(["merge", at("all.h5"), a, at("sub")], "INVALID_ARGUMENT", /folder/);
    await expectRefusal(["merge", a, a], "INVALID_ARGUMENT", /is the destination/);
    expect(readdirSync(at()).sort()).toEqual(["a.h5", "a.nxs", "notes", "sub"]);

    await output("cp", a, at("all.h5:/a"));
    await expectRefusal(
      ["merge", "--add", at("all.h5"), await makeFile(at("b.h5"), run(3)), a],
      "EXISTS",
      /already has \/a/,
    );
    expect(Object.keys((await readTree(at("all.h5"))).members)).toEqual(["a"]);
  });

  test("names a damaged source, and goes on with the others", async () => {
    const at = workspace();
    const bytes = readFileSync(await makeFile(at("good.h5"), run(1)));
    bytes[bytes.indexOf("units")] ^= 1;
    const sources = [saved(at("bad.h5"), bytes), at("good.h5")];
    await expectRefusal(["merge", at("all.h5"), ...sources, "-j", "2"], "CORRUPT", /1 file failed.*bad\.h5/);
    expect((await readTree(at("all.h5"))).members).toEqual({ good: await readTree(at("good.h5")) });
  });
});

test.each([
  ["SIGINT", "cp a.h5 out/all.h5"],
  ["SIGTERM", "cp a.h5 out/all.h5:/a"],
  ["SIGTERM", "merge out/all.h5 a.h5 b.h5"],
  ["SIGINT", "merge out/all.h5 a.h5 b.h5 --jobs 2"],
])("%s to %s leaves no empty destination", async (signal, command) => {
  const at = workspace();
  for (const name of ["a.h5", "b.h5"]) await makeFile(at(name), run(1));
  mkdirSync(at("out"));
  const watcher = watch(at("out"));
  onTestFinished(() => watcher.close());
  const { child, exited } = startNode([cliPath, ...command.split(" ")], { cwd: at() });
  await once(watcher, "change");
  child.kill(signal);
  expect(await exited).toMatchObject({ status: 1, stderr: expect.stringContaining("[ABORTED]") });
  expect(readdirSync(at("out"))).toEqual([]);
});
