// h5coord merge
import { fork } from "node:child_process";
import { setMaxListeners } from "node:events";
import { parse } from "node:path";
import type { File } from "../../client/api/index.ts";
import { fromWireError, H5CoordError, toWireError, type WireError } from "../../shared/errors.ts";
import type { Context } from "../../shared/hdf5/context.ts";
import { Catalog } from "../../shared/hdf5/netcdf/catalog.ts";
import { readRootSigns } from "../../shared/hdf5/netcdf/numbering.ts";
import { programPath } from "../../shared/node/programs.ts";
import { printable } from "../../shared/terminal.ts";
import { isSameFile, layoutOf, locationOf, reading, writing } from "./files.ts";
import { interruptible } from "./interrupt.ts";
import { copySource, type MergeJob, type Report } from "./merge-job.ts";
import { assertMadeByMerge, markAsMerged } from "./merge-mark.ts";
import { type Advance, counted, print, withProgress } from "./output.ts";

const WORKER = programPath("cli/file-commands/merge-worker");

interface MergeWorker {
  copy(job: MergeJob): Promise<void>;
  end(): Promise<void>;
}

async function holdsNetcdf(ctx: Context): Promise<boolean> {
  const { isNetcdf, tracksOrder } = await readRootSigns(ctx);
  return isNetcdf || (tracksOrder && (await Catalog.read(ctx)).isNetcdf);
}

/** Refuses all that can be seen to fail, before anything is written. */
async function planJobs(
  destination: string,
  sources: string[],
): Promise<{ jobs: MergeJob[]; hasNetcdf: boolean }> {
  const jobs = new Map<string, MergeJob>();
  let hasNetcdf = false;
  for (const source of sources) {
    const { name } = parse(source);
    if (await isSameFile(source, destination)) {
      throw new H5CoordError("INVALID_ARGUMENT", `${source} is the destination, and cannot be a source too`);
    }
    const competitor = jobs.get(name)?.source;
    if (competitor !== undefined) {
      throw new H5CoordError(
        "EXISTS",
        `${competitor} and ${source} would both become /${name}. Rename one, or give it another name with "h5coord cp".`,
      );
    }
    await reading(source, async (file) => {
      jobs.set(name, { source, name, size: (await layoutOf(source)).size });
      hasNetcdf ||= await file.binding.read(holdsNetcdf);
    });
  }
  return { jobs: [...jobs.values()], hasNetcdf };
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
  const { jobs, hasNetcdf } = await planJobs(destination, sources);
  const isNew = !(await locationOf(destination)).exists || (await layoutOf(destination)).size === 0;
  if (!isNew && !options.add) await assertMadeByMerge(destination);
  const workers = Math.min(options.jobs, jobs.length);
  // The largest first, so that no process is left with one at the end.
  if (workers > 1) jobs.sort((a, b) => b.size - a.size);
  const total = jobs.reduce((sum, { size }) => sum + size, 0);
  const copyAll = async (file: File, signal: AbortSignal): Promise<WireError[]> => {
    if (isNew) await markAsMerged(file);
    const taken = new Set(await file.keys());
    const clashes = jobs.filter(({ name }) => taken.has(name)).map(({ name }) => `/${name}`);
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
      const present = new Set(await file.keys());
      const merged = jobs.filter(({ name }) => present.has(name)).length;
      throw new H5CoordError(
        "ABORTED",
        `Interrupted, with ${merged} of ${counted(jobs.length, "file")} merged.`,
      );
    }
    if (failures.length === jobs.length) throw failure(failures);
    return failures;
  };
  const failures = await interruptible((signal) =>
    writing(destination, (file) => copyAll(file, signal), { trackOrder: hasNetcdf }),
  );
  await print([`Merged ${counted(jobs.length - failures.length, "file")} into ${printable(destination)}\n`]);
  if (failures.length > 0) throw failure(failures);
}
