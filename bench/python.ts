// Four Python processes write one file beside the ways of doing that with h5py. Neither syncs.
// One reads in mode "r" and through a snapshot, beside h5py on the same file.
//   npm run bench -- python [create|append|frames|frames-gzip|read|snapshot]... [--rounds 3] [--default-chunks]
// With --default-chunks, each round runs again with no chunks given.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { inProject, median, PYTHON, runTool, withPythonPackage } from "./support.ts";
import { timePeer, type Workload } from "./writes/measure.ts";

const WRITERS = 4;
const FRAME_BYTES = 2 ** 20;

interface Row {
  title: string;
  workload: Workload;
  count: number;
  variant?: string;
  peer: string;
  target?: number;
}

const ROWS: Row[] = [
  { title: "create, then set the attribute", workload: "create", count: 10_000, peer: "funnel-flush" },
  {
    title: "create with attrs=",
    workload: "create",
    count: 10_000,
    variant: "one-call",
    peer: "funnel-flush",
    target: 1.5,
  },
  {
    title: "create in a batch",
    workload: "create",
    count: 10_000,
    variant: "batch",
    peer: "funnel-noack",
    target: 2,
  },
  { title: "append", workload: "append", count: 20_000, peer: "funnel-flush", target: 1.2 },
  {
    title: "append in a batch",
    workload: "append",
    count: 20_000,
    variant: "batch",
    peer: "funnel-noack",
    target: 3,
  },
  { title: "frames", workload: "frames", count: 512, peer: "funnel" },
  { title: "frames-gzip", workload: "frames-gzip", count: 128, peer: "flock" },
];

async function measure(
  folder: string,
  { workload, count, variant, peer, target }: Row,
  rounds: number,
  alsoDefault: boolean,
): Promise<object> {
  const path = join(folder, "ours.h5");
  const [ours, theirs, received, byDefault]: number[][] = [[], [], [], []];
  const write = async (...variants: string[]): Promise<Record<string, number>> => {
    const args = [workload, WRITERS, count, path, ...(variant ? [variant] : []), ...variants];
    const printed = await runTool(PYTHON, inProject("bench/python/writers.py"), ...args);
    rmSync(path);
    return JSON.parse(printed) as Record<string, number>;
  };
  while (ours.length < rounds) {
    theirs.push((await timePeer(folder, { workload, count, writers: WRITERS }, peer)).rate);
    const result = await write();
    ours.push(count / result.seconds);
    received.push(result.received);
    if (alsoDefault && workload !== "create") byDefault.push(count / (await write("default-chunks")).seconds);
  }
  const share = Math.max(...received) / (count * FRAME_BYTES);
  return {
    h5coord: Math.round(median(ours)),
    ...(byDefault.length > 0 && { "default chunks": Math.round(median(byDefault)) }),
    peer,
    "peer's": Math.round(median(theirs)),
    ratio: Number((median(ours) / median(theirs)).toFixed(2)),
    target: target ?? "-",
    "bytes through the coordinator": workload.startsWith("frames") ? `${(100 * share).toFixed(3)}%` : "-",
  };
}

async function measureReading(folder: string, rounds: number): Promise<object> {
  const printed = await runTool(PYTHON, inProject("bench/python/reading.py"), join(folder, "r.h5"), rounds);
  return Object.fromEntries(
    Object.entries(JSON.parse(printed) as Record<string, number[]>).map(
      ([title, [theirs, atRest, theirsLive, live]]) => [
        title,
        {
          "h5py, ms": Number((1000 * theirs).toPrecision(3)),
          "at rest (at most 3)": Number((atRest / theirs).toFixed(2)),
          "live (at most 5)": Number((live / theirsLive).toFixed(2)),
        },
      ],
    ),
  );
}

async function measureSnapshots(folder: string, rounds: number): Promise<object> {
  const program = inProject("bench/python/snapshots.py");
  const printed = await runTool(PYTHON, program, join(folder, "read.h5"), rounds);
  return Object.fromEntries(
    Object.entries(JSON.parse(printed) as Record<string, number[]>).map(([title, [ours, theirs]]) => [
      title,
      {
        snapshot: Math.round(1000 * ours),
        h5py: Math.round(1000 * theirs),
        ratio: Number((ours / theirs).toFixed(2)),
        "at most": 1.5,
      },
    ]),
  );
}

export async function run(args: string[]): Promise<void> {
  const options = {
    rounds: { type: "string", default: "3" },
    "default-chunks": { type: "boolean", default: false },
  } as const;
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options });
  const isWanted = (workload: string): boolean => positionals.length === 0 || positionals.includes(workload);
  const rows = ROWS.filter(({ workload }) => isWanted(workload));
  if (rows.length === 0 && !isWanted("read") && !isWanted("snapshot"))
    throw new Error("No such workload: see the top of bench/python.ts");
  await withPythonPackage(async (folder) => {
    const table: Record<string, object> = {};
    for (const row of rows)
      table[row.title] = await measure(folder, row, Number(values.rounds), values["default-chunks"]);
    if (rows.length > 0) {
      console.log("Calls per second, or MiB per second for frames");
      console.table(table);
    }
    if (isWanted("read")) {
      console.log('The time to read in mode "r", as a multiple of that of h5py');
      console.table(await measureReading(folder, Number(values.rounds)));
    }
    if (isWanted("snapshot")) {
      console.log("Milliseconds to read");
      console.table(await measureSnapshots(folder, Number(values.rounds)));
    }
  });
}
