// Commits metadata while h5py has the file open, beside the same work with no reader. Each has a new coordinator.
//   npm run bench -- stock-reader [MIB]
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type File, open } from "h5coord";
import { type Site, wholeNumber, withSite } from "./service/site.ts";
import { inProject, PYTHON, runTool } from "./support.ts";

const READER = inProject("bench/python/stock_reader.py");
const OLD_GROUPS = 2000;
const ATTRIBUTE_BYTES = 4096;
const IN_FLIGHT = 32;

const valuesOf = (index: number): Float64Array => new Float64Array(ATTRIBUTE_BYTES / 8).fill(index);

/** One change in sixteen is to an object that the reader sees. */
async function fill(file: File, count: number): Promise<void> {
  const old = await Promise.all(Array.from({ length: OLD_GROUPS }, (_, index) => file.group(`old/${index}`)));
  let next = 0;
  const work = async (): Promise<void> => {
    for (let index = next++; index < count; index = next++) {
      await file.createGroup(`new/${Math.floor(index / 1000)}/${index}`, {
        attrs: { values: valuesOf(index) },
      });
      if (index % 16 === 0) await old[(index / 16) % OLD_GROUPS].attrs.set("values", valuesOf(index + 1));
    }
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, work));
}

async function measure(site: Site, count: number, hasReader: boolean): Promise<object> {
  const path = join(site.data, "viewed.h5");
  await using coordinator = await connect(site.url, { token: site.token });
  const file = await open(path, "x", { coordinator });
  const attrs = { values: valuesOf(0) };
  await Promise.all(
    Array.from({ length: OLD_GROUPS }, (_, index) => file.createGroup(`old/${index}`, { attrs })),
  );
  await file.flush();
  const reader = hasReader
    ? spawn(PYTHON, [READER, "view", path], { stdio: ["pipe", "pipe", "inherit"] })
    : undefined;
  if (reader) await once(createInterface(reader.stdout), "line");
  const began = performance.now();
  await fill(file, count);
  const filled = performance.now();
  await file.close();
  const closed = performance.now();
  if (reader) assert.deepEqual(await once((reader.stdin.end("\n"), reader), "exit"), [0, null]);
  const left = performance.now();
  while (existsSync(`${path}.coord`)) await sleep(10);
  const finished = performance.now();
  await runTool(PYTHON, READER, "verify", path, count);
  return {
    "groups a second": Math.round((1000 * count) / (filled - began)),
    "close, ms": Math.round(closed - filled),
    "finished after, ms": Math.round(finished - left),
    "file, MiB": Math.round(statSync(path).size / 2 ** 20),
    "coordinator, MB": site.megabytes().peak,
  };
}

export async function run([mebibytes = "1024"]: string[]): Promise<void> {
  const count = (wholeNumber("MIB", mebibytes) * 2 ** 20) / ATTRIBUTE_BYTES;
  console.table({
    "h5py has the file open": await withSite((site) => measure(site, count, true)),
    "no reader": await withSite((site) => measure(site, count, false)),
  });
}
