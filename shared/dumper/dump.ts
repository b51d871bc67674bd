// The two ways in which a dumper writes commits into its file.
//
// A dump writes all under the exclusive flock. A write-back writes only where no stock reader looks, and so needs
// the folder's lock alone. That keeps a predecessor who was stopped in the middle of one from writing late.

import { askInGroups } from "../transactions/object-reads.ts";
import { decodeWrites, type PlannedWrites } from "./edits.ts";
import type { HeldFile } from "./held-file.ts";
import type { HeldLease } from "./held-lease.ts";
import { readOwnerRecord } from "./owner-record.ts";
import { restoreFolder } from "./restore-folder.ts";

export async function heldBy({ path }: HeldLease, held: HeldFile): Promise<string> {
  return `${path} is held open by ${(await held.lockHolders()).join(", ") || "another program"}`;
}

/** While it is held, no successor can confirm a dump, so the stamp's slot stays ours. */
async function share(lease: HeldLease, held: HeldFile): Promise<void> {
  await lease.until(
    () => held.share(),
    () => heldBy(lease, held),
  );
}

/** Gives false, with the lock not taken, when the coordinator has other work. */
export function exclude(lease: HeldLease, held: HeldFile): Promise<boolean> {
  return lease.until(
    () => held.exclude(),
    () => heldBy(lease, held),
    { canWriteBack: true },
  );
}

async function fetchWrites({ call, path }: HeldLease, saves: boolean): Promise<PlannedWrites> {
  const planned: PlannedWrites = { writes: [], copies: [] };
  for (let from: number | undefined = 0; from !== undefined;) {
    const page: { bytes: Uint8Array; next?: number } = await call("dumpRanges", { path, from, saves });
    decodeWrites(page.bytes, planned);
    from = page.next;
  }
  return planned;
}

/** With the folder's lock. Snapshots do not outlive their coordinator, so nothing is synced. */
async function save(lease: HeldLease, held: HeldFile): Promise<void> {
  await held.write(await fetchWrites(lease, true));
  await lease.call("confirmSaves", { path: lease.path });
}

export async function dump(lease: HeldLease, held: HeldFile): Promise<void> {
  const { env, call, path } = lease;
  // Space counts as visible from the beginning of a dump on, so none begins while the reader is known to be there.
  if (held.isReaderExpected && !(await exclude(lease, held))) return;
  held.isReaderExpected = false;
  await share(lease, held);
  await held.verify();
  const { stamp, saves } = await call("beginDump", { path });
  if (stamp && stamp.address !== held.journal.stamp?.address) {
    // The stored end must never lead to a stamp that a power cut has lost.
    await held.writeStamp(stamp);
    await held.sync();
  }
  if (saves) {
    await lease.lockFolder();
    await call("fence", { path });
    await save(lease, held);
    await lease.unlockFolder();
  }
  const writes = await fetchWrites(lease, false);
  held.isReaderExpected = !(await exclude(lease, held));
  if (held.isReaderExpected) return;
  const began = env.clock.now();
  try {
    await Promise.all([held.verify(), call("fence", { path, beforeDump: true })]);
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

export async function writeBack(lease: HeldLease, held: HeldFile): Promise<void> {
  const { env, call, path, folder } = lease;
  await lease.lockFolder();
  // A predecessor who has the flock to itself may still write what it has fetched.
  await share(lease, held);
  await held.verify();
  const { saves, end, sync } = await call("beginWriteBack", { path });
  if (sync) {
    held.journal.sync = true;
    const record = await readOwnerRecord(env.disk, path);
    await (record ? folder.write(record, true) : restoreFolder(lease, held.journal));
  }
  if (saves) await save(lease, held);
  await held.write(await fetchWrites(lease, false));
  await held.sync();
  const askFrozen = askInGroups(async (ranges) => (await call("readFrozen", { path, ranges })).bytes);
  const closing = end === undefined ? undefined : await held.closingWrites(end, askFrozen);
  await call("confirmWriteBack", { path, bytes: closing?.encode() });
}
