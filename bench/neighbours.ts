// What one large call from Python costs the coordinator's other clients: the longest wait of an append to another
// file, from the call until its file is closed, and the coordinator's memory. Each case has a new coordinator.
//   npm run bench -- neighbours [CASE...]
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, open } from "h5coord";
import { type Site, withSite } from "./service/site.ts";
import { inProject, PYTHON } from "./support.ts";

const CASES: Record<string, string> = {
  append: "append 50,000 rows to chunks=(1, 16)",
  read: "read 10**7 chunks, none written",
  sparse: "read 10**7 chunks, one written",
  delete: "delete a group of 30,000 datasets",
  len: "len of a group of 50,000",
  "len-latest": "the same, in the newer format",
  names: "list a group of 50,000",
  copy: "copy a group of 10,000 datasets",
  column: "overwrite a column of 10**6 bytes",
  strings: "append 200,000 strings",
  refusal: "write 10**7 chunks, which is refused",
};

async function measure(name: string, site: Site): Promise<object> {
  const { url, token, data } = site;
  await using coordinator = await connect(url, { token });
  await using file = await open(join(data, "other.h5"), "x", { coordinator, durability: "process" });
  const rows = await file.createDataset("rows", { data: [0], maxShape: [null] });
  const python = spawn(PYTHON, [inProject("bench/python/neighbour.py"), name, join(data, "large.h5")], {
    env: { ...process.env, H5COORD_URL: url, H5COORD_TOKEN: token },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(python, "exit");
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  await lines.next();
  python.stdin.end("\n");
  let longestMs = 0;
  while (python.exitCode === null && python.signalCode === null) {
    const began = performance.now();
    await rows.append([1]);
    longestMs = Math.max(longestMs, performance.now() - began);
    await sleep(2);
  }
  assert.deepEqual(await ended, [0, null]);
  return {
    seconds: Number(Number((await lines.next()).value).toFixed(3)),
    "longest wait, ms": Math.round(longestMs),
    "coordinator, MB": site.megabytes().peak,
  };
}

export async function run(args: string[]): Promise<void> {
  const table: Record<string, object> = {};
  for (const name of args.length > 0 ? args : Object.keys(CASES)) {
    assert(name in CASES, `The cases are ${Object.keys(CASES).join(", ")}`);
    table[CASES[name]] = await withSite((site) => measure(name, site));
  }
  console.table(table);
}
