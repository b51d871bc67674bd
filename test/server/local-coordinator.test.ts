import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Connection } from "../../client/session/connection.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { localRoute } from "../../client/session/route.ts";
import { pidExists } from "../../shared/node/processes.ts";
import { scratchFolder } from "../support/scratch.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";

const env = nodeEnvironment();
const SLOW = { timeout: 60_000 };
const pidOf = (home) => Number(readFileSync(join(home, "pid"), "utf8"));
const isGone = (pid) => env.processes.isDead({ ...env.processes.self, pid, started: "unknown" });

function newHome(name = "home") {
  const home = join(scratchFolder(), name);
  onTestFinished(() => {
    if (existsSync(join(home, "pid")) && pidExists(pidOf(home))) process.kill(pidOf(home), "SIGKILL");
  });
  return home;
}

function connectTo(home) {
  const connection = new Connection(env, localRoute(env, home));
  onTestFinished(() => connection.close());
  return connection;
}

test("clients that race start one process, in a private folder of any name", async () => {
  const home = newHome("a b:ü%41#?");
  const spawned = () => readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").trim().split(" ");
  const seen = new Set();
  const watch = setInterval(() => spawned().forEach((pid) => seen.add(pid)), 2);
  const before = spawned();
  const statuses = await Promise.all(Array.from({ length: 16 }, () => connectTo(home).status()));
  clearInterval(watch);
  expect(new Set(statuses.map(({ pid }) => pid))).toEqual(new Set([pidOf(home)]));
  expect([...seen].filter((pid) => pid !== "" && !before.includes(pid))).toEqual([String(pidOf(home))]);
  expect(statSync(home).mode & 0o777).toBe(0o700);
  expect(statSync(join(home, "socket")).mode & 0o777).toBe(0o600);
});

test("a killed coordinator is started again, even if its last starter died too", async () => {
  const home = newHome();
  const connection = connectTo(home);
  const { pid } = await connection.status();
  writeFileSync(join(home, "starting"), String(pid));
  const back = new Promise((resolve) => connection.on("connected", resolve));
  process.kill(pid, "SIGKILL");
  await back;
  expect((await connection.status()).pid).not.toBe(pid);
});

test("it holds nothing of its starter, and exits when idle", async () => {
  const [home, cwd] = [newHome(), scratchFolder()];
  const prefix = ["bash", "-c", 'exec "$@" 200>job.lock', "bash"];
  // This resolves only when nobody holds the starter's pipes.
  const { stdout, status } = await startNode([cliPath, "local"], { cwd, prefix, env: { H5COORD_HOME: home } })
    .exited;
  expect([status, stdout]).toEqual([0, `ws+unix:${home}/socket\n`]);
  const pid = pidOf(home);
  expect(readlinkSync(`/proc/${pid}/cwd`)).toBe("/");
  expect(readdirSync(`/proc/${pid}/fd`)).not.toContain("200");
  await expect.poll(() => isGone(pid), SLOW).toBe(true);
  expect(readdirSync(home).sort()).toEqual(["journals", "lock", "log"]);
});

test("it exits when its home is removed, and leaves a successor alone", async () => {
  const home = newHome();
  const { pid } = await connectTo(home).status();
  process.kill(pid, "SIGSTOP");
  onTestFinished(() => {
    if (pidExists(pid)) process.kill(pid, "SIGKILL");
  });
  rmSync(home, { recursive: true });
  const successor = (await connectTo(home).status()).pid;
  process.kill(pid, "SIGCONT");
  await expect.poll(() => isGone(pid), SLOW).toBe(true);
  expect((await connectTo(home).status()).pid).toBe(successor);
});

test("its log is bounded", async () => {
  const home = newHome();
  mkdirSync(home, { mode: 0o700 });
  writeFileSync(join(home, "log"), "old\n".repeat(300_000));
  await connectTo(home).ready();
  expect(statSync(join(home, "log")).size).toBeLessThan(10_000);
  expect(JSON.parse(readFileSync(join(home, "log"), "utf8").split("\n")[0])).toMatchObject({
    level: "info",
    msg: "listening",
  });
});

test("why it cannot start reaches the client", async () => {
  const home = newHome();
  mkdirSync(join(home, "lock"), { recursive: true, mode: 0o700 });
  await expect(connectTo(home).ready()).rejects.toThrow(/lock: it is a folder/);
});

test("a home that others can write to, or whose path is too long, is refused", async () => {
  const home = newHome();
  mkdirSync(home);
  chmodSync(home, 0o777);
  await expect(connectTo(home).ready()).rejects.toMatchObject({
    code: "PERMISSION_DENIED",
    message: expect.stringContaining("chmod 700"),
  });
  expect(readdirSync(home)).toEqual([]);
  await expect(connectTo(newHome("h".repeat(100))).ready()).rejects.toThrow(
    /Set H5COORD_HOME to a shorter path/,
  );
});

test("status shows the local coordinator, and never starts it", async () => {
  const home = newHome();
  const variables = { env: { H5COORD_HOME: home } };
  expect(await runCli(["status"], variables)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("No coordinator is running"),
  });
  expect(existsSync(home)).toBe(false);
  await connectTo(home).ready();
  expect(JSON.parse((await runCli(["status", "--json"], variables)).stdout).pid).toBe(pidOf(home));
});
