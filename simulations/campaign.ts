// Runs many seeds, in this process or shared among several.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { H5CoordError } from "../shared/errors.ts";
import { programPath } from "../shared/node/programs.ts";
import { type Scenario, simulate } from "./run.ts";
import { scenarioOf, scenarios } from "./scenarios.ts";

export interface SeedRange {
  /** A name or a module's path. By default each seed picks one. */
  scenario: string | undefined;
  first: number;
  count: number;
}

export interface Campaign extends SeedRange {
  minutes: number;
  jobs: number;
  /** No batch begins once this many seeds have failed. */
  failures: number;
}

export interface FailedSeed {
  scenario: string;
  seed: number;
  message: string;
}

type Counts = Record<string, number>;

export interface Totals {
  /** By scenario. */
  seeds: Counts;
  faults: Counts;
  counts: Counts;
  time: { virtualMs: number; cpuMs: number };
  failed: FailedSeed[];
}

const SEEDS_PER_BATCH = 25;
/** Nearly all that a seed allocates dies with it, so fewer collections save time. */
const ROOMY_HEAP = "--max-semi-space-size=64";

function noTotals(): Totals {
  return { seeds: {}, faults: {}, counts: {}, time: { virtualMs: 0, cpuMs: 0 }, failed: [] };
}

function addCounts(sum: Counts, more: Counts): void {
  for (const [name, count] of Object.entries(more)) sum[name] = (sum[name] ?? 0) + count;
}

export async function loadScenarios(name: string | undefined): Promise<readonly Scenario[]> {
  const shipped = scenarios.filter((scenario) => name === undefined || scenario.name === name);
  if (name === undefined || shipped.length > 0) return shipped;
  if (!existsSync(name)) {
    const names = scenarios.map((scenario) => scenario.name).join(", ");
    throw new H5CoordError("NOT_FOUND", `"${name}" is neither a file nor one of the scenarios ${names}`);
  }
  const { default: own } = (await import(pathToFileURL(name).href)) as { default?: Scenario };
  if (typeof own?.name === "string" && typeof own.run === "function") return [own];
  throw new H5CoordError("INVALID_ARGUMENT", `${name} must export { name, run(world) } as its default`);
}

export async function runBatch({ scenario: name, first, count }: SeedRange): Promise<Totals> {
  const among = await loadScenarios(name);
  const totals = noTotals();
  const began = process.cpuUsage();
  // Stacks are a good part of the cost, and a seed that fails is run again to show it.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  for (let seed = first; seed < first + count; seed++) {
    const { scenario, failure, faults, counts, virtualMs } = await simulate(scenarioOf(seed, among), {
      seed,
    });
    addCounts(totals.seeds, { [scenario]: 1 });
    addCounts(totals.faults, faults);
    addCounts(totals.counts, counts);
    totals.time.virtualMs += virtualMs;
    if (failure) totals.failed.push({ scenario, seed, message: failure.message });
  }
  Error.stackTraceLimit = stackTraceLimit;
  const { user, system } = process.cpuUsage(began);
  totals.time.cpuMs = (user + system) / 1000;
  return totals;
}

async function askWorker(worker: ChildProcess, batch: SeedRange): Promise<Totals> {
  const answered = new AbortController();
  const { signal } = answered;
  worker.send(batch);
  const died = once(worker, "exit", { signal }).then(() => {
    throw new H5CoordError("INTERNAL", `A worker died in the ${batch.count} seeds from ${batch.first}`);
  });
  const [totals] = await Promise.race([once(worker, "message", { signal }), died]).finally(() =>
    answered.abort(),
  );
  return totals as Totals;
}

export async function runCampaign(
  campaign: Campaign,
  listener: { onFailure(failed: FailedSeed): void; onProgress(totals: Totals): void },
): Promise<Totals> {
  const totals = noTotals();
  const end = campaign.first + campaign.count;
  const deadline = performance.now() + campaign.minutes * 60_000;
  let next = campaign.first;

  async function work(run: (batch: SeedRange) => Promise<Totals>): Promise<void> {
    do {
      if (next >= end) return;
      const batch = {
        scenario: campaign.scenario,
        first: next,
        count: Math.min(SEEDS_PER_BATCH, end - next),
      };
      next += batch.count;
      const more = await run(batch);
      for (const part of ["seeds", "faults", "counts", "time"] as const) addCounts(totals[part], more[part]);
      totals.failed.push(...more.failed);
      for (const failed of more.failed) listener.onFailure(failed);
      listener.onProgress(totals);
    } while (performance.now() < deadline && totals.failed.length < campaign.failures);
  }

  if (campaign.jobs === 1) await work(runBatch);
  else {
    const program = programPath("simulations/worker");
    const workers = Array.from({ length: campaign.jobs }, () =>
      fork(program, { execArgv: [...process.execArgv, ROOMY_HEAP] }),
    );
    try {
      await Promise.all(workers.map((worker) => work((batch) => askWorker(worker, batch))));
    } finally {
      for (const worker of workers) worker.kill();
    }
  }
  totals.failed.sort((a, b) => a.seed - b.seed);
  return totals;
}
