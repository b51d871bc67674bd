import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { nodeProcesses } from "../../shared/node/processes.ts";
import { DEFAULT_LEASE_MS } from "../../shared/service-limits.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { clientOf, faultyLink, restartableServer, SLOW, startServer } from "./support.ts";

const processes = nodeProcesses();
const isGone = (pid) => processes.isDead({ ...processes.self, pid, started: "unknown" });
const variables = ({ url, token }) => ({ env: { H5COORD_URL: url, H5COORD_TOKEN: token } });

/** Runs a shell script under the lock "x", and waits for the first line that it prints. */
async function underLock(server, script, flags = []) {
  const started = startNode([cliPath, "lock", ...flags, "x", "--", "sh", "-c", script], variables(server));
  const [line] = await once(started.child.stdout, "data");
  return { ...started, line };
}

test("the command waits its turn, and gets its token, arguments and input; its status comes back", async () => {
  const server = await startServer();
  const client = await clientOf(server);
  const before = await client.lock("x");
  const script = 'echo "$H5COORD_LOCK_TOKEN"; printf "%s|" "$@"; cat; exit 7';
  const args = ["lock", "x", "--", "sh", "-c", script, "sh", "--help", "$HOME; a b"];
  const running = runCli(args, { ...variables(server), input: "input" });
  await expect.poll(async () => (await client.status()).locks.waiting, SLOW).toBe(1);
  await before.release();
  const stdout = `${before.token + 1}\n--help|$HOME; a b|input`;
  expect(await running).toMatchObject({ status: 7, stdout, stderr: "" });
  expect(await client.tryLock("x")).not.toBeNull();
});

test("signals are passed on, and death by one gives a shell's status", async () => {
  const server = await startServer();
  // The signal goes to the whole group, so `seq` must be over by then.
  const script = 'trap "echo usr1" USR1; turns=$(seq 600); echo ready; for i in $turns; do sleep 0.1; done';
  const { child, output, exited } = await underLock(server, script);
  child.kill("SIGUSR1");
  await expect.poll(() => output.stdout, SLOW).toBe("ready\nusr1\n");
  expect(await (await clientOf(server)).tryLock("x")).toBeNull();
  child.kill("SIGTERM");
  expect(await exited).toMatchObject({ status: 143 });
  expect(output.stderr).not.toContain("Debugger");
});

test("a lost lock stops the command and its children, even those that ignore SIGTERM", async () => {
  const server = await startServer();
  const link = await faultyLink(server);
  const { line, exited } = await underLock(link, 'trap "" TERM; sleep 100 & echo $!; wait', [
    "--lease",
    "1.5",
  ]);
  link.lose("everything");
  await (await clientOf(server)).lock("x");
  await expect.poll(() => isGone(Number(line)), SLOW).toBe(true);
  link.heal();
  expect(await exited).toMatchObject({ status: 75, stderr: expect.stringContaining("[LOCK_LOST]") });
});

test("by default, the command outlasts a serve that is down for longer than a client's lease", async () => {
  const server = await restartableServer();
  const { child, exited } = await underLock(server, "echo ready; read go; echo done");
  await server.stop("SIGTERM");
  await sleep(DEFAULT_LEASE_MS);
  await server.start();
  expect(await (await clientOf(server)).tryLock("x")).toBeNull();
  child.stdin.end("\n");
  expect(await exited).toMatchObject({ status: 0, stdout: "ready\ndone\n" });
});

test("killing h5coord kills the command", async () => {
  const { child, line } = await underLock(
    await startServer(),
    'trap "echo passed" WINCH; echo $$; sleep 100 & wait; wait',
  );
  // The command can get ahead of h5coord, which has caught up once it passes a signal on.
  child.kill("SIGWINCH");
  await once(child.stdout, "data");
  child.kill("SIGKILL");
  await expect.poll(() => isGone(Number(line)), SLOW).toBe(true);
});

test("a busy lock, a missing program and a missing coordinator each get a status and one line", async () => {
  const server = await startServer();
  await (await clientOf(server)).lock({ name: "busy", mode: "read" }, { leaseMs: 600_000 });
  const cases = [
    [["-s", "-n", "busy", "--", "true"], 0, /^$/],
    [["-n", "busy", "--", "echo", "ran"], 1, /^h5coord: .*\[LOCK_BUSY\]\n$/],
    [["-w", "0.05", "-E", "9", "busy", "--", "echo", "ran"], 9, /^h5coord: .*\[TIMEOUT\]\n$/],
    [["-w", "soon", "x", "--", "echo", "ran"], 64, /Give a number of seconds/],
    [["x", "--", "no-such-program"], 127, /^h5coord: .*no such program.*\n$/],
  ];
  for (const [args, status, stderr] of cases) {
    const expected = { status, stdout: "", stderr: expect.stringMatching(stderr) };
    expect(await runCli(["lock", ...args], variables(server))).toMatchObject(expected);
  }
  const stderr = expect.stringContaining("No coordinator is named");
  expect(await runCli(["lock", "x", "--", "echo", "ran"])).toMatchObject({ status: 64, stdout: "", stderr });
});
