// Clients that start while their coordinator is down.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect, deploy, describeFailure, open, simulate } from "../../simulations/index.ts";
import { outcomeOf, passes, PATH } from "../simulations/directed.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { cliPath, runCli, startNode, startServe } from "../support/serve.ts";

const WAITING = "Waiting up to";

async function stoppedServe(args = []) {
  const server = await startServe({ args });
  await server.stop();
  return server;
}

test("commands that start while serve is down say that they wait, and then do their work", async () => {
  const root = scratchFolder();
  const args = ["--root", root];
  const { env, state, port } = await stoppedServe(args);
  const commands = [
    ["lock", "-w", "100", "name", "--", "echo", "ran"],
    ["append", `${root}/run.h5:/rows`],
  ].map((line) => startNode([cliPath, ...line], { env }));
  commands[1].child.stdin.end("7\n");
  for (const { output } of commands)
    await expect.poll(() => output.stderr, { timeout: 30_000 }).toContain(WAITING);
  await startServe({ args, state, port });
  expect(await commands[0].exited).toMatchObject({ status: 0, stdout: "ran\n" });
  expect(await commands[1].exited).toMatchObject({ status: 0 });
  expect(Array.from((await readTree(`${root}/run.h5`)).members.rows.value, Number)).toEqual([7]);
});

test("status and lock -n do not wait, and lock -w waits for its own time", async () => {
  const { env } = await stoppedServe();
  for (const [failed, ...line] of [
    [1, "status"],
    [69, "lock", "-n", "name", "--", "true"],
  ]) {
    const { status, stderr } = await runCli(line, { env });
    expect([status, stderr]).toEqual([
      failed,
      expect.stringMatching(/^h5coord: No coordinator.*UNREACHABLE]\n$/),
    ]);
  }
  const { status, stderr } = await runCli(["lock", "-w", "0.3", "-E", "9", "name", "--", "true"], { env });
  expect([status, stderr]).toEqual([69, expect.stringMatching(/No coordinator answers.*UNREACHABLE]\n$/)]);
});

test("a wrong token and a bad certificate are not waited out", async () => {
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(scratchFolder(), name));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "ignore" });
  const server = await startServe({ args: ["--tls-cert", cert, "--tls-key", key] });
  for (const [env, cause] of [
    [{ H5COORD_CA: cert, H5COORD_TOKEN: "wrong" }, "UNAUTHORIZED"],
    [{}, "H5COORD_CA"],
    [{ H5COORD_CA: cert, H5COORD_URL: server.url.replace("127.0.0.1", "localhost") }, "altnames"],
  ]) {
    const { status, stderr } = await runCli(["lock", "name", "--", "true"], {
      env: { ...server.env, ...env },
    });
    expect([status, stderr]).toEqual([69, expect.stringContaining(cause)]);
    expect(stderr).not.toMatch(new RegExp(`${WAITING}|Start it`));
  }
});

test("a first connection waits for as long as a lost one, or for its caller's time-out", () =>
  passes(async (world) => {
    const variables = { H5COORD_URL: "ws://head:7455" };
    world.files.makeFolders("/data");
    const waitOf = (call) =>
      world.run(
        "client",
        async (process) => {
          const began = world.now;
          return [await outcomeOf(call(process)), Math.floor((world.now - began) / 1000)];
        },
        { variables },
      );
    expect(await waitOf((process) => connect(process))).toEqual(["UNREACHABLE", 60]);
    expect(await waitOf((process) => open(process, PATH, "a"))).toEqual(["UNREACHABLE", 60]);
    const briefly = (options) => (process) => connect(process, undefined, options);
    expect(await waitOf(briefly({ reconnectTimeoutMs: 5000 }))).toEqual(["UNREACHABLE", 5]);
    expect(await waitOf(briefly({ timeoutMs: 3000 }))).toEqual(["TIMEOUT", 3]);
    expect(await waitOf((process) => open(process, PATH, "a", { timeoutMs: 3000 }))).toEqual(["TIMEOUT", 3]);
  }));

test("the simulator's documented example passes, whichever process starts first", async () => {
  const scenario = {
    name: "mine",
    async run(world) {
      const { variables } = deploy(world);
      const writer = world.supervise("writer", { variables }, async (process) => {
        await (await open(process, PATH, "a")).close();
      });
      world.faults.start({ count: 2, steps: 50, only: ["kill", "pause"], victim: "writer" });
      await world.within(600_000, "the writer", writer.done);
    },
  };
  for (let seed = 0; seed < 100; seed++) {
    const result = await simulate(scenario, { seed });
    expect(result.failure && describeFailure(result)).toBeUndefined();
  }
});
