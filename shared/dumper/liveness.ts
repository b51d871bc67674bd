// Whether a file that a reader cannot join is still dumped, or was left by a crash.
import { withFile } from "../disk-io.ts";
import type { DiskFile, Environment } from "../environment.ts";
import { hasCode } from "../errors.ts";
import { ownerFolder } from "../protocol/owner.ts";
import { readOwnerRecord } from "./owner-record.ts";

/** What the file's folder tells, if it is open to us and tells anything. */
async function askFolder(
  { disk, processes }: Environment,
  path: string,
  refusal: unknown,
): Promise<boolean | undefined> {
  try {
    const record = await readOwnerRecord(disk, path);
    if (!record?.journalBesideFile) return undefined;
    if (await withFile(disk, `${ownerFolder(path)}/lock`, "read", async (lock) => lock.tryLock("shared")))
      return false;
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
