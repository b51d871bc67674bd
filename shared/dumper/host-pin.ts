// On a file system that hosts cannot share, the entry in `.coord/host/` keeps an open file to one of them.
//
// 1. It changes only with the folder's lock, which is trusted to exclude the processes of one host.
// 2. Between hosts, only rename(2) decides. A folder that holds the entry is renamed to `host`, which fails where
//    that has an entry already. Later holders rename the entry itself, which only one of them can.
// 3. Each holder gives the entry a new name, and removes only that one, so none removes its successor's.
// 4. It outlives its process. Nothing but `force` or a reboot takes it from a host, since no lock can show its death.
import { dirname } from "node:path";
import { withFile } from "../disk-io.ts";
import type { Environment, FileSystemTraits } from "../environment.ts";
import { H5CoordError, hasCode } from "../errors.ts";
import { type Host, hostOf, isSameHost } from "../hosts.ts";
import { ownerFolder, ownerRecordPath } from "../protocol/owner.ts";
import type { OwnerRecord } from "./owner-record.ts";

const PIN = "host";

/** The file is not to be touched from this host, whichever coordinator asks. */
export class HeldByOtherHost extends H5CoordError {
  constructor(path: string, host: string, fileSystem: string) {
    super(
      "OWNED_ELSEWHERE",
      `${path} is open on ${host}, or was left open there, and on ${fileSystem} no other host can safely take it over. ` +
        `Open it on ${host}. If nothing there uses it any more, "h5coord recover --force" finishes it from here, with all its commits. ` +
        `For files opened later, "h5coord doctor" on two hosts at once finds out whether they can take over from each other.`,
    );
  }
}

function hostIn(entry: string): Host {
  const fields = new URLSearchParams(entry);
  return { name: fields.get("name") ?? "another host", boot: fields.get("boot") ?? "" };
}

function isSharable({ coherent, bypassesCache, sharesLocks }: FileSystemTraits): boolean {
  return sharesLocks && (coherent || bypassesCache);
}

export class HostPin {
  readonly host: Host;
  private readonly env: Environment;
  private readonly path: string;
  private readonly folder: string;
  private readonly pin: string;
  private readonly force: boolean;
  private traits?: Promise<FileSystemTraits>;
  /** The name that this holder gave to the entry. */
  private entry?: string;
  /** Whether there was no entry before this holder's. */
  private isFirst = false;

  constructor(env: Environment, path: string, force: boolean) {
    this.host = hostOf(env.processes.self);
    this.env = env;
    this.path = path;
    this.folder = ownerFolder(path);
    this.pin = `${this.folder}/${PIN}`;
    this.force = force;
  }

  /** Throws unless a free lock proves that the record's holder has gone. */
  async assertMaySucceed(record: OwnerRecord | undefined): Promise<void> {
    const [entry] = await this.list(this.pin);
    if (entry !== undefined && !this.isFirst) return this.assertMayTake(entry);
    const traits = await this.fileSystem();
    // A holder that left no `host` in the record held a flock alone.
    if (!record || this.force || traits.local || (record.host && isSharable(traits))) return;
    const holder = record.host ?? (record.owner.kind === "local" ? hostOf(record.owner.process) : undefined);
    if (holder && !(await this.isThisHost(holder, ownerRecordPath(this.path))))
      throw new HeldByOtherHost(this.path, holder.name, traits.name);
  }

  /** With the folder's lock. Gives false where another host has changed the pin meanwhile. */
  async take(): Promise<boolean> {
    const { disk, random } = this.env;
    const [former] = await this.list(this.pin);
    if (former === undefined && isSharable(await this.fileSystem())) return true;
    const inode = (await disk.status(this.folder))?.inode ?? "";
    const entry = new URLSearchParams({ ...this.host, inode, id: random.hex(4) }).toString();
    if (former === undefined) await this.place(entry);
    else {
      await this.assertMayTake(former);
      await disk.rename(`${this.pin}/${former}`, `${this.pin}/${entry}`);
    }
    if (!(await this.list(this.pin)).includes(entry)) return false;
    this.isFirst ||= former === undefined;
    this.entry = entry;
    return true;
  }

  /** For a holder that has found the file to be another coordinator's. */
  async takeBack(): Promise<void> {
    if (this.isFirst) await this.remove();
  }

  /** Also removes what killed competitors have left. */
  async remove(): Promise<void> {
    const { disk } = this.env;
    if (this.entry === undefined) return;
    for (const name of await this.list(this.folder))
      if (name.startsWith(`${PIN}.`)) await this.discard(`${this.folder}/${name}`);
    await disk.remove(`${this.pin}/${this.entry}`);
    this.entry = undefined;
    await disk.removeFolder(this.pin);
  }

  /** Rule 2. */
  private async place(entry: string): Promise<void> {
    const { disk, random } = this.env;
    const draft = `${this.pin}.${random.hex(4)}`;
    try {
      await disk.makeFolder(draft);
      await withFile(disk, `${draft}/${entry}`, "replace", async () => {});
      await disk.rename(draft, this.pin);
    } catch (error) {
      await this.discard(draft);
      if ((await this.list(this.pin)).length === 0) throw error;
    }
  }

  private async discard(draft: string): Promise<void> {
    const { disk } = this.env;
    for (const name of await this.list(draft)) await disk.remove(`${draft}/${name}`);
    await disk.removeFolder(draft);
  }

  private async assertMayTake(entry: string): Promise<void> {
    const holder = hostIn(entry);
    if (this.force || (await this.isThisHost(holder, `${this.pin}/${entry}`))) return;
    const { local, name } = await this.fileSystem();
    // The same folder on a local disk is one that this host exports. Another is a copy, which nobody else has open.
    const inode = (await this.env.disk.status(this.folder))?.inode;
    if (local && inode !== new URLSearchParams(entry).get("inode")) return;
    throw new HeldByOtherHost(this.path, holder.name, local ? "a disk that this host exports" : name);
  }

  /** A host of this name that wrote `evidence` after we had started is a namesake, and not ourselves before a reboot. */
  private async isThisHost(holder: Host, evidence: string): Promise<boolean> {
    if (isSameHost(holder, this.host)) return true;
    if (holder.name !== this.host.name) return false;
    const { disk, processes } = this.env;
    return ((await disk.status(evidence))?.changedAt ?? 0) <= processes.bootedAt;
  }

  private fileSystem(): Promise<FileSystemTraits> {
    return (this.traits ??= this.env.disk.fileSystem(dirname(this.path)));
  }

  private list(folder: string): Promise<string[]> {
    return this.env.disk.list(folder).catch((error: unknown) => {
      if (hasCode(error, "NOT_FOUND")) return [];
      throw error;
    });
  }
}
