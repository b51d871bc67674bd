// What a reader gets of a file whose owner it has not joined: a wait for that one, the last dump, or word of a crash.
import { dirname } from "node:path";
import { isThereNow, withFile } from "../disk-io.ts";
import type { Disk, DiskFile, Environment } from "../environment.ts";
import { H5CoordError, hasCode, messageOf } from "../errors.ts";
import { invitationPath } from "../protocol/invitation.ts";
import { ownerFolder } from "../protocol/owner.ts";
import { ignore } from "../wait.ts";
import { guestsIdOf, type OwnerRecord, readOwnerRecord } from "./owner-record.ts";

function isFolderUnlocked(disk: Disk, path: string): Promise<boolean> {
  return withFile(disk, `${ownerFolder(path)}/lock`, "read", async (lock) => lock.tryLock("shared"));
}

/**
 * Whether even a user who may only read is owed every commit. That holds where the owner has invited readers, and in
 * the open period in which the reader has been joined, since the last dump may be older than what it has seen.
 */
export async function isOwedCommits(
  disk: Disk,
  path: string,
  record: OwnerRecord | undefined,
  joinedPeriod: string | undefined,
): Promise<boolean> {
  const id = guestsIdOf(record);
  if (id === undefined) return false;
  return record?.life === joinedPeriod || isThereNow(disk, invitationPath(path, id, "read"));
}

/** For such a reader, whose own coordinator may not take the file over: fails if the owner is known to have gone. */
export async function assertOwnerMayRun(
  { disk, processes }: Environment,
  path: string,
  { owner }: OwnerRecord,
  denial: unknown,
): Promise<void> {
  const hasGone = (await disk.fileSystem(dirname(path))).sharesLocks
    ? await isFolderUnlocked(disk, path).catch(ignore)
    : owner.kind === "local" && processes.isDead(owner.process);
  if (hasGone) throw new H5CoordError("NEEDS_RECOVERY", messageOf(denial));
}

/** What the file's folder tells, if it is open to us and tells anything. */
async function askFolder(
  { disk, processes }: Environment,
  path: string,
  refusal: unknown,
): Promise<boolean | undefined> {
  try {
    const record = await readOwnerRecord(disk, path);
    if (!record?.journalBesideFile) return undefined;
    if (await isFolderUnlocked(disk, path)) return false;
    // Otherwise the lock may be that of our own coordinator, which has just failed to take the file over.
    const isOnOtherHost = record.owner.kind === "local" && record.owner.process.host !== processes.self.host;
    return isOnOtherHost || hasCode(refusal, "OWNED_ELSEWHERE", "UNSUPPORTED") ? true : undefined;
  } catch (error) {
    if (hasCode(error, "PERMISSION_DENIED", "NOT_FOUND")) return undefined;
    throw error;
  }
}

/** `refusal` is why the reader cannot join. A dumper holds the `flock` of the folder, or at least of the file. */
export async function hasDumper(
  env: Environment,
  path: string,
  anchor: DiskFile,
  refusal: unknown,
): Promise<boolean> {
  // Any other refusal comes from a coordinator that has looked, and found the journal unloaded or unfit.
  if (!hasCode(refusal, "OWNED_ELSEWHERE", "UNSUPPORTED", "PERMISSION_DENIED")) return false;
  return (await askFolder(env, path, refusal)) ?? (await anchor.lockHolders()).length > 0;
}
