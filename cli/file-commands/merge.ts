// h5coord merge
import { fork } from "node:child_process";
import { setMaxListeners } from "node:events";
import type { File } from "../../client/api/index.ts";
import { fromWireError, H5CoordError, toWireError, type WireError } from "../../shared/errors.ts";
import type { Context } from "../../shared/hdf5/context.ts";
import { Catalog } from "../../shared/hdf5/netcdf/catalog.ts";
import { readRootSigns } from "../../shared/hdf5/netcdf/numbering.ts";
import { programPath } from "../../shared/node/programs.ts";
import { isUnwritten, layoutOf, locationOf, reading, writing } from "./files.ts";
import { interruptible } from "./interrupt.ts";
import { copySource, type MergeJob, type Report } from "./merge-job.ts";
import { markAsMerged, readMerged } from "./merge-mark.ts";
import { groupsOf } from "./merge-names.ts";
import { type Advance, counted, print, withProgress } from "./output.ts";
import { listSources, matchRecords, showAdded } from "./source-list.ts";

const WORKER = programPath("cli/file-commands/merge-worker");

interface MergeWorker {
  copy(job: MergeJob): Promise<void>;
  end(): Promise<void>;
}

interface MergePlan {
  jobs: MergeJob[];
  hasNetcdf: boolean;
  isNew: boolean;
  /** How many of the sources the destination has already. */
  present: number;
}

async function holdsNetcdf(ctx: Context): Promise<boolean> {
  const { isNetcdf, tracksOrder } = await readRootSigns(ctx);
  return isNetcdf || (tracksOrder && (await Catalog.read(ctx)).isNetcdf);
}

/** Refuses all that can be seen to fail, before anything is written. */
async function planMerge(destination: string, names: string[], add: boolean): Promise<MergePlan> {
  const { path: realPath } = await locationOf(destination);
  const sources = await listSources(names, realPath);
  const { isBlank, merged } = (await isUnwritten(destination))
    ? { isBlank: true, merged: [] }
    : await readMerged(destination, add);
  const advice = (place: number): string =>
    `To copy it anew, run "h5coord rm ${destination}:${merged[place].group}" first. Or leave it out.`;
  const places = await matchRecords(sources, merged, advice);
  const missing = sources.filter((_, index) => places[index] === undefined);
  const groups = groupsOf(sources, places, merged, realPath);
  const jobs: MergeJob[] = [];
  let hasNetcdf = false;
  for (const [index, { name: source }] of missing.entries()) {
    await reading(source, async (file) => {
      jobs.push({ source, group: groups[index], size: (await layoutOf(source)).size });
      hasNetcdf ||= await file.binding.read(holdsNetcdf);
    });
  }
  return { jobs, hasNetcdf, isNew: isBlank, present: sources.length - missing.length };
}

async function presentOf(file: File, jobs: readonly MergeJob[]): Promise<string[]> {
  const present: string[] = [];
  for (const { group } of jobs) if (await file.has(group)) present.push(group);
  return present;
}

function inWorker(destination: string, advance: Advance, signal: AbortSignal): MergeWorker {
  const child = fork(WORKER, [destination], { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  const hangUp = (): void => {
    if (child.connected) child.disconnect();
  };
  signal.addEventListener("abort", hangUp);
  let finish: (error?: WireError) => void;
  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("exit", (status, killedBy) => resolve(killedBy ?? `exit status ${status}`));
  });
  child.on("message", (report: Report) => ("done" in report ? finish(report.error) : advance(report.bytes)));
  return {
    copy: (job) =>
      new Promise((resolve, reject) => {
        finish = (error) => (error ? reject(fromWireError(error)) : resolve());
        child.send(job);
        void ended.then((how) => reject(new H5CoordError("OUTCOME_UNKNOWN", `Its process ended (${how})`)));
      }),
    async end() {
      signal.removeEventListener("abort", hangUp);
      hangUp();
      await ended;
    },
  };
}

/** A failure does not stop the other jobs, but the signal does. Gives the failures. */
async function runJobs(
  jobs: MergeJob[],
  workers: number,
  signal: AbortSignal,
  start: () => MergeWorker,
): Promise<WireError[]> {
  const failures: WireError[] = [];
  const queue = jobs.values();
  // Each worker listens.
  setMaxListeners(0, signal);
  const worker = async (): Promise<void> => {
    let copier: MergeWorker | undefined;
    for (const job of queue) {
      try {
        signal.throwIfAborted();
        await (copier ??= start()).copy(job);
      } catch (error) {
        const { code, message } = toWireError(error);
        failures.push({ code, message: `${job.source}: ${message}` });
        await copier?.end();
        copier = undefined;
      }
    }
    await copier?.end();
  };
  await Promise.all(Array.from({ length: workers }, worker));
  return failures;
}

function failure(failures: WireError[]): H5CoordError {
  const reasons = failures.map(({ message }) => message).join("; ");
  return new H5CoordError(failures[0].code, `${counted(failures.length, "file")} failed. ${reasons}`);
}

export async function merge(
  destination: string,
  sources: string[],
  options: { jobs: number; add?: boolean },
): Promise<void> {
  const { jobs, hasNetcdf, isNew, present } = await planMerge(destination, sources, options.add === true);
  if (jobs.length === 0) return print([showAdded("Merged", 0, destination, present)]);
  const workers = Math.min(options.jobs, jobs.length);
  // The largest first, so that no process is left with one at the end.
  if (workers > 1) jobs.sort((a, b) => b.size - a.size);
  const total = jobs.reduce((sum, { size }) => sum + size, 0);
  const copyAll = async (file: File, signal: AbortSignal): Promise<WireError[]> => {
    if (isNew) await markAsMerged(file);
    const clashes = await presentOf(file, jobs);
    if (clashes.length > 0) {
      throw new H5CoordError(
        "EXISTS",
        `${destination} already has ${clashes.join(", ")}. Leave out or rename those sources.`,
      );
    }
    const failures = await withProgress(total, (advance) => {
      const here: MergeWorker = {
        copy: (job) => copySource(file, job, advance, signal),
        end: async () => {},
      };
      return runJobs(jobs, workers, signal, () =>
        workers === 1 ? here : inWorker(file.binding.file.blocks.path, advance, signal),
      );
    });
    if (signal.aborted && failures.length > 0) {
      // A worker that was hung up on cannot say whether its last copy was finished.
      const merged = (await presentOf(file, jobs)).length;
      throw new H5CoordError(
        "ABORTED",
        `Interrupted, with ${merged} of ${counted(jobs.length, "file")} merged. Run the command again to add the rest.`,
      );
    }
    if (failures.length === jobs.length) throw failure(failures);
    return failures;
  };
  const failures = await interruptible((signal) =>
    writing(destination, (file) => copyAll(file, signal), { trackOrder: hasNetcdf }),
  );
  await print([showAdded("Merged", jobs.length - failures.length, destination, present)]);
  if (failures.length > 0) throw failure(failures);
}
