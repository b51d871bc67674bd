// A file's `.coord` folder, which only the holder of its lock may change.
import { dirname } from "node:path";
import { withFile, writeFully } from "../disk-io.ts";
import type { Disk, DiskFile } from "../environment.ts";
import { hasCode } from "../errors.ts";
import { GUEST_ENTRIES } from "../protocol/invitation.ts";
import { ownerFolder, ownerRecordPath } from "../protocol/owner.ts";
import { ignore } from "../wait.ts";
import type { HostPin } from "./host-pin.ts";
import type { OwnerRecord } from "./owner-record.ts";

export class OwnerFolder {
  readonly path: string;
  /** Where a new data file is built. */
  readonly temporary: string;
  private readonly disk: Disk;
  private readonly pin: HostPin;
  private readonly recordPath: string;
  private readonly lockPath: string;
  private lock?: DiskFile;

  constructor(disk: Disk, file: string, pin: HostPin) {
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

  async write(record: OwnerRecord, sync: boolean): Promise<void> {
    const { disk, recordPath } = this;
    await withFile(disk, `${recordPath}.new`, "replace", async (file) => {
      await writeFully(file, [Buffer.from(`${JSON.stringify(record)}\n`)], 0);
      if (sync) await file.sync();
    });
    await disk.rename(`${recordPath}.new`, recordPath);
    if (!sync) return;
    await disk.syncFolder(this.path);
    await disk.syncFolder(dirname(this.path));
  }

  /** Leaves what it does not know. */
  async remove(): Promise<void> {
    const { disk, recordPath } = this;
    for (const path of [recordPath, `${recordPath}.new`, this.temporary, this.lockPath])
      await disk.remove(path);
    // After the record, so that a guest who knocks later finds that gone, and takes its knock back.
    for (const name of (await disk.list(this.path).catch(ignore)) ?? [])
      if (GUEST_ENTRIES.test(name)) await disk.remove(`${this.path}/${name}`).catch(ignore);
    await this.pin.remove();
    await disk.removeFolder(this.path);
    await this.unlock();
  }

  /** Keeps all that it holds under another name, and gives that name. */
  async setAside(suffix: string): Promise<string> {
    const aside = `${this.path}-${suffix}`;
    await this.disk.rename(this.path, aside);
    await this.unlock();
    return aside;
  }
}
