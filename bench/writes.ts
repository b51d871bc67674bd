// Several processes write one file, beside the ways of doing that with h5py. Rounds alternate, and medians count.
//   npm run bench -- writes [WORKLOAD...] [--rounds 3] [--tables targets,context,snapshot,writers,size,chunks] [--chart FILE]
// WORKLOAD is create, append, frames or frames-gzip.
import { existsSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { connect, type Durability } from "h5coord";
import { inScratchFolder, median, peers, quantile } from "./support.ts";
import { drawChart, type Pair } from "./writes/chart.ts";
import {
  PARALLEL_PYTHON,
  type Result,
  timeOurs,
  timePeer,
  type Trial,
  type Workload,
} from "./writes/measure.ts";

const COUNTS: Record<Workload, number> = { create: 10_000, append: 20_000, frames: 512, "frames-gzip": 128 };
const WRITERS = 4;

interface Row {
  workload: Workload;
  inFlight: number;
  peer: string;
  /** The least ratio to the peer. */
  target: number;
}

const ROWS: Row[] = [
  { workload: "create", inFlight: 1, peer: "funnel-flush", target: 1 },
  { workload: "create", inFlight: 64, peer: "funnel-noack", target: 2 },
  { workload: "append", inFlight: 1, peer: "funnel-flush", target: 1 },
  { workload: "append", inFlight: 64, peer: "funnel-noack", target: 6 },
  { workload: "frames", inFlight: 1, peer: "funnel", target: 1 },
  { workload: "frames", inFlight: 8, peer: "funnel", target: 1 },
  { workload: "frames-gzip", inFlight: 1, peer: "flock", target: 1.5 },
];

const rounded = (value: number, digits = 0): number => Number(value.toFixed(digits));
const isFrames = (workload: Workload): boolean => workload.startsWith("frames");

function titleOf({ workload, inFlight }: Row): string {
  return `${workload}, ${inFlight === 1 ? "one at a time" : `${inFlight} in flight`}`;
}

function trialOf({ workload }: Row, changes: Partial<Trial> = {}): Trial {
  return { workload, count: COUNTS[workload], writers: WRITERS, ...changes };
}

class Tables {
  readonly pairs: Pair[] = [];
  private readonly flockRates: Partial<Record<Workload, number>> = {};
  private readonly folder: string;
  private readonly rounds: number;

  constructor(folder: string, rounds: number) {
    this.folder = folder;
    this.rounds = rounds;
  }

  async targets(row: Row): Promise<object> {
    const { workload, peer, target } = row;
    const ours: Result[] = [];
    const theirs: Pick<Result, "rate" | "fileBytes">[] = [];
    while (ours.length < this.rounds) {
      theirs.push(await timePeer(this.folder, trialOf(row), peer));
      ours.push(await timeOurs(this.folder, trialOf(row), row.inFlight, "process"));
    }
    const [rate, peerRate] = [ours, theirs].map((results) => median(results.map((result) => result.rate)));
    const latencies = ours.flatMap((result) => result.latencies);
    this.pairs.push({
      title: titleOf(row),
      unit: isFrames(workload) ? " MiB/s" : "/s",
      peer,
      ours: rate,
      theirs: peerRate,
    });
    return {
      h5coord: rounded(rate),
      peer,
      "peer's": rounded(peerRate),
      ratio: rounded(rate / peerRate, 2),
      target,
      "x flock": rounded(rate / (peer === "flock" ? peerRate : await this.flock(row)), 2),
      "file size": rounded(ours[0].fileBytes / theirs[0].fileBytes, 3),
      "p50 ms": rounded(quantile(latencies, 0.5), 2),
      "p99 ms": rounded(quantile(latencies, 0.99), 2),
    };
  }

  /** With the chunks that the workload gives, and with default ones. */
  async chunks(row: Row): Promise<object> {
    const [given, byDefault]: number[][] = [[], []];
    while (given.length < this.rounds) {
      for (const [rates, defaultChunks] of [
        [given, false],
        [byDefault, true],
      ] as const)
        rates.push(
          (await timeOurs(this.folder, trialOf(row, { defaultChunks }), row.inFlight, "process")).rate,
        );
    }
    const ratio = rounded(median(byDefault) / median(given), 2);
    return { given: rounded(median(given)), default: rounded(median(byDefault)), ratio };
  }

  async context(row: Row): Promise<object> {
    const { workload } = row;
    const hasMpi = workload !== "frames-gzip" && existsSync(PARALLEL_PYTHON);
    return {
      process: await this.ours(row, trialOf(row)),
      power: await this.ours(row, trialOf(row), "power"),
      "MPI, 2 ranks": hasMpi ? await this.peer(trialOf(row, { writers: 2 }), "mpi") : "-",
      pwrite: workload === "frames" ? await this.peer(trialOf(row), "pwrite") : "-",
    };
  }

  async snapshot(row: Row): Promise<object> {
    const rates: number[][] = [[], []];
    for (let round = 0; round < this.rounds; round++) {
      for (const at of round % 2 === 0 ? [0, 1] : [1, 0]) {
        const trial = trialOf(row, { snapshot: at === 1 });
        rates[at].push((await timeOurs(this.folder, trial, row.inFlight, "process")).rate);
      }
    }
    const [without, withOne] = rates.map(median);
    return {
      without: rounded(without),
      "with a snapshot": rounded(withOne),
      ratio: rounded(withOne / without, 2),
    };
  }

  async writers(row: Row): Promise<object> {
    const rates: Record<string, number> = {};
    for (const writers of [1, 4, 16, 64])
      rates[`${writers} writing`] = await this.ours(row, trialOf(row, { writers }));
    return rates;
  }

  async size(row: Row): Promise<object> {
    const small = await timeOurs(this.folder, trialOf(row), row.inFlight, "process");
    const large = await timeOurs(
      this.folder,
      trialOf(row, { count: 10 * COUNTS[row.workload] }),
      row.inFlight,
      "process",
    );
    return {
      rate: rounded(small.rate),
      "at ten times": rounded(large.rate),
      "writer MB": rounded(small.memory / 1e6),
      "MB at ten times": rounded(large.memory / 1e6),
    };
  }

  private async flock(row: Row): Promise<number> {
    // It takes as long as all the rest for appends, and is far behind there.
    const rounds = row.workload === "append" ? 1 : this.rounds;
    return (this.flockRates[row.workload] ??= await this.peer(trialOf(row), "flock", rounds));
  }

  private ours({ inFlight }: Row, trial: Trial, durability: Durability = "process"): Promise<number> {
    return medianRate(this.rounds, () => timeOurs(this.folder, trial, inFlight, durability));
  }

  private peer(trial: Trial, peer: string, rounds = this.rounds): Promise<number> {
    return medianRate(rounds, () => timePeer(this.folder, trial, peer));
  }
}

async function medianRate(rounds: number, measure: () => Promise<{ rate: number }>): Promise<number> {
  const rates: number[] = [];
  while (rates.length < rounds) rates.push((await measure()).rate);
  return rounded(median(rates));
}

export async function run(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      rounds: { type: "string", default: "3" },
      tables: { type: "string", default: "targets" },
      chart: { type: "string" },
    },
  });
  const rows = ROWS.filter(({ workload }) => positionals.length === 0 || positionals.includes(workload));
  const names = (["targets", "context", "snapshot", "writers", "size", "chunks"] as const).filter((name) =>
    values.tables.split(",").includes(name),
  );
  if (rows.length === 0 || names.length === 0)
    throw new Error("No such workload or table: see the top of bench/writes.ts");
  // Keeps one coordinator for all rounds. Or it would depend on the peers' speed whether it has gone idle and left.
  await using _client = await connect("local");
  await inScratchFolder(async (folder) => {
    await peers("frames", join(folder, "frames.raw"));
    const tables = new Tables(folder, Number(values.rounds));
    for (const name of names) {
      const table: Record<string, object> = {};
      for (const row of rows) table[titleOf(row)] = await tables[name](row);
      console.log(`${name}: calls per second, or MiB per second for frames`);
      console.table(table);
    }
    const caption = `${WRITERS} writer processes on ${availableParallelism()} cores, no syncs. Longer is faster.`;
    if (values.chart !== undefined) writeFileSync(values.chart, drawChart(tables.pairs, caption));
  });
}
