// What a dumper does while it holds a file: dumps, and at last the trimming that leaves a plain file.
import { permissionFollower } from "../companions.ts";
import { sleep } from "../environment.ts";
import { hasCode } from "../errors.ts";
import { ownerRecordPath } from "../protocol/owner.ts";
import type { WriteRequest } from "../storage/storage.ts";
import { ignore } from "../wait.ts";
import { decodeWrites } from "./edits.ts";
import type { HeldFile } from "./held-file.ts";
import type { HeldLease } from "./held-lease.ts";
import { restoreFolder } from "./restore-folder.ts";

const RETRY_MS = 1000;

function waitForFlock(lease: HeldLease, held: HeldFile, attempt: () => boolean): Promise<void> {
  return lease.until(attempt, async () => {
    const holders = (await held.lockHolders()).join(", ") || "another program";
    return `${lease.path} is held open by ${holders}`;
  });
}

async function fetchWrites({ call, path }: HeldLease): Promise<WriteRequest[]> {
  const writes: WriteRequest[] = [];
  for (let from: number | undefined = 0; from !== undefined;) {
    const page: { bytes: Uint8Array; next?: number } = await call("dumpRanges", { path, from });
    for (const write of decodeWrites(page.bytes)) writes.push(write);
    from = page.next;
  }
  return writes;
}

async function dump(lease: HeldLease, held: HeldFile): Promise<void> {
  const { env, call, path } = lease;
  // While it is held, no successor can confirm a dump, so the stamp's slot stays ours.
  await waitForFlock(lease, held, () => held.share());
  await held.verify();
  const { stamp } = await call("beginDump", { path });
  if (stamp && stamp.address !== held.journal.stamp?.address) {
    // The stored end must never lead to a stamp that a power cut has lost.
    await held.writeStamp(stamp);
    await held.sync();
  }
  const writes = await fetchWrites(lease);
  await waitForFlock(lease, held, () => held.exclude());
  const began = env.clock.now();
  try {
    await Promise.all([held.verify(), call("fence", { path })]);
    await held.writeDump(writes, stamp);
  } finally {
    held.share();
  }
  const exclusiveMs = env.clock.now() - began;
  await held.sync();
  await call("confirmDump", { path, exclusiveMs });
  held.journal.stamp = stamp;
  held.journal.opening = false;
}

/** Gives whether the file is plain now. If so, the folder's lock is held. */
async function trim(lease: HeldLease, held: HeldFile): Promise<boolean> {
  const { call, path } = lease;
  const { journal } = held;
  await lease.lockFolder();
  await waitForFlock(lease, held, () => held.exclude());
  let lastEdit: Uint8Array | undefined;
  if (journal.end === undefined) {
    await held.verify();
    lastEdit = await held.guardRemoval();
  }
  // The journal has the writes before the file does, so that a successor can repeat them.
  const { end, bytes } = await call("seal", { path, bytes: lastEdit });
  if (end === undefined) return false;
  journal.end = end;
  await held.trim(end, bytes ? decodeWrites(bytes) : []);
  return true;
}

/** Returns when the file is finished, and its journal and folder are gone. */
export async function serveFile(lease: HeldLease, held: HeldFile): Promise<void> {
  const { env, call, path, folder } = lease;
  const followPermissions = permissionFollower(env.disk, path);
  for (;;) {
    held.share();
    if (!lease.adoption.journalBesideFile) await folder.unlock();
    // A disk that fails, or a file that is gone, is reported by the task.
    const found = await env.disk.view(path).catch(() => undefined);
    const view = found?.file === held.journal.inode ? found : undefined;
    if (view) await followPermissions().catch(ignore);
    const task = held.journal.end === undefined ? (await call("nextTask", { path, view })).task : "finish";
    try {
      // A journal beside the file sees to that by itself, before each write.
      if (
        !lease.adoption.journalBesideFile &&
        task !== "finish" &&
        !(await env.disk.status(ownerRecordPath(path)))
      ) {
        await restoreFolder(lease, held.journal);
        await folder.unlock();
      }
      if (task === "none") await held.verify();
      else if (task === "dump") await dump(lease, held);
      else if (await trim(lease, held)) break;
    } catch (error) {
      if (!hasCode(error, "DISK_FULL", "IO_ERROR", "PERMISSION_DENIED")) throw error;
      held.share();
      if (task !== "none") await lease.report(error);
      await sleep(env.clock, RETRY_MS);
    }
  }
  // Once the owner's record is gone, readers would take an exclusive lock for another program's.
  held.share();
  await call("dropJournal", { path, destroy: true });
  await folder.remove();
}
