// Finds the folder that a renamed file has left under its old name, by the open period in its stamp.
import { dirname, join } from "node:path";
import { withFile } from "../../shared/disk-io.ts";
import type { FileFormat } from "../../shared/dumper/file-format.ts";
import { readOwnerRecordIn } from "../../shared/dumper/owner-record.ts";
import { findStamp } from "../../shared/dumper/stamp.ts";
import { type DiskFile, sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { openDataFile } from "../../shared/storage/data-file.ts";
import type { ClientEnvironment } from "../session/environment.ts";

/** A later file of the old name has the folder set aside, with a suffix. */
const FOLDER_NAME = /^(.+)\.coord(-[0-9a-f]+)?$/s;
/** A dumper notices within some seconds that its file has gone, and lets go. */
const PATIENCE_MS = 5000;
const RETRY_MS = 50;

interface Neighbour {
  folder: string;
  /** The path that it was made for. */
  file: string;
}

/** Other files and folders are no concern of this recovery, in whatever state they are. */
function unlessUnreadable(error: unknown): undefined {
  if (!(error instanceof H5CoordError) || hasCode(error, "INTERNAL", "IO_ERROR")) throw error;
  return undefined;
}

async function neighboursByOpenPeriod(
  { disk }: ClientEnvironment,
  path: string,
): Promise<Map<string, Neighbour>> {
  const neighbours = new Map<string, Neighbour>();
  const place = dirname(path);
  for (const name of (await disk.list(place).catch(unlessUnreadable)) ?? []) {
    const [, file] = FOLDER_NAME.exec(name) ?? [];
    const folder = join(place, name);
    const record = file && (await readOwnerRecordIn(disk, folder).catch(unlessUnreadable));
    if (record) neighbours.set(record.life, { folder, file: join(place, file) });
  }
  return neighbours;
}

async function openPeriodOf(
  env: ClientEnvironment,
  path: string,
  { end }: FileFormat,
  openPeriods: ReadonlySet<string>,
): Promise<string | undefined> {
  const { storage } = await openDataFile(env, path, { writable: false });
  try {
    return await findStamp(storage, await end?.peek(storage, path), openPeriods);
  } finally {
    await storage.close();
  }
}

/** Undefined if there is none, or if the file is only a copy or a second name of one that is still in its place. */
export async function findStrayFolder(
  env: ClientEnvironment,
  path: string,
  format: FileFormat,
): Promise<string | undefined> {
  const neighbours = await neighboursByOpenPeriod(env, path);
  if (neighbours.size === 0) return undefined;
  const openPeriod = await openPeriodOf(env, path, format, new Set(neighbours.keys()));
  if (openPeriod === undefined) return undefined;
  const { folder, file } = neighbours.get(openPeriod)!;
  if (file === path) return folder;
  const hasItsFile = await openPeriodOf(env, file, format, new Set([openPeriod])).catch(unlessUnreadable);
  return hasItsFile ? undefined : folder;
}

/** Waits until no dumper has the file or the folder, and keeps them out meanwhile. */
async function moveFolder(env: ClientEnvironment, path: string, from: string, to: string): Promise<void> {
  const { clock, disk } = env;
  const began = clock.now();
  const take = async (file: DiskFile): Promise<void> => {
    for (; !file.tryLock("exclusive"); await sleep(clock, RETRY_MS)) {
      if (clock.now() - began < PATIENCE_MS) continue;
      const holders = (await file.lockHolders()).join(", ") || "another program";
      throw new H5CoordError("FILE_IN_USE", `${path}, or its journal in ${from}, is open in ${holders}`);
    }
  };
  await withFile(disk, path, "write", async (data) => {
    await withFile(disk, `${from}/lock`, "create", async (lock) => {
      await take(lock);
      await take(data);
      await disk.rename(from, to);
    });
  });
  await disk.syncFolder(dirname(path));
}

/** Runs `recover` with the folder under the file's new name. Undefined, and nothing changes, if its journal does not fit. */
export async function withStrayFolder<T>(
  env: ClientEnvironment,
  path: string,
  stray: string,
  recover: () => Promise<T>,
): Promise<T | undefined> {
  await moveFolder(env, path, stray, ownerFolder(path));
  try {
    return await recover();
  } catch (error) {
    if (!hasCode(error, "FILE_CHANGED")) throw error;
    await moveFolder(env, path, ownerFolder(path), stray);
    return undefined;
  }
}
