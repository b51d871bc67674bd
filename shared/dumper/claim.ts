// How a dumper comes to hold a file: it finds the file's journal, or else makes the file ready for a new one.
import { wayOfOpener } from "../data-way.ts";
import { withFile } from "../disk-io.ts";
import { type DiskFile, sleep } from "../environment.ts";
import { H5CoordError, hasCode } from "../errors.ts";
import { mountOf } from "../hosts.ts";
import { assertStandsIn } from "../origin.ts";
import type { JournalFacts } from "../protocol/dumps.ts";
import type { OpenRequest } from "../protocol/files.ts";
import { type Owner, STAMP_BYTES } from "../protocol/owner.ts";
import { createDataFile, type DataFile, openDataFile } from "../storage/data-file.ts";
import { FileStorage } from "../storage/file-storage.ts";
import { ignore } from "../wait.ts";
import { type AddressSpace, opening } from "./edits.ts";
import type { FileFormat } from "./file-format.ts";
import { fileChanged, HeldFile } from "./held-file.ts";
import type { HeldLease } from "./held-lease.ts";
import { describeOwner, OWNER_RECORD_VERSION, type OwnerRecord, readOwnerRecord } from "./owner-record.ts";
import {
  assertNotTruncated,
  isGuardedFile,
  isMarked,
  isUnfinished,
  isUnfinishedFile,
  needsRecovery,
} from "./stamp.ts";
import { assertNoStockWriter, leftUnclosed } from "./stock-writer.ts";
import { takeTerm } from "./succession.ts";

/** How long another program's flock is waited for. */
const LOCK_PATIENCE_MS = 1000;

function isSame(one: Owner, other: Owner): boolean {
  if (one.kind === "serve") return other.kind === "serve" && one.name === other.name;
  return other.kind === "local" && one.home === other.home && one.process.host === other.process.host;
}

export class Claim {
  private readonly lease: HeldLease;
  private readonly intent?: OpenRequest;
  private data?: DataFile;
  /** Whether a start that failed may have left its stamp, which only its journal can remove. */
  private stampLeft = false;
  /** Whether the journal is one that this coordinator cannot take over, even from an owner that has gone. */
  private isOutOfReach = false;

  constructor(lease: HeldLease) {
    this.lease = lease;
    this.intent = lease.adoption.intent;
  }

  /** Undefined where there is nothing to do. */
  async take(): Promise<HeldFile | undefined> {
    const { lease, intent } = this;
    if (intent) await assertStandsIn(lease.env, intent, { takeOver: true });
    let record: OwnerRecord | undefined;
    try {
      record = await this.readRecord();
      if (!record && (!intent || intent.mode === "r")) return undefined;
      await lease.pin.assertMaySucceed(record);
      // Before the folder's lock, since a reader takes any holder of that for the living owner.
      if (record) this.assertMayResume(record);
      if (record && (!lease.adoption.journalBesideFile || (await this.deposes(record)))) {
        // Without the folder's lock, which a stopped predecessor may hold.
        const held = await this.resume(record, false);
        if (held) return held;
        await lease.folder.leaveTerm();
      }
      await this.lockFolder();
      record = await this.readRecord();
      if (record) await lease.pin.assertMaySucceed(record);
      const held = record && (await this.resume(record, true));
      if (held) return held;
    } catch (error) {
      if (!(await this.mayGiveUpJournal(error))) {
        if (hasCode(error, "OWNED_ELSEWHERE")) await lease.pin.takeBack().catch(ignore);
        throw error;
      }
      await this.setJournalAside();
      record = undefined;
    }
    return this.start(record);
  }

  async close(): Promise<void> {
    const { data } = this;
    this.data = undefined;
    await data?.storage.close().catch(ignore);
  }

  private readRecord(): Promise<OwnerRecord | undefined> {
    return readOwnerRecord(this.lease.env.disk, this.lease.path);
  }

  /** Takes the term from a local owner that still has the folder's lock. A reader waits instead. */
  private async deposes(record: OwnerRecord): Promise<boolean> {
    const { lease, intent } = this;
    if (record.owner.kind !== "local" || !intent || intent.mode === "r") return false;
    return !(await lease.folder.tryLock()) && takeTerm(lease, record);
  }

  private lockFolder(): Promise<void> {
    const { env, path, adoption } = this.lease;
    const began = env.clock.now();
    return this.lease.lockFolder(async () => {
      const owner = (await this.readRecord().catch(ignore))?.owner;
      if (owner && !isSame(owner, adoption.owner)) throw this.ownedBy(owner);
      // The record names us or our predecessor until a successor says otherwise. If that one stands still, our next claim can depose it.
      if (owner?.kind === "local" && env.clock.now() - began > LOCK_PATIENCE_MS)
        throw new H5CoordError(
          "OWNED_ELSEWHERE",
          `${path} is being taken over by another coordinator, which may be stopped`,
        );
    });
  }

  private assertMayResume({ owner }: OwnerRecord): void {
    const { adoption } = this.lease;
    const isHeir = owner.kind === "local" && adoption.journalBesideFile;
    this.isOutOfReach = !isHeir && !isSame(owner, adoption.owner);
    if (this.isOutOfReach) throw this.ownedBy(owner);
  }

  private ownedBy(owner: Owner): H5CoordError {
    return new H5CoordError(
      "OWNED_ELSEWHERE",
      `${this.lease.path} belongs to ${describeOwner(owner)}. Open it through that one. If it is gone for good, ` +
        `"h5coord recover" finishes the file (with --force where its journal is lost).`,
    );
  }

  private async mayGiveUpJournal(error: unknown): Promise<boolean> {
    const { lease, intent } = this;
    // A coordinator whose lock is free, or that never holds it, may be alive. Only `force` says otherwise.
    if (hasCode(error, "OWNED_ELSEWHERE"))
      return intent?.force === true && this.isOutOfReach && lease.folder.tryLock();
    if (!intent || !hasCode(error, "FILE_CHANGED", "JOURNAL_DAMAGED")) return false;
    if (intent.force || intent.mode === "w") return true;
    return (intent.mode === "a" || intent.mode === "x") && !(await lease.env.disk.status(lease.path));
  }

  private async setJournalAside(): Promise<void> {
    const { env, path, folder, call } = this.lease;
    await this.close();
    await this.lockFolder();
    await call("dropJournal", { path, destroy: false });
    env.warn(
      `The journal that did not fit ${path} is set aside in ${await folder.setAside(env.random.hex(4))}`,
    );
    await this.lockFolder();
    const other = await this.readRecord();
    if (other) throw this.ownedBy(other.owner);
  }

  /** Undefined if the record names no journal that was ever used, or one that needs the folder's lock. */
  private async resume(record: OwnerRecord, hasFolder: boolean): Promise<HeldFile | undefined> {
    const { env, path, call, adoption, folder } = this.lease;
    this.assertMayResume(record);
    if (record.journalBesideFile !== adoption.journalBesideFile) {
      const was = record.journalBesideFile ? "with" : "without";
      throw new H5CoordError(
        "SETTINGS_CONFLICT",
        `${path} was left open by a serve ${was} --root. Start it that way again.`,
      );
    }
    if (hasFolder && adoption.journalBesideFile && !(await takeTerm(this.lease, record)))
      throw this.ownedBy(record.owner);
    const { journal } = await call("loadJournal", { path, life: record.life });
    if (!journal) return undefined;
    // Without the lock, a journal in the folder is only taken up to be served. All else is left to who has that.
    const onlyServes = !hasFolder && adoption.journalBesideFile;
    if ((!journal.ready && !hasFolder) || (onlyServes && journal.end !== undefined)) {
      // A stopped predecessor may yet write its first stamp, or cut the file back.
      await call("dropJournal", { path, destroy: false });
      return undefined;
    }
    const folderInode = await folder.inode();
    if (record.journalBesideFile && record.folderInode !== folderInode) {
      journal.inode = (await env.disk.status(path))?.inode ?? journal.inode;
    }
    const held = await this.hold(journal);
    if (!held) {
      await this.close();
      await call("dropJournal", { path, destroy: !onlyServes });
      return undefined;
    }
    const updated = { ...record, owner: adoption.owner, folderInode, host: this.lease.pin.host };
    if (JSON.stringify(record) !== JSON.stringify(updated)) {
      this.lease.unannounced = { record: updated, journal };
      await this.lease.announce();
    }
    if (journal.end === undefined) await this.lease.reportReady(held, record.creator);
    return held;
  }

  /** Undefined if the journal holds nothing that the file lacks, and does not fit it. */
  private async hold(journal: JournalFacts): Promise<HeldFile | undefined> {
    const { env, path, folder } = this.lease;
    try {
      if ((await env.disk.status(path))?.inode !== journal.inode)
        throw fileChanged(path, "was removed or replaced");
      const data = (this.data = await openDataFile(env, path, { writable: true }));
      const held = new HeldFile(env, path, data, this.lease.format(journal.format), journal);
      // A stopped predecessor that holds the flock delays dumps, but not commits.
      if (folder.term?.isAlone) await this.flock(data.anchor, "shared");
      else held.share();
      if (journal.end === undefined) await held.verify();
      if (!journal.ready) await held.sync();
      return held;
    } catch (error) {
      const isSpare = !journal.ready || journal.unused || journal.end !== undefined;
      if (isSpare && hasCode(error, "FILE_CHANGED")) return undefined;
      throw error;
    }
  }

  private async flock(anchor: DiskFile, mode: "shared" | "exclusive"): Promise<void> {
    const { env, path } = this.lease;
    for (const began = env.clock.now(); !anchor.tryLock(mode); await sleep(env.clock, 10)) {
      if (env.clock.now() - began < LOCK_PATIENCE_MS) continue;
      const holders = (await anchor.lockHolders()).join(", ") || "another program";
      throw new H5CoordError(
        "FILE_IN_USE",
        `${path} is open${mode === "shared" ? " for writing" : ""} in ${holders}`,
      );
    }
  }

  /** With the folder's lock. `former` is a record whose journal is gone. */
  private async start(former: OwnerRecord | undefined): Promise<HeldFile | undefined> {
    const { env, path, call, folder } = this.lease;
    const openPeriod = env.random.hex(16);
    // It finds nothing, but shows that we were still the dumper after we had the lock.
    await call("loadJournal", { path, life: openPeriod });
    try {
      const held = await this.startOpenPeriod(openPeriod, former);
      if (!held) await folder.remove();
      return held;
    } catch (error) {
      if (
        this.stampLeft ||
        hasCode(error, "CONNECTION_LOST", "NOT_ACTIVE", "CLOSED") ||
        (former && hasCode(error, "NEEDS_RECOVERY")) ||
        // The record is the only proof that another's open has made the file.
        (former?.creator !== undefined && hasCode(error, "EXISTS"))
      )
        throw error;
      await call("dropJournal", { path, destroy: true });
      await folder.remove().catch(ignore);
      throw error;
    }
  }

  private async startOpenPeriod(
    openPeriod: string,
    former: OwnerRecord | undefined,
  ): Promise<HeldFile | undefined> {
    const { intent, lease } = this;
    const { env, path, call, folder, adoption } = lease;
    if (!intent || intent.mode === "r") return former && this.assertFinished();
    if (intent.format === undefined && !(await this.hasLeftovers())) return undefined;
    const mount = await mountOf(env, path);
    // Before mode "w" has replaced the file.
    wayOfOpener(path, mount, intent);
    const format = lease.format(intent.format);
    const sync = intent.durability !== "process";
    const { owner, journalBesideFile } = adoption;
    const record: OwnerRecord = {
      version: OWNER_RECORD_VERSION,
      owner,
      life: openPeriod,
      journalBesideFile,
      folderInode: await folder.inode(),
      host: lease.pin.host,
    };
    const written = await this.create(intent, format, record, former);
    let data = await this.openShared(intent);
    const marked = await isMarked(data.storage, path, format);
    if (marked) {
      // The kernel would count us among its writers.
      await this.close();
      await assertNoStockWriter(env, path, intent.force === true);
      data = await this.openShared(intent);
    }
    const { inode } = await data.anchor.status();
    if (inode !== (await env.disk.status(path))?.inode)
      throw new H5CoordError("FILE_IN_USE", `${path} is being replaced`);
    const space = await this.measure(data, format, marked);
    // As libhdf5 would at its close. From here on, a mark means that it has come in.
    if (marked) await format.writerMark?.clear(data.storage);
    const beginning = await opening(format, data.storage, path, space);
    if (!written) await folder.write(record, sync);
    const { creator, creatorClient } = record;
    // A record also outlives its journal at the last close, and the maker has then had its answer.
    const isNew = written || space.eoa === format.initialBytes(data.stripes).length;
    const stamped = format.end !== undefined;
    const { journal } = await call("startJournal", {
      path,
      life: openPeriod,
      format: format.name,
      inode,
      stamped,
      maker: isNew && creator && creatorClient ? { member: creator, ...creatorClient } : undefined,
      ...beginning,
    });
    const held = new HeldFile(env, path, data, format, journal);
    try {
      if (journal.stamp) await held.writeStamp(journal.stamp);
      await held.sync();
    } catch (error) {
      // Without the sync, a power cut could bring the stamp back when its journal has gone.
      await data.storage
        .truncate(space.eoa)
        .then(() => held.sync())
        .catch(() => (this.stampLeft = true));
      throw error;
    }
    await lease.reportReady(held, record.creator);
    return held;
  }

  private async openShared({ stripes }: OpenRequest): Promise<DataFile> {
    const data = (this.data = await openDataFile(this.lease.env, this.lease.path, {
      writable: true,
      stripes,
    }));
    await this.flock(data.anchor, "shared");
    return data;
  }

  /** What a stock writer went on to write would be lost with the old file. */
  private async assertReplaceable(): Promise<void> {
    const { env, path } = this.lease;
    const format = this.lease.format("hdf5");
    if (await withFile(env.disk, path, "read", (file) => isMarked(new FileStorage(file), path, format)))
      await assertNoStockWriter(env, path, false);
  }

  /** Makes the file where the mode asks for it, and gives whether the record is written. */
  private async create(
    intent: OpenRequest,
    format: FileFormat,
    record: OwnerRecord,
    former?: OwnerRecord,
  ): Promise<boolean> {
    const { env, path, folder, adoption } = this.lease;
    const { mode, member, stripes } = intent;
    const sync = intent.durability !== "process";
    const old = await env.disk.status(path);
    if (old && former?.creator && old.inode !== former.replaces) {
      record.creator = former.creator;
      record.creatorClient = former.creatorClient;
    }
    if (record.creator === member) return false;
    if (old && mode === "x") throw new H5CoordError("EXISTS", `${path} exists already`);
    const isBlank = !old || (old.kind === "file" && old.size === 0 && format.end !== undefined);
    if (mode === "r+" || (mode === "a" && !isBlank)) return false;
    record.creator = member;
    record.creatorClient = adoption.makingClient;
    record.replaces = old?.inode;
    if (old?.kind === "file") await this.assertReplaceable();
    const replaced = old?.kind === "file" ? await env.disk.open(path, "write") : undefined;
    try {
      if (replaced) await this.flock(replaced, "exclusive");
      // First, so that a successor knows whose open has been carried out.
      await folder.write(record, sync);
      const contents: FileFormat["initialBytes"] = (actual) => format.initialBytes(actual);
      const creator = intent.origin?.account;
      await createDataFile(env, path, { contents, stripes, temporary: folder.temporary, sync, creator });
    } finally {
      await replaced?.close();
    }
    return true;
  }

  private async measure(
    { storage, assertComplete }: DataFile,
    { end, writerMark }: FileFormat,
    marked: boolean,
  ): Promise<AddressSpace> {
    const { path } = this.lease;
    const size = await storage.size();
    if (!end) {
      await assertComplete?.();
      return { eoa: size, maxAddress: Number.MAX_SAFE_INTEGER, wasClosed: true };
    }
    const { address, maxAddress } = await end.read(storage, path);
    const unfinished = await isUnfinished(storage, address);
    if (unfinished && !this.intent?.force) throw needsRecovery(path);
    if (marked && !unfinished && (await writerMark?.needsRepair(storage, path))) throw leftUnclosed(path);
    await end.assertEditable(storage, path);
    if (!unfinished) await assertComplete?.(address);
    assertNotTruncated(path, size, address);
    return { eoa: size, maxAddress: maxAddress - 2 * STAMP_BYTES, wasClosed: !unfinished };
  }

  private isUnfinishedFile(): Promise<boolean> {
    return isUnfinishedFile(this.lease.env, this.lease.path, this.lease.format(undefined));
  }

  /** Whether a recovery that has no journal finds something to take out of the file. */
  private async hasLeftovers(): Promise<boolean> {
    const { env, path } = this.lease;
    if (!this.intent?.force) await this.assertFinished();
    else if (await this.isUnfinishedFile()) return true;
    return isGuardedFile(env, path, this.lease.format(undefined));
  }

  private async assertFinished(): Promise<undefined> {
    if (await this.isUnfinishedFile()) throw needsRecovery(this.lease.path);
    return undefined;
  }
}
