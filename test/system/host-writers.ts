// Writers in Node and Python that know nothing of hosts, and h5py's verdict on what they were told.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { hdf5New, runPython } from "../support/tools.ts";

const LIBRARY = new URL("../../dist/client/index.js", import.meta.url);
/** A row travels in a message. A frame is bulk data, and ends within a page that another host's frame may begin in. */
const WIDTHS = { rows: 3, frames: 5001 };

// Each appends rows that are filled with one id, says where each went, and closes the file when its input ends.
const NODE = `const { open } = await import("${LIBRARY}");
const [path, first, pause] = process.argv.slice(1);
let id = Number(first), ended = false;
process.stdin.on("end", () => (ended = true)).resume();
const file = await open(path, "a");
const datasets = [];
for (const [name, width] of Object.entries(${JSON.stringify(WIDTHS)})) {
  const options = { dtype: "int32", shape: [0, width], maxShape: [null, width], chunks: [width > 3 ? 1 : 64, width] };
  datasets.push([name, width, await file.requireDataset(name, options)]);
}
while (!ended) {
  for (const [name, width, dataset] of datasets)
    console.log(JSON.stringify([name, ++id, await dataset.append(new Int32Array(width).fill(id))]));
  await new Promise((resolve) => setTimeout(resolve, 1000 * pause));
}
await file.close();`;

const PYTHON = `import json, select, sys, h5coord, numpy
path, id, pause = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
with h5coord.File(path, "a") as file:
    datasets = {
        name: file.require_dataset(name, (0, width), "i4", maxshape=(None, width), chunks=(1 if width > 3 else 64, width))
        for name, width in ${JSON.stringify(WIDTHS)}.items()
    }
    while not select.select([sys.stdin], [], [], pause)[0]:
        for name, dataset in datasets.items():
            id += 1
            print(json.dumps([name, id, dataset.append(numpy.full(dataset.shape[1], id, "i4"))]), flush=True)`;

const PROGRAMS = {
  node: [process.execPath, "--input-type=module", "-e", NODE],
  python: [hdf5New.python, "-c", PYTHON],
};

const READ = `import h5py, json, sys
with h5py.File(sys.argv[1]) as f:
    print(json.dumps({name: [int(row[0]) if (row == row[0]).all() else "mixed" for row in d[:]] for name, d in f.items()}))`;

let writerCount = 0;

/** It ends with its host at the latest. */
export function startWriter(host, user, language, path, pauseSeconds) {
  const first = ++writerCount * 1_000_000;
  const [program, ...args] = [
    ...host.as(user).prefix,
    ...PROGRAMS[language],
    path,
    `${first}`,
    `${pauseSeconds}`,
  ];
  const child = spawn(program, args);
  const writer = {
    name: `the ${language} writer of ${user.uid} on ${host.name}`,
    host,
    first,
    acknowledged: [],
    stderr: "",
    hasEnded: false,
    exited: once(child, "close").then(([status]) => ((writer.hasEnded = true), status)),
    finish: () => (child.stdin.end(), writer.exited),
  };
  child.stdin.on("error", () => {});
  child.stderr.on("data", (text) => (writer.stderr += text));
  createInterface(child.stdout).on("line", (line) => writer.acknowledged.push(JSON.parse(line)));
  return writer;
}

/** Each acknowledged id is in the row that its writer was told. The only others are those that a kill interrupted. */
export async function expectEachRowOnce(path, writers, killed) {
  const stored = JSON.parse(await runPython(hdf5New, READ, path));
  const acknowledged = writers.flatMap((writer) => writer.acknowledged);
  expect(acknowledged.filter(([name, id, row]) => stored[name][row] !== id)).toEqual([]);
  const all = Object.values(stored).flat();
  expect(new Set(all).size).toBe(all.length);
  const interrupted = killed.map((writer) => writer.first + writer.acknowledged.length + 1);
  const known = new Set([...acknowledged.map(([, id]) => id), ...interrupted]);
  expect(all.filter((id) => !known.has(id))).toEqual([]);
  return acknowledged.length;
}
