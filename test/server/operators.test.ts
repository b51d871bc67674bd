// What an operator sees of real clients, and can take away from them.
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { clientOf, refusal, SLOW } from "../services/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { cliPath, runCli, startNode, startServe } from "../support/serve.ts";

const WRITER = `
  import { once } from "node:events";
  import { open } from "${new URL("../../dist/client/index.js", import.meta.url)}";
  const file = await open(process.argv[2], "a");
  const rows = await file.createDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });
  await rows.append([1]);
  console.log("ready");
  await once(process.stdin.resume(), "end");
  for (const call of [() => rows.append([2]), () => rows.append([3])])
    await call().then(() => console.log("done"), (error) => console.log(error.code));
`;

test("the status and the log say who writes, and an evicted writer stays out after a restart", async () => {
  const root = scratchFolder();
  const [path, script] = [join(root, "run.h5"), join(root, "task.mjs")];
  writeFileSync(script, WRITER);
  const args = ["--root", root];
  const server = await startServe({ args });
  const { env, state, port } = server;
  const slurm = { SLURM_JOB_ID: "905", SLURM_ARRAY_JOB_ID: "900", SLURM_ARRAY_TASK_ID: "5" };
  const { child, exited } = startNode([script, path, "--password=secret"], { env: { ...env, ...slurm } });
  await once(child.stdout, "data");
  child.kill("SIGSTOP");
  await expect.poll(server.log, SLOW).toContain("file opened");
  await server.stop("SIGKILL");
  const who = { user: userInfo().username, command: "node task.mjs", job: "900_5" };
  const opened = server
    .log()
    .split("\n")
    .find((line) => line.includes("file opened"));
  expect(JSON.parse(opened)).toMatchObject({ file: path, mode: "a", ...who });

  const second = await startServe({ args, state, port });
  const colleague = startNode([cliPath, "append", `${path}:/other`], { env });
  colleague.child.stdin.end("7\n");
  await colleague.exited;
  const name = `${hostname()}:${child.pid}`;
  const { stdout } = await runCli(["status", path], { env });
  expect(stdout.replaceAll(/ +/g, " ")).toContain(
    `${path} ${name} ${who.user} ${hostname()} node task.mjs 900_5 away`,
  );
  expect(stdout).not.toContain("secret");
  expect((await runCli(["evict", "nobody"], { env })).stderr).toContain("[NOT_FOUND]");
  expect(await runCli(["evict", name, path], { env })).toMatchObject({
    status: 0,
    stdout: `Evicted ${name}\n  from the file ${path}\n`,
  });
  await expect.poll(() => existsSync(`${path}.coord`), SLOW).toBe(false);
  child.kill("SIGCONT");
  child.stdin.end();
  expect((await exited).stdout).toMatch(/^ready\n(EVICTED|OUTCOME_UNKNOWN)\nEVICTED\n$/);
  expect([...(await readTree(path)).members.rows.value]).toEqual([1]);
  await expect.poll(second.log, SLOW).toContain("client evicted");
});

test("a broken lock passes on once its holder has stopped, with a higher token", async () => {
  const server = await startServe();
  const { env } = server;
  const stopped = join(scratchFolder(), "stopped");
  const script = `trap "sleep 0.3; touch ${stopped}; exit" TERM; echo $H5COORD_LOCK_TOKEN; sleep 100 & wait`;
  const holder = startNode([cliPath, "lock", "--lease", "600", "x", "--", "sh", "-c", script], { env });
  const [token] = await once(holder.child.stdout, "data");
  const next = (await clientOf(server, "next")).lock("x").then((lock) => [lock, existsSync(stopped)]);
  expect((await runCli(["break-lock", "y"], { env })).stderr).toContain('Nobody holds the lock "y"');
  expect((await runCli(["break-lock", "x"], { env })).stdout).toMatch(/^Took x from sh on /);
  const [lock, hadStopped] = await next;
  expect([hadStopped, lock.token > Number(token)]).toEqual([true, true]);
  expect(await holder.exited).toMatchObject({ status: 75 });
  await expect
    .poll(server.log, SLOW)
    .toContain(`"client":"next","locks":["x"],"fencingToken":${lock.token},"msg":"lock granted"`);

  await runCli(["break-lock", "--now", "x"], { env });
  expect(await lock.isHeld()).toBe(false);
  expect(lock.signal.reason).toMatchObject(refusal("LOCK_LOST"));
});

test("an evicted process loses its locks and gets no others, and a read-only token evicts nobody", async () => {
  const server = await startServe({ env: { H5COORD_READ_TOKEN: "only-for-reading" } });
  const { env } = server;
  const victim = await clientOf(server, "victim");
  const lock = await victim.lock("x", { leaseMs: 600_000 });
  for (const line of [
    ["evict", "victim"],
    ["break-lock", "x"],
  ])
    expect((await runCli(line, { env: { ...env, H5COORD_TOKEN: "only-for-reading" } })).stderr).toContain(
      "[READ_ONLY]",
    );
  expect(await lock.isHeld()).toBe(true);
  lock.signal.addEventListener("abort", () => void lock.release());
  expect((await runCli(["evict", "victim"], { env })).stdout).toBe("Evicted victim\n  from the lock x\n");
  expect(lock.signal.aborted).toBe(true);
  await expect(victim.lock("y")).rejects.toMatchObject(refusal("EVICTED"));
  expect(await runCli(["lock", "-n", "x", "--", "true"], { env })).toMatchObject({ status: 0 });
});
