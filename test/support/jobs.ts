// Client processes with environments of their own, which a test steers one step at a time.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, vi } from "vitest";
import { scratchFolder } from "./scratch.ts";
import { startNode } from "./serve.ts";

const LIBRARY = new URL("../../dist/client/index.js", import.meta.url);
const programFor = (library) => `
  import { createInterface } from "node:readline";
  const { open, connect } = await import("${library}");
  const fs = await import("node:fs");
  for await (const line of createInterface(process.stdin)) {
    const answer = await eval("(async () => {" + JSON.parse(line) + "})()").then(
      (value) => ({ value }),
      ({ code, message }) => ({ error: { code, message } }),
    );
    console.log(JSON.stringify(answer));
  }`;

/** A process that nobody has waited for stays as a zombie, with one thread. */
function hasEnded(pid) {
  try {
    return /State:\s+Z[^]*Threads:\s+1\n/.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch (error) {
    if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    return true;
  }
}

/** Gives a function that runs the body of an async function in one new process, with `open`, `connect` and `fs`. */
export function startJob({ env, prefix, library = LIBRARY }) {
  const { child, exited } = startNode(["--input-type=module", "-e", programFor(library)], {
    env,
    prefix,
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const run = async (code) => {
    child.stdin.write(`${JSON.stringify(code)}\n`);
    const line = await lines.next();
    if (line.done) throw new Error(`The job ended: ${(await exited).stderr}`);
    const { value, error } = JSON.parse(line.value);
    if (error) throw Object.assign(new Error(error.message), { code: error.code });
    return value;
  };
  run.kill = () => child.kill("SIGKILL") && exited;
  /** Both stop before either can notice, and have let go of their locks when it returns. */
  run.killWithCoordinator = async () => {
    const pid = Number(readFileSync(join(env.H5COORD_HOME, "pid"), "utf8"));
    child.kill("SIGSTOP");
    process.kill(pid, "SIGKILL");
    await run.kill();
    await vi.waitFor(() => expect(hasEnded(pid)).toBe(true), 60_000);
  };
  return run;
}

/** A prefix that runs shell commands first. */
export const after = (commands) => ["sh", "-c", `${commands} && exec "$@"`, "sh"];

/** Kills the coordinators of a home, the auxiliary ones too. */
export function killCoordinators(home) {
  const homes = [home, ...readdirSync(home).map((name) => join(home, name))];
  for (const folder of homes.filter((each) => existsSync(join(each, "pid")))) {
    const pid = Number(readFileSync(join(folder, "pid"), "utf8"));
    try {
      // The number of one that was killed before may be another process's by now.
      if (readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(folder)) process.kill(pid, "SIGKILL");
    } catch (error) {
      if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    }
  }
}

/** The variables for a home in which no coordinator runs yet. */
export function freshHome() {
  const home = scratchFolder();
  onTestFinished(() => killCoordinators(home));
  return { H5COORD_HOME: home };
}
