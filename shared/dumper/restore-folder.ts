// Putting back the folder of an open file, which looks like litter to a user or a clean-up job.
import { sleep } from "../environment.ts";
import { H5CoordError } from "../errors.ts";
import type { JournalFacts } from "../protocol/dumps.ts";
import type { HeldLease } from "./held-lease.ts";
import { OWNER_RECORD_VERSION, readOwnerRecord } from "./owner-record.ts";

/** Another coordinator may hold the new folder's lock, for as long as it takes to find that there is no journal. */
const LOCK_TRIES = 100;
const PAUSE_MS = 20;

function folderRemoved(folder: string, detail: string): H5CoordError {
  return new H5CoordError("FILE_CHANGED", `${folder} was removed while the file was open${detail}`);
}

/** Leaves the folder locked, with a record that names the journal. */
export async function restoreFolder(
  lease: HeldLease,
  { life: openPeriod, inode, sync }: JournalFacts,
): Promise<void> {
  const { env, path, folder, adoption, pin } = lease;
  const takenOver = (): H5CoordError => folderRemoved(folder.path, ", and another process has made it anew");
  await folder.term?.confirm();
  if ((await env.disk.status(path))?.inode !== inode)
    throw folderRemoved(folder.path, `, and ${path} is gone too, or is another file`);
  for (let tries = 1; !(await folder.tryLockAgain()); tries++) {
    if (tries === LOCK_TRIES) throw takenOver();
    await sleep(env.clock, PAUSE_MS);
  }
  const { owner, journalBesideFile } = adoption;
  // A journal elsewhere may have passed to another dumper meanwhile, and even have been finished.
  if (!journalBesideFile) await lease.call("fence", { path });
  const found = await readOwnerRecord(env.disk, path);
  if (found && found.life !== openPeriod) throw takenOver();
  await folder.term?.restore();
  const folderInode = await folder.inode();
  await folder.write(
    {
      ...found,
      version: OWNER_RECORD_VERSION,
      owner,
      life: openPeriod,
      journalBesideFile,
      folderInode,
      host: pin.host,
    },
    sync,
  );
  env.warn(`${folder.path} was removed while the file was open, and has been put back`);
}
