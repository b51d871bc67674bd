// For the commands that work on a file's bytes, past any coordinator. They take the lock that libhdf5 takes.
import { withFile } from "../../shared/disk-io.ts";
import { readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { assertNotTruncated, isUnfinished, needsRecovery } from "../../shared/dumper/stamp.ts";
import { assertNoStockWriter } from "../../shared/dumper/stock-writer.ts";
import { type DiskFile, type Environment, sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import { CONCENTRATORS_VARIABLE } from "../../shared/storage/striped/subfile-hosts.ts";

/** Long enough to outlast a dump. */
const LOCK_WAIT_MS = 2000;
const LOCK_RETRY_MS = 20;

type FlockMode = "shared" | "exclusive";

/** It reaches the subfiles at the concentrators that the user has named. Only then is the client loaded. */
export async function restingEnvironment(): Promise<Environment> {
  const env = systemEnvironment();
  const urls = env.variable(CONCENTRATORS_VARIABLE)?.trim();
  if (!urls) return env;
  const { nodeEnvironment } = await import("../../client/session/node-environment.ts");
  const { subfileHosts } = await import("../../client/concentrator/subfile-hosts.ts");
  return { ...env, subfileHosts: subfileHosts(nodeEnvironment(), urls) };
}

/** Whether a coordinator has the file open, or keeps commits that are not in it yet. */
export async function hasOwner({ disk }: Environment, realPath: string): Promise<boolean> {
  const folder = ownerFolder(realPath);
  if (!(await disk.status(folder))) return false;
  // One who has recovered the file may have had no right to remove the emptied folder.
  return disk.list(folder).then(
    (names) => names.length > 0,
    (error: unknown) => !hasCode(error, "NOT_FOUND"),
  );
}

/** Whether a dumper holds the file, as far as we may look. It keeps the folder's lock only if the journal is there. */
export async function hasLiveOwner({ disk }: Environment, realPath: string): Promise<boolean> {
  const record = await readOwnerRecord(disk, realPath).catch(() => undefined);
  if (!record) return false;
  if (!record.journalBesideFile)
    return withFile(disk, realPath, "read", async (file) => (await file.lockHolders()).length > 0);
  const isHeld = async (lock: DiskFile): Promise<boolean> => !lock.tryLock("shared");
  return withFile(disk, `${ownerFolder(realPath)}/lock`, "read", isHeld).catch(() => false);
}

export async function assertUnowned(env: Environment, path: string): Promise<void> {
  if (!(await hasOwner(env, path))) return;
  throw new H5CoordError(
    "FILE_IN_USE",
    `${path} is open, or has commits that are not in it yet. Wait for its writers, or run "h5coord recover" on it.`,
  );
}

export async function lock(
  { clock, disk }: Environment,
  path: string,
  anchor: DiskFile,
  mode: FlockMode,
): Promise<void> {
  const deadline = clock.now() + LOCK_WAIT_MS;
  while (!anchor.tryLock(mode)) {
    if (clock.now() > deadline) {
      const holders = (await anchor.lockHolders()).join(", ") || "another program";
      throw new H5CoordError("FILE_IN_USE", `${path} is open in ${holders}. Close it there, and try again.`);
    }
    await sleep(clock, LOCK_RETRY_MS);
  }
  if ((await disk.status(path))?.inode !== (await anchor.status()).inode) {
    throw new H5CoordError("FILE_CHANGED", `${path} was replaced while it was being opened. Try again.`);
  }
}

/** Calls `use` while the file at the real path is locked. It is opened for reading, so a set keeps its names. */
export async function withLocked<T>(
  env: Environment,
  path: string,
  mode: FlockMode,
  use: (file: DataFile) => Promise<T>,
): Promise<T> {
  const file = await openDataFile(env, path, { writable: false });
  try {
    await lock(env, path, file.anchor, mode);
    return await use(file);
  } finally {
    await file.storage.close();
  }
}

/** Fails unless this is an HDF5 file, with all its bytes up to the stored end. */
export async function assertWhole(path: string, { storage, assertComplete }: DataFile): Promise<void> {
  const { address: end } = await hdf5Format.end!.read(storage, path);
  if (end === undefined) {
    throw new H5CoordError(
      "NEEDS_RECOVERY",
      `${path} was left in the middle of a dump. Run "h5coord recover" on it.`,
    );
  }
  await assertComplete?.(end);
  assertNotTruncated(path, await storage.size(), end);
}

/** For a file that is to be built anew: it must be whole, and no writer may be busy with it or have left it open. */
export async function assertFinished(env: Environment, path: string, file: DataFile): Promise<void> {
  const { storage } = file;
  // Its journal may lie under another name, and would not fit the new file.
  if (await isUnfinished(storage, await hdf5Format.end!.peek(storage, path))) throw needsRecovery(path);
  if (await hdf5Format.writerMark!.isSet(storage, path)) await assertNoStockWriter(env, path, false);
  await assertWhole(path, file);
}
