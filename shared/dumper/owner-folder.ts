// A file's `.coord` folder. Only the holder of its lock may change it, but for the record and the journal, which go with the term.
import { dirname } from "node:path";
import { ATTENDANCE_ENTRIES, attendancePath } from "../attendance.ts";
import { withFile, writeFully } from "../disk-io.ts";
import type { Disk, DiskFile } from "../environment.ts";
import { hasCode } from "../errors.ts";
import { GUEST_ENTRIES } from "../protocol/invitation.ts";
import { ownerFolder, ownerRecordPath } from "../protocol/owner.ts";
import { ignore } from "../wait.ts";
import type { HostPin } from "./host-pin.ts";
import type { OwnerRecord } from "./owner-record.ts";
import { Term, TERM_ENTRIES } from "./term.ts";

const OWN_ENTRIES = [TERM_ENTRIES, ATTENDANCE_ENTRIES, GUEST_ENTRIES];

export class OwnerFolder {
  readonly path: string;
  /** Where a new data file is built. */
  readonly temporary: string;
  /** Only where the journal is in the folder. */
  term?: Term;
  private readonly file: string;
  private readonly disk: Disk;
  private readonly pin: HostPin;
  private readonly recordPath: string;
  private readonly lockPath: string;
  private lock?: DiskFile;

  constructor(disk: Disk, file: string, pin: HostPin) {
    this.file = file;
    this.pin = pin;
    this.disk = disk;
    this.path = ownerFolder(file);
    this.temporary = `${this.path}/file.new`;
    this.recordPath = ownerRecordPath(file);
    this.lockPath = `${this.path}/lock`;
  }

  get held(): boolean {
    return this.lock !== undefined;
  }

  async inode(): Promise<string> {
    return (await this.disk.status(this.path))?.inode ?? "";
  }

  /** Makes the folder if it is missing. Throws where the file is kept to another host. */
  async tryLock(): Promise<boolean> {
    if (this.lock) return true;
    const { disk } = this;
    // Or it would make anew the folder of a file that a successor has finished.
    await this.term?.confirm();
    await disk.makeFolder(this.path);
    let file: DiskFile | undefined;
    try {
      file = await disk.open(this.lockPath, "create");
      // Its last holder may have removed it.
      if (
        file.tryLock("exclusive") &&
        (await this.pin.take()) &&
        (await file.status()).inode === (await disk.status(this.lockPath))?.inode
      ) {
        await this.term?.confirm();
        this.lock = file;
      }
    } catch (error) {
      if (!hasCode(error, "NOT_FOUND")) throw error;
    } finally {
      if (!this.lock) await file?.close();
    }
    return this.held;
  }

  /** As `tryLock`, for a holder whose lock may have been removed. */
  async tryLockAgain(): Promise<boolean> {
    if ((await this.lock?.status())?.inode !== (await this.disk.status(this.lockPath))?.inode)
      await this.unlock();
    return this.tryLock();
  }

  async unlock(): Promise<void> {
    const { lock } = this;
    this.lock = undefined;
    await lock?.close();
  }

  async leaveTerm(): Promise<void> {
    const { term } = this;
    this.term = undefined;
    await term?.close();
  }

  /** A record that names a new open period needs the lock. */
  async write(record: OwnerRecord, sync: boolean): Promise<void> {
    const { disk, recordPath } = this;
    if (record.journalBesideFile && record.life !== this.term?.openPeriod) await this.beginOpenPeriod(record);
    const { term } = this;
    const draft = term?.draftOf(recordPath) ?? `${recordPath}.new`;
    await withFile(disk, draft, "replace", async (file) => {
      await writeFully(file, [Buffer.from(`${JSON.stringify(record)}\n`)], 0);
      if (sync) await file.sync();
    });
    await (term ? term.publish(recordPath) : disk.rename(draft, recordPath));
    if (!sync) return;
    await disk.syncFolder(this.path);
    await disk.syncFolder(dirname(this.path));
  }

  /** Leaves what it does not know. */
  async remove(): Promise<void> {
    const { disk, recordPath } = this;
    await this.endOpenPeriod();
    await disk.remove(recordPath);
    // After the record, so that a guest who knocks later finds that gone, and takes its knock back. Before the lock,
    // since the next open period's entries may follow that.
    for (const name of (await disk.list(this.path).catch(ignore)) ?? [])
      if (OWN_ENTRIES.some((pattern) => pattern.test(name)))
        await disk.remove(`${this.path}/${name}`).catch(ignore);
    await disk.remove(this.lockPath);
    await this.pin.remove();
    // NFS keeps a removed file under another name for as long as it is open.
    await this.unlock();
    await disk.removeFolder(this.path);
  }

  /** Keeps all that it holds under another name, and gives that name. */
  async setAside(suffix: string): Promise<string> {
    const aside = `${this.path}-${suffix}`;
    await this.endOpenPeriod();
    await this.disk.rename(this.path, aside);
    await this.unlock();
    return aside;
  }

  private async beginOpenPeriod({ life: openPeriod, owner }: OwnerRecord): Promise<void> {
    const { disk } = this;
    await this.endOpenPeriod();
    if (owner.kind === "local")
      await withFile(disk, attendancePath(this.file, openPeriod), "create", async () => {});
    const term = await Term.prepare(disk, this.path, openPeriod, "create");
    try {
      await term.beginFirst();
      this.term = term;
    } finally {
      if (!this.term) await term.close();
    }
  }

  private async endOpenPeriod(): Promise<void> {
    const { term } = this;
    // It is no longer watched, since its end is no successor's doing.
    this.term = undefined;
    try {
      await term?.endAll();
    } catch (error) {
      if (!hasCode(error, "NOT_FOUND")) throw error;
    } finally {
      await term?.close();
    }
  }
}
