// The real disk. A trip through libuv's pool costs as much as copying some hundred KiB, so small calls are
// synchronous; large transfers and syncs go to the pool, where several run at once.
import fs from "node:fs";
import { constants } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { getSystemErrorMap, promisify } from "node:util";
import { CacheBypass } from "../cache-bypass.ts";
import { totalLength } from "../disk-io.ts";
import type { Disk, DiskFile, FileStat, FileSystemTraits, OpenFlag } from "../environment.ts";
import { type ErrorCode, H5CoordError, messageOf } from "../errors.ts";
import { StaleFile } from "../stale-file.ts";
import type { Permissions } from "../permissions.ts";
import { viewOf } from "./account.ts";
import { FileLock } from "./file-lock.ts";
import { fileSystemOf } from "./file-system.ts";
import { flockHolders } from "./flock.ts";
import { refreshAttributes, refreshName } from "./past-cache.ts";
import {
  createFile,
  createFolder,
  permissionsOf,
  permissionsOfInode,
  permissionsOfNew,
  setPermissions,
} from "./permissions.ts";
import { punchHole } from "./punch.ts";
import { isInSharedFolder, isStrangersFolder, withoutLinks } from "./shared-folder.ts";
import { writersOf } from "./writers.ts";

/** Writes get more: those to one file queue in the kernel anyway, so threads gain them nothing. */
const MAX_SYNCHRONOUS_BYTES = { read: 128 * 1024, write: 2 * 2 ** 20 };
/** Node reports a transfer's length in 31 bits. */
const MAX_TRANSFER_BYTES = 2 ** 30;

const { O_RDONLY, O_RDWR, O_CREAT, O_TRUNC, O_NONBLOCK, O_NOFOLLOW, O_DIRECT } = fs.constants;
const FLAGS: Record<OpenFlag, number> = {
  read: O_RDONLY,
  write: O_RDWR,
  create: O_RDWR | O_CREAT,
  replace: O_RDWR | O_CREAT | O_TRUNC,
};

const CODES: Partial<Record<string, ErrorCode>> = {
  ENOENT: "NOT_FOUND",
  ENOTDIR: "NOT_FOUND",
  EEXIST: "EXISTS",
  EACCES: "PERMISSION_DENIED",
  EPERM: "PERMISSION_DENIED",
  EROFS: "PERMISSION_DENIED",
  ENOSPC: "DISK_FULL",
  EDQUOT: "DISK_FULL",
  EFBIG: "DISK_FULL",
  EISDIR: "INVALID_ARGUMENT",
  ELOOP: "INVALID_ARGUMENT",
  ENAMETOOLONG: "INVALID_ARGUMENT",
  ERR_INVALID_ARG_TYPE: "INVALID_ARGUMENT",
  ERR_INVALID_ARG_VALUE: "INVALID_ARGUMENT",
  EMFILE: "LIMIT_EXCEEDED",
  ENFILE: "LIMIT_EXCEEDED",
};

const CAUSES: Partial<Record<string, string>> = {
  EISDIR: "it is a folder, not a file",
  ENOTDIR: "a part of the path is not a folder",
  EMFILE: "too many open files; raise the limit with ulimit -n",
  // libuv has no text for this one.
  EDQUOT: "the disk quota is used up",
};

const pooled = {
  readv: promisify(fs.readv),
  writev: promisify(fs.writev),
  ftruncate: promisify(fs.ftruncate),
  fdatasync: promisify(fs.fdatasync),
  fsync: promisify(fs.fsync),
};

function systemCode(error: unknown): string {
  const { code, errno } = error as NodeJS.ErrnoException;
  return errno === -constants.errno.EDQUOT ? "EDQUOT" : (code ?? "");
}

/** The typed error for a failed call of `node:fs`. */
export function diskError(error: unknown, action: string, path: string): H5CoordError {
  if (error instanceof H5CoordError) return error;
  if ((error as NodeJS.ErrnoException).errno === -constants.errno.ESTALE)
    return new StaleFile(action, path, error);
  const code = systemCode(error);
  const text = CAUSES[code] ?? getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1];
  const cause = text === undefined ? messageOf(error) : `${text} (${code})`;
  return new H5CoordError(CODES[code] ?? "IO_ERROR", `Cannot ${action} ${path}: ${cause}`, { cause: error });
}

async function attempt<T>(action: string, path: string, call: () => T | Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    throw diskError(error, action, path);
  }
}

/** Undefined when the call fails with one of the codes. */
async function unless<T>(codes: string[], call: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await call();
  } catch (error) {
    if (codes.includes(systemCode(error))) return undefined;
    throw error;
  }
}

function toStatus(stats: fs.BigIntStats): FileStat {
  return {
    kind: stats.isFile() ? "file" : stats.isDirectory() ? "folder" : "other",
    size: Number(stats.size),
    inode: String(BigInt.asUintN(64, stats.ino)),
    bornAt: Number(stats.birthtimeNs / 1000n) / 1000,
    changedAt: Number(stats.ctimeNs / 1000n) / 1000,
    modifiedAt: Number(stats.mtimeMs),
  };
}

function isSmall(buffers: readonly Uint8Array[], call: "read" | "write"): boolean {
  return totalLength(buffers) <= MAX_SYNCHRONOUS_BYTES[call];
}

function clipped(buffers: readonly Uint8Array[]): Uint8Array[] {
  let room = MAX_TRANSFER_BYTES;
  return buffers.map((buffer) => {
    const part = buffer.length <= room ? buffer : buffer.subarray(0, room);
    room -= part.length;
    return part;
  });
}

function traitsAt(folder: string): FileSystemTraits | undefined {
  try {
    return fileSystemOf(folder);
  } catch {
    // The call on the path itself says what is wrong with its folder.
    return undefined;
  }
}

const cacheBypass = new CacheBypass({
  bypassesCache: (folder) => traitsAt(folder)?.bypassesCache === true,
  refreshName,
});
/** For single names, where the cache is neither coherent nor always bypassed. */
const staleNames = new CacheBypass({
  bypassesCache(folder) {
    const traits = traitsAt(folder);
    return traits !== undefined && !(traits.bypassesCache || traits.coherent || traits.local);
  },
  refreshName,
});

function pastCache<T>(action: string, path: string, call: () => T | Promise<T>): Promise<T> {
  cacheBypass.prepare(path);
  return attempt(action, path, call);
}

function openFile(path: string, flag: OpenFlag, permissions?: Permissions): Promise<DiskFile> {
  const bypassesCache = cacheBypass.prepare(path);
  // Without O_NONBLOCK, opening a named pipe would stop the thread.
  const flags =
    FLAGS[flag] | O_NONBLOCK | (bypassesCache ? O_DIRECT : 0) | (isInSharedFolder(path) ? O_NOFOLLOW : 0);
  return withoutLinks(path, (safe) => {
    const fd =
      permissions && flags & O_CREAT ? createFile(safe, flags, permissions) : fs.openSync(safe, flags);
    return new NodeFile(fd, path, flag !== "read", bypassesCache);
  });
}

class NodeFile implements DiskFile {
  readonly #fd: number;
  readonly #path: string;
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #lock: FileLock;
  readonly #bypassesCache: boolean;
  #closing: Promise<void> | undefined;

  constructor(fd: number, path: string, writable: boolean, bypassesCache: boolean) {
    this.#bypassesCache = bypassesCache;
    this.#lock = new FileLock(fd, writable);
    this.#fd = fd;
    this.#path = path;
  }

  async read(buffers: readonly Uint8Array[], position: number, background = false): Promise<number> {
    if (buffers.length === 0) return 0;
    const count = await this.#read(buffers, position, background);
    if (count > 0 || !this.#bypassesCache) return count;
    // Even O_DIRECT may stop at the size that this host remembers.
    this.#now("read", refreshAttributes);
    return this.#read(buffers, position, background);
  }

  async #read(buffers: readonly Uint8Array[], position: number, background: boolean): Promise<number> {
    if (!background && isSmall(buffers, "read"))
      return this.#now("read", (fd) => fs.readvSync(fd, buffers, position));
    return (await this.#inPool("read", (fd) => pooled.readv(fd, clipped(buffers), position))).bytesRead;
  }

  async write(buffers: readonly Uint8Array[], position: number, background = false): Promise<number> {
    if (!background && isSmall(buffers, "write"))
      return this.#now("write", (fd) => fs.writevSync(fd, buffers, position));
    return (await this.#inPool("write", (fd) => pooled.writev(fd, clipped(buffers), position))).bytesWritten;
  }

  async status(): Promise<FileStat> {
    return toStatus(this.#stats());
  }

  async describe(): Promise<{ realPath: string; permissions: Permissions } | undefined> {
    return this.#now("examine", (fd) => {
      const permissions = permissionsOf(`/proc/self/fd/${fd}`);
      return permissions && { realPath: fs.readlinkSync(`/proc/self/fd/${fd}`), permissions };
    });
  }

  truncate(size: number): Promise<void> {
    return this.#inPool("resize", (fd) => pooled.ftruncate(fd, size));
  }

  punch(position: number, length: number): Promise<boolean> {
    return this.#inPool("punch a hole in", (fd) => punchHole(fd, position, length));
  }

  sync(): Promise<void> {
    return this.#inPool("sync", pooled.fdatasync);
  }

  tryLock(mode: "shared" | "exclusive"): boolean {
    return this.#now("lock", () => this.#lock.take(mode));
  }

  unlock(): void {
    this.#lock.release();
  }

  async lockHolders(): Promise<string[]> {
    const { dev, ino } = this.#stats();
    return flockHolders(dev, BigInt.asUintN(64, ino));
  }

  close(): Promise<void> {
    this.#closing ??= attempt("close", this.#path, async () => {
      // The number may be given to another file at once, and a queued call would then reach that one.
      if (this.#inFlight.size > 0) await Promise.allSettled(this.#inFlight);
      // A child between fork and exec shares the descriptor, and would keep the lock.
      this.unlock();
      fs.closeSync(this.#fd);
    });
    return this.#closing;
  }

  #stats(): fs.BigIntStats {
    if (this.#bypassesCache) this.#now("examine", refreshAttributes);
    return this.#now("examine", (fd) => fs.fstatSync(fd, { bigint: true }));
  }

  #now<T>(action: string, call: (fd: number) => T): T {
    if (this.#closing) throw new H5CoordError("CLOSED", `Cannot ${action} ${this.#path}: it has been closed`);
    try {
      return call(this.#fd);
    } catch (error) {
      throw diskError(error, action, this.#path);
    }
  }

  async #inPool<T>(action: string, call: (fd: number) => Promise<T>): Promise<T> {
    const work = this.#now(action, call);
    this.#inFlight.add(work);
    try {
      return await attempt(action, this.#path, () => work);
    } finally {
      this.#inFlight.delete(work);
    }
  }
}

async function realPath(path: string): Promise<string> {
  const whole = await unless(["ENOENT"], () => fs.realpathSync.native(path));
  if (whole !== undefined) return whole;
  if (path === "" || path.endsWith("/")) {
    throw new H5CoordError("INVALID_ARGUMENT", `"${path}" is not the name of a file`);
  }
  const folder = await unless(["ENOENT"], () => fs.realpathSync.native(dirname(path)));
  if (folder === undefined) {
    throw new H5CoordError("NOT_FOUND", `Cannot open ${path}: the folder ${dirname(path)} does not exist`);
  }
  const named = join(folder, basename(path));
  const target = await unless(["ENOENT", "EINVAL"], () => fs.readlinkSync(named));
  // Not `resolve`, which would take ".." back over a link. A loop of links has failed above, with ELOOP.
  return target === undefined ? named : realPath(isAbsolute(target) ? target : `${folder}/${target}`);
}

/** The machine's own file systems. It works in worker threads too. */
export const nodeDisk: Disk = {
  open: (path, flag, permissions) => attempt("open", path, () => openFile(path, flag, permissions)),
  refresh: (path) => void staleNames.prepare(path),
  status: (path) =>
    pastCache("examine", path, async () => {
      const stats = await unless(["ENOTDIR"], () =>
        fs.statSync(path, { bigint: true, throwIfNoEntry: false }),
      );
      return stats && toStatus(stats);
    }),
  realPath: (path) => attempt("open", path, () => realPath(path)),
  view: (path) => pastCache("examine", path, () => unless(["ENOTDIR"], () => viewOf(path))),
  list: (folder) =>
    pastCache("list", folder, () => withoutLinks(folder, (safe) => fs.readdirSync(safe), { isFolder: true })),
  fileSystem: (folder) => attempt("examine", folder, () => fileSystemOf(folder)),
  writers: (path) => attempt("examine", path, () => writersOf(path)),
  makeFolder: (path, permissions) =>
    pastCache("make the folder", path, () =>
      unless(["EEXIST"], () =>
        withoutLinks(path, (safe) => (permissions ? createFolder(safe, permissions) : fs.mkdirSync(safe))),
      ),
    ),
  rename(from, to) {
    cacheBypass.prepare(from);
    return pastCache(`rename ${from} to`, to, () =>
      withoutLinks(from, (source) => withoutLinks(to, (target) => fs.promises.rename(source, target))),
    );
  },
  remove: (path) =>
    pastCache("remove", path, () => unless(["ENOENT"], () => withoutLinks(path, fs.promises.unlink))),
  removeFolder: (path) =>
    pastCache("remove the folder", path, () =>
      unless(["ENOENT", "ENOTEMPTY", "EEXIST", "EACCES", "EPERM"], () =>
        withoutLinks(path, (safe) => fs.rmdirSync(safe)),
      ),
    ),
  syncFolder: (path) =>
    attempt("sync the folder", path, async () => {
      const fd = fs.openSync(path, O_RDONLY | O_NONBLOCK);
      // Some network file systems have nothing to sync, and say EINVAL.
      await unless(["EINVAL"], () => pooled.fsync(fd)).finally(() => fs.closeSync(fd));
    }),
  permissions: {
    of: (path, inode) =>
      attempt("examine", path, () => (inode ? permissionsOfInode(path, inode) : permissionsOf(path))),
    ofNew: (path, creator) => attempt("examine the folder of", path, () => permissionsOfNew(path, creator)),
    set: (path, wanted, readers) =>
      attempt("set the permissions of", path, () =>
        unless(["ENOENT"], () => withoutLinks(path, (safe) => setPermissions(safe, wanted, readers))),
      ),
    isStrangers: (folder, file) => attempt("examine", folder, () => isStrangersFolder(folder, file)),
  },
};
