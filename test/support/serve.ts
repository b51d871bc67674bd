// Runs the real h5coord command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";
import { onTestFinished } from "vitest";
import { scratchFolder } from "./scratch.ts";

export const cliPath = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** For a process that runs TypeScript. The others go without, since it takes longer to load than they do. */
export const LOADER = ["--import", pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href];

/** Starts a process that is killed when the current test ends. `prefix` is a command that runs it. */
export function startNode(args, { env = {}, cwd, prefix = [] } = {}) {
  const loader = args.some((arg) => /\.ts\b/.test(arg)) ? LOADER : [];
  const [program, ...rest] = [...prefix, process.execPath, ...loader, ...args];
  const child = spawn(program, rest, { cwd, env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  const exited = once(child, "close").then(([status, signal]) => ({ status, signal, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return { child, output, exited };
}

/** Gives the exit status and what was printed. */
export function runCli(args, { input = "", ...options } = {}) {
  const { child, exited } = startNode([cliPath, ...args], options);
  child.stdin.on("error", () => {}).end(input);
  return exited;
}

/** Starts `h5coord serve` and waits until it is ready. Pass an earlier one's `state` and `port` to restart it. */
export async function startServe({
  args = [],
  state = scratchFolder(),
  port = 0,
  token,
  env = {},
  prefix = [],
} = {}) {
  const { child, output, exited } = startNode(
    [cliPath, "serve", "--port", String(port), "--state", state, ...args],
    {
      env: { H5COORD_TOKEN: token, ...env },
      prefix,
    },
  );
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), exited.then(() => [])]);
  if (url === undefined) throw new Error(`serve ended before it was ready:\n${output.stderr}`);
  token ??= env.H5COORD_TOKEN ?? readFileSync(join(state, "token"), "utf8").trim();
  return {
    url,
    token,
    state,
    port: Number(new URL(url).port),
    pid: child.pid,
    /** What makes another process its client. */
    env: { H5COORD_URL: url, H5COORD_TOKEN: token },
    log: () => output.stderr,
    exited,
    stop(signal = "SIGTERM") {
      child.kill(signal);
      return exited;
    },
  };
}
