// Opens, names and removes the files of a striped set.
import { dirname, join } from "node:path";
import { withFile, writeFully } from "../../disk-io.ts";
import type { Disk, DiskFile, OpenFlag } from "../../environment.ts";
import { H5CoordError, hasCode } from "../../errors.ts";
import type { Permissions } from "../../permissions.ts";
import { FileStorage } from "../file-storage.ts";
import { allDone } from "../requests.ts";
import { configName, encodeConfig, sameName, type SetName, subfileNames } from "./config.ts";
import { type FoundSet, type OpenStub, ownName } from "./find-set.ts";
import type { StorageEnvironment } from "./settings.ts";
import type { Subfile } from "./striped-storage.ts";
import { encodeNote } from "./stub.ts";

export function subfilePaths(set: FoundSet, name: SetName = set.name): string[] {
  return subfileNames(name, set.config.stripes.count).map((entry) => join(set.subfileFolder, entry));
}

export function configPath(set: FoundSet): string {
  return join(set.configFolder, configName(set.name));
}

async function unlessMissing<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, "NOT_FOUND")) return undefined;
    throw error;
  }
}

/** `adopt` renames subfiles to `newName` one by one, so each is tried under its old name and then its new one. */
export async function openSubfiles(
  disk: Disk,
  set: FoundSet,
  newName: SetName,
  flag: OpenFlag,
  permissions?: Permissions,
): Promise<(Subfile & { storage: FileStorage })[]> {
  const open = (path: string): Promise<DiskFile | undefined> =>
    unlessMissing(disk.open(path, flag, permissions));
  const renamed = subfilePaths(set, newName);
  const subfiles: (Subfile & { storage: FileStorage })[] = [];
  try {
    for (const [index, path] of subfilePaths(set).entries()) {
      const file = (await open(path)) ?? (await open(renamed[index]));
      if (!file)
        throw new H5CoordError(
          "NOT_FOUND",
          `The subfile ${path} is missing. Restore it from a whole copy of the set.`,
        );
      subfiles.push({ path, storage: new FileStorage(file) });
    }
    return subfiles;
  } catch (error) {
    await allDone(subfiles.map(({ storage }) => storage.close()));
    throw error;
  }
}

export async function writeConfig(
  disk: Disk,
  to: string,
  set: FoundSet,
  stubPath: string,
  sync: boolean,
  permissions: Permissions | undefined,
): Promise<void> {
  const text = encodeConfig(set.name, {
    stripes: set.config.stripes,
    stubPath,
    subfileFolder: set.subfileFolder,
  });
  const write = async (file: DiskFile): Promise<void> => {
    await writeFully(file, [text], 0);
    if (sync) await file.sync();
  };
  await withFile(disk, to, "replace", write, permissions);
}

/**
 * Gives a copied or moved set the names and paths of its present stub, so that HDF5's own tools find it and not
 * its original. The set opens after each step, and several processes may take the steps at once.
 */
export async function adopt(env: StorageEnvironment, stub: OpenStub, set: FoundSet): Promise<FoundSet> {
  const { disk } = env;
  const configFolder = set.borrowed ? set.subfileFolder : set.configFolder;
  const adopted = { ...set, name: ownName(stub), configFolder };
  if (configFolder !== dirname(stub.path) && configFolder !== stub.configFolder) {
    await stub.storage.write([{ address: stub.mirrored, bytes: encodeNote({ ...stub, configFolder }) }]);
    await stub.storage.sync();
  }
  const named = sameName(set.name, adopted.name);
  const { stubPath, subfileFolder, misleads } = set.config;
  if (named && !misleads && stubPath === stub.path && subfileFolder === set.subfileFolder) return set;

  if (!named) {
    const targets = subfilePaths(adopted);
    for (const [index, path] of subfilePaths(set).entries())
      await unlessMissing(disk.rename(path, targets[index]));
    await disk.syncFolder(set.subfileFolder);
  }
  const temporary = `${configPath(adopted)}.${env.random.hex(4)}`;
  try {
    await writeConfig(disk, temporary, adopted, stub.path, true, await disk.permissions?.of(stub.path));
    await disk.rename(temporary, configPath(adopted));
  } finally {
    await disk.remove(temporary);
  }
  await disk.syncFolder(configFolder);
  if (!named && !set.borrowed) await disk.remove(configPath(set));
  return adopted;
}

/** The config goes first, since it is what makes the subfiles a set. */
export async function removeSet(disk: Disk, set: FoundSet): Promise<void> {
  for (const path of [configPath(set), ...subfilePaths(set)]) await disk.remove(path);
}
