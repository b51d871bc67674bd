// Python writers go on through the death of the active coordinator.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { checkedPath } from "../support/checked-file.ts";
import { hdf5New, runPython } from "../support/tools.ts";
import { EtcdCluster } from "./etcd-cluster.ts";
import { eventually, startGroup } from "./group.ts";
import { activeOf } from "./serve-process.ts";

const IDS_PER_WRITER = 10_000_000;
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

const READ_IDS = `
import json, sys, h5py, numpy
with h5py.File(sys.argv[1]) as f:
    tables = {name: dataset[:] for name, dataset in f.items()}
assert all((rows == rows[:, :1] + numpy.arange(rows.shape[1])).all() for rows in tables.values()), "a row is torn"
print(json.dumps({name: rows[:, 0].tolist() for name, rows in tables.items()}))
`;

let etcd;
beforeAll(async () => {
  etcd = await EtcdCluster.start();
});
afterAll(() => etcd?.stop());

function startWriter(style, number, path, env) {
  const args = [beside("python-writer.py"), style, path, String(number * IDS_PER_WRITER)];
  const child = spawn(hdf5New.python, args, {
    env: { ...process.env, ...env, PYTHONPATH: beside("../../client/python") },
  });
  const acknowledged = [];
  let stderr = "";
  createInterface(child.stdout).on("line", (line) => acknowledged.push(line.split(" ").map(Number)));
  child.stderr.on("data", (text) => (stderr += text));
  const exited = once(child, "close").then(([status]) => ({ status, stderr }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return {
    number,
    dataset: style === "direct" ? "frames" : "rows",
    acknowledged,
    /** Waits for more than one batch, since the answers to one may have been on their way. */
    async progress() {
      const goal = acknowledged.length + (style === "batch" ? 200 : 3);
      await eventually(() => acknowledged.length >= goal || child.exitCode !== null).toBe(true);
      expect(stderr).toBe("");
    },
    close() {
      child.stdin.end();
      return exited;
    },
  };
}

test("plain calls, batches and direct chunks outlast two failovers, and close finishes the file", async () => {
  const { members, data, env } = await startGroup(etcd);
  const path = `${data}/a.h5`;
  const writers = ["plain", "batch", "direct"].map((style, number) => startWriter(style, number, path, env));
  const allProgress = () => Promise.all(writers.map((writer) => writer.progress()));
  await allProgress();
  for (let failover = 0; failover < 2; failover++) {
    const active = await activeOf(members);
    await active.end();
    await allProgress();
    await active.start();
  }

  const survivor = await activeOf(members);
  for (const writer of writers) expect(await writer.close()).toEqual({ status: 0, stderr: "" });
  // A member that a dead coordinator left behind would keep the file open.
  expect([(await survivor.status()).files, existsSync(`${path}.coord`)]).toEqual([[], false]);

  const stored = JSON.parse(await runPython(hdf5New, READ_IDS, path));
  for (const { number, dataset, acknowledged } of writers) {
    const ids = stored[dataset];
    expect(ids.filter((id) => Math.floor(id / IDS_PER_WRITER) === number)).toEqual(
      acknowledged.map(([id]) => id),
    );
    expect(acknowledged.filter(([id, row]) => row !== undefined && ids[row] !== id)).toEqual([]);
  }
  await checkedPath(path);
});
