// Opens, names and removes the files of a striped set.
import { dirname, join } from "node:path";
import { withFile, writeFully } from "../../disk-io.ts";
import type { Disk, DiskFile } from "../../environment.ts";
import { H5CoordError, hasCode } from "../../errors.ts";
import type { Permissions } from "../../permissions.ts";
import { FileStorage } from "../file-storage.ts";
import { allDone } from "../requests.ts";
import { configName, encodeConfig, sameName, type SetName, subfileNames } from "./config.ts";
import { type FoundSet, type OpenStub, ownName, placesOf } from "./find-set.ts";
import type { StorageEnvironment } from "./settings.ts";
import { encodeNote } from "./stub.ts";
import { type SubfileStorage, trustedHosts } from "./subfile-hosts.ts";

interface OpenSubfile {
  path: string;
  storage: SubfileStorage;
}

interface SubfileOptions {
  permissions?: Permissions;
  through?: (file: DiskFile) => DiskFile;
}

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
  { disk, subfileHosts }: StorageEnvironment,
  set: FoundSet,
  newName: SetName,
  flag: "read" | "write" | "replace",
  { permissions, through = (file) => file }: SubfileOptions = {},
): Promise<OpenSubfile[]> {
  const open = (path: string): Promise<DiskFile | undefined> =>
    unlessMissing(disk.open(path, flag, permissions));
  const renamed = subfilePaths(set, newName);
  const subfiles: OpenSubfile[] = [];
  try {
    if (set.config.placement) {
      const hosts = trustedHosts(subfileHosts, newName.stub, set.config.placement);
      for (const place of placesOf(set)!)
        subfiles.push({ path: `${place.subfile} at ${place.url}`, storage: await hosts.open(place, flag) });
      return subfiles;
    }
    for (const [index, path] of subfilePaths(set).entries()) {
      const file = (await open(path)) ?? (await open(renamed[index]));
      if (!file)
        throw new H5CoordError(
          "NOT_FOUND",
          `The subfile ${path} is missing. Restore it from a whole copy of the set.`,
        );
      subfiles.push({ path, storage: new FileStorage(through(file)) });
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
    placement: set.config.placement,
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
  // Subfiles at concentrators keep their names, and HDF5's tools cannot reach them anyway.
  if (set.config.placement) return set;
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
export async function removeSet({ disk, subfileHosts }: StorageEnvironment, set: FoundSet): Promise<void> {
  const { placement } = set.config;
  const hosts = placement && trustedHosts(subfileHosts, set.name.stub, placement);
  await disk.remove(configPath(set));
  if (hosts) await allDone(placesOf(set)!.map((place) => hosts.remove(place)));
  else for (const path of subfilePaths(set)) await disk.remove(path);
}
