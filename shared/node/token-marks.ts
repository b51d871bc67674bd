// Remembers how far this user's coordinators have counted fencing tokens, outside any folder that one of them
// may lose. A mark is an empty file named by a number that no token has passed. Marks are added before lower
// ones are removed, so coordinators share the folder without a lock and the highest mark never goes down.
import { closeSync, fsyncSync, mkdirSync, openSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { xattrCalls } from "./acl.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "./own-folder.ts";
import { userStateHome } from "./serve-state.ts";

/** The name has the version. The value is a number in decimal. */
const FILE_MARK = "user.h5coord.fencing-v1";

function syncFolder(folder: string): void {
  const descriptor = openSync(folder, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Durably sets `count` tokens aside. They follow the number that it gives, which is `last` or more. */
export function reserveTokens(last: number, count: number): number {
  const folder = join(userStateHome(), "h5coord-fencing");
  if (mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER })) syncFolder(dirname(folder));
  const marks = readdirSync(folder).filter(
    (name) => /^\d+$/.test(name) && Number.isSafeInteger(Number(name) + count),
  );
  const start = Math.max(last, ...marks.map(Number));
  writeFileSync(join(folder, String(start + count)), "", { mode: PRIVATE_FILE });
  syncFolder(folder);
  for (const name of marks) rmSync(join(folder, name), { force: true });
  return start;
}

/** A mark on a data file, for all users and hosts that lock it. A file system with no extended attributes keeps none. */
export const fileMarks = {
  read(path: string): number {
    const value = Buffer.alloc(16);
    const length = xattrCalls().get(path, FILE_MARK, value, value.length);
    return Number(value.toString("latin1", 0, Math.max(length, 0))) || 0;
  },
  write(path: string, token: number): void {
    const value = Buffer.from(String(token));
    xattrCalls().setAt(path, FILE_MARK, value, value.length, 0);
  },
};
