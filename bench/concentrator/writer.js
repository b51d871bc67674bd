// Appends frames with four calls in flight, between a line that it reads and one with the milliseconds of CPU that this took.
import { once } from "node:events";
import { open } from "h5coord";

const [path, durability, count] = process.argv.slice(2);
const file = await open(path, "r+", { durability });
const frames = await file.dataset("frames");
const frame = Uint32Array.from({ length: 2 ** 18 }, (_, at) => at + process.pid);
console.log("ready");
await once(process.stdin, "data");
const began = process.cpuUsage();
let left = Number(count);
const append = async () => {
  while (left-- > 0) await frames.append(frame);
};
await Promise.all(Array.from({ length: 4 }, append));
const { user, system } = process.cpuUsage(began);
console.log(String((user + system) / 1000));
if (!process.stdin.readableEnded) await once(process.stdin, "end");
await file.close();
