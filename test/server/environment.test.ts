import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test, vi } from "vitest";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { printable, printableLines } from "../../shared/terminal.ts";
import { LOADER, startNode } from "../support/serve.ts";

const { clock, network, processes, random } = nodeEnvironment();
const source = new URL("../../client/session/node-environment.ts", import.meta.url).href;
const script = (code) => [
  "--input-type=module",
  "-e",
  `const env = (await import("${source}")).nodeEnvironment(); ${code}`,
];
const REPORT_SELF = "console.log(JSON.stringify(env.processes.self));";

async function silentServer() {
  const server = createServer((socket) => socket.on("error", () => {})).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return `ws://127.0.0.1:${server.address().port}`;
}

test("a process is dead only once it has ended, whatever its name", async () => {
  const { child, exited } = startNode(
    script(`process.title = ") Z 1 1 ("; ${REPORT_SELF} setInterval(() => {}, 1000);`),
  );
  const id = JSON.parse((await once(child.stdout, "data"))[0]);
  child.kill("SIGSTOP");
  expect(processes.isDead(id)).toBe(false);
  expect(processes.isDead({ ...id, started: "1" })).toBe(true);
  child.kill("SIGKILL");
  await exited;
  expect(processes.isDead(id)).toBe(true);
  expect(processes.isDead({ ...id, realm: "another host" })).toBe(false);
});

test("a zombie is dead", async () => {
  const parent = spawn("sh", [
    "-c",
    '"$@" & exec sleep 100',
    "sh",
    process.execPath,
    ...LOADER,
    ...script(REPORT_SELF),
  ]);
  onTestFinished(() => void parent.kill());
  const id = JSON.parse(String((await once(parent.stdout, "data"))[0]));
  await expect.poll(() => processes.isDead(id), { timeout: 30_000 }).toBe(true);
  expect(readFileSync(`/proc/${id.pid}/status`, "utf8")).toMatch(/State:\s+Z/);
});

test("a worker thread is the same process", async () => {
  const code = `import("tsx/esm/api").then(({ tsImport }) => tsImport("${source}", "${source}"))
    .then((module) => require("node:worker_threads").parentPort.postMessage(module.nodeEnvironment().processes.self))`;
  const worker = new Worker(code, { eval: true });
  onTestFinished(() => worker.terminate());
  expect((await once(worker, "message"))[0]).toEqual(processes.self);
});

test("a timer longer than Node's longest does not fire early", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const fired = vi.fn();
  clock.after(2 ** 32, fired);
  vi.advanceTimersByTime(2 ** 32 - 1);
  expect(fired).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(fired).toHaveBeenCalledOnce();
});

test("random text has the length that was asked for", () => {
  expect(random.hex(16)).toMatch(/^[0-9a-f]{32}$/);
  expect(random.hex(16)).not.toBe(random.hex(16));
});

test("connecting to a server that never answers times out", async () => {
  await expect(network.connect(await silentServer(), { timeoutMs: 100 })).rejects.toMatchObject({
    code: "UNREACHABLE",
    message: expect.stringContaining("no answer"),
  });
});

test("neither a connection attempt nor a background timer keeps a process alive", async () => {
  const code = `env.network.connect("${await silentServer()}", { timeoutMs: 1e9 }); env.clock.after(1e9, () => {}, true);`;
  expect(await startNode(script(code)).exited).toMatchObject({ status: 0, stderr: "" });
});

test("printable text has nothing that a terminal acts on, and keeps the rest", () => {
  expect(printable("a\x1b[2J\n\r\x7f\x9b\u202e\u2028")).toBe(
    "a\\u001b[2J\\u000a\\u000d\\u007f\\u009b\\u202e\\u2028",
  );
  expect(printable("Größe 温度 👩‍🔬")).toBe("Größe 温度 👩‍🔬");
  const value = { name: "\x9b\u202e\n" };
  expect(JSON.parse(printableLines(JSON.stringify(value, null, 2)))).toEqual(value);
});
