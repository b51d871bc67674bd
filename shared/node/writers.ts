// Whether anybody has a file open for writing, with or without a lock.
import fs from "node:fs";
import { constants } from "node:os";
import { fcntl } from "./file-lock.ts";
import { isLocal } from "./file-system-kinds.ts";
import { describeProcess, readProc } from "./flock.ts";
import { magicOf } from "./mounts.ts";

const F_SETSIG = 10;
const F_SETLEASE = 1024;
const F_RDLCK = 0;
const F_UNLCK = 2;
const O_ACCMODE = 3;

/**
 * The kernel grants a read lease only on a file that nobody has open for writing, in whichever container. Undefined
 * for another user's file, and where other hosts may have it open.
 */
function leaseShowsWriter(path: string): boolean | undefined {
  if (!isLocal(magicOf(path))) return undefined;
  const fd = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    // A writer that comes meanwhile is announced by a signal. The usual one, SIGIO, would end the process.
    if (fcntl(fd, F_SETSIG, "int", constants.signals.SIGURG) !== 0) return undefined;
    const errno = fcntl(fd, F_SETLEASE, "int", F_RDLCK);
    if (errno !== 0) return errno === constants.errno.EAGAIN ? true : undefined;
    fcntl(fd, F_SETLEASE, "int", F_UNLCK);
    return false;
  } finally {
    fs.closeSync(fd);
  }
}

/** Processes end, descriptors close, and those of other users are hidden. */
function unlessHidden<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

function writes(pid: string, fd: string, path: string, file: fs.BigIntStats): boolean {
  const link = `/proc/${pid}/fd/${fd}`;
  // The name comes first, since a stat of any other file may hang on a server that is down.
  if (fs.readlinkSync(link) !== path) return false;
  const { dev, ino } = fs.statSync(link, { bigint: true });
  const flags = /^flags:\s*(\d+)/m.exec(readProc(`${pid}/fdinfo/${fd}`))?.[1] ?? "0";
  return dev === file.dev && ino === file.ino && (parseInt(flags, 8) & O_ACCMODE) !== fs.constants.O_RDONLY;
}

function visibleWriters(path: string): string[] {
  const file = fs.statSync(path, { bigint: true });
  const list = (folder: string): string[] => unlessHidden(() => fs.readdirSync(folder)) ?? [];
  return list("/proc")
    .filter((name) => /^\d+$/.test(name))
    .filter((pid) => list(`/proc/${pid}/fd`).some((fd) => unlessHidden(() => writes(pid, fd, path, file))))
    .map((pid) => describeProcess(Number(pid)));
}

/** /proc can show a writer, but only a lease can show that there is none. */
export function writersOf(realPath: string): string[] | undefined {
  const hasWriter = leaseShowsWriter(realPath);
  if (hasWriter === false) return [];
  const names = visibleWriters(realPath);
  if (names.length > 0) return names;
  return hasWriter && ["another program"];
}
