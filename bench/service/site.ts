// A `serve` in a folder of its own, and client processes that start their work together.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ServeProcess, TOKEN } from "../../test/cluster/serve-process.ts";
import { inProject, inScratchFolder } from "../support.ts";

const CLI = inProject("dist/cli/main.js");

export interface Site {
  url: string;
  token: string;
  /** The coordinator's root. */
  data: string;
  /** The coordinator's resident memory: now, and at its highest. */
  megabytes(): { now: number; peak: number };
  /** The CPU time that the coordinator has used. */
  cpuMs(): number;
}

export function withSite<T>(use: (site: Site) => Promise<T>): Promise<T> {
  return inScratchFolder((folder) => serveIn(folder, use));
}

async function serveIn<T>(folder: string, use: (site: Site) => Promise<T>): Promise<T> {
  const data = join(folder, "data");
  mkdirSync(data);
  const server = new ServeProcess([CLI, "serve", "--root", data, "--state", join(folder, "state")]);
  const megabytes = (): ReturnType<Site["megabytes"]> => {
    const status = readFileSync(`/proc/${server.pid}/status`, "utf8");
    const read = (field: string): number =>
      Math.round((1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)![1])) / 1e6);
    return { now: read("VmRSS"), peak: read("VmHWM") };
  };
  const cpuMs = (): number => {
    const [user, system] = readFileSync(`/proc/${server.pid}/stat`, "utf8")
      .split(") ")[1]
      .split(" ")
      .slice(11);
    return 10 * (Number(user) + Number(system));
  };
  try {
    await server.start();
    return await use({ url: server.url, token: TOKEN, data, megabytes, cpuMs });
  } finally {
    await server.end();
    if (server.crashes > 0) console.error(server.log);
  }
}

async function nextMessage<T>(child: ChildProcess): Promise<T> {
  const [message, ended] = await Promise.race([
    once(child, "message").then(([first]) => [first, false]),
    once(child, "disconnect").then(() => [undefined, true]),
  ]);
  if (ended) throw new Error("A client process failed");
  return message as T;
}

/** Runs one process of `program` for each job. Each says when it is ready, is told to go, and sends its result. */
export async function inProcesses<Result>(
  program: URL,
  jobs: object[],
  whenReady?: () => Promise<void>,
): Promise<{ results: Result[]; seconds: number }> {
  const children = jobs.map((job) => fork(program, [JSON.stringify(job)], { execArgv: [] }));
  try {
    await Promise.all(children.map(nextMessage));
    await whenReady?.();
    const began = performance.now();
    for (const child of children) child.send("go");
    const results = await Promise.all(children.map(nextMessage<Result>));
    return { results, seconds: (performance.now() - began) / 1000 };
  } finally {
    for (const child of children) child.kill("SIGKILL");
  }
}

export function wholeNumber(flag: string, text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new Error(`--${flag} needs a whole number from 1 up, not "${text}"`);
}
