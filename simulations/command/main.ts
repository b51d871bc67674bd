// h5coord simulate: runs seeds, and shows the first that fails.
import { accessSync, constants, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { H5CoordError } from "../../shared/errors.ts";
import { printable } from "../../shared/terminal.ts";
import { parseFaults } from "../world/fault-list.ts";
import { runCampaign } from "./campaign.ts";
import { shellWord } from "./shell-word.ts";
import { describeProgress, describeTotals } from "./totals.ts";
import { WorkerProcess } from "./worker-process.ts";

interface Options {
  seed?: number;
  seeds?: number;
  minutes?: number;
  scenario?: string;
  jobs: number;
  failures: number;
  faults?: string;
  shrink: boolean;
  timeout: number;
  report?: string;
  trace?: boolean;
  list?: boolean;
}

const DEFAULT_SEEDS = 1000;
const PROGRESS_MS = 60_000;

/** Before any seed runs. A slip of the hand must not replace a workload or a data file. */
function checkReportPath(path: string): void {
  const found = statSync(path, { throwIfNoEntry: false });
  if (found && (found.isDirectory() || (found.size > 0 && !/\.html?$/i.test(path)))) {
    throw new H5CoordError("EXISTS", `The report would replace ${path}. Give a name such as report.html`);
  }
  try {
    accessSync(found ? path : dirname(path), constants.W_OK);
  } catch (error) {
    throw new H5CoordError("IO_ERROR", `Cannot write the report ${path}: ${(error as Error).message}`);
  }
}

function commandFor(seed: number, workload: string | undefined, scenario: string | undefined): string {
  const program = process.env.npm_lifecycle_event === "simulate" ? "npm run simulate --" : "h5coord simulate";
  const subject =
    workload === undefined ? (scenario === undefined ? [] : ["--scenario", scenario]) : [workload];
  return [program, ...subject.map(shellWord), "--seed", seed].join(" ");
}

function seedCount({ seed, seeds, minutes, faults, trace, list }: Options): number {
  if (list) return 1;
  if (seeds !== undefined || minutes !== undefined) return seeds ?? Infinity;
  return seed !== undefined || faults !== undefined || trace ? 1 : DEFAULT_SEEDS;
}

async function runAndShow(
  workers: WorkerProcess[],
  workload: string | undefined,
  options: Options,
): Promise<void> {
  const { seed: first = 0, minutes = Infinity, failures, report, trace = false } = options;
  let reportedAt = performance.now();
  const totals = await runCampaign(
    workers,
    { first, count: seedCount(options), minutes, failures },
    {
      onFailure({ scenario, seed, message }) {
        console.log(printable(`FAILED ${scenario} ${seed}: ${message.trim().replace(/\s*\n\s*/g, " ")}`));
      },
      onProgress(soFar) {
        if (performance.now() - reportedAt < PROGRESS_MS) return;
        reportedAt = performance.now();
        console.log(describeProgress(soFar));
      },
    },
  );
  const failed = totals.failed.at(0);
  if (failed || trace || report !== undefined) {
    const seed = failed?.seed ?? first;
    const { text, page } = await workers[0].ask("show", {
      seed,
      hasFailed: failed !== undefined,
      shrinks: options.shrink && options.faults === undefined,
      wantsTrace: trace,
      wantsPage: report !== undefined,
      command: commandFor(seed, workload, failed?.scenario),
    });
    if (text) console.log(text);
    if (report !== undefined) writeFileSync(report, page!);
  }
  console.log(describeTotals(totals));
  if (failed) process.exitCode = 1;
}

export async function simulateCommand(workload: string | undefined, options: Options): Promise<void> {
  const { scenario, faults: faultList, report } = options;
  if (workload !== undefined && scenario !== undefined) {
    throw new H5CoordError("INVALID_ARGUMENT", "Give a workload or --scenario, not both");
  }
  if (faultList !== undefined) parseFaults(faultList);
  if (report !== undefined) checkReportPath(report);
  const workers = Array.from(
    { length: Math.min(options.jobs, seedCount(options)) },
    () => new WorkerProcess({ workload, scenario, faultList }, options.timeout),
  );
  const endWorkers = (): void => workers.forEach((worker) => worker.end());
  // A worker that is in an endless loop would not notice that the command has gone.
  process.once("exit", endWorkers);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(signal, () => {
      endWorkers();
      process.kill(process.pid, signal);
    });
  }
  try {
    if (options.list) console.log((await workers[0].ask("list")).join("\n"));
    else await runAndShow(workers, workload, options);
  } finally {
    endWorkers();
  }
}
