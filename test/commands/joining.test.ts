// How `concat` and `merge` treat their lists of sources. test/interop/concat.test.ts judges what they write.
import { linkSync, mkdirSync, readFileSync, renameSync, utimesSync } from "node:fs";
import { dirname } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { blocksWithin } from "../../cli/file-commands/concat/blocks.ts";
import { open } from "../../client/index.ts";
import { collectWarnings } from "../support/warnings.ts";
import { expectRefusal, makeFile, output, workspace } from "./support.ts";

async function tasks(at, ...names) {
  const make = (name, i) => {
    mkdirSync(dirname(at(name)), { recursive: true });
    return makeFile(at(name), { x: { data: [i, i] } });
  };
  return Promise.all(names.map(make));
}

const rowsIn = async (path) => (await output("cat", path)).trim().split("\n").join("");

test.each(["concat", "merge"])("%s knows its sources again", async (command) => {
  const at = workspace();
  const [a, b] = await tasks(at, "in/a.h5", "in/b.h5");
  const all = at("all.h5");
  await expectRefusal([command, all, a, b, a], "INVALID_ARGUMENT", /a\.h5 is given twice/);
  linkSync(a, at("same.h5"));
  await expectRefusal([command, all, a, at("same.h5")], "INVALID_ARGUMENT", /are the same file/);
  const before = readFileSync(a);
  await expectRefusal([command, a, a, b], "EXISTS", /name a new file first/);
  expect(readFileSync(a).equals(before)).toBe(true);

  // A command that is killed at its start leaves such a file.
  await makeFile(all, {});
  await output(command, all, a);
  expect(await output(command, all, a, all, b)).toMatch(/^\w+ 1 file into \S+, which had 1 already\n/);
  renameSync(at("in"), at("moved"));
  expect(await output(command, all, at("moved/a.h5"), at("moved/b.h5"))).toMatch(/ 0 files .* had 2 already/);
  renameSync(at("moved"), at("in"));
  utimesSync(b, 1, 1);
  await expectRefusal([command, all, a, b], "FILE_CHANGED", /b\.h5 has changed since it was added/);
});

test("concat keeps the order given, and its first options", async () => {
  const at = workspace();
  const [a, b, c, d] = await tasks(at, "a.h5", "b.h5", "c.h5", "d.h5");
  const all = at("all.h5");
  await output("concat", all, c, a, "--only", "x");
  await expectRefusal(["concat", all, c, b, a], "INVALID_ARGUMENT", /b\.h5 is given before \S+a\.h5/);
  await expectRefusal(["concat", all, a, c], "INVALID_ARGUMENT", /a\.h5 is given before \S+c\.h5/);
  await expectRefusal(["concat", all, b, "--stack"], "SETTINGS_CONFLICT", /other options/);
  await output("concat", all, b);
  expect(await rowsIn(`${all}:/x`)).toBe("220011");
  await using file = await open(all, "r+");
  await (await file.dataset("x")).append([9]);
  await expectRefusal(["concat", all, d], "FILE_CHANGED", /\/x .* no longer as concat left it/);
});

test("several concats into one file add each source once", async () => {
  const at = workspace();
  const [a, b, c] = await tasks(at, "a.h5", "b.h5", "c.h5");
  const { concat } = await import("../../cli/file-commands/concat/concat.ts");
  const write = vi.spyOn(process.stdout, "write").mockImplementation((_, done) => (done(), true));
  onTestFinished(() => write.mockRestore());
  await Promise.all([a, b, c, a].map((source) => concat(at("all.h5"), [source], {})));
  write.mockRestore();
  expect((await rowsIn(at("all.h5:/x"))).match(/../g).sort()).toEqual(["00", "11", "22"]);
});

test("concat reads a source that is being written, and warns of what may not line up", async () => {
  const at = workspace();
  const warnings = collectWarnings();
  const rows = (count, gain) => ({ x: { data: [1, 2], attrs: { gain } }, y: { data: Array(count).fill(0) } });
  const a = await makeFile(at("a.h5"), rows(2, 1));
  await using live = await open(at("b.h5"), "w");
  for (const [name, options] of Object.entries(rows(1, 2))) await live.createDataset(name, options);
  await output("concat", at("all.h5"), a, live.filename, "--ignore-attribute", "gain");
  expect(await rowsIn(at("all.h5:/x"))).toBe("1212");
  expect(warnings()).toMatch(/\/x and \/y have 2 and 1 rows in \S+b\.h5/);
  await expectRefusal(["concat", at("all.h5"), a, live.filename], "FILE_CHANGED", /b\.h5/);
});

test("merge names groups by the parts of the paths that differ", async () => {
  const at = workspace();
  const sources = await tasks(
    at,
    ...["hot/1", "hot/2", "cold/1", "cold/2"].map((run) => `runs/${run}/data/out.h5`),
  );
  await output("merge", at("hot.h5"), ...sources.slice(0, 2));
  expect(await rowsIn(at("hot.h5:/2/x"))).toBe("11");
  await output("merge", at("all.h5"), ...sources.slice(0, 3));
  await output("merge", at("all.h5"), sources[3]);
  for (const [i, group] of ["hot/1", "hot/2", "cold/1", "cold/2"].entries())
    expect(await rowsIn(at(`all.h5:/${group}/x`))).toBe(`${i}${i}`);

  await output("merge", at("ranks.h5"), ...(await tasks(at, "out.0", "out.1")));
  expect(await rowsIn(at("ranks.h5:/out.1/x"))).toBe("11");

  await using file = await open(at("all.h5"), "r+");
  await file.move("hot/1", "kept/first");
  await file.delete("hot/2");
  expect(await output("merge", at("all.h5"), ...sources)).toMatch(/^Merged 1 file .* had 3 already/);
  expect(await (await file.group("hot")).keys()).toEqual(["2"]);
});

test("blocks cover a region once, and share no chunk", () => {
  const span = (start, count) => ({ start, count, step: 1 });
  for (const elements of [1, 13, 40, 1000]) {
    const owners = new Map();
    let count = 0;
    for (const block of blocksWithin([span(0, 5), span(7, 20)], [2, 3], elements, 1)) {
      const [rows, columns] = block;
      expect(rows.count * columns.count).toBeLessThanOrEqual(Math.max(6, elements));
      for (let row = rows.start; row < rows.start + rows.count; row++) {
        for (let column = columns.start; column < columns.start + columns.count; column++, count++) {
          const chunk = `${row >> 1} ${Math.floor(column / 3)}`;
          expect(owners.get(chunk) ?? block).toBe(block);
          owners.set(chunk, block);
        }
      }
    }
    expect(count).toBe(100);
  }
});
