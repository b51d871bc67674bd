// What the calls on paths and those on open files have in common.
import type { FileStat } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { Folder, type FolderEntry } from "./file-system.ts";

/** A `quiet` call never suffers an I/O error, and a `slow` one never returns within the turn. */
export type CallKind = "quiet" | "plain" | "slow";

export function ioError(action: string, path: string): H5CoordError {
  return new H5CoordError("IO_ERROR", `Cannot ${action} ${path}: i/o error (EIO)`);
}

export function statusOf(entry: FolderEntry): FileStat {
  const inode = String(entry.number);
  if (entry instanceof Folder)
    return { kind: "folder", size: 4096, inode, bornAt: 0, changedAt: 0, modifiedAt: 0 };
  return {
    kind: "file",
    size: entry.size,
    inode,
    bornAt: 0,
    changedAt: entry.changedAt,
    modifiedAt: entry.changedAt,
  };
}
