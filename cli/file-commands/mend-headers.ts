// Mends object headers with over 64 KiB free in one piece, which libhdf5 destroys when it changes them.
import { open } from "../../client/api/index.ts";
import type { Environment } from "../../shared/environment.ts";
import { hasCode } from "../../shared/errors.ts";
import { childPath } from "../../shared/hdf5/objects/paths.ts";
import { listLinks } from "../../shared/hdf5/structures/links.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { readFileStart } from "../../shared/hdf5/structures/superblock.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { withLocked } from "./at-rest.ts";
import { closingAfter } from "./files.ts";

/** What cannot be read cannot be mended, and is for `check` to report. */
function skipUnreadable(error: unknown): undefined {
  if (!hasCode(error, "NOT_HDF5", "CORRUPT", "UNSUPPORTED", "LIMIT_EXCEEDED")) throw error;
  return undefined;
}

async function findBadHeaders(storage: Storage, path: string): Promise<string[]> {
  const ctx = (await readFileStart(storage, path).catch(skipUnreadable))?.ctx;
  if (!ctx) return [];
  const found: string[] = [];
  const paths = new Map([[ctx.root, "/"]]);
  for (const [address, object] of paths) {
    ctx.headers.clear();
    const header = await ObjectHeader.load(ctx, address).catch(skipUnreadable);
    if (header?.hasBadNulls) found.push(object);
    if (header?.kind !== "group") continue;
    for (const { name, target } of (await listLinks(header).catch(skipUnreadable)) ?? []) {
      if (target.kind === "hard" && !paths.has(target.address))
        paths.set(target.address, childPath(object, name));
    }
  }
  return found;
}

/** Gives how many there were. A file that has none is only read. */
export async function mendHeaders(env: Environment, realPath: string, coordinator?: string): Promise<number> {
  const found = await withLocked(env, realPath, "shared", ({ storage }) => findBadHeaders(storage, realPath));
  if (found.length === 0) return 0;
  await closingAfter(await open(realPath, "r+", { coordinator, followDurability: true }), async (file) => {
    // Others may have changed the file since, so each object is found again by its path.
    for (const path of found) {
      const object = await file.get(path);
      await object?.binding.update(async (ctx, address) =>
        (await ObjectHeader.load(ctx, address)).assertEditable(),
      );
    }
  });
  return found.length;
}
