// Repairs a file whose libhdf5 writer never closed it. Such a writer stores the file's end only when it flushes the
// whole file, and libhdf5 cuts off what lies past that end. So the end is put right before the mark is cleared.
import { assertNoStockWriter } from "../../shared/dumper/stock-writer.ts";
import type { Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { alignUp } from "../../shared/extents.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { hdf5Format, readPageSize } from "../../shared/hdf5/structures/superblock.ts";
import { openDataFile } from "../../shared/storage/data-file.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { assertUnowned, lock, withLocked } from "./at-rest.ts";
import { counted } from "./output.ts";

const mark = hdf5Format.writerMark!;

/** Gives where the file is to end. */
async function verify(env: Environment, path: string, storage: Storage, force: boolean): Promise<number> {
  const { faults, end } = await checkFile(storage, path);
  if (faults.length === 0) return end;
  const found = `${path} was never closed by libhdf5, and has ${counted(faults.length, "fault")}, which "h5coord check" lists.`;
  if (!force) {
    throw new H5CoordError(
      "CORRUPT",
      `${found} It is left as it is. "h5coord recover --force" lets other programs read what is intact.`,
    );
  }
  env.warn(`${found} Copy what is intact to a new file.`);
  return end;
}

/** Gives whether it has changed the file. One that only carries an old mark, which libhdf5 ignores, is left alone. */
export async function repairUnclosed(env: Environment, path: string, force: boolean): Promise<boolean> {
  const isDue = await withLocked(env, path, "shared", async ({ storage }) => {
    if (!(await mark.isSet(storage, path))) return false;
    await assertNoStockWriter(env, path, force);
    return force || (await mark.needsRepair(storage, path)) || (await checkFile(storage, path)).unclosed;
  });
  if (!isDue) return false;
  const { storage, anchor } = await openDataFile(env, path, { writable: true });
  try {
    await lock(env, path, anchor, "exclusive");
    await assertUnowned(env, path);
    const end = alignUp(await verify(env, path, storage, force), await readPageSize(storage, path));
    await storage.truncate(end);
    await storage.sync();
    await hdf5Format.end!.write(storage, end);
    await mark.clear(storage);
    await storage.sync();
    return true;
  } finally {
    await storage.close();
  }
}
