// Four processes append 1 MiB frames to one file, directly and through the concentrator of a `serve` on loopback.
// Meanwhile a fifth appends small rows, whose commits the frames must not delay.
//   npm run bench -- concentrator [--frames 128] [--writers 4] [--rounds 3]
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { type Durability, open } from "h5coord";
import { type Site, wholeNumber, withSite } from "./service/site.ts";
import { inProject, median, PYTHON, quantile, runTool } from "./support.ts";

const FRAME_LENGTH = 2 ** 18;
const WRITERS = {
  Node: [process.execPath, inProject("bench/concentrator/writer.js")],
  Python: [PYTHON, inProject("bench/concentrator/writer.py")],
};

/** Prints how many frames count up from their first value. */
const JUDGE = `
import sys, h5py, numpy as np
frames = h5py.File(sys.argv[1])["frames"]
ramp = np.arange(frames.shape[1], dtype="u4")
print(sum(np.array_equal(frame, ramp + frame[0]) for frame in frames))`;

interface Case {
  language: keyof typeof WRITERS;
  durability: Durability;
  writers: number;
  /** Of each writer. */
  frames: number;
}

interface Round {
  /** In MiB/s. */
  rate: number;
  /** Of the writers and the coordinator, for each frame. */
  cpuMs: number;
  /** Of the small rows. */
  delaysMs: number[];
}

async function measure(
  site: Site,
  { language, durability, writers, frames }: Case,
  relayed: boolean,
): Promise<Round> {
  const path = join(site.data, "run.h5");
  // Memory that this machine has not used lately is slow to fill.
  writeFileSync(path, Buffer.alloc(2 * writers * frames * 2 ** 20, 1));
  rmSync(path);
  const file = await open(path, "x", { durability });
  const growing = (length: number): object => ({ shape: [0, length], maxShape: [null, length] });
  await file.createDataset("frames", {
    dtype: "uint32",
    ...growing(FRAME_LENGTH),
    chunks: [1, FRAME_LENGTH],
  });
  const rows = await file.createDataset("rows", { dtype: "float64", ...growing(16) });
  const [program, script] = WRITERS[language];
  const env = {
    ...process.env,
    PYTHONPATH: inProject("client/python"),
    H5COORD_REMOTE_FILES: relayed ? "1" : "",
  };
  const children = Array.from({ length: writers }, () =>
    spawn(program, [script, path, durability, String(frames)], { env, stdio: ["pipe", "pipe", "inherit"] }),
  );
  const ends = children.map((child) => once(child, "exit"));
  const lines = children.map(({ stdout }) => createInterface(stdout)[Symbol.asyncIterator]());
  const allSay = (): Promise<number[]> =>
    Promise.all(lines.map(async (each) => Number((await each.next()).value)));
  await allSay();
  const began = performance.now();
  for (const { stdin } of children) stdin.write("go\n");
  let [seconds, cpuMs] = [0, -site.cpuMs()];
  void allSay().then((used) => {
    seconds = (performance.now() - began) / 1000;
    cpuMs += used.reduce((sum, ms) => sum + ms, site.cpuMs());
  });
  const delaysMs: number[] = [];
  for (; seconds === 0; await sleep(10)) {
    const sent = performance.now();
    await rows.append(new Float64Array(16));
    delaysMs.push(performance.now() - sent);
  }
  for (const { stdin } of children) stdin.end();
  await Promise.all(ends);
  await file.close();
  assert.equal(Number(await runTool(PYTHON, "-c", JUDGE, path)), writers * frames);
  rmSync(path);
  return { rate: (writers * frames) / seconds, cpuMs: cpuMs / (writers * frames), delaysMs };
}

export async function run(args: string[]): Promise<void> {
  const text = (value: string): { type: "string"; default: string } => ({ type: "string", default: value });
  const { values } = parseArgs({
    args,
    options: { frames: text("128"), writers: text("4"), rounds: text("3") },
  });
  const [frames, writers, rounds] = (["frames", "writers", "rounds"] as const).map((flag) =>
    wholeNumber(flag, values[flag]),
  );
  await withSite(async (site) => {
    Object.assign(process.env, { H5COORD_URL: site.url, H5COORD_TOKEN: site.token });
    const table: object[] = [];
    for (const language of ["Node", "Python"] as const) {
      for (const durability of ["power", "process"] as const) {
        const [direct, relayed]: Round[][] = [[], []];
        for (let round = 0; round < rounds; round++) {
          direct.push(await measure(site, { language, durability, writers, frames }, false));
          relayed.push(await measure(site, { language, durability, writers, frames }, true));
        }
        const rate = (of: Round[]): number => Math.round(median(of.map((each) => each.rate)));
        const delays = (of: Round[]): string =>
          [0.5, 0.99]
            .map((share) =>
              quantile(
                of.flatMap((each) => each.delaysMs),
                share,
              ).toFixed(1),
            )
            .join(" / ");
        table.push({
          language,
          durability,
          "direct MiB/s": rate(direct),
          "concentrator MiB/s": rate(relayed),
          ratio: Number((rate(relayed) / rate(direct)).toFixed(2)),
          "CPU ms a frame": [direct, relayed]
            .map((of) => median(of.map((each) => each.cpuMs)).toFixed(1))
            .join(" / "),
          "row ms (median / 99%), direct": delays(direct),
          concentrator: delays(relayed),
        });
      }
    }
    console.table(table);
    console.log(`The coordinator's memory peaked at ${site.megabytes().peak} MB.`);
  });
}
