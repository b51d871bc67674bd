// A file passes between hosts made of namespaces, and between users. No variable is set.
import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { ALICE, BOB, makeCluster } from "../support/hosts.ts";
import { hdf5New, hdf5Old, runPython } from "../support/tools.ts";

const TASK = `import sys, h5coord
f = h5coord.File(sys.argv[1], "a")
rows = f["rows"] if "rows" in f else f.create_dataset("rows", shape=(0,), maxshape=(None,), dtype="i4")
for line in sys.stdin:
    exec(line)
    print("done", flush=True)`;

/** Gives a function that runs one line of Python in a task that has the file open. */
async function startTask(host, user, path, row) {
  const [program, ...args] = [...host.as(user).prefix, hdf5New.python, "-c", TASK, path];
  const child = spawn(program, args);
  onTestFinished(() => void child.kill("SIGKILL"));
  let stderr = "";
  child.stderr.on("data", (text) => (stderr += text));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const run = async (line) => {
    child.stdin.write(`${line}\n`);
    if ((await lines.next()).done) throw new Error(`The task ended: ${stderr}`);
  };
  await run(`rows.append([${row}])`);
  return run;
}

async function cluster(count) {
  const { folder, hosts } = await makeCluster(count);
  return { path: join(folder, "run.h5"), hosts };
}

/** h5py may write the file only once it is finished. */
async function expectFinished(path, rows) {
  const read = "import h5py, sys; print(h5py.File(sys.argv[1], 'r+')['rows'][:].tolist())";
  expect(existsSync(`${path}.coord`)).toBe(false);
  expect(JSON.parse(await runPython(hdf5Old, read, path))).toEqual(rows);
}

test("the file outlives two jobs, and stays open for an idle task, whose close finishes it", async () => {
  const { path, hosts } = await cluster(3);
  const first = await startTask(hosts[0], ALICE, path, 1);
  const second = await startTask(hosts[1], BOB, path, 2);
  const third = await startTask(hosts[2], ALICE, path, 3);
  await first(`f["bulk"] = list(range(50_000))`);
  hosts[0].signal("SIGTERM");
  await second("rows.append([4]); f.close()");
  expect(existsSync(`${path}.coord`)).toBe(true);
  await hosts[1].kill();
  await third("rows.append([5]); f.close()");
  await expectFinished(path, [1, 2, 3, 4, 5]);
});

test("Python takes over from an owner that is cut off, whose own task comes back", async () => {
  const { path, hosts } = await cluster(2);
  const first = await startTask(hosts[0], ALICE, path, 1);
  const second = await startTask(hosts[1], BOB, path, 2);
  await hosts[0].cutOff();
  await second("rows.append([3]); f.flush()");
  await hosts[0].rejoin();
  await first("rows.append([4]); f.close()");
  await second("f.close()");
  await expectFinished(path, [1, 2, 3, 4]);
});

test("a backup gives up on an owner that stays paused, and works once that has woken", async () => {
  const { path, hosts } = await cluster(2);
  await startTask(hosts[0], ALICE, path, 1);
  const second = await startTask(hosts[1], BOB, path, 2);
  const copy = join(dirname(path), "copy.h5");
  const backup = () => hosts[1].run(BOB, "h5coord", "backup", path, copy);
  hosts[0].pause();
  await second("rows.append([3])");
  await expect(backup()).rejects.toThrow(/No snapshot can be taken.*may be stopped.*\[TIMEOUT\]/);
  expect(readdirSync(dirname(path)).sort()).toEqual(["run.h5", "run.h5.coord"]);
  hosts[0].resume();
  await second("f.flush()");
  await backup();
  await expectFinished(copy, [1, 2, 3]);
});

test("a colleague recovers the file after its only host has been lost", async () => {
  const { path, hosts } = await cluster(2);
  await startTask(hosts[0], ALICE, path, 1);
  await hosts[0].kill();
  await hosts[1].run(BOB, "h5coord", "recover", path);
  await expectFinished(path, [1]);
});
