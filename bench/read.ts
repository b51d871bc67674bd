// Threads read int64 values, cut at random among them, beside h5py's threads on the same file and cuts.
// The clock covers opening, allocating the result, reading and closing. The file is in the page cache.
//   npm run bench -- read [--count 100000000] [--threads 1,4] [--rounds 5]
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Worker } from "node:worker_threads";
import { inProject, inScratchFolder, median, peers, PYTHON, runTool } from "./support.ts";

/** The least ratio to h5py, by the datasets that the peer makes. */
const TARGETS = { contiguous: 0.9, gzip: 1.5, "shuffle+gzip": 1.5 };

function h5py(...args: (string | number)[]): Promise<string> {
  return runTool(PYTHON, inProject("bench/read/peer.py"), ...args);
}

/** Gives the seconds. */
async function readWithThreads(path: string, name: string, edges: number[]): Promise<number> {
  const workers = edges.slice(1).map((stop, index) => {
    const workerData = { path, name, start: edges[index], stop };
    return new Worker(new URL("read/reader.js", import.meta.url), { workerData, execArgv: [] });
  });
  const reports = (): Promise<unknown> => Promise.all(workers.map((worker) => once(worker, "message")));
  const step = (): Promise<unknown> => {
    for (const worker of workers) worker.postMessage("go");
    return reports();
  };
  try {
    await reports();
    const began = performance.now();
    await step();
    const seconds = (performance.now() - began) / 1000;
    await step();
    return seconds;
  } finally {
    await Promise.all(workers.map((worker) => worker.terminate()));
  }
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      count: { type: "string", default: "100000000" },
      threads: { type: "string", default: "1,4" },
      rounds: { type: "string", default: "5" },
    },
  });
  const count = Number(values.count);
  const speed = (times: number[]): number => Math.round((8 * count) / 2 ** 20 / median(times));
  const table: Record<string, object> = {};
  await inScratchFolder(async (folder) => {
    const path = join(folder, "squares.h5");
    await h5py("make", path, count);
    const warm = (): Promise<string> => peers("warm", "frames", Math.ceil((8 * count) / 2 ** 20), path);
    for (const [name, target] of Object.entries(TARGETS)) {
      for (const threads of values.threads.split(",").map(Number)) {
        const ours: number[] = [];
        const theirs: number[] = [];
        while (ours.length < Number(values.rounds)) {
          const cuts = Array.from({ length: threads - 1 }, () => randomInt(count));
          const edges = [0, ...cuts.sort((a, b) => a - b), count];
          await warm();
          theirs.push(Number(await h5py("read", path, name, ...edges)));
          await warm();
          ours.push(await readWithThreads(path, name, edges));
        }
        table[`${name}, ${threads} ${threads === 1 ? "thread" : "threads"}`] = {
          "h5coord MiB/s": speed(ours),
          "h5py MiB/s": speed(theirs),
          ratio: Number((median(theirs) / median(ours)).toFixed(2)),
          target,
        };
      }
    }
  });
  console.table(table);
}
