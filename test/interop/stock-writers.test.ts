// Stock writers that hold no lock: alive, and after they were killed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { repairUnclosed } from "../../cli/file-commands/unclosed.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { code, scratchFile } from "../blocks/support.ts";
import { attempt, expectRefusal, output } from "../commands/support.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { runCli } from "../support/serve.ts";
import { hdf5New, judges, runPython } from "../support/tools.ts";

const LATEST = '"w", libver="latest"';
const SWMR = "f.swmr_mode = True";

async function startWriter(judge, path, options, ...lines) {
  const script = fileURLToPath(new URL("stock-writer.py", import.meta.url));
  const child = spawn(judge.python, [script, path, options], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(child, "close");
  const kill = () => (child.kill("SIGKILL"), ended);
  onTestFinished(kill);
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (line) => child.stdin.write(`${line}\n`);
  const run = async (line) => expect((send(line), await answers.next()).value).toBe("done");
  const pid = (await answers.next()).value;
  for (const line of lines) await run(line);
  return { pid, run, send, kill };
}

async function killedWriter(judge, options, ...lines) {
  const path = scratchFile();
  await (await startWriter(judge, path, options, ...lines)).kill();
  return path;
}

/** It edits the file first, so that libhdf5 cuts off or reuses whatever it takes to be past the end. */
async function rowsByH5py(judge, path) {
  const program = `
import h5py, numpy as np, sys
with h5py.File(sys.argv[1], "r+") as f: f["later"] = np.full(50_000, -1)
with h5py.File(sys.argv[1]) as f:
    rows = f["rows"][:]
    assert (rows == np.arange(len(rows))).all() and (f["later"][:] == -1).all()
    print(len(rows))`;
  return Number(await runPython(judge, program, path));
}

const recover = (path, ...flags) => runCli(["recover", path, ...flags]);
const failure = (name, text) => ({ status: 1, stderr: expect.stringMatching(`${text}.*\\[${name}\\]`) });
const saying = (text) => ({ status: 0, stdout: expect.stringContaining(text) });

describe.each(judges)("$name", (judge) => {
  test.each(['"earliest"', '("v108", "latest")', '"latest"'])(
    "a live writer with locking off and libver=%s keeps us out until it closes",
    async (libver) => {
      const path = scratchFile();
      const writer = await startWriter(judge, path, `"w", libver=${libver}, locking=False`, "f.flush()");
      const [before, named] = [readFileSync(path), `pid ${writer.pid} `];
      for (const mode of ["a", "w"])
        await expect(open(path, mode)).rejects.toMatchObject(code("FILE_IN_USE", named));
      await Promise.all([
        expectRefusal(["stripe", path], "FILE_IN_USE", named),
        expectRefusal(["backup", path, `${path}.copy`], "FILE_IN_USE", named),
        expect(recover(path, "--force")).resolves.toMatchObject(failure("FILE_IN_USE", named)),
      ]);
      expect([readFileSync(path).equals(before), readdirSync(dirname(path))]).toEqual([true, ["run.h5"]]);
      await writer.run('f["theirs"] = 1; f.close()');
      await using file = await open(path, "a");
      await file.createGroup("mine");
      expect(await file.keys()).toEqual(["mine", "theirs"]);
    },
  );

  test.each([
    ["libver latest", LATEST, "start(chunks=(100,)); f.flush(); append(50)"],
    ["SWMR", LATEST, `start(chunks=(100,)); ${SWMR}; append(50)`],
    ["SWMR and gzip", LATEST, `start(chunks=(130,), compression="gzip"); ${SWMR}; append(50)`],
    ["SWMR and a half-written chunk", LATEST, `start(chunks=(2_000_000,)); ${SWMR}; append(50)`],
    ["SWMR and a user block", `${LATEST}, userblock_size=512`, `start(chunks=(100,)); ${SWMR}; append(50)`],
    ["pages", `${LATEST}, fs_strategy="page"`, "start(chunks=(100,)); f.flush(); append(50)"],
    ["the earliest format", '"w", libver="earliest"', "start(chunks=(100,)); f.flush(); append(50)"],
  ])("recover keeps every flushed row of a killed writer with %s", async (_, options, work) => {
    const path = await killedWriter(judge, options, work);
    await expect(open(path, "a")).rejects.toMatchObject(code("NEEDS_RECOVERY", "h5coord recover"));
    expect((await attempt("check", path)).text).toMatch(/^fault: libhdf5 never closed.*recover.*\n$/);
    expect(await output("cat", `${path}:/rows`, "--rows=-1:")).toBe("4999\n");
    await expectRefusal(["backup", path, `${path}.copy`], "NEEDS_RECOVERY", /h5coord recover/);
    expect(await recover(path)).toMatchObject(saying("is recovered"));
    expect(await output("check", path)).toMatch(/^\S+ is sound/);
    expect(await rowsByH5py(judge, path)).toBe(5000);
  });
});

test("check passes a file under a busy SWMR writer, which recover leaves alone until it is killed", async () => {
  const path = scratchFile();
  const writer = await startWriter(hdf5New, path, LATEST, `start(chunks=(100,)); ${SWMR}; append(50)`);
  writer.send("import time; [(append(1), time.sleep(0.002)) for _ in range(20_000)]");
  for (let pass = 0; pass < 10; pass++)
    expect(await output("check", path)).toMatch(RegExp(`^note: pid ${writer.pid} .*\n.* is sound`));
  expect(await recover(path, "--force")).toMatchObject(failure("FILE_IN_USE", `pid ${writer.pid}`));
  await writer.kill();
  expect(await recover(path)).toMatchObject(saying("is recovered"));
  expect(await rowsByH5py(hdf5New, path)).toBeGreaterThan(5000);
});

test("a killed writer's file with a fault is changed only by force", async () => {
  const path = await killedWriter(hdf5New, LATEST, `start(chunks=(100,)); ${SWMR}; append(50)`);
  truncateSync(path, statSync(path).size - 2000);
  const before = readFileSync(path);
  expect(await recover(path)).toMatchObject(failure("CORRUPT", "left as it is"));
  expect(readFileSync(path).equals(before)).toBe(true);
  expect(await recover(path, "--force")).toMatchObject({
    status: 0,
    stderr: expect.stringContaining("intact"),
  });
  const first = "import h5py, sys; print(h5py.File(sys.argv[1])['rows'][:4000].sum())";
  expect(Number(await runPython(hdf5New, first, path))).toBe((3999 * 4000) / 2);
});

test("an old mark needs no recovery, and the file can be edited at once", async () => {
  const path = await killedWriter(hdf5New, '"w", libver="earliest"', 'f["theirs"] = 1; f.flush()');
  const before = readFileSync(path);
  expect(before[20]).toBe(1);
  expect(await output("check", path)).toMatch(/^\S+ is sound/);
  expect(await recover(path)).toMatchObject(saying("needs no recovery"));
  expect(readFileSync(path).equals(before)).toBe(true);
  const file = await open(path, "r+");
  await file.createGroup("mine");
  await file.close();
  expect(await runPython(hdf5New, "import h5py, sys; print(*h5py.File(sys.argv[1]))", path)).toBe(
    "mine theirs\n",
  );
});

test.each([
  ["by force", (path, env) => repairUnclosed(env, path, true)],
  [
    "a day after its last change",
    (path, env) => (utimesSync(path, 0, Date.now() / 1000 - 25 * 3600), repairUnclosed(env, path, false)),
  ],
])("where nothing can say whether the writer lives, its file is repaired %s", async (_, repair) => {
  const path = await killedWriter(hdf5New, LATEST, `start(chunks=(100,)); ${SWMR}; append(50)`);
  const real = nodeEnvironment();
  const env = { ...real, disk: { ...real.disk, writers: async () => undefined } };
  await expect(repairUnclosed(env, path, false)).rejects.toMatchObject(
    code("FILE_IN_USE", "recover --force"),
  );
  expect(await repair(path, env)).toBe(true);
  expect(await rowsByH5py(hdf5New, path)).toBe(5000);
});

test("a writer that comes in while a stock reader keeps the guard out is noticed before we write", async () => {
  const path = scratchFile();
  writeFileSync(path, readFileSync(new URL("../structures/fixtures/earliest.h5", import.meta.url)));
  const reader = await blockDumps(path);
  const file = await open(path, "r+");
  await file.createGroup("mine");
  const writer = await startWriter(hdf5New, path, '"r+", locking=False');
  const before = readFileSync(path);
  await reader.close();
  await expect(file.flush()).rejects.toMatchObject(code("FILE_CHANGED", "opened for writing"));
  await expect(file.close()).rejects.toMatchObject(code("FILE_CHANGED"));
  expect(readFileSync(path).equals(before)).toBe(true);
  await writer.run('f["theirs"] = 1; f.close()');
  expect(await output("check", path)).toContain("is sound");
});
