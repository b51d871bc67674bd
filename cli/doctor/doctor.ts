import { realpathSync } from "node:fs";
import { join } from "node:path";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { hostOf } from "../../shared/hosts.ts";
import { diskError, nodeDisk } from "../../shared/node/disk.ts";
import { nodeProcesses } from "../../shared/node/processes.ts";
import { printableLines } from "../../shared/terminal.ts";
import { lockFault } from "./locks.ts";
import { Meeting } from "./meeting.ts";
import { type Report, reportOn, textOf } from "./report.ts";
import { testPair } from "./two-hosts.ts";

/** Makes the calls that a dump makes, and says how one failed. */
async function syncFault(folder: string): Promise<string | undefined> {
  const file = await nodeDisk.open(join(folder, "synced"), "create");
  try {
    await file.write([new Uint8Array(100)], 0);
    await file.sync();
    await nodeDisk.syncFolder(folder);
    return undefined;
  } catch (error) {
    return messageOf(error);
  } finally {
    await file.close();
  }
}

async function examine(folder: string, waitSeconds: number, signal: AbortSignal): Promise<Report> {
  const host = hostOf(nodeProcesses().self);
  const meeting = new Meeting(folder);
  try {
    const faults = {
      flock: lockFault("flock", meeting.folder),
      fcntl: lockFault("fcntl", meeting.folder),
      sync: await syncFault(meeting.folder),
    };
    if (waitSeconds === 0) return reportOn(folder, host, faults);
    if (process.stderr.isTTY) console.error(`Waiting ${waitSeconds} s for this command on another host.`);
    const partner = await meeting.findPartner(host.boot, 1000 * waitSeconds, signal);
    return reportOn(folder, host, faults, partner && (await testPair(folder, host, partner)));
  } finally {
    meeting.leave();
  }
}

export async function doctor(folder: string, flags: { wait: number; json?: boolean }): Promise<void> {
  // The test files are removed before the process ends.
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
  let report: Report;
  try {
    report = await examine(realpathSync.native(folder), flags.wait, stop.signal);
  } catch (error) {
    if (stop.signal.aborted) throw new H5CoordError("ABORTED", "The test was stopped.");
    throw error instanceof H5CoordError ? error : diskError(error, "make test files in", folder);
  }
  console.log(flags.json ? printableLines(JSON.stringify(report)) : textOf(report));
  if (report.problems.length > 0) process.exitCode = 1;
}
