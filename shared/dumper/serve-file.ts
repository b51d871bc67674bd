// What a dumper does while it holds a file: dumps, and at last the trimming that leaves a plain file.
import { permissionFollower } from "../companions.ts";
import { sleep } from "../environment.ts";
import { hasCode } from "../errors.ts";
import type { ExtentTuple } from "../extents.ts";
import { piecesIn } from "../free-space.ts";
import { decodeChanges } from "../protocol/changes.ts";
import { ownerRecordPath } from "../protocol/owner.ts";
import { ignore } from "../wait.ts";
import { dump, exclude, heldBy, writeBack } from "./dump.ts";
import { decodeWrites } from "./edits.ts";
import type { HeldFile } from "./held-file.ts";
import type { HeldLease } from "./held-lease.ts";
import { readOwnerRecord } from "./owner-record.ts";
import { restoreFolder } from "./restore-folder.ts";

const RETRY_MS = 1000;

async function fetchHoles({ call, path }: HeldLease): Promise<ExtentTuple[]> {
  const holes: ExtentTuple[] = [];
  for (let from: number | undefined = 0; from !== undefined;) {
    const page: { bytes: Uint8Array; next?: number } = await call("holes", { path, from });
    for (const { address, length } of decodeChanges(page.bytes)) holes.push([address, length]);
    from = page.next;
  }
  return holes;
}

/**
 * After a close that was cut short, a stock reader may be in, for hours. Gives true when the close can go on, and false
 * when the file is served again as the last dump left it.
 */
async function resumeClosing(lease: HeldLease, held: HeldFile, length: number): Promise<boolean> {
  let isUntouched = false;
  const attempt = async (): Promise<boolean> => {
    if (held.exclude()) return true;
    const progress = held.share() ? await held.closingProgress(length) : "halfway";
    isUntouched = progress === "untouched";
    return progress !== "halfway";
  };
  await lease.until(attempt, () => heldBy(lease, held));
  if (!isUntouched) return true;
  await lease.reportReady(held, (await readOwnerRecord(lease.env.disk, lease.path))?.creator);
  held.journal.end = undefined;
  return false;
}

/** Gives whether the file is plain now. If so, the folder's lock is held. */
async function trim(lease: HeldLease, held: HeldFile): Promise<boolean> {
  const { call, path } = lease;
  const { journal } = held;
  await lease.lockFolder();
  held.isReaderExpected = !(await (journal.end === undefined
    ? exclude(lease, held)
    : resumeClosing(lease, held, journal.end)));
  if (held.isReaderExpected) return false;
  let lastEdit: { bytes: Uint8Array; end: number } | undefined;
  if (journal.end === undefined) {
    await held.verify();
    const space = held.hasGuard ? await call("closingSpace", { path }) : undefined;
    lastEdit = space && (await held.closingEdit(space.end, piecesIn(decodeChanges(space.bytes))));
  }
  // The journal has the writes before the file does, so that a successor can repeat them.
  const { end, bytes } = await call("seal", { path, ...lastEdit });
  if (end === undefined) return false;
  journal.end = end;
  await held.trim(end, decodeWrites(bytes ?? new Uint8Array()), held.hasGuard ? await fetchHoles(lease) : []);
  return true;
}

/** Returns when the file is finished, and its journal and folder are gone. */
export async function serveFile(lease: HeldLease, held: HeldFile): Promise<void> {
  const { env, call, path, folder } = lease;
  const followPermissions = permissionFollower(env.disk, path, held.journal.inode, held.journal.life);
  for (;;) {
    held.share();
    if (folder.term) await lease.announce();
    await lease.unlockFolder();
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
      else if (task === "writeBack") await writeBack(lease, held);
      else if (await trim(lease, held)) break;
    } catch (error) {
      if (!hasCode(error, "DISK_FULL", "IO_ERROR", "PERMISSION_DENIED", "OUT_OF_SPACE")) throw error;
      held.share();
      await folder.term?.confirmAfterFailure();
      if (task !== "none") await lease.report(error);
      await sleep(env.clock, RETRY_MS);
    }
  }
  // Once the owner's record is gone, readers would take an exclusive lock for another program's.
  held.share();
  await call("dropJournal", { path, destroy: true });
  await folder.remove();
}
