// How a handle in mode "r" gets at its file: through the owner while there is one, else directly.
import { isThereNow } from "../disk-io.ts";
import type { FileFormat } from "../dumper/file-format.ts";
import { hasDumper } from "../dumper/liveness.ts";
import { assertNotTruncated, isUnfinished, needsRecovery } from "../dumper/stamp.ts";
import type { Environment } from "../environment.ts";
import { H5CoordError, hasCode, isInterruption, messageOf } from "../errors.ts";
import { Overlay } from "../overlay.ts";
import { ownerFolder, ownerRecordPath } from "../protocol/owner.ts";
import type { DataFile } from "../storage/data-file.ts";
import type { Storage } from "../storage/storage.ts";
import { waitFor, type WaitOptions } from "../wait.ts";
import { readOnlyTransaction, SharedLock } from "./direct-reads.ts";
import { closingWrites, RestingSnapshot, type Snapshot } from "./snapshot.ts";
import type { Operation } from "./transaction.ts";

/** How long an owner that cannot be joined is left alone. */
const SHUT_OUT_MS = 5000;

export interface ReadFile {
  readonly env: Environment;
  readonly path: string;
  readonly data: DataFile;
  /** That of `data`, or a layer over it. */
  readonly storage: Storage;
  readonly inode: string;
  readonly format: FileFormat;
}

/** The way to the file's writers, while it has any. */
export interface Writers {
  isJoined(): boolean;
  mayLoadJournal(): boolean;
  /** Whether a call fails with `OWNED_ELSEWHERE`, where it would otherwise read the last dump. */
  readonly redirects?: boolean;
  /** Gives the inode of their file, or undefined if there are none. */
  join(): Promise<string | undefined>;
  leave(): Promise<unknown>;
  view<T>(operation: Operation<T>, options: WaitOptions): Promise<T>;
  snapshot(): Promise<Snapshot>;
}

/** For one who holds the file's shared flock. `keep` keeps that for longer, and gives the way to let go. */
export async function snapshotAtRest(
  storage: Storage,
  path: string,
  format: FileFormat,
  keep: () => () => void,
  hasFolder: () => Promise<boolean>,
): Promise<Snapshot> {
  const stored = (await format.end?.read(storage, path))?.address;
  const isOpen =
    stored !== undefined && ((await format.guard?.isIn(storage)) || (await isUnfinished(storage, stored)));
  // A file that libhdf5 has not closed goes on past its stored end. What our own writers put there is no part of it.
  // They may come at any time, and make their folder first.
  const size = await storage.size();
  const hasWriters = stored !== undefined && (await hasFolder());
  const { writes, end } = isOpen
    ? await closingWrites(format, storage, stored)
    : { writes: new Overlay(), end: hasWriters ? stored : size };
  return new RestingSnapshot(storage, end, writes, keep());
}

export class DataReader {
  private readonly env: Environment;
  private readonly path: string;
  private readonly storage: Storage;
  private readonly writers: Writers;
  private readonly data: DataFile;
  private readonly inode: string;
  private readonly format: FileFormat;
  private readonly lock: SharedLock;
  private shutOutUntil = -Infinity;
  /** Why the owner could last not be joined. */
  private refusal: unknown;
  private warned = false;
  private checked = false;

  constructor({ env, path, data, storage, inode, format }: ReadFile, writers: Writers) {
    this.env = env;
    this.path = path;
    this.storage = storage;
    this.writers = writers;
    this.data = data;
    this.inode = inode;
    this.format = format;
    this.lock = new SharedLock(env, path, data.anchor);
  }

  get holdsLock(): boolean {
    return this.lock.isHeld;
  }

  view<T>(operation: Operation<T>, options: WaitOptions = {}): Promise<T> {
    const { clock } = this.env;
    return waitFor(clock, options, "The call", () =>
      this.keepTrying(
        () => this.writers.view(operation, options),
        () => operation(readOnlyTransaction(this.storage, this.path)),
      ),
    );
  }

  /** At rest it holds the shared flock, so that writers who come later take it for a stock reader. */
  snapshot(): Promise<Snapshot> {
    const { env, storage, path, format } = this;
    const hasFolder = (): Promise<boolean> => isThereNow(env.disk, ownerFolder(path));
    return this.keepTrying(
      () => this.writers.snapshot(),
      () => snapshotAtRest(storage, path, format, () => this.lock.keep(), hasFolder),
    );
  }

  private async keepTrying<T>(joined: () => Promise<T>, atRest: () => Promise<T>): Promise<T> {
    const { writers, refusal } = this;
    for (;;) {
      try {
        if (writers.isJoined()) return await joined();
      } catch (error) {
        if (writers.isJoined() || !(isInterruption(error) || isShutOut(error))) throw error;
      }
      if (await this.lock.take(() => this.isOwned())) {
        try {
          const isCurrent = !this.isShutOut || (await this.isLastDumpCurrent(this.refusal !== refusal));
          if (isCurrent && (await this.check())) return await atRest();
        } finally {
          this.lock.release();
        }
      }
      await this.join();
    }
  }

  private get isShutOut(): boolean {
    return this.env.clock.now() < this.shutOutUntil;
  }

  /** Fails if another file has taken our file's name. One that was only removed stays readable. */
  private async isOwned(): Promise<boolean> {
    const { env, path } = this;
    const found = await env.disk.status(path);
    if (!found) return false;
    if (found.inode !== this.inode) throw replaced(path);
    // Or a host that remembers the record's absence would read past the commits of an owner that has come since.
    env.disk.refresh?.(ownerRecordPath(path));
    try {
      if (this.isShutOut || !(await env.disk.status(ownerRecordPath(path)))) return false;
    } catch (error) {
      // The latter is a name too long to have a folder.
      if (!hasCode(error, "PERMISSION_DENIED", "INVALID_ARGUMENT")) throw error;
      if (isShutOut(error)) this.shutOut(error);
      return false;
    }
    return true;
  }

  /**
   * For a reader that is shut out: the last dump will do while more follow, but not after a crash.
   * Gives false where joining is worth another try, since that was last refused before this call.
   */
  private async isLastDumpCurrent(isJustRefused: boolean): Promise<boolean> {
    const { env, path } = this;
    const why = messageOf(this.refusal);
    if (await hasDumper(env, path, this.data.anchor, this.refusal)) {
      if (!this.warned) env.warn(`${path} is read as of its last dump, without later commits. ${why}`);
      return (this.warned = true);
    }
    if (!(await this.mayLackCommits())) return true;
    if (!isJustRefused) {
      this.shutOutUntil = -Infinity;
      return false;
    }
    throw new H5CoordError(
      "NEEDS_RECOVERY",
      `${path} was left open, and may lack commits that are only in its journal. Run "h5coord recover" on it as a ` +
        `user who may write it. A copy of the file alone reads as of its last dump. ${why}`,
    );
  }

  private async mayLackCommits(): Promise<boolean> {
    const { env, path } = this;
    const { storage } = this.data;
    if (this.format.end) return isUnfinished(storage, (await this.format.end.read(storage, path)).address);
    return !hasCode(this.refusal, "FILE_CHANGED") && (await env.disk.status(ownerFolder(path))) !== undefined;
  }

  /** Gives false where the file looks damaged because writers have come meanwhile. */
  private async check(): Promise<boolean> {
    if (this.checked && !this.isShutOut) return true;
    try {
      await this.assertWhole();
      return (this.checked = true);
    } catch (error) {
      if (hasCode(error, "CORRUPT") && (await this.isOwned())) return false;
      throw error;
    }
  }

  private async assertWhole(): Promise<void> {
    const { path } = this;
    const { storage, assertComplete } = this.data;
    const stored = await this.format.end?.read(storage, path);
    if (stored && stored.address === undefined)
      throw this.isShutOut ? halfWritten(path, this.refusal) : needsRecovery(path);
    if (!this.isShutOut) await assertComplete?.(stored?.address);
    assertNotTruncated(path, await storage.size(), stored?.address);
  }

  private async join(): Promise<void> {
    const { writers } = this;
    try {
      const inode = await writers.join();
      if (inode !== undefined && inode !== this.inode) {
        await writers.leave();
        throw replaced(this.path);
      }
      if (inode !== undefined || writers.mayLoadJournal() || !(await this.isOwned())) return;
      throw new H5CoordError("READ_ONLY", "The token does not allow loading its journal");
    } catch (error) {
      if (!isShutOut(error) || (writers.redirects && hasCode(error, "OWNED_ELSEWHERE"))) throw error;
      this.shutOut(error);
    }
  }

  private shutOut(cause: unknown): void {
    this.shutOutUntil = this.env.clock.now() + SHUT_OUT_MS;
    this.refusal = cause;
  }
}

export function replaced(path: string): H5CoordError {
  return new H5CoordError("FILE_CHANGED", `${path} was replaced while it was open. Open it again.`);
}

function halfWritten(path: string, refusal: unknown): H5CoordError {
  return new H5CoordError(
    "NEEDS_RECOVERY",
    `A coordinator was stopped while it wrote ${path}, which cannot be read until its owner has written it again. ${messageOf(refusal)}`,
  );
}

function isShutOut(error: unknown): boolean {
  return hasCode(
    error,
    "PERMISSION_DENIED",
    "READ_ONLY",
    "OWNED_ELSEWHERE",
    "PATH_MISMATCH",
    "UNSUPPORTED",
    "FILE_CHANGED",
    "NEEDS_RECOVERY",
  );
}
