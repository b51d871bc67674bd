// Remembers how far this user's coordinators have counted fencing tokens, outside any folder that one of them
// may lose. A mark is an empty file named by a number that no token has passed. Marks are added before lower
// ones are removed, so coordinators share the folder without a lock and the highest mark never goes down.
import { closeSync, fsyncSync, mkdirSync, openSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "./own-folder.ts";
import { userStateHome } from "./serve-state.ts";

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
