// Asking a file system's server for a name or a size, where this host's cache may have an old one.
// The call that follows reports any failure, so these ignore theirs.
import { linkSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";

const AT_FDCWD = -100;
const AT_EMPTY_PATH = 0x1000;
const AT_STATX_FORCE_SYNC = 0x2000;
const STATX_BASIC_STATS = 0x7ff;

type Statx = (fd: number, path: string, flags: number, mask: number, into: Uint8Array) => number;

let statx: Statx | undefined;
const unread = new Uint8Array(256);

function bind(): Statx {
  const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
  return koffi.load(null).func("int statx(int fd, const char *path, int flags, int mask, void *into)");
}

/** Of an open file, or of what is at a path. */
export function refreshAttributes(file: number | string): void {
  const [fd, path, flags] = typeof file === "number" ? [file, "", AT_EMPTY_PATH] : [AT_FDCWD, file, 0];
  (statx ??= bind())(fd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, unread);
}

/** Afterwards the path leads to what the server has there, or to nothing. */
export function refreshName(path: string): void {
  const folder = dirname(path);
  // NFS forgets the names in a folder when it sees that the folder has changed.
  refreshAttributes(folder);
  try {
    // FUSE looks a name up anew when it is about to be made. No folder can be linked, so nothing is.
    linkSync(folder, path);
  } catch {
    refreshAttributes(path);
  }
}
