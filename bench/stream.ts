// One process streams frames into one dataset, far past the 4 GiB offset. Its memory must stay flat, and
// h5py must find every value.
//   npm run bench -- stream [--gigabytes 5] [--in-flight 8] [--durability power]
import assert from "node:assert/strict";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type Durability, open } from "h5coord";
import { inScratchFolder, PYTHON, runTool } from "./support.ts";

/** 1 MiB of uint32. */
const FRAME_LENGTH = 2 ** 18;
const MB = 1e6;
const MAX_MEMORY = 300 * MB;
/** How much more the last tenth may take than the most that the first half took. */
const MAX_GROWTH = 30 * MB;

/** Checks that the values count up from 0, and prints the number of frames and the highest chunk address. */
const JUDGE = `
import sys, h5py, numpy as np
frames = h5py.File(sys.argv[1])["frames"]
ramp = np.arange(frames.shape[1], dtype="u4")
for index in range(len(frames)):
    if not np.array_equal(frames[index], ramp + np.uint32(index * len(ramp) % 2**32)):
        sys.exit(f"Frame {index} is wrong")
addresses = []
frames.id.chunk_iter(lambda chunk: addresses.append(chunk.byte_offset))
print(len(frames), max(addresses))`;

function fillFrame(frame: Uint32Array, index: number): Uint32Array {
  const first = Math.imul(index, FRAME_LENGTH);
  for (let at = 0; at < FRAME_LENGTH; at++) frame[at] = first + at;
  return frame;
}

/** Gives the most resident memory in each tenth of the run. */
async function stream(
  path: string,
  count: number,
  inFlight: number,
  durability: Durability,
): Promise<number[]> {
  await using file = await open(path, "w", { durability });
  const frames = await file.createDataset("frames", {
    dtype: "uint32",
    shape: [0, FRAME_LENGTH],
    maxShape: [null, FRAME_LENGTH],
  });
  const peaks = Array.from({ length: 10 }, () => 0);
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) {
      const index = next++;
      // A new array for each frame, as a program that receives them would have.
      assert.equal(await frames.append(fillFrame(new Uint32Array(FRAME_LENGTH), index)), index);
      const tenth = Math.floor((10 * index) / count);
      peaks[tenth] = Math.max(peaks[tenth], process.memoryUsage.rss());
    }
  };
  await Promise.all(Array.from({ length: inFlight }, worker));
  return peaks;
}

async function verify(path: string, count: number): Promise<number> {
  const [found, highest] = (await runTool(PYTHON, "-c", JUDGE, path)).split(" ").map(Number);
  assert.equal(found, count);
  await using file = await open(path, "r");
  const { data } = await (await file.dataset("frames")).read([-1]);
  assert.deepEqual(data, fillFrame(new Uint32Array(FRAME_LENGTH), count - 1));
  return highest;
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      gigabytes: { type: "string", default: "5" },
      "in-flight": { type: "string", default: "8" },
      durability: { type: "string", default: "power" },
    },
  });
  const count = Math.ceil((Number(values.gigabytes) * 1e9) / (4 * FRAME_LENGTH));
  await inScratchFolder(async (folder) => {
    const path = join(folder, "stream.h5");
    const began = performance.now();
    const peaks = await stream(path, count, Number(values["in-flight"]), values.durability as Durability);
    const speed = Math.round((1000 * count) / (performance.now() - began));
    console.log(`${count} frames of 1 MiB at ${speed} MiB/s`);
    console.log(`Resident MB in each tenth: ${peaks.map((peak) => Math.round(peak / MB)).join(" ")}`);
    const highest = await verify(path, count);
    console.log(`h5py finds every value, the last chunk at offset ${(highest / 2 ** 30).toFixed(2)} GiB`);
    assert.ok(Math.max(...peaks) < MAX_MEMORY, "The client took 300 MB or more");
    assert.ok(peaks[9] - Math.max(...peaks.slice(0, 5)) < MAX_GROWTH, "The client's memory grew");
  });
}
