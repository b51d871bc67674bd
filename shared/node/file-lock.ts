// The two locks of an open file, as system calls.
import { createRequire } from "node:module";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { type LockOperation, PairedLock } from "../paired-lock.ts";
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
export function recordLock(fd: number, operation: LockOperation): boolean {
  request[0] = TYPES[operation];
  const errno = fcntl(fd, F_OFD_SETLK, "void *", request);
  if (errno === EAGAIN || errno === EACCES) return false;
  if ([0, EINVAL, ENOSYS, ENOTSUP].includes(errno)) return true;
  const code = getSystemErrorName(-errno);
  throw Object.assign(new Error(`${code}: the file system refuses the record locks of fcntl(2)`), { code });
}

export class FileLock {
  readonly #lock: PairedLock;
  readonly #writable: boolean;

  constructor(fd: number, writable: boolean) {
    this.#writable = writable;
    this.#lock = new PairedLock(
      {
        flock: (operation) => flock(fd, operation),
        recordLock: (operation) => recordLock(fd, operation),
        flockIsRecordLock: () => flockIsRecordLock(fd),
      },
      writable,
    );
  }

  take(mode: Mode): boolean {
    try {
      return this.#lock.take(mode);
    } catch (error) {
      // No h5coord can write a file there, so a reader has none to keep out.
      const onlyReads = !this.#writable && mode === "shared";
      if (onlyReads && NO_LOCKS.includes((error as NodeJS.ErrnoException).code ?? "")) return true;
      throw error;
    }
  }

  release(): void {
    this.#lock.release();
  }
}
