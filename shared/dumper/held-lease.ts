// The dumper lease as its holder sees it, from `adopt` to `resign`.
import { companionDisk } from "../companions.ts";
import { type Environment, sleep } from "../environment.ts";
import { H5CoordError, hasCode, toWireError } from "../errors.ts";
import { mountOf } from "../hosts.ts";
import type { Adoption, DumpCalls, JournalFacts } from "../protocol/dumps.ts";
import type { Requester, SendRequest } from "../protocol/requester.ts";
import { ignore } from "../wait.ts";
import type { FileFormat } from "./file-format.ts";
import type { HeldFile } from "./held-file.ts";
import { HostPin } from "./host-pin.ts";
import { OwnerFolder } from "./owner-folder.ts";
import { type OwnerRecord, readOwnerRecord } from "./owner-record.ts";

const DESCRIBE_EVERY_MS = 1000;
const FIRST_REPORT_MS = 200;
const REPORT_EVERY_MS = 100;
/** A wait that has just been taken up again is reported more often, since more work tends to follow. */
const REPORT_SHARE = 1 / 4;

interface Obstacle {
  readonly foundAt: number;
  readonly text: string;
}

export class HeldLease {
  readonly env: Environment;
  readonly path: string;
  readonly adoption: Adoption;
  readonly folder: OwnerFolder;
  readonly pin: HostPin;
  /** The record of a journal that we have taken over, until the folder has it. */
  unannounced?: { record: OwnerRecord; journal: JournalFacts };
  private readonly connection: Requester;
  private readonly formats: readonly FileFormat[];
  /** What was in the way of the exclusive lock, if the last wait for that was given up. */
  private lastObstacle?: Obstacle;

  constructor(connection: Requester, path: string, formats: readonly FileFormat[], adoption: Adoption) {
    // This process's own variables and umask are those of whichever client happened to start it.
    const { intent } = adoption;
    const disk = companionDisk(connection.env.disk, path, intent?.origin?.account);
    const subfileHosts = connection.env.subfileHosts?.forDumper();
    this.env = { ...connection.env, disk, subfileHosts, variable: (name) => intent?.subfiling?.[name] };
    this.connection = connection;
    this.path = path;
    this.formats = formats;
    this.adoption = adoption;
    this.pin = new HostPin(this.env, path, adoption.intent?.force === true);
    this.folder = new OwnerFolder(this.env.disk, path, this.pin);
  }

  /** It never waits for a connection: the lease ends with the one that it was taken on. */
  readonly call: SendRequest<DumpCalls> = async (type, fields) => {
    if (!this.connection.connected)
      throw new H5CoordError("CONNECTION_LOST", "The dumper has lost its connection");
    return this.connection.calls<DumpCalls>()(type, fields);
  };

  /** Without a name, the first. */
  format(name: string | undefined): FileFormat {
    return this.formats.find((format) => format.name === name) ?? this.formats[0];
  }

  /** Tells the coordinator that the file fits its journal, and may be served. */
  async reportReady({ journal, isScattered }: HeldFile, creator: string | undefined): Promise<void> {
    const { env, path } = this;
    const mount = await mountOf(env, path);
    await this.call("ready", { path, inode: journal.inode, creator, mount, scattered: isScattered });
  }

  /** Gives whether the coordinator has other work. */
  async report(error: unknown, canWriteBack?: boolean): Promise<boolean> {
    return (await this.call("dumpFailed", { path: this.path, error: toWireError(error), canWriteBack }))
      .giveWay;
  }

  /**
   * Tries until it succeeds, and meanwhile tells the coordinator what is in the way. With `canWriteBack`, it gives up
   * when that is due.
   */
  async until(
    attempt: () => boolean | Promise<boolean>,
    obstacle: () => string | Promise<string>,
    { canWriteBack = false } = {},
  ): Promise<boolean> {
    const { clock, random } = this.env;
    const began = clock.now();
    let found = canWriteBack ? this.lastObstacle : undefined;
    if (found) this.lastObstacle = undefined;
    // A snapshot waits for the next report, so the coordinator hears at once of a reader that it knows.
    let reportAt = found ? began : began + FIRST_REPORT_MS;
    while (!(await attempt())) {
      if (clock.now() >= reportAt) {
        // A stock reader may stay for hours, and nobody finds us until the record names us.
        if (this.folder.term) await this.announce();
        // Finding a lock's holders is slow.
        if (!found || clock.now() - found.foundAt > DESCRIBE_EVERY_MS)
          found = { foundAt: clock.now(), text: await obstacle() };
        if (await this.report(new H5CoordError("DUMP_BLOCKED", found.text), canWriteBack)) {
          this.lastObstacle = found;
          return false;
        }
        reportAt = clock.now() + Math.min(REPORT_SHARE * (clock.now() - began), REPORT_EVERY_MS);
      }
      // Quick at first, to get in between the opens of a reader in a loop.
      await sleep(clock, Math.min(1 + (clock.now() - began) / 200, 20) * (1 + random.fraction()));
    }
    return true;
  }

  /** The record only helps others to find us, so a full disk must not keep the file shut. It is tried again later. */
  async announce(): Promise<void> {
    const { env, path, folder, unannounced } = this;
    try {
      if (!unannounced || !(folder.term || (await folder.tryLock()))) return;
      const { record, journal } = unannounced;
      if ((await readOwnerRecord(env.disk, path))?.life === record.life)
        await folder.write(record, journal.sync);
      this.unannounced = undefined;
    } catch (error) {
      if (!hasCode(error, "DISK_FULL", "IO_ERROR", "PERMISSION_DENIED", "NOT_FOUND")) throw error;
    }
  }

  /** `meanwhile` may throw to stop the wait. */
  async lockFolder(meanwhile?: () => Promise<void>): Promise<void> {
    const attempt = async (): Promise<boolean> => {
      if (await this.folder.tryLock()) return true;
      await meanwhile?.();
      return false;
    };
    await this.until(attempt, () => `${this.folder.path} is locked by another process, which may be stopped`);
  }

  /** The owner of a journal beside the file keeps the lock, and takes it as soon as a stopped predecessor lets go. */
  async unlockFolder(): Promise<void> {
    await (this.adoption.journalBesideFile ? this.folder.tryLock().catch(ignore) : this.folder.unlock());
  }
}
