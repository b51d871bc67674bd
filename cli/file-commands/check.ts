// h5coord check
import { isMarked } from "../../shared/dumper/stamp.ts";
import { findStockWriter, type StockWriter, stockWriterError } from "../../shared/dumper/stock-writer.ts";
import { type Environment, sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { checkFile, type CheckResult } from "../../shared/hdf5/check/check-file.ts";
import { hdf5Format, readStoredStripes } from "../../shared/hdf5/structures/superblock.ts";
import type { DataFile } from "../../shared/storage/data-file.ts";
import { printable } from "../../shared/terminal.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import { forShell } from "../advice.ts";
import { hasLiveOwner, hasOwner, restingEnvironment, withLocked } from "./at-rest.ts";
import { metered } from "./meter.ts";
import { counted, print, withProgress } from "./output.ts";

const TRIES_UNDER_WRITER = 10;
const RETRY_MS = 50;
/** After this long without a snapshot, the last dump is checked. */
const OWNER_PATIENCE_MS = 10_000;

type Examined = Omit<DataFile, "anchor" | "punch">;

async function assertStripesAsStored(path: string, { storage, stripes }: Examined): Promise<void> {
  const stored = stripes && (await readStoredStripes(storage, path));
  if (!stored || (stored.count === stripes.count && stored.size === stripes.size)) return;
  throw new H5CoordError(
    "CORRUPT",
    `The config gives ${stripes.count} subfiles and stripes of ${stripes.size} bytes, ` +
      `but the superblock ${stored.count} and ${stored.size}.`,
  );
}

/** The faults of a striped set come first, since they explain the others. */
async function examine(path: string, file: Examined, isOwned: boolean): Promise<CheckResult> {
  const result = await withProgress(undefined, (advance) => checkFile(metered(file.storage, advance), path));
  const checks = [assertStripesAsStored(path, file)];
  // While a set is written, space that is allocated but not yet filled leaves subfiles short.
  if (file.assertComplete && !isOwned) checks.push(file.assertComplete(result.end));
  const faults = new Set<string>();
  for (const outcome of await Promise.allSettled(checks)) {
    if (outcome.status === "fulfilled") continue;
    if (!hasCode(outcome.reason, "CORRUPT")) throw outcome.reason;
    faults.add(messageOf(outcome.reason));
  }
  return { ...result, faults: [...new Set([...faults, ...result.faults])] };
}

/**
 * A SWMR writer keeps the file sound, but a pass that crosses its writes may not see that. Any other libhdf5 writer
 * leaves it unsound between flushes.
 */
async function examineUnderWriter(
  env: Environment,
  path: string,
  file: DataFile,
  writer: NonNullable<StockWriter>,
): Promise<CheckResult> {
  for (let tries = 1; ; tries++) {
    const result = await examine(path, file, true);
    if (result.faults.length === 0) {
      const who = writer.names ? `${writer.names} has the file` : "libhdf5 may still have the file";
      result.notes.push(`${who} open for writing. What it has flushed was checked.`);
      return result;
    }
    if (tries === TRIES_UNDER_WRITER) {
      await print(result.faults.map((fault) => `${printable(`note: may be unfinished: ${fault}`)}\n`));
      throw stockWriterError(path, writer);
    }
    await sleep(env.clock, RETRY_MS);
  }
}

/** Undefined for a file that has no live owner, or one that gives us no snapshot. */
async function examineSnapshot(env: Environment, path: string): Promise<CheckResult | undefined> {
  if (!(await hasLiveOwner(env, path))) return undefined;
  // A file at rest needs no client, which takes a while to load.
  const { layoutOf, withSnapshot } = await import("./files.ts");
  const use = async (snapshot: Snapshot): Promise<CheckResult | undefined> => {
    if (snapshot.seq === undefined) return undefined;
    const { stripes } = await layoutOf(path);
    const result = await examine(path, { storage: snapshot, stripes }, true);
    result.notes.push("The file is open. A snapshot of it was checked.");
    return result;
  };
  try {
    return await withSnapshot(path, use, { timeoutMs: OWNER_PATIENCE_MS });
  } catch (error) {
    env.warn(`No snapshot of ${path} could be checked: ${messageOf(error)}`);
    return undefined;
  }
}

function examineOnDisk(env: Environment, path: string): Promise<CheckResult> {
  return withLocked(env, path, "shared", async (file) => {
    const isOwned = await hasOwner(env, path);
    const writer =
      !isOwned && (await isMarked(file.storage, path, hdf5Format)) && (await findStockWriter(env, path));
    if (writer) return examineUnderWriter(env, path, file, writer);
    const result = await examine(path, file, isOwned);
    if (result.unclosed && !isOwned)
      result.faults.push(
        'libhdf5 never closed the file, and cannot use all of it until "h5coord recover" has repaired it.',
      );
    if (isOwned) result.notes.push("The file is open, or waits for recovery. Its last dump was checked.");
    else if (result.faults.length === 0 && (await hdf5Format.guard!.isIn(file.storage)))
      result.notes.push('Other programs refuse to write the file until "h5coord recover" has finished it.');
    return result;
  });
}

export async function check(name: string): Promise<void> {
  const env = await restingEnvironment();
  const path = await env.disk.realPath(name);
  const { faults, notes, objects, extents, end } =
    (await examineSnapshot(env, path)) ?? (await examineOnDisk(env, path));
  const lines = [
    ...faults.map((fault) => `fault: ${fault}`),
    ...notes.map((note) => `note: ${forShell(note)}`),
  ];
  if (faults.length === 0) {
    const used = extents.reduce((sum, { size }) => sum + size, 0);
    lines.push(`${name} is sound: ${counted(objects, "object")}, ${used} of ${end} bytes in use`);
  }
  await print(lines.map((line) => `${printable(line)}\n`));
  if (faults.length > 0) throw new H5CoordError("CORRUPT", `${name} has ${counted(faults.length, "fault")}`);
}
