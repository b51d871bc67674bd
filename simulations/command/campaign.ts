// Shares many seeds among workers.
import { addCounts, type FailedSeed, noTotals, type Totals } from "./totals.ts";
import type { WorkerProcess } from "./worker-process.ts";

export interface Campaign {
  first: number;
  count: number;
  minutes: number;
  /** No batch begins once this many seeds have failed. */
  failures: number;
}

const SEEDS_PER_BATCH = 25;

export async function runCampaign(
  workers: readonly WorkerProcess[],
  { first, count, minutes, failures }: Campaign,
  listener: { onFailure(failed: FailedSeed): void; onProgress(totals: Totals): void },
): Promise<Totals> {
  const totals = noTotals();
  const end = first + count;
  const batchSize = Math.min(SEEDS_PER_BATCH, Math.ceil(count / workers.length));
  const deadline = performance.now() + minutes * 60_000;
  let next = first;

  async function work(worker: WorkerProcess): Promise<void> {
    do {
      if (next >= end) return;
      const batch = {
        first: next,
        count: Math.min(batchSize, end - next),
        failures: failures - totals.failed.length,
      };
      next += batch.count;
      const more = await worker.ask("runBatch", batch);
      for (const part of ["seeds", "faults", "counts", "time"] as const) addCounts(totals[part], more[part]);
      totals.failed.push(...more.failed);
      for (const failed of more.failed) listener.onFailure(failed);
      listener.onProgress(totals);
    } while (performance.now() < deadline && totals.failed.length < failures);
  }

  await Promise.all(workers.map(work));
  totals.failed.sort((a, b) => a.seed - b.seed);
  return totals;
}
