// Linux's access control lists, which it keeps in extended attributes. Node has no calls for those.
import { createRequire } from "node:module";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import type { Permissions } from "../permissions.ts";

export type Acl = Omit<Permissions, "uid" | "gid">;

const VERSION = 2;
const HEADER_BYTES = 4;
/** An entry is a tag and rights of 16 bits each, and an id of 32. */
const ENTRY_BYTES = 8;
const TAGS = { owner: 1, users: 2, group: 4, groups: 8, mask: 16, others: 32 };
/** Linux's limit on a value, and on the list of names. */
const MAX_XATTR_BYTES = 65_536;
const NO_ID = 0xffff_ffff;
const { ENODATA, ENOTSUP, ENOSYS, ERANGE } = constants.errno;

/** Each gives its result, or the negated errno. */
interface XattrCalls {
  list(path: string, names: Buffer, size: number): number;
  get(path: string, name: string, value: Buffer | null, size: number): number;
  set(fd: number, name: string, value: Buffer, size: number, flags: number): number;
  /** It follows no link. */
  setAt(path: string, name: string, value: Buffer, size: number, flags: number): number;
}

let calls: XattrCalls | undefined;

function bind(): XattrCalls {
  if (process.platform !== "linux")
    return { list: () => -ENOTSUP, get: () => -ENOTSUP, set: () => -ENOTSUP, setAt: () => -ENOTSUP };
  const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
  const bound = (declaration: string): ((...args: unknown[]) => number) => {
    const call = koffi.load(null).func(declaration);
    return (...args) => {
      const result = Number(call(...args));
      return result < 0 ? -koffi.errno() : result;
    };
  };
  return {
    list: bound("long listxattr(const char *path, void *names, size_t size)"),
    get: bound("long getxattr(const char *path, const char *name, void *value, size_t size)"),
    set: bound("int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)"),
    setAt: bound(
      "int lsetxattr(const char *path, const char *name, const void *value, size_t size, int flags)",
    ),
  };
}

export function xattrCalls(): XattrCalls {
  return (calls ??= bind());
}

function decode(bytes: Buffer): Acl {
  const entries = Array.from({ length: (bytes.length - HEADER_BYTES) / ENTRY_BYTES }, (_, index) => {
    const at = HEADER_BYTES + index * ENTRY_BYTES;
    return {
      tag: bytes.readUInt16LE(at),
      rights: bytes.readUInt16LE(at + 2),
      id: bytes.readUInt32LE(at + 4),
    };
  });
  const one = (wanted: number): number => entries.find(({ tag }) => tag === wanted)?.rights ?? 7;
  const mask = one(TAGS.mask);
  // An id that has no number in our user namespace could not be stored again.
  const named = (wanted: number): Acl["users"] =>
    entries
      .filter(({ tag, id }) => tag === wanted && id !== NO_ID)
      .map(({ id, rights }) => [id, rights & mask]);
  const classes = { owner: one(TAGS.owner), group: one(TAGS.group) & mask, others: one(TAGS.others) };
  return { ...classes, users: named(TAGS.users), groups: named(TAGS.groups) };
}

function encode({ owner, users, group, groups, others }: Acl): Buffer {
  const named = (tag: number, list: Acl["users"]): number[][] =>
    list.toSorted(([a], [b]) => a - b).map(([id, rights]) => [tag, rights, id]);
  const mask = [...users, ...groups].reduce((all, [, rights]) => all | rights, group);
  const entries = [
    [TAGS.owner, owner, NO_ID],
    ...named(TAGS.users, users),
    [TAGS.group, group, NO_ID],
    ...named(TAGS.groups, groups),
    ...(users.length + groups.length > 0 ? [[TAGS.mask, mask, NO_ID]] : []),
    [TAGS.others, others, NO_ID],
  ];
  const bytes = Buffer.alloc(HEADER_BYTES + entries.length * ENTRY_BYTES);
  let at = bytes.writeUInt32LE(VERSION);
  for (const [tag, rights, id] of entries)
    at = bytes.writeUInt32LE(id, bytes.writeUInt16LE(rights, bytes.writeUInt16LE(tag, at)));
  return bytes;
}

export function isSameAcl(one: Acl, other: Acl): boolean {
  return encode(one).equals(encode(other));
}

/** Undefined where there is none. A folder's `default` list is what its new files get. Throws as `node:fs` would. */
export function readAcl(path: string, kind: "access" | "default"): Acl | undefined {
  const xattrs = xattrCalls();
  const name = `system.posix_acl_${kind}`;
  const size = xattrs.get(path, name, null, 0);
  const bytes = Buffer.alloc(Math.max(size, 0));
  const result = size > 0 ? xattrs.get(path, name, bytes, size) : size;
  if (result > 0) return decode(bytes.subarray(0, result));
  // It has grown between the two calls.
  if (result === -ERANGE) return readAcl(path, kind);
  if ([0, ENODATA, ENOTSUP, ENOSYS].includes(-result)) return undefined;
  throw systemError(result);
}

function systemError(errno: number): Error {
  const code = getSystemErrorName(errno);
  return Object.assign(new Error(code), { code, errno });
}

/** A file's extended attributes whose names match. Throws as `node:fs` would. */
export function readXattrs(path: string, wanted: RegExp): Map<string, Buffer> {
  const read = (call: (into: Buffer) => number): Buffer => {
    const into = Buffer.alloc(MAX_XATTR_BYTES);
    const result = call(into);
    if (result < 0 && ![ENODATA, ENOTSUP, ENOSYS].includes(-result)) throw systemError(result);
    return into.subarray(0, Math.max(result, 0));
  };
  const xattrs = xattrCalls();
  const names = read((into) => xattrs.list(path, into, into.length))
    .toString()
    .split("\0");
  return new Map(
    names
      .filter((name) => wanted.test(name))
      .map((name) => [name, read((into) => xattrs.get(path, name, into, into.length))]),
  );
}

/** Sets the mode bits too, and stores a list only if they cannot say it all. False where the system refuses. */
export function writeAcl(fd: number, acl: Acl): boolean {
  const bytes = encode(acl);
  return xattrCalls().set(fd, "system.posix_acl_access", bytes, bytes.length, 0) === 0;
}
