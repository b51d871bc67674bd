// What many seeds add up to.
import { printable } from "../../shared/terminal.ts";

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

export function noTotals(): Totals {
  return { seeds: {}, faults: {}, counts: {}, time: { virtualMs: 0, cpuMs: 0 }, failed: [] };
}

export function addCounts(sum: Counts, more: Counts): void {
  for (const [name, count] of Object.entries(more)) sum[name] = (sum[name] ?? 0) + count;
}

function listed(counts: Counts): string {
  const entries = Object.entries(counts).sort(([a], [b]) => a.localeCompare(b, "en"));
  return (
    entries.map(([name, count]) => `${printable(name)} ${count.toLocaleString("en")}`).join(", ") || "none"
  );
}

export function describeProgress({ seeds, time, failed }: Totals): string {
  const all = Object.values(seeds).reduce((sum, count) => sum + count, 0);
  const passed = (all - failed.length).toLocaleString("en");
  return `${passed} passed, ${failed.length} failed, ${(time.cpuMs / all).toFixed(1)} ms of CPU a seed`;
}

export function describeTotals(totals: Totals): string {
  const { seeds, faults, counts, time } = totals;
  return [
    `seeds:   ${listed(seeds)}`,
    `faults:  ${listed(faults)}`,
    `checked: ${listed(counts)}`,
    `time:    ${(time.virtualMs / 3_600_000).toFixed(2)} virtual hours`,
    describeProgress(totals),
  ].join("\n");
}
