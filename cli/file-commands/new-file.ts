// A new file that appears whole or not at all, and never in another's place.
import { link } from "node:fs/promises";
import { dirname, join } from "node:path";
import { withFile } from "../../shared/disk-io.ts";
import type { DiskFile, Environment } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { Permissions } from "../../shared/permissions.ts";
import { FileStorage } from "../../shared/storage/file-storage.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { ignore } from "../../shared/wait.ts";
import { hasOwner } from "./at-rest.ts";

/** The folder of a file that was removed while it was open would be taken for the new file's. */
export async function assertNameIsFree(env: Environment, path: string): Promise<void> {
  if (await env.disk.status(path))
    throw new H5CoordError("EXISTS", `${path} exists. Remove it, or name a new file.`);
  if (await hasOwner(env, path))
    throw new H5CoordError(
      "EXISTS",
      `${path}.coord belongs to an earlier file of that name. Name a new file.`,
    );
}

async function publish(env: Environment, temporary: string, path: string): Promise<void> {
  await assertNameIsFree(env, path);
  // Unlike a rename, a link never replaces a file that has just come. Not every file system has links.
  await link(temporary, path).catch(async () => {
    await assertNameIsFree(env, path);
    await env.disk.rename(temporary, path);
  });
}

/** Afterwards the file at the real path survives a power cut. */
export async function writeNewFile(
  env: Environment,
  path: string,
  { permissions, signal }: { permissions?: Permissions; signal: AbortSignal },
  fill: (storage: Storage) => Promise<void>,
): Promise<void> {
  const { disk } = env;
  const temporary = join(dirname(path), `h5coord-${env.random.hex(6)}.partial`);
  const write = async (file: DiskFile): Promise<void> => {
    await fill(new FileStorage(file));
    await file.sync();
  };
  try {
    await withFile(disk, temporary, "replace", write, permissions);
    signal.throwIfAborted();
    await publish(env, temporary, path);
  } finally {
    await disk.remove(temporary).catch(ignore);
  }
  await disk.syncFolder(dirname(path));
}
