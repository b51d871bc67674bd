// A client that works until its input ends, and prints what was acknowledged. It has no retry code.
import { setTimeout as sleep } from "node:timers/promises";
import { connect, open } from "h5coord";

const FRAME = 4096;
const [role, path, number] = process.argv.slice(2);
let working = true;
process.stdin.on("end", () => (working = false)).resume();
const report = (fact) => console.log(JSON.stringify(fact));

async function write() {
  const file = await open(path, "a");
  const growing = (name, ...row) =>
    file.requireDataset(name, {
      dtype: "int32",
      shape: [0, ...row],
      maxShape: [null, ...row],
      chunks: [row[0] ? 1 : 256, ...row],
    });
  const rows = await growing("rows");
  await growing("frames", FRAME);
  await growing("tags");
  const operations = {
    rows: (id) => rows.append([id]),
    frames: (id) =>
      file.transaction(async (tx) => {
        await (await tx.dataset("frames")).append(new Int32Array(FRAME).fill(id));
        return (await tx.dataset("tags")).append([id]);
      }),
    made: (id) => file.createDataset(`made/${id}`, { data: new Int32Array([id]) }).then(() => undefined),
  };
  for (let count = 0; working; count++) {
    const [kind, operation] = Object.entries(operations)[count % 3];
    const id = 1_000_000 * Number(number) + count;
    const began = Date.now();
    report({ kind, id, index: await operation(id), began, ended: Date.now() });
    await sleep(30);
  }
  await file.close();
}

async function holdLock() {
  const [holder, competitor] = await Promise.all([connect(undefined, { leaseMs: 60_000 }), connect()]);
  const lock = await holder.lock("held");
  while (working) {
    const began = Date.now();
    const token = await holder.withLock("passing", (passing) => passing.token);
    const kept = (await competitor.tryLock("held")) === null && (await lock.isHeld()) && !lock.signal.aborted;
    report({ token, kept, began, ended: Date.now() });
    await sleep(50);
  }
  await Promise.all([holder.close(), competitor.close()]);
}

await (role === "writer" ? write() : holdLock());
