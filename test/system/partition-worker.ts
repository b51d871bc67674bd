// Appends frames until its input ends, and takes a lock when a line comes. It has no code for trying again.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, open } from "h5coord";

const FRAME = 8192;
const MAX_FRAMES = 5000;
const report = (type, fields = {}) => console.log(JSON.stringify({ type, at: Date.now(), ...fields }));

const client = await connect();
const file = await open(process.argv[2], "a", { coordinator: client });
await file.requireDataset("frames", {
  dtype: "int32",
  shape: [0, FRAME],
  maxShape: [null, FRAME],
  chunks: [1, FRAME],
});
await file.requireDataset("ids", { dtype: "int32", shape: [0], maxShape: [null] });
const space = await client.space("ids");

let working = true;
createInterface(process.stdin)
  .on("close", () => (working = false))
  .on("line", () => {
    void client.lock("calibration").then(({ token, signal }) => {
      signal.addEventListener("abort", () => report("lost"));
      report("locked", { token });
    });
  });

for (let count = 0; working && count < MAX_FRAMES; count++) {
  const id = await space.allocate(1);
  const row = await file.transaction(async (tx) => {
    await (await tx.dataset("frames")).append(new Int32Array(FRAME).fill(id));
    return (await tx.dataset("ids")).append([id]);
  });
  report("commit", { id, row });
  await sleep(20);
}
await file.close();
await client.close();
