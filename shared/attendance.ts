// No process can prove the death of one on another host. So each writer of a local coordinator's file shares the lock
// of an empty file in its folder, and a free lock shows that none is left for whom the file should stay open.
// It never frees a writer's space, since a host that is cut off loses its locks and may still write.
import { withFile } from "./disk-io.ts";
import { type Disk, type DiskFile, type Environment, sleep } from "./environment.ts";
import { ownerFolder } from "./protocol/owner.ts";
import { ignore } from "./wait.ts";

export const ATTENDANCE_ENTRIES = /^writers-[0-9a-f]{32}$/;
/** The owner has the lock to itself for an instant, each time that it asks. */
const TRIES = 20;
const PAUSE_MS = 5;

export function attendancePath(file: string, openPeriod: string): string {
  return `${ownerFolder(file)}/writers-${openPeriod}`;
}

/** True also where that cannot be told. */
export async function isAttended(disk: Disk, file: string, openPeriod: string): Promise<boolean> {
  try {
    if (!(await disk.fileSystem(ownerFolder(file))).sharesLocks) return true;
    return await withFile(disk, attendancePath(file, openPeriod), "write", async (lock) => {
      const isFree = lock.tryLock("exclusive");
      lock.unlock();
      return !isFree;
    });
  } catch {
    return true;
  }
}

/** One writer's share. Without it, the writer only risks not learning the outcome of a commit, so failures pass. */
export class Attendance {
  private readonly env: Environment;
  private readonly file: string;
  private openPeriod?: string;
  private shared?: DiskFile;
  private lock: Promise<DiskFile | undefined> = Promise.resolve(undefined);

  constructor(env: Environment, file: string) {
    this.env = env;
    this.file = file;
  }

  enter(openPeriod: string): void {
    if (openPeriod === this.openPeriod) return;
    void this.leave();
    this.openPeriod = openPeriod;
    this.lock = this.share(openPeriod).catch(() => undefined);
  }

  /** A share that is held goes in this turn, which is all that an exiting process has. */
  async leave(): Promise<void> {
    const { lock, shared } = this;
    [this.openPeriod, this.shared, this.lock] = [undefined, undefined, Promise.resolve(undefined)];
    await (shared ?? (await lock))?.close().catch(ignore);
  }

  private async share(openPeriod: string): Promise<DiskFile> {
    const lock = await this.env.disk.open(attendancePath(this.file, openPeriod), "read");
    try {
      for (let tries = 1; !lock.tryLock("shared") && tries < TRIES; tries++)
        await sleep(this.env.clock, PAUSE_MS);
      if (openPeriod === this.openPeriod) this.shared = lock;
      return lock;
    } catch (error) {
      await lock.close();
      throw error;
    }
  }
}
