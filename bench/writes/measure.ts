// One timed run of a workload, by h5coord's writers or by a peer. h5py verifies each result.
import { type ChildProcess, fork } from "node:child_process";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { type Durability, type File, open } from "h5coord";
import { inProject, peers, runTool } from "../support.ts";

export type Workload = "create" | "append" | "frames" | "frames-gzip";

export interface Trial {
  workload: Workload;
  count: number;
  writers: number;
  /** Whether a snapshot is open all the while. */
  snapshot?: boolean;
  /** Whether the chunks are left to h5coord. */
  defaultChunks?: boolean;
}

export interface Result {
  /** Operations per second, which for frames are MiB. */
  rate: number;
  fileBytes: number;
  latencies: number[];
  /** The peak of the largest writer. */
  memory: number;
}

export const PARALLEL_PYTHON = inProject(".tools/parallel-hdf5/bin/python3");
const FRAME = [512, 1024];

function prepare(file: File, { workload, count, defaultChunks }: Trial): Promise<unknown> {
  if (workload === "create") return file.createGroup("x");
  if (workload === "append") {
    return file.createDataset("x", {
      dtype: "float64",
      shape: [0, 16],
      maxShape: [null, 16],
      chunks: defaultChunks ? undefined : [1024, 16],
    });
  }
  const filters =
    workload === "frames" ? {} : { shuffle: true, compression: "gzip" as const, compressionLevel: 1 };
  return file.createDataset("x", {
    dtype: "uint16",
    shape: [count, ...FRAME],
    chunks: defaultChunks ? undefined : [1, ...FRAME],
    ...filters,
  });
}

function report<T>(child: ChildProcess): Promise<T> {
  return new Promise((resolve, reject) => {
    child
      .once("message", resolve)
      .once("exit", (status) => status === 0 || reject(new Error("A writer failed")));
  });
}

function takeSize(path: string): number {
  const { size } = statSync(path);
  rmSync(path);
  return size;
}

/** `folder` holds `frames.raw`. The clock runs from the start signal until the last writer has closed the file. */
export async function timeOurs(
  folder: string,
  trial: Trial,
  inFlight: number,
  durability: Durability,
): Promise<Result> {
  const path = join(folder, "ours.h5");
  const file = await open(path, "w", { durability });
  await prepare(file, trial);
  await file.close();
  const task = { ...trial, path, framesPath: join(folder, "frames.raw"), inFlight, durability };
  const children = Array.from({ length: trial.writers }, (_, writer) =>
    fork(inProject("bench/writes/writer.js"), [JSON.stringify({ ...task, writer })], {
      execArgv: [],
      serialization: "advanced",
    }),
  );
  try {
    await Promise.all(children.map(report));
    const reader = trial.snapshot ? await open(path) : undefined;
    await reader?.snapshot();
    await peers("warm", trial.workload, trial.count, path);
    const began = process.hrtime.bigint();
    for (const child of children) child.send("go");
    const reports = await Promise.all(
      children.map(report<{ ended: bigint; latencies: number[]; memory: number }>),
    );
    const seconds = Math.max(...reports.map(({ ended }) => Number(ended - began))) / 1e9;
    // The file is finished by the last to close it.
    if (reader) await reader.close().then(async () => (await open(path, "a", { durability })).close());
    await peers("verify", trial.workload, trial.count, path);
    return {
      rate: trial.count / seconds,
      fileBytes: takeSize(path),
      latencies: reports.flatMap(({ latencies }) => latencies),
      memory: Math.max(...reports.map(({ memory }) => memory)),
    };
  } catch (error) {
    for (const child of children) child.kill("SIGKILL");
    throw error;
  }
}

export async function timePeer(
  folder: string,
  { workload, count, writers }: Trial,
  peer: string,
): Promise<Pick<Result, "rate" | "fileBytes">> {
  const path = join(folder, "peer.h5");
  const args = ["time", workload, peer, writers, count, path];
  const seconds = Number(
    await (peer === "mpi" ? runTool(PARALLEL_PYTHON, inProject("bench/peers.py"), ...args) : peers(...args)),
  );
  return { rate: count / seconds, fileBytes: takeSize(path) };
}
