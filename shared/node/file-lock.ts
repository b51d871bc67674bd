// The lock on an open file is two locks: the flock, which libhdf5 respects, and an fcntl(2) record lock, which
// reaches other hosts on file systems such as GPFS, where the flock does not. Both belong to the open file.
import { createRequire } from "node:module";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { flockIsRecordLock } from "./file-system.ts";
import { flock } from "./flock.ts";

type Mode = "shared" | "exclusive";

const { EACCES, EAGAIN, EINVAL, ENOSYS, ENOTSUP } = constants.errno;
const F_OFD_SETLK = 37;
const TYPES = { shared: 0, exclusive: 1, unlock: 2 };
/** How file systems say that they have no locks. libuv has no name for the first, nor for the kernel's ENOTSUPP. */
const NO_LOCKS = [constants.errno.ENOLCK, 524, ENOSYS, ENOTSUP].map((errno) => getSystemErrorName(-errno));

type Fcntl = (fd: number, command: number, type: "int" | "void *", argument: number | Int16Array) => number;

let systemCall: Fcntl | undefined;
/** A `struct flock` that starts with its type and is otherwise zero covers the whole file, on every processor. */
const request = new Int16Array(16);

function bind(): Fcntl {
  const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
  const call = koffi.load(null).func("int fcntl(int fd, int command, ...)");
  return (...args) => (call(...args) === 0 ? 0 : koffi.errno());
}

/** Gives 0, or the errno. */
export const fcntl: Fcntl = (...args) => (systemCall ??= bind())(...args);

/** Never waits: false when another holder is in the way. Where there are no such locks, nobody is. */
export function recordLock(fd: number, operation: keyof typeof TYPES): boolean {
  request[0] = TYPES[operation];
  const errno = fcntl(fd, F_OFD_SETLK, "void *", request);
  if (errno === EAGAIN || errno === EACCES) return false;
  if ([0, EINVAL, ENOSYS, ENOTSUP].includes(errno)) return true;
  const code = getSystemErrorName(-errno);
  throw Object.assign(new Error(`${code}: the file system refuses the record locks of fcntl(2)`), { code });
}

export class FileLock {
  readonly #fd: number;
  readonly #writable: boolean;
  #needsRecordLock: boolean | undefined;
  #hasFlock = false;
  #hasRecordLock = false;

  constructor(fd: number, writable: boolean) {
    this.#fd = fd;
    this.#writable = writable;
  }

  take(mode: Mode): boolean {
    try {
      if (this.#takeBoth(mode)) return true;
    } catch (error) {
      // No h5coord can write a file there, so a reader has none to keep out.
      const onlyReads = !this.#writable && mode === "shared";
      if (onlyReads && NO_LOCKS.includes((error as NodeJS.ErrnoException).code ?? "")) return true;
      this.release();
      throw error;
    }
    this.release();
    return false;
  }

  release(): void {
    const [hadFlock, hadRecordLock] = [this.#hasFlock, this.#hasRecordLock];
    this.#hasFlock = this.#hasRecordLock = false;
    if (hadRecordLock) recordLock(this.#fd, "unlock");
    if (hadFlock) flock(this.#fd, "unlock");
  }

  #takeBoth(mode: Mode): boolean {
    this.#hasFlock = flock(this.#fd, mode);
    if (!this.#hasFlock) return false;
    if (!(this.#needsRecordLock ??= !flockIsRecordLock(this.#fd))) return true;
    // Only a file that is open for writing can have an exclusive record lock.
    return recordLock(this.#fd, this.#writable ? mode : "shared") && (this.#hasRecordLock = true);
  }
}
