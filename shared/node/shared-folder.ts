// A file's `.coord` folder is open to other users, and this process acts in it with its own rights. So it follows no
// link there, and trusts no folder that a stranger has put in its way. Failures are those of `node:fs`, or typed.
import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { H5CoordError } from "../errors.ts";
import { WRITE } from "../permissions.ts";
import { hasDescriptorPaths, O_PATH, permissionsOf, SETGID } from "./permissions.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW } = fs.constants;
const STICKY = 0o1000;
const IN_FOLDER = /^(.+\.coord)\/([^/]+(?:\/[^/]+)?)$/s;

export function isInSharedFolder(path: string): boolean {
  return IN_FOLDER.test(path);
}

function isLink(path: string, shown: string): H5CoordError | undefined {
  if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return undefined;
  return new H5CoordError(
    "PERMISSION_DENIED",
    `${shown} is a symbolic link, which is not followed. Remove it.`,
  );
}

/**
 * Calls with a path to the same entry, whose folders are no links. On Linux they are held open, so that none can be
 * swapped meanwhile. The entry itself is left to the call, unless it `isFolder`.
 */
export async function withoutLinks<T>(
  path: string,
  call: (safe: string) => T | Promise<T>,
  { isFolder = false } = {},
): Promise<T> {
  const [, top, rest] = IN_FOLDER.exec(path) ?? [];
  if (top === undefined && !(isFolder && path.endsWith(".coord"))) return call(path);
  const flags = O_DIRECTORY | O_NOFOLLOW | (hasDescriptorPaths() ? O_PATH : O_RDONLY);
  const names = rest?.split("/") ?? [];
  const held: number[] = [];
  let [safe, shown] = [top ?? path, top ?? path];
  try {
    for (const name of isFolder ? [...names, "."] : names) {
      try {
        held.push(fs.openSync(safe, flags));
      } catch (error) {
        throw isLink(safe, shown) ?? error;
      }
      safe = `${hasDescriptorPaths() ? `/proc/self/fd/${held.at(-1)}` : safe}/${name}`;
      shown += `/${name}`;
    }
    return await call(safe);
  } finally {
    for (const descriptor of held) fs.closeSync(descriptor);
  }
}

/** Empty for a user whom this host does not know. */
function groupsOf(uid: number): number[] {
  const { spawnSync } = createRequire(import.meta.url)(
    "node:child_process",
  ) as typeof import("node:child_process");
  const { stdout } = spawnSync("id", ["-G", String(uid)], { encoding: "latin1", timeout: 5000 });
  return stdout?.match(/\d+/g)?.map(Number) ?? [];
}

/**
 * Whether the folder beside `file` belongs to somebody who can neither write nor replace that file. Where the parent
 * is not sticky, whoever can make the one can replace the other.
 */
export function isStrangersFolder(folder: string, file: string): boolean {
  const made = fs.lstatSync(folder, { throwIfNoEntry: false });
  if (!made || made.uid === 0 || made.uid === process.geteuid?.()) return false;
  const parent = fs.statSync(dirname(folder));
  if (!(parent.mode & STICKY) || made.uid === parent.uid) return false;
  const data = permissionsOf(file);
  if (!data) return true;
  const named = data.users.find(([uid]) => uid === made.uid);
  if (made.uid === data.uid || (named?.[1] ?? data.others) & WRITE) return false;
  const writing = [[data.gid, data.group], ...data.groups].flatMap(([gid, rights]) =>
    rights & WRITE ? gid : [],
  );
  if (named || writing.length === 0) return true;
  // Only a member can give a folder to a group, unless the parent hands its group to all.
  const isHandedOut = parent.mode & SETGID && parent.mode & WRITE && parent.gid === made.gid;
  if (writing.includes(made.gid) && !isHandedOut) return false;
  return !groupsOf(made.uid).some((gid) => writing.includes(gid));
}
