// One process writes frames through a filter and reads them back, beside h5py with hdf5plugin on the same values.
// The clock covers opening, one call for each frame, and closing. Nothing is synced, and the file is in the page cache.
//   npm run bench -- filters [--frames 32] [--rounds 5] [--only bitshuffle]
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type Compression, open } from "h5coord";
import { inProject, median, runTool, withPythonPackage } from "./support.ts";

/** The least ratio to h5py's speed. */
const TARGET = 0.5;
const FILTERS: Compression[] = ["bitshuffle", "lzf", "zstd"];
/** The peer makes them: a detector's photon counts, and a smooth field with three decimals. */
const FRAMES = { counts: ["uint32", Uint32Array], field: ["float32", Float32Array] } as const;
const SIDE = 1024;
const PYTHON = inProject(".tools/hdf5-2-plugins/bin/python3");

type Kind = keyof typeof FRAMES;
/** Seconds on the clock, and of this process's CPU. */
type Times = Record<"write" | "read", number[]>;

function peer(...args: (string | number)[]): Promise<string> {
  return runTool(PYTHON, inProject("bench/python/filters.py"), ...args);
}

function clocks(): number[] {
  const { user, system } = process.cpuUsage();
  return [performance.now() / 1e3, (user + system) / 1e6];
}

function between(start: number[], end: number[]): number[] {
  return end.map((time, clock) => time - start[clock]);
}

async function inNode(path: string, source: string, kind: Kind, compression: Compression): Promise<Times> {
  const [dtype, Values] = FRAMES[kind];
  const values = new Values(readFileSync(source).buffer);
  const count = values.length / SIDE ** 2;
  const began = clocks();
  const file = await open(path, "w", { durability: "process" });
  const shape = { shape: [0, SIDE, SIDE], maxShape: [null, SIDE, SIDE], chunks: [1, SIDE, SIDE] };
  const frames = await file.createDataset("frames", { dtype, ...shape, compression });
  for (let frame = 0; frame < count; frame++)
    await frames.append(values.subarray(frame * SIDE ** 2, (frame + 1) * SIDE ** 2));
  await file.close();
  const written = clocks();
  const again = await open(path, "r");
  const stored = await again.dataset("frames");
  for (let frame = 0; frame < count; frame++) await stored.read([frame]);
  await again.close();
  return { write: between(began, written), read: between(written, clocks()) };
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      frames: { type: "string", default: "32" },
      rounds: { type: "string", default: "5" },
      only: { type: "string" },
    },
  });
  const mebibytes = (Number(values.frames) * 4 * SIDE ** 2) / 2 ** 20;
  const table: Record<string, object> = {};
  await withPythonPackage(async (folder) => {
    const [path, source] = [join(folder, "frames.h5"), join(folder, "values")];
    for (const kind of Object.keys(FRAMES) as Kind[]) {
      await peer("make", source, kind, values.frames);
      for (const filter of values.only ? [values.only as Compression] : FILTERS) {
        const times: Record<string, Times[]> = { h5py: [], node: [], h5coord: [] };
        for (let round = 0; round < Number(values.rounds); round++) {
          for (const [side, all] of Object.entries(times)) {
            rmSync(path, { force: true });
            if (side === "node") all.push(await inNode(path, source, kind, filter));
            else all.push(JSON.parse(await peer("measure", source, kind, side, path, filter)) as Times);
          }
        }
        for (const step of ["write", "read"] as const) {
          const seconds = (side: string, clock = 0): number =>
            median(times[side].map((time) => time[step][clock]));
          const ratio = (side: string, clock = 0): number =>
            Number((seconds("h5py", clock) / seconds(side, clock)).toFixed(2));
          table[`${filter}, ${kind}, ${step}`] = {
            "h5py MiB/s": Math.round(mebibytes / seconds("h5py")),
            "Node ratio": ratio("node"),
            "Node, by CPU": ratio("node", 1),
            "Python ratio": ratio("h5coord"),
            "Python, by CPU": ratio("h5coord", 1),
            target: TARGET,
          };
        }
      }
    }
  });
  console.table(table);
}
