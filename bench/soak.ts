// A steady mix of all kinds of work, with clients that come and go: does the coordinator's memory or a journal grow?
//   npm run bench -- soak [--seconds 600]
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { type Client, connect, open } from "h5coord";
import { type Site, wholeNumber, withSite } from "./service/site.ts";
import { median } from "./support.ts";

const WORKERS = 4;
const ROUNDS_PER_CLIENT = 20;
/** The work is paced, so that each part of the run has the same load. */
const ROUND_MS = 40;
const ROW_LENGTH = 256;
const PARTS = 10;
const MAX_GROWTH = 1.1;
const MAX_JOURNAL_BYTES = 16 * 2 ** 20;

interface Sample {
  megabytes: number;
  fileJournal: number;
  serviceJournals: number;
}

/** One client's life. It adds its rows to `expected`. */
async function visit(site: Site, id: number, expected: number[]): Promise<void> {
  await using client = await connect(site.url, { token: site.token });
  await using file = await open(join(site.data, "soak.h5"), "a", { coordinator: client });
  await using team = await client.join(`team-${id}`, { rank: 0, size: 1 });
  const shapes = { shape: [0, ROW_LENGTH], maxShape: [null, ROW_LENGTH] };
  const rows = await file.requireDataset("rows", { dtype: "int32", ...shapes });
  const space = await client.space("numbers");
  for (let round = 0; round < ROUNDS_PER_CLIENT; round++) {
    const paced = sleep(ROUND_MS);
    const value = id * ROUNDS_PER_CLIENT + round;
    await client.withLock(["shared", `own-${value}`], async () => space.free(await space.allocate(8), 8));
    expected[await rows.append(new Int32Array(ROW_LENGTH).fill(value))] = value;
    assert.deepEqual(await team.allGather(value), [value]);
    await paced;
  }
  await file.createDataset(`scratch/${id}`, { data: new Float64Array(10_000) });
  await file.delete(`scratch/${id}`);
}

async function sample(site: Site, watcher: Client): Promise<Sample> {
  const { files, locks, spaces, teams } = await watcher.status();
  return {
    megabytes: site.megabytes().now,
    fileJournal: (files as { journalBytes: number }[])[0].journalBytes,
    serviceJournals: locks.journalBytes + spaces.journalBytes + teams.journalBytes,
  };
}

/** Samples each tenth of the run, and gives the median memory and the largest journals of each. */
async function watch(site: Site, watcher: Client, seconds: number, rounds: () => number): Promise<Sample[]> {
  const began = performance.now();
  const parts: Sample[] = [];
  while (parts.length < PARTS) {
    const samples: Sample[] = [];
    do {
      await sleep(500);
      samples.push(await sample(site, watcher));
    } while (performance.now() - began < (1000 * seconds * (parts.length + 1)) / PARTS);
    const all = (field: keyof Sample): number[] => samples.map((each) => each[field]);
    const part = {
      megabytes: median(all("megabytes")),
      fileJournal: Math.max(...all("fileJournal")),
      serviceJournals: Math.max(...all("serviceJournals")),
    };
    parts.push(part);
    const kib = (bytes: number): string => `${Math.round(bytes / 1024)} KiB`;
    console.log(
      `${Math.round((performance.now() - began) / 1000)} s: ${rounds()} rounds, ${part.megabytes} MB, the file's journal ${kib(part.fileJournal)}, the services' ${kib(part.serviceJournals)}`,
    );
  }
  return parts;
}

async function soak(site: Site, seconds: number): Promise<void> {
  await using watcher = await connect(site.url, { token: site.token });
  // Open throughout, since the last close would end the file's state and journal, leaks and all.
  await using file = await open(join(site.data, "soak.h5"), "a", { coordinator: watcher });
  const expected: number[] = [];
  const running = new AbortController();
  let visits = 0;
  const work = async (): Promise<void> => {
    while (!running.signal.aborted) await visit(site, visits++, expected);
  };
  const watching = watch(site, watcher, seconds, () => expected.length).finally(() => running.abort());
  const [parts] = await Promise.all([watching, ...Array.from({ length: WORKERS }, work)]);

  assert.equal(expected.length, visits * ROUNDS_PER_CLIENT);
  assert.deepEqual((await (await file.dataset("rows")).read([null, 0])).data, Int32Array.from(expected));
  assert.equal(await (await watcher.space("numbers")).getEoa(), 0);
  // The first third is left out: the heap grows to its working size then.
  const growth = parts.at(-1)!.megabytes / parts[3].megabytes;
  const journal = Math.max(...parts.map((part) => part.fileJournal + part.serviceJournals));
  console.log(
    `${visits} clients came and went. Memory in the last tenth is ${growth.toFixed(2)} times that in the fourth.`,
  );
  assert.ok(growth <= MAX_GROWTH, "The coordinator's memory grows");
  assert.ok(journal <= MAX_JOURNAL_BYTES, "The journals grow");
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseArgs({ args, options: { seconds: { type: "string", default: "600" } } });
  const seconds = wholeNumber("seconds", values.seconds);
  await withSite((site) => soak(site, seconds));
}
