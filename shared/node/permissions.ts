// Reads permissions, and gives them to other files as far as the system allows. Failures are those of `node:fs`.
import fs from "node:fs";
import { dirname } from "node:path";
import type { Account } from "../environment.ts";
import { isNoWider, mapRights, modeOf, type Permissions, READ, underOwner, WRITE } from "../permissions.ts";
import { ownAccount } from "./account.ts";
import { type Acl, isSameAcl, readAcl, writeAcl } from "./acl.ts";

const { O_RDONLY, O_CREAT, O_EXCL, O_TRUNC, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
/** Linux's flag for a descriptor that only stands for a place, and needs no right to read. */
export const O_PATH = 0o10000000;
export const SETGID = 0o2000;
/** We are not the owner, or an id has no number here, or the file system has no owners or modes. */
const REFUSALS = ["EPERM", "EACCES", "EINVAL", "ENOTSUP", "ENOSYS"];

function succeeds(call: () => unknown, failures: string[]): boolean {
  try {
    call();
    return true;
  } catch (error) {
    if (failures.includes((error as NodeJS.ErrnoException).code ?? "")) return false;
    throw error;
  }
}

function aclOfMode(mode: number): Acl {
  return { owner: (mode >> 6) & 7, group: (mode >> 3) & 7, others: mode & 7, users: [], groups: [] };
}

/** The group that new files at the path take from their folder, if they do. */
function inheritedGroup(path: string): number | undefined {
  const { mode, gid } = fs.statSync(dirname(path));
  return mode & SETGID || process.platform !== "linux" ? gid : undefined;
}

/** Undefined where nothing is there. */
export function permissionsOf(path: string): Permissions | undefined {
  let found: Permissions | undefined;
  succeeds(() => {
    const { uid, gid, mode } = fs.statSync(path);
    found = { uid, gid, ...(readAcl(path, "access") ?? aclOfMode(mode)) };
  }, ["ENOENT", "ENOTDIR"]);
  return found;
}

let descriptorPaths: boolean | undefined;

export function hasDescriptorPaths(): boolean {
  return (descriptorPaths ??= process.platform === "linux" && fs.existsSync("/proc/self/fd"));
}

function permissionsOfOpen(fd: number, path: string): Permissions {
  const { uid, gid, mode } = fs.fstatSync(fd);
  const acl = readAcl(hasDescriptorPaths() ? `/proc/self/fd/${fd}` : path, "access");
  return { uid, gid, ...(acl ?? aclOfMode(mode)) };
}

/** The file is held meanwhile, since whoever may write its folder could put another in its place for an instant. */
export function permissionsOfInode(path: string, inode: string): Permissions | undefined {
  let found: Permissions | undefined;
  succeeds(() => {
    const fd = fs.openSync(path, hasDescriptorPaths() ? O_PATH : O_RDONLY | O_NONBLOCK);
    try {
      const { ino } = fs.fstatSync(fd, { bigint: true });
      if (String(BigInt.asUintN(64, ino)) === inode) found = permissionsOfOpen(fd, path);
    } finally {
      fs.closeSync(fd);
    }
  }, ["ENOENT", "ENOTDIR"]);
  return found;
}

/** What a file would get that `client`, by default this process, made at the path. */
export function permissionsOfNew(path: string, client?: Account): Permissions {
  const own = ownAccount();
  // The root of a rootless container is somebody else here, who gets in through our group if at all.
  const isOursAnyway = !client || (client.uid === 0 && own.uid !== 0);
  const creator = isOursAnyway ? { ...own, umask: (client ?? own).umask } : client;
  const canGive = own.uid === 0 || [own.gid, ...own.groups].includes(creator.gid);
  // A coordinator under an account of its own shares files with its clients through its group.
  const gid = inheritedGroup(path) ?? (canGive || !creator.groups.includes(own.gid) ? creator.gid : own.gid);
  const acl = readAcl(dirname(path), "default") ?? aclOfMode(~creator.umask);
  return mapRights({ uid: creator.uid, gid, ...acl }, (rights) => rights & (READ | WRITE));
}

/** It changes only what differs, since `chmod` can drop a list of another kind, or a folder's set-group-id bit. */
function grant(fd: number, path: string, wanted: Permissions): void {
  const before = fs.fstatSync(fd);
  if (before.gid !== wanted.gid) succeeds(() => fs.fchownSync(fd, -1, wanted.gid), REFUSALS);
  if (before.uid !== wanted.uid) succeeds(() => fs.fchownSync(fd, wanted.uid, -1), REFUSALS);
  const { uid, gid, mode } = fs.fstatSync(fd);
  const possible = underOwner(wanted, uid, gid);
  if (isSameAcl(possible, readAcl(path, "access") ?? aclOfMode(mode)) || writeAcl(fd, possible)) return;
  if ((mode & 0o777) !== modeOf(possible))
    succeeds(() => fs.fchmodSync(fd, (mode & SETGID) | modeOf(possible)), REFUSALS);
}

/** Follows no link, since others may be able to put one there. Does nothing to what is gone or not ours to change. */
export function setPermissions(path: string, wanted: Permissions, readers?: Permissions): void {
  succeeds(() => {
    const fd = fs.openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    try {
      const stats = fs.fstatSync(fd);
      if (!stats.isDirectory() && stats.nlink !== 1) return;
      const present = readers && permissionsOfOpen(fd, path);
      if (!present || isNoWider(readers, present) || isNoWider(wanted, present)) grant(fd, path, wanted);
    } finally {
      fs.closeSync(fd);
    }
  }, ["ENOENT", "ELOOP", "EACCES"]);
}

/** The mode to make something with, so that it is no more open than wanted while it has our group. */
function firstMode(path: string, wanted: Permissions): number {
  return modeOf(underOwner(wanted, wanted.uid, inheritedGroup(path) ?? process.getegid?.() ?? wanted.gid));
}

/** As `openSync` with `O_CREAT`. Only a file that this call has made gets the permissions. */
export function createFile(path: string, flags: number, wanted: Permissions): number {
  // One that is there may be another user's, or be open in a process that must not read what is to come.
  if (flags & O_TRUNC) succeeds(() => fs.unlinkSync(path), ["ENOENT"]);
  let fd = -1;
  if (!succeeds(() => (fd = fs.openSync(path, flags | O_EXCL, firstMode(path, wanted))), ["EEXIST"]))
    return fs.openSync(path, (flags & ~O_CREAT) | O_NOFOLLOW);
  try {
    // It may have been removed since, as a lock file is by its holder.
    succeeds(() => grant(fd, path, wanted), ["ENOENT"]);
    return fd;
  } catch (error) {
    fs.closeSync(fd);
    throw error;
  }
}

/** As `mkdirSync`. */
export function createFolder(path: string, wanted: Permissions): void {
  // Until it has its owner, that user must be able to see that it is empty.
  fs.mkdirSync(path, firstMode(path, wanted) | (wanted.uid === process.geteuid?.() ? 0 : 0o111));
  setPermissions(path, wanted);
}
