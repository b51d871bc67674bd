// The hosts that other tests use are as far apart, and fail as badly, as those tests assume.
import { spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { ALICE, BOB, makeCluster, STRANGER } from "../support/hosts.ts";
import { startJob } from "../support/jobs.ts";
import { hdf5New } from "../support/tools.ts";

const LISTEN = `const server = (await import("node:net")).createServer((socket) => socket.on("error", () => {}).end("hello"));
  await new Promise((resolve) => server.listen(7000, resolve));`;
const greets = (
  host,
  milliseconds,
) => `const socket = (await import("node:net")).connect(7000, "${host.address}");
  return new Promise((resolve) => {
    socket.on("data", () => resolve(true)).on("error", ({ code }) => resolve(code));
    setTimeout(resolve, ${milliseconds}, false);
  }).finally(() => socket.destroy());`;

test.each([false, true])(
  "hosts share one folder alone, in which users have their rights (cached: %s)",
  async (cached) => {
    const { folder, hosts } = await makeCluster(2, { cached });
    const facts =
      "hostname; cat /proc/sys/kernel/random/boot_id; readlink /proc/self/ns/pid; stat -c %i /tmp ~";
    const [one, two] = await Promise.all(hosts.map((host) => host.run(ALICE, "sh", "-c", facts)));
    expect(new Set(`${one}${two}`.trim().split("\n")).size).toBe(10);
    const path = join(folder, "run.h5");
    const create = "import h5coord, sys\nwith h5coord.File(sys.argv[1], 'w') as f: f['rows'] = [4, 5]";
    await hosts[0].run(ALICE, hdf5New.python, "-c", create, path);
    await expect.poll(() => existsSync(`${path}.coord`), { timeout: 30_000 }).toBe(false);
    expect(await hosts[1].run(BOB, "h5coord", "cat", `${path}:/rows`)).toBe("4\n5\n");
    await expect(hosts[1].run(STRANGER, "cat", path)).rejects.toThrow(/Permission denied/);
  },
);

test("a host that is paused, cut off or killed is silent", async () => {
  const [one, two] = (await makeCluster(2)).hosts;
  const [server, client] = [startJob(one.as(ALICE)), startJob(two.as(BOB))];
  await server(LISTEN);
  for (const [fail, mend] of [
    ["pause", "resume"],
    ["cutOff", "rejoin"],
  ]) {
    await one[fail]();
    expect(await client(greets(one, 300))).toBe(false);
    await one[mend]();
    expect(await client(greets(one, 30_000))).toBe(true);
    expect(await server("return 1")).toBe(1);
  }
  const bootId = () => one.run(ALICE, "cat", "/proc/sys/kernel/random/boot_id");
  const before = await bootId();
  await one.kill();
  expect(await client(greets(one, 300))).toBe(false);
  await one.boot();
  expect(await client(greets(one, 30_000))).toBe("ECONNREFUSED");
  expect(await bootId()).not.toBe(before);
});

const PYTHON_SHELL = `import fcntl, os, struct, sys
os.chdir(sys.argv[1])
def record_lock(fd): fcntl.fcntl(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0))
def flock(fd): fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
for line in sys.stdin:
    try: print(eval(line), flush=True)
    except OSError as error: print(type(error).__name__, flush=True)`;

/** Gives a function that evaluates a Python expression in the shared folder. */
function startShell(host, folder) {
  const [program, ...args] = host.as(ALICE).prefix;
  const child = spawn(program, [...args, hdf5New.python, "-c", PYTHON_SHELL, folder]);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (expression) => {
    child.stdin.write(`${expression}\n`);
    return (await lines.next()).value;
  };
}

async function cachedMounts() {
  const { folder, hosts } = await makeCluster(2, { cached: true, cacheSeconds: 600 });
  const [one, two] = hosts.map((host) => startShell(host, folder));
  await one("(fd := os.open('data', os.O_RDWR | os.O_CREAT)), os.write(fd, b'....'), os.fsync(fd)");
  await two("(fd := os.open('data', os.O_RDWR))");
  return { folder, hosts, one, two, stored: () => readFileSync(join(folder, "data"), "utf8") };
}

test("a cached mount shows old bytes, sizes and names, and undoes another host's write", async () => {
  const { folder, one, two, stored } = await cachedMounts();
  const view = () => two("os.pread(fd, 4, 0), os.fstat(fd).st_size, os.path.exists('new')");
  expect(await view()).toBe("(b'....', 4, False)");
  await one("os.pwrite(fd, b'1', 0), os.pwrite(fd, b'more', 4), os.fsync(fd)");
  writeFileSync(join(folder, "new"), "");
  expect(await view()).toBe("(b'....', 4, False)");
  await two("os.pwrite(fd, b'2', 1), os.fsync(fd)");
  expect(stored()).toBe(".2..more");

  await two("(direct := os.open('data', os.O_RDWR | os.O_DIRECT)), os.pread(fd, 4, 0)");
  await one("os.pwrite(fd, b'1', 0), os.fsync(fd)");
  expect(await two("os.pread(direct, 1, 0), os.pwrite(direct, b'3', 2)")).toBe("(b'1', 1)");
  expect(stored()).toBe("123.more");
});

test("on a cached mount, flock stays on its host and fcntl reaches the other", async () => {
  const { one, two } = await cachedMounts();
  expect(await one("flock(fd), record_lock(fd)")).toBe("(None, None)");
  expect(await one("flock(os.open('data', os.O_RDWR))")).toBe("BlockingIOError");
  expect(await two("flock(fd)")).toBe("None");
  await one("os.close(os.open('data', os.O_RDWR))");
  expect(await two("record_lock(fd)")).toBe("BlockingIOError");
  await one("os.close(fd)");
  await expect.poll(() => two("record_lock(fd)"), { timeout: 30_000 }).toBe("None");
});

test("a cached mount keeps its locks while it is paused, and loses them and unsynced writes when killed", async () => {
  const { hosts, one, two, stored } = await cachedMounts();
  await one("record_lock(fd), os.pwrite(fd, b'1', 0), os.fsync(fd), os.pwrite(fd, b'2', 1)");
  hosts[0].pause();
  expect(await two("record_lock(fd)")).toBe("BlockingIOError");
  await hosts[0].kill();
  expect([await two("record_lock(fd)"), stored()]).toEqual(["None", "1..."]);
});
