// Real processes that run the jobs of jobs.ts when asked.
import { fork } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { LOADER } from "../support/serve.ts";

/**
 * Starts `count` processes, which end with the test. The function that it gives has all of them run a job at
 * the same moment, with their number as the first argument, and gives their results.
 */
export async function startWorkers(count) {
  const children = Array.from({ length: count }, () =>
    fork(new URL("jobs.ts", import.meta.url), { execArgv: LOADER, serialization: "advanced" }),
  );
  onTestFinished(() => children.forEach((child) => child.kill("SIGKILL")));
  const exits = children.map((child) =>
    once(child, "exit").then(([code]) => [{ error: `The process ended with ${code}` }]),
  );
  const answers = async () => {
    const all = await Promise.all(
      children.map((child, i) => Promise.race([once(child, "message"), exits[i]])),
    );
    return all.map(([{ result, error }]) => {
      if (error) throw new Error(error);
      return result;
    });
  };
  await answers();
  return (job, ...args) => {
    children.forEach((child, rank) => child.send({ job, args: [rank, ...args] }));
    return answers();
  };
}
