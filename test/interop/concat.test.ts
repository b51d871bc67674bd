// `concat`, and `merge` run again, judged by h5py and netCDF-C. concat.py has the sources and the judgements.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { expectRefusal, output } from "../commands/support.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { hdf5Middle, runTool } from "../support/tools.ts";
import { collectWarnings } from "../support/warnings.ts";

const script = fileURLToPath(new URL("concat.py", import.meta.url));
let folder;
beforeAll(() => {
  folder = realpathSync(mkdtempSync(join(tmpdir(), "h5coord-test-")));
  return runTool(hdf5Middle.python, [script, "make", folder]);
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const outOf = (name) => join(folder, name, "out.h5");
const sourcesOf = (name) =>
  readdirSync(join(folder, name))
    .filter((file) => /^\d+\.h5$/.test(file))
    .sort()
    .map((file) => join(folder, name, file));

async function judge(...cases) {
  for (const name of cases) expect(await output("check", outOf(name)), name).toMatch(/^\S+ is sound/m);
  expect(JSON.parse(await runTool(hdf5Middle.python, [script, "judge", folder, ...cases]))).toEqual({});
}

test("joins and stacks HDF5 and netCDF files", async () => {
  const warnings = collectWarnings();
  const cases = {
    many: "",
    alike: "",
    kinds: "",
    stored: "",
    large: "",
    scales: "--once mask --per-source seed --exclude log",
    stack: "--stack",
    only: "--only spectra",
    columns: "--dimension 1",
    classic: "--only t",
    fixed: "",
    julian: "--dimension time",
    steps: "",
    "whole-days": "",
    frames: "",
    cells: "",
    members: "--stack --new-dimension member",
  };
  for (const [name, options] of Object.entries(cases))
    await output("concat", outOf(name), ...sourcesOf(name), ...options.split(" ").filter(Boolean));
  expect(warnings()).toMatch(/kept as in \S+0000\.h5: \/@task\./);
  expect(warnings()).toMatch(/kept as in \S+0000\.h5: \/@pair\./);
  // The origin of the times, the coordinates and the options are then the destination's.
  for (const count of [1, 2, 3])
    await output("concat", outOf("resumed"), ...sourcesOf("resumed").slice(0, count));
  const [months, threads] = await Promise.all([
    runCli(["concat", "out.h5", "0000.h5", "0001.h5", "0002.h5"], { cwd: join(folder, "months") }),
    runCli(["concat", outOf("threads"), ...sourcesOf("threads"), "--jobs", "5"]),
  ]);
  expect(months).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^Joined 3 files into out.h5\n.*\/t \[89, 3\].*\n {2}kept once: .*\/lat/),
  });
  expect(threads).toMatchObject({ status: 0 });
  await judge(...Object.keys(cases), "resumed", "months", "threads");
});

test.each([
  ["units", "TYPE_MISMATCH", /"units" of \/t is "degC", and in \S+ it is "K"/],
  ["packing", "TYPE_MISMATCH", /"scale_factor" of \/t is 0.25/],
  ["offset", "TYPE_MISMATCH", /"add_offset" of \/t is 273, and in \S+ it is none/],
  ["missing", "TYPE_MISMATCH", /"missing_value" of \/t/],
  ["calendar", "TYPE_MISMATCH", /calendar of \/time is noleap/],
  ["month-units", "TYPE_MISMATCH", /"units" of \/time is "months since/],
  ["dimensions", "NOT_FOUND", /\/edge is missing/],
  ["coordinate", "TYPE_MISMATCH", /\/lat has other values.*coordinate/],
  ["categories", "TYPE_MISMATCH", /\/x\/meta\S+ has other values.*categories/],
  ["pickle", "UNSUPPORTED", /\/x\/block0_values is one pickle.*format="table"/, 0],
  ["matrix", "UNSUPPORTED", /\/X is a sparse matrix/, 0],
  ["float32", "VALUE_OUT_OF_RANGE", /\/time has the time 1 seconds since .* float32 cannot hold/],
  ["overflow", "VALUE_OUT_OF_RANGE", /\/time has the time 0 days since .* int16 cannot hold/],
  ["fill", "TYPE_MISMATCH", /fill value of \/x is -1/],
  ["scalar", "TYPE_MISMATCH", /\/x has other values.*--per-source \/x/],
  ["late", "TYPE_MISMATCH", /\/x has other values/, 6],
  ["dtype", "TYPE_MISMATCH", /dtype of \/x is float64, and in \S+ it is int64/],
  ["shape", "SHAPE_MISMATCH", /shape of \/x is \[1, 2\]/],
  ["enum", "TYPE_MISMATCH", /dtype of \/x is .*"a":1/],
  ["dates", "TYPE_MISMATCH", /dtype of \/x is .*\[ms\]/],
  ["lacking", "NOT_FOUND", /\/x is missing/],
  ["extra", "EXISTS", /\/x is not in/],
  ["attribute", "TYPE_MISMATCH", /"gain" of \/rows is 2.*--ignore-attribute gain/],
  ["group-units", "TYPE_MISMATCH", /"units" of \/ is "km"/],
  ["root-scale", "TYPE_MISMATCH", /"scale_factor" of \/ is 2/],
  ["uneven", "SHAPE_MISMATCH", /\/rows has the length 1, and its scale \/t has 2/],
  ["external", "WRONG_KIND", /\/x is a link to \S+data1\.h5/],
  ["region", "UNSUPPORTED", /\/x refers to rows of \/rows/, 0],
  ["virtual", "UNSUPPORTED", /\/x has its values in other.*--materialize/, 0],
])(
  "refuses %s before it writes, and names the file and the dataset",
  async (name, code, message, index = 1) => {
    const sources = sourcesOf(name);
    await expectRefusal(
      ["concat", outOf(name), ...sources],
      code,
      new RegExp(`^${sources[index]}: .*${message.source}`),
    );
    expect(existsSync(outOf(name))).toBe(false);
  },
);

test("says how to convert netCDF-3", async () => {
  await expectRefusal(
    ["concat", outOf("netcdf3"), ...sourcesOf("netcdf3")],
    "NOT_HDF5",
    /0000\.h5 .*nccopy -k nc4/,
  );
});

test("refuses a source with more chunks than a commit can index", async () => {
  const sources = sourcesOf("index");
  await expectRefusal(
    ["concat", outOf("index"), ...sources],
    "LIMIT_EXCEEDED",
    /0001\.h5 has too many chunks/,
  );
  expect(existsSync(outOf("index"))).toBe(false);
});

test("refuses to add what a destination's unit of time or its index cannot follow", async () => {
  const [first, second] = sourcesOf("coarse");
  await output("concat", outOf("coarse"), first);
  await expectRefusal(
    ["concat", outOf("coarse"), second],
    "VALUE_OUT_OF_RANGE",
    /new file, which counts hours/,
  );
  const indexed = join(folder, "frames", "indexed.h5");
  await output("concat", indexed, sourcesOf("frames")[2], "--only", "table");
  const index =
    "import sys, tables\nwith tables.open_file(sys.argv[1], 'a') as f: f.root.table.table.cols.n.create_index()";
  await runTool(hdf5Middle.python, ["-c", index, indexed]);
  const args = ["concat", indexed, ...sourcesOf("frames").slice(0, 2)];
  await expectRefusal(args, "FILE_CHANGED", /h5coord rm \S+:\/table\/_i_table"/);
  await output("rm", `${indexed}:/table/_i_table`);
  expect(await output(...args)).toMatch(/^Joined 2 files/);
});

/** Kills its process in the middle of the third source's values. */
const KILLER = `
import fs from "node:fs";
let left = 42 * 2 ** 20;
const apply = (write, self, args) => {
  for (const piece of args[1]) left -= piece.length;
  if (left < 0) process.kill(process.pid, "SIGKILL");
  return Reflect.apply(write, self, args);
};
for (const name of ["writev", "writevSync"]) fs[name] = new Proxy(fs[name], { apply });`;

test.each([
  ["concat", "killed", async (file) => [...(await (await file.dataset("task")).read()).data].map(Number)],
  ["merge", "killed/merged", async (file) => (await file.keys()).map(Number)],
])(
  "%s that is killed keeps whole sources, and adds the rest when it is run again",
  async (command, name, tasksIn) => {
    mkdirSync(join(folder, name), { recursive: true });
    const args = [command, outOf(name), ...sourcesOf("killed")];
    const tasks = async () => {
      await using file = await open(outOf(name));
      return await tasksIn(file);
    };
    const { exited } = startNode([
      "--import",
      `data:text/javascript,${encodeURIComponent(KILLER)}`,
      cliPath,
      ...args,
    ]);
    expect(await exited).toMatchObject({ signal: "SIGKILL" });
    expect(await tasks()).toEqual([0, 1]);
    expect(await runCli([...args, outOf(name), `${outOf(name)}.coord`, "--jobs", "2"])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^\w+ 3 files into \S+, which had 2 already\n/),
    });
    expect(await tasks()).toEqual([0, 1, 2, 3, 4]);
    await expect.poll(() => existsSync(`${outOf(name)}.coord`), { timeout: 30_000 }).toBe(false);
    await judge(name);
  },
);
