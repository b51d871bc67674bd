// Writes until it is killed: a frame and its timestamp in one transaction, or a frame alone in a single call, which
// the engine runs. It prints each acknowledged id and row.
import { writeSync } from "node:fs";
import { type FileOptions, open } from "../../client/index.ts";

export interface WriterJob {
  path: string;
  firstId: number;
  /** Numbers in a frame. The nth is the frame's id plus n. */
  width: number;
  compression: "gzip" | undefined;
  durability: Required<FileOptions>["durability"];
}

const TASKS = 2;
const STANDARD_OUTPUT = 1;

const { path, firstId, width, compression, durability } = JSON.parse(process.argv[2]) as WriterJob;
// It must not outlive the run.
process.stdin.on("end", () => process.exit(1)).resume();

const file = await open(path, "a", { durability });
await file.transaction(async (tx) => {
  const growing = (columns: number): object => ({ shape: [0, columns], maxShape: [null, columns] });
  await tx.requireDataset("frames", { ...growing(width), dtype: "uint32", chunks: [2, width], compression });
  await tx.requireDataset("times", { ...growing(2), dtype: "float64", chunks: [64, 2] });
  await tx.requireDataset("singles", { ...growing(width), dtype: "uint32", chunks: [1, width], compression });
});
const singles = await file.dataset("singles");

function appendWithTime(id: number, frame: Uint32Array): Promise<number> {
  return file.transaction(async (tx) => {
    await (await tx.dataset("frames")).append(frame);
    return (await tx.dataset("times")).append([id, Date.now()]);
  });
}

let nextId = firstId;
async function appendForever(): Promise<never> {
  for (;;) {
    const id = nextId++;
    const frame = new Uint32Array(width).map((_, index) => id + index);
    const row = await (id % 3 === 0 ? singles.append(frame) : appendWithTime(id, frame));
    writeSync(STANDARD_OUTPUT, `${id} ${row}\n`);
  }
}
await Promise.all(Array.from({ length: TASKS }, appendForever));
