// `h5coord backup` of a live file and of one at rest, beside `cp` and `sync` of the same bytes.
//   npm run bench -- backup [MIB]
import { randomFillSync } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { open } from "h5coord";
import { wholeNumber } from "./service/site.ts";
import { inProject, inScratchFolder, median, runTool } from "./support.ts";

const ROUNDS = 3;
const CLI = inProject("dist/cli/main.js");

async function secondsOf(copy: string, ...line: [string, ...string[]]): Promise<number> {
  const began = performance.now();
  await runTool(...line);
  const seconds = (performance.now() - began) / 1000;
  await runTool(process.execPath, CLI, "check", copy);
  rmSync(copy);
  return seconds;
}

async function measure(path: string): Promise<object> {
  const copy = `${path}.copy`;
  const [ours, theirs]: number[][] = [[], []];
  while (ours.length < ROUNDS) {
    theirs.push(await secondsOf(copy, "/bin/sh", "-c", 'cp "$0" "$1" && sync "$1"', `${path}.closed`, copy));
    ours.push(await secondsOf(copy, process.execPath, CLI, "backup", path, copy));
  }
  return {
    "backup, s": median(ours).toFixed(2),
    "cp and sync, s": median(theirs).toFixed(2),
    ratio: (median(ours) / median(theirs)).toFixed(2),
  };
}

export async function run([mebibytes = "2048"]: string[]): Promise<void> {
  await inScratchFolder(async (folder) => {
    const path = join(folder, "frames.h5");
    const file = await open(path, "x");
    const shape = [1024, 1024];
    const frames = await file.createDataset("frames", {
      dtype: "uint8",
      shape: [0, ...shape],
      maxShape: [null, ...shape],
    });
    const frame = randomFillSync(new Uint8Array(2 ** 20));
    for (let left = wholeNumber("MIB", mebibytes); left > 0; left--) await frames.append(frame);
    await runTool(process.execPath, CLI, "backup", path, `${path}.closed`);
    const live = await measure(path);
    await file.close();
    console.table({ live, "at rest": await measure(path) });
  });
}
