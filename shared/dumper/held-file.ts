// A data file as its dumper holds it: the flock, the stamp, and the order of writes.
import type { Environment } from "../environment.ts";
import { H5CoordError, hasCode, messageOf } from "../errors.ts";
import { alignUp, type ExtentTuple } from "../extents.ts";
import type { FreePiece } from "../free-space.ts";
import type { Overlay } from "../overlay.ts";
import type { JournalFacts, Stamp } from "../protocol/dumps.ts";
import { ownerFolder, STAMP_BYTES } from "../protocol/owner.ts";
import type { DataFile } from "../storage/data-file.ts";
import type { ReadRequest, WriteRequest } from "../storage/storage.ts";
import type { AskDirty } from "../transactions/object-reads.ts";
import { closingWrites } from "../transactions/snapshot.ts";
import { encodeEdit, type PlannedWrites } from "./edits.ts";
import type { FileFormat } from "./file-format.ts";
import { encodeStamp, readStamp } from "./stamp.ts";

/** What a disk writes whole or not at all. */
const SECTOR_BYTES = 512;
const COPY_BYTES = 4 * 2 ** 20;

export function fileChanged(path: string, how: string): H5CoordError {
  return new H5CoordError(
    "FILE_CHANGED",
    `${path} ${how} while it had a journal. The journal is kept (see ${ownerFolder(path)}) and is not replayed onto it. ` +
      `Put the file back, or run "h5coord recover" on it under its new name. With --force, that goes on without the ` +
      `journal's commits.`,
  );
}

export class HeldFile {
  readonly journal: JournalFacts;
  /** Whether the last try for the exclusive lock was given up. */
  isReaderExpected = false;
  private readonly env: Environment;
  private readonly path: string;
  private readonly data: DataFile;
  private readonly format: FileFormat;

  constructor(env: Environment, path: string, data: DataFile, format: FileFormat, journal: JournalFacts) {
    this.env = env;
    this.path = path;
    this.data = data;
    this.format = format;
    this.journal = journal;
  }

  /** Whether its subfiles lie at concentrators. */
  get isScattered(): true | undefined {
    return this.data.places && true;
  }

  share(): boolean {
    return this.data.anchor.tryLock("shared");
  }

  /** A failed upgrade drops the shared lock, so that is taken again at once. */
  exclude(): boolean {
    if (this.data.anchor.tryLock("exclusive")) return true;
    this.share();
    return false;
  }

  lockHolders(): Promise<string[]> {
    return this.data.anchor.lockHolders();
  }

  /** Fails with `FILE_CHANGED` unless this is the file that the journal belongs to. */
  async verify(): Promise<void> {
    const { path, journal } = this;
    const inode = (await this.env.disk.status(path))?.inode;
    if (inode !== journal.inode)
      throw fileChanged(path, inode === undefined ? "was removed or renamed" : "was replaced");
    if (!journal.stamp) return;
    // A dump that was never confirmed may have moved the end.
    const address = Math.max(alignUp((await this.storedEnd()) ?? 0, STAMP_BYTES), journal.stamp.address);
    const found = await readStamp(this.data.storage, address);
    if (found?.openPeriod !== journal.life || found.number < journal.stamp.number) {
      throw fileChanged(path, "was truncated or edited by another program");
    }
    if (journal.opening && (await this.format.writerMark?.isSet(this.data.storage, path)))
      throw fileChanged(path, "was opened for writing by another program");
  }

  async writeStamp({ address, number }: Stamp): Promise<void> {
    await this.data.storage.write([{ address, bytes: encodeStamp(this.journal.life, number) }]);
  }

  async write({ writes, copies }: PlannedWrites): Promise<void> {
    const { storage } = this.data;
    if (writes.length > 0) await storage.write(writes);
    const buffer = Buffer.allocUnsafeSlow(
      Math.min(
        COPY_BYTES,
        copies.reduce((sum, [, length]) => sum + length, 0),
      ),
    );
    let [reads, copied, used]: [ReadRequest[], WriteRequest[], number] = [[], [], 0];
    const copy = async (): Promise<void> => {
      await storage.read(reads);
      await storage.write(copied);
      [reads, copied, used] = [[], [], 0];
    };
    for (const [address, length, source] of copies) {
      for (let done = 0; done < length;) {
        const bytes = buffer.subarray(used, used + length - done);
        reads.push({ address: source + done, into: bytes });
        copied.push({ address: address + done, bytes });
        done += bytes.length;
        if ((used += bytes.length) === buffer.length) await copy();
      }
    }
    if (used > 0) await copy();
  }

  async closingWrites(end: number, askDirty: AskDirty): Promise<Overlay> {
    return (await closingWrites(this.format, this.data.storage, end, askDirty)).writes;
  }

  /** Other programs refuse the file from the first write until the last. */
  async writeDump(writes: PlannedWrites, stamp: Stamp | undefined): Promise<void> {
    await this.writeBehindNoEnd(writes, this.format.end !== undefined);
    // Until the flock was ours alone, a stopped predecessor could still put its older stamp there.
    if (stamp) await this.writeStamp(stamp);
    await this.format.end?.write(this.data.storage, stamp?.address);
  }

  get hasGuard(): boolean {
    return this.format.guard !== undefined;
  }

  /** The change list that takes the guard out and stores the free space, and the length that it leaves. */
  async closingEdit(end: number, pieces: FreePiece[]): Promise<{ bytes: Uint8Array; end: number }> {
    const closing = { pieces, stamp: this.journal.stamp!.address };
    const edit = await this.format.guard!.remove(this.data.storage, end, closing);
    return { bytes: encodeEdit(edit), end: edit.end };
  }

  /** Makes it a plain file of that length. An earlier try may have got halfway, and others may have edited it since. */
  async trim(length: number, last: PlannedWrites, holes: readonly ExtentTuple[]): Promise<void> {
    const { storage } = this.data;
    try {
      await this.verify();
      if (last.writes.length > 0 && (await this.keepsWritersOut()))
        await this.writeBehindNoEnd(last, holes.length > 0 || !this.isInFirstSector(last.writes), holes);
    } catch (error) {
      if (!hasCode(error, "FILE_CHANGED")) throw error;
      const isOurs = (await this.data.anchor.status()).inode === this.journal.inode;
      if (!isOurs || (await this.storedEnd().catch(() => undefined)) !== length) return;
    }
    if (this.format.end) {
      // Also where it reads as that already: after a failed sync, Linux shows bytes that it will never write.
      await this.format.end.write(storage, length);
      await this.sync();
    }
    await storage.truncate(length);
    await this.sync();
  }

  /**
   * How far the writes of a sealed journal have got, while the lock is shared. Other programs refuse the file only in
   * the state `halfway`.
   */
  async closingProgress(length: number): Promise<"untouched" | "halfway" | "written"> {
    if (!this.format.end) return "untouched";
    try {
      const end = await this.storedEnd();
      if (end === undefined) return "halfway";
      const isGuarded = await this.format.guard?.isIn(this.data.storage);
      if (end === length && !isGuarded) return "written";
      await this.verify();
      return end === this.journal.stamp?.address && isGuarded !== false ? "untouched" : "halfway";
    } catch (error) {
      if (!hasCode(error, "FILE_CHANGED")) throw error;
      return "written";
    }
  }

  async sync(): Promise<void> {
    if (this.journal.sync) await this.data.storage.sync();
  }

  /** Leaves the stored end to be set. With `ordered`, not even a power cut shows a part of the writes to others. */
  private async writeBehindNoEnd(
    writes: PlannedWrites,
    ordered: boolean,
    holes: readonly ExtentTuple[] = [],
  ): Promise<void> {
    const { storage } = this.data;
    await this.format.end?.write(storage, undefined);
    if (ordered) await this.sync();
    for (const hole of holes) if (!(await this.data.punch(...hole))) break;
    await this.write(writes);
    if (ordered) await this.sync();
  }

  /** If not, the last writes are done, and libhdf5 may since have used the free space. */
  private async keepsWritersOut(): Promise<boolean> {
    return (
      (await this.storedEnd()) === undefined || (await this.format.guard?.isIn(this.data.storage)) === true
    );
  }

  /** That sector has the stored end too, so a power cut keeps these writes in order with it. */
  private isInFirstSector(writes: readonly WriteRequest[]): boolean {
    const size = Math.min(SECTOR_BYTES, this.data.stripes?.size ?? Infinity);
    return writes.every(({ address, bytes }) => address + bytes.length <= size);
  }

  private async storedEnd(): Promise<number | undefined> {
    try {
      return await this.format.end?.peek(this.data.storage, this.path);
    } catch (error) {
      if (!hasCode(error, "NOT_HDF5", "CORRUPT", "UNSUPPORTED")) throw error;
      throw fileChanged(this.path, `was overwritten (${messageOf(error)})`);
    }
  }
}
