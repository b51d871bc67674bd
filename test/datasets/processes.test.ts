// Real processes and threads on one file, through the local coordinator.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startNode } from "../support/serve.ts";
import { batchesOf, linesOf, TABLES, TEXT } from "./workloads.ts";

const program = fileURLToPath(new URL("appender-process.ts", import.meta.url));

async function inProcess(...args) {
  const { status, stdout, stderr } = await startNode([program, ...args.map(String)]).exited;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  return JSON.parse(stdout);
}

async function inThread(...argv) {
  const load = `import("tsx/esm/api").then((tsx) => (tsx.register(), import(${JSON.stringify(program)})))`;
  const worker = new Worker(load, { eval: true, argv, stdout: true });
  const [printed, [status]] = await Promise.all([text(worker.stdout), once(worker, "exit")]);
  expect(status).toBe(0);
  return JSON.parse(printed);
}

/** Each writer's batches at the indices that it was told. No two may claim a row. */
function placed(reports, name, batchesFor) {
  const rows = [];
  reports.forEach((starts, writer) => {
    expect(starts[name]).toEqual(starts[name].toSorted((a, b) => a - b));
    batchesFor(writer).forEach((batch, index) =>
      batch.forEach((row, at) => (rows[starts[name][index] + at] = row)),
    );
  });
  const count = reports.flatMap((_, writer) => batchesFor(writer).flat()).length;
  expect([rows.length, Object.keys(rows).length]).toEqual([count, count]);
  return rows;
}

test("every row that processes and threads append is there once, where append said", async () => {
  const path = join(scratchFolder(), "rows.h5");
  const starters = [inProcess, inProcess, inThread, inThread];
  const reports = await Promise.all(starters.map((start, writer) => start(path, writer, "rows")));
  expect(existsSync(`${path}.coord`)).toBe(false);
  const { members } = await readTree(path);
  for (const name of Object.keys(TABLES)) {
    const expected = placed(reports, name, batchesOf).flat();
    expect(members[name].value.join() === expected.join(), name).toBe(true);
  }
  expect(await runCli(["check", path])).toMatchObject({ status: 0 });
});

test("a follower sees whole lines in order, and new groups, though it began before any writer", async () => {
  const path = join(scratchFolder(), "log.h5");
  const made = await open(path, "x", { durability: "process" });
  await made.createDataset("log", TEXT);
  await made.close();

  const reader = await open(path, "r");
  const log = await reader.dataset("log");
  expect(await reader.has("writers")).toBe(false);
  const total = 2 * linesOf(0).flat().length;
  const seen = [];
  const follow = async () => {
    for await (const { start, data, shape } of log.follow({ timeoutMs: 100_000 })) {
      expect([start, shape]).toEqual([seen.length, [data.length]]);
      seen.push(...data);
      if (seen.length >= total) break;
    }
  };
  const [, ...reports] = await Promise.all([
    follow(),
    inProcess(path, 0, "lines"),
    inProcess(path, 1, "lines"),
  ]);
  const expected = JSON.stringify(placed(reports, "log", linesOf));
  expect(JSON.stringify(seen) === expected).toBe(true);
  expect(await (await reader.group("writers")).keys()).toEqual(["0", "1"]);
  await reader.close();
  expect(JSON.stringify((await readTree(path)).members.log.value) === expected).toBe(true);
});

test.each([
  ["plain", {}],
  ["compressed", { compression: "gzip" }],
])(
  "a long read of %s chunks sees one moment while another client overwrites and appends",
  async (_, filters) => {
    const path = join(scratchFolder(), "busy.h5");
    const [writer, reader] = [await open(path, "a", { durability: "process" }), await open(path, "r")];
    const row = 16384;
    const layout = { dtype: "int32", shape: [8, row], maxShape: [null, row], chunks: [3, row] };
    const written = await writer.createDataset("x", { ...layout, ...filters });
    const read = await reader.dataset("x");
    const progress = { round: 0 };
    const write = async () => {
      while (progress.round < 25) {
        await written.write([slice(0, 8)], progress.round + 1);
        progress.round++;
        await written.append(new Int32Array(row).fill(-progress.round));
        await writer.flush();
      }
    };
    const check = async () => {
      while (progress.round < 25) {
        const least = progress.round;
        const { data } = await read.read();
        expect(data[0]).toBeGreaterThanOrEqual(least);
        const wrong = data.findIndex(
          (value, at) => value !== (at < 8 * row ? data[0] : 7 - Math.floor(at / row)),
        );
        expect(wrong).toBe(-1);
      }
    };
    await Promise.all([write(), check()]);
    await Promise.all([reader.close(), writer.close()]);
  },
);

test("the threads example checks every value, for each number of threads", async () => {
  const example = fileURLToPath(new URL("../../examples/threads.js", import.meta.url));
  const { status, stdout, stderr } = await startNode([example, "300000"]).exited;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(stdout.match(/\d+(?= threads: .* all right)/g)).toEqual(["1", "2", "4", "8", "16", "32"]);
});
