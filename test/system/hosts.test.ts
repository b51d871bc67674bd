// Real processes on two hosts, whose file system is mocked at the system calls.
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startNode, startServe } from "../support/serve.ts";
import { hdf5New, hdf5Old, runPython, runTool } from "../support/tools.ts";

const LIBRARY = new URL("../../dist/client/index.js", import.meta.url);
const GPFS = { MOCK_TYPE: "47504653", MOCK_FLOCK: "host" };
const LOCALFLOCK = { MOCK_TYPE: "0bd00bd0", MOCK_FLOCK: "host", MOCK_FCNTL: "host" };
const NFS = { MOCK_TYPE: "6969" };
const FUSE = { MOCK_TYPE: "65735546" };
const LOCAL_LOCK = { ...NFS, MOCK_FLOCK: "host", MOCK_FCNTL: "host" };

const build = mkdtempSync(join(tmpdir(), "h5c-"));
const preload = join(build, "mock-host.so");
beforeAll(() => {
  const source = fileURLToPath(new URL("mock-host.c", import.meta.url));
  execFileSync("cc", ["-std=gnu11", "-shared", "-fPIC", "-o", preload, source, "-ldl"]);
});
afterAll(() => rmSync(build, { recursive: true }));

function killCoordinator({ H5COORD_HOME }) {
  const pidFile = join(H5COORD_HOME, "pid");
  if (!existsSync(pidFile)) return;
  process.kill(Number(readFileSync(pidFile, "utf8")), "SIGKILL");
  rmSync(pidFile);
}

/** A file, and the variables of two hosts that mount its folder. */
function cluster(mount) {
  const folder = scratchFolder();
  const [one, two] = ["one", "two"].map((MOCK_HOST) => {
    const H5COORD_HOME = scratchFolder();
    const MOCK_BOOT = join(H5COORD_HOME, "boot");
    writeFileSync(MOCK_BOOT, `boot-of-${MOCK_HOST}\n`);
    const env = {
      ...mount,
      MOCK_BOOT,
      LD_PRELOAD: preload,
      MOCK_FOLDER: folder,
      MOCK_HOST,
      H5COORD_HOME,
    };
    onTestFinished(() => killCoordinator(env));
    return env;
  });
  return { folder, path: join(folder, "run.h5"), one, two };
}

/** Keeps the file open, and appends each value that it is given. */
function startWriter(path, env) {
  const code = `const file = await (await import("${LIBRARY}")).open(process.argv[1], "a");
    const rows = await file.requireDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });
    for await (const line of (await import("node:readline")).createInterface(process.stdin)) console.log(await rows.append([Number(line)]));
    await file.close();`;
  const { child, exited } = startNode(["--input-type=module", "-e", code, path], { env });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async append(value) {
      child.stdin.write(`${value}\n`);
      if ((await lines.next()).done) throw new Error((await exited).stderr);
    },
    close: () => (child.stdin.end(), exited),
    kill: () => (child.kill("SIGKILL"), exited),
  };
}

const appendFrom = (env, path, value) => runCli(["append", `${path}:/rows`], { env, input: `${value}\n` });
const refusal = (pattern) => ({ status: 1, stderr: expect.stringMatching(pattern) });
const rowsIn = async (path) =>
  JSON.parse(
    await runPython(hdf5Old, "import h5py, sys; print(h5py.File(sys.argv[1])['rows'][:].tolist())", path),
  );

test.each([
  ["GPFS", GPFS],
  ["Lustre with localflock", LOCALFLOCK],
  ["NFS with local_lock", LOCAL_LOCK],
])("on %s, a second host does not take over a live journal", async (_, mount) => {
  const { path, one, two } = cluster(mount);
  const writer = startWriter(path, one);
  await writer.append(1);
  // It would otherwise join the first host.
  const alone = { ...two, H5COORD_URL: "local" };
  expect(await appendFrom(alone, path, 9)).toMatchObject(refusal(/on one\b.*OWNED_ELSEWHERE/));
  await writer.append(2);
  expect(await writer.close()).toMatchObject({ status: 0 });
  expect(await appendFrom(two, path, 3)).toMatchObject({ status: 0 });
  expect(await rowsIn(path)).toEqual([1, 2, 3]);
});

test.each([
  ["a local disk", {}, true],
  ["GPFS", GPFS, true],
  ["Lustre with localflock", LOCALFLOCK, false],
])("on %s, another host recovers all of a crashed file", async (_, mount, lockIsProof) => {
  const { path, one, two } = cluster(mount);
  const writer = startWriter(path, one);
  await writer.append(1);
  process.kill(Number(readFileSync(join(one.H5COORD_HOME, "pid"), "utf8")), "SIGSTOP");
  await writer.kill();
  killCoordinator(one);
  if (!lockIsProof) expect(await runCli(["recover", path], { env: two })).toMatchObject(refusal(/--force/));
  if (lockIsProof) expect(await appendFrom(two, path, 2)).toMatchObject({ status: 0 });
  // The killed writer cannot be proven dead from here, and would keep the file open for two minutes.
  expect(await runCli(["recover", "--force", path], { env: two })).toMatchObject({ status: 0 });
  expect([await rowsIn(path), existsSync(`${path}.coord`)]).toEqual([lockIsProof ? [1, 2] : [1], false]);
});

/** A `serve --root` on the first host. The second may mount the folder in another way. */
async function served(first, second) {
  const { folder, path, one, two } = cluster({});
  const { env } = await startServe({ args: ["--root", folder], env: { ...one, ...first } });
  return { path, one: { ...one, ...first, ...env }, two: { ...two, ...second, ...env } };
}

const WAYS = [
  ["GPFS", "direct", GPFS, GPFS],
  ["NFS", "direct", NFS, NFS],
  ["FUSE", "concentrator", FUSE, FUSE],
  ["a disk that the first exports", "concentrator", {}, NFS],
  ["GPFS, which it has through NFS", "concentrator", GPFS, NFS],
  ["GPFS, which the first has through NFS", "concentrator", NFS, GPFS],
];

test.each(WAYS)("on %s, the way of a second host's writer and reader is: %s", async (_, way, ...mounts) => {
  const { path, two } = await served(...mounts);
  const writer = startWriter(path, two);
  await writer.append(1);
  const { files } = JSON.parse((await runCli(["status", "--json"], { env: two })).stdout);
  expect(files[0].members).toMatchObject([{ host: "two", data: { way } }]);
  expect(await runCli(["cat", `${path}:/rows`], { env: two })).toMatchObject({
    status: 0,
    stdout: "1\n",
    stderr: "",
  });
  await writer.close();
  expect(await rowsIn(path)).toEqual([1]);
});

test("with no concentrator, a second host on FUSE is refused as a writer, and reads the last dump", async () => {
  const { path, ...hosts } = cluster(FUSE);
  const { env } = await startServe();
  const [one, two] = [hosts.one, hosts.two].map((host) => ({ ...host, ...env }));
  const writer = startWriter(path, one);
  await writer.append(1);
  expect(await appendFrom(two, path, 9)).toMatchObject(
    refusal(/from one\b.*from two: on FUSE.*--root.*UNSUPPORTED/),
  );
  await expect.poll(() => rowsIn(path), { timeout: 30_000 }).toEqual([1]);
  const lastDump = {
    status: 0,
    stdout: "1\n",
    stderr: expect.stringMatching(/as of its last dump.*on FUSE/),
  };
  expect(await runCli(["cat", `${path}:/rows`], { env: two })).toMatchObject(lastDump);
  await writer.close();
});

test('on NFS, mode "w" leaves a file alone whose stock writer may be on another host', async () => {
  const { path, one } = cluster(NFS);
  const crash =
    "import h5py, os, sys; f = h5py.File(sys.argv[1], 'w'); f['rows'] = [4]; f.flush(); os._exit(0)";
  await runPython(hdf5Old, crash, path);
  const replace = `await (await import("${LIBRARY}")).open(process.argv[1], "w")`;
  const run = () => startNode(["--input-type=module", "-e", replace, path], { env: one }).exited;
  expect(await run()).toMatchObject(refusal(/within the last day.*recover --force/));
  expect(await rowsIn(path)).toEqual([4]);
  expect(await runCli(["recover", "--force", path], { env: one })).toMatchObject({ status: 0 });
  expect(await run()).toMatchObject({ status: 0 });
});

test.each(WAYS)("on %s, the way of Python on a second host is: %s", async (_, way, first, second) => {
  const { path, two } = await served(first, second);
  const code = `import glob, os, sys, h5coord, numpy
with h5coord.File(sys.argv[1], "w") as f:
    assert (f.create_dataset("rows", data=numpy.arange(20000))[:] == numpy.arange(20000)).all()
    print(sys.argv[1] in map(os.path.realpath, glob.glob("/proc/self/fd/*")))`;
  const PYTHONPATH = fileURLToPath(new URL("../../client/python", import.meta.url));
  const env = { ...process.env, ...two, PYTHONPATH };
  expect((await runTool(hdf5New.python, ["-c", code, path], { env })).trim()).toBe(
    way === "direct" ? "True" : "False",
  );
  expect(await rowsIn(path)).toEqual([...Array(20000).keys()]);
});

test("with no locks at all, a file at rest is read and checked, and not written", async () => {
  const { path, one } = cluster({ MOCK_FLOCK: "none", MOCK_FCNTL: "none" });
  await runPython(hdf5Old, "import h5py, sys; h5py.File(sys.argv[1], 'w')['rows'] = [4, 5]", path);
  expect(await runCli(["cat", `${path}:/rows`], { env: one })).toMatchObject({ status: 0, stdout: "4\n5\n" });
  expect(await runCli(["check", path], { env: one })).toMatchObject({ status: 0 });
  expect(await appendFrom(one, path, 9)).toMatchObject(refusal(/refuses flock/));
  expect(await runCli(["cat", `${path}:/rows`], { env: one })).toMatchObject({ status: 0, stdout: "4\n5\n" });
});
