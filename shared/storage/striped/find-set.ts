// Finds the config and the subfiles that go with a stub. Their names hold the stub's name and inode, and the
// config holds absolute paths; a copy or a move leaves all of these stale, and they may lead to the original.
import { basename, dirname, isAbsolute, join } from "node:path";
import { readWhole, withFile } from "../../disk-io.ts";
import type { Disk } from "../../environment.ts";
import { H5CoordError, hasCode } from "../../errors.ts";
import { FileStorage } from "../file-storage.ts";
import { readRange } from "../requests.ts";
import type { Storage } from "../storage.ts";
import {
  type Config,
  configName,
  decodeConfig,
  parseConfigName,
  sameName,
  type SetName,
  subfileNames,
} from "./config.ts";
import { CONFIG_FOLDER_VARIABLE, type StorageEnvironment, SUBFILE_FOLDER_VARIABLE } from "./settings.ts";
import type { Stub } from "./stub.ts";
import { type SubfilePlace, trustedHosts } from "./subfile-hosts.ts";

export interface OpenStub extends Stub {
  path: string;
  inode: string;
  storage: Storage;
}

interface ConfigFile {
  name: SetName;
  configFolder: string;
}

export interface FoundSet extends ConfigFile {
  config: Config;
  subfileFolder: string;
  /** The subfiles are a copy, but the config may be the original's: it must stay as it is. */
  borrowed?: boolean;
}

/** Enough of the mirrored bytes' end to hold the end-of-file address, which tells most sets apart. */
const COMPARED_BYTES = 256;

export function ownName({ path, inode }: { path: string; inode: string }): SetName {
  return { stub: basename(path), inode };
}

/** Undefined unless the set's subfiles lie at concentrators. */
export function placesOf({ name, config: { placement, stripes } }: FoundSet): SubfilePlace[] | undefined {
  if (!placement) return undefined;
  const { id, urls } = placement;
  return subfileNames(name, stripes.count).map((entry, k) => ({
    url: urls[k % urls.length],
    subfile: `${id}/${entry}`,
  }));
}

/** For paths that are only hints. */
export async function ifReachable<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, "NOT_FOUND", "PERMISSION_DENIED", "INVALID_ARGUMENT")) return undefined;
    throw error;
  }
}

async function realPaths(disk: Disk, paths: (string | undefined)[]): Promise<string[]> {
  const real = new Set<string | undefined>();
  for (const path of paths) if (path) real.add(await ifReachable(disk.realPath(path)));
  return [...real].filter((path) => path !== undefined);
}

/** A relative path in a config tells nothing: it was relative to wherever its writer ran. */
async function recorded(disk: Disk, path: string | undefined): Promise<string | undefined> {
  return path !== undefined && isAbsolute(path) ? ifReachable(disk.realPath(path)) : undefined;
}

/** Whether the stub that the config was written for is still there, and is not this one. */
async function hasOtherStub(disk: Disk, stub: OpenStub, name: SetName, config: Config): Promise<boolean> {
  const { stubPath } = config;
  if (stubPath === undefined || !isAbsolute(stubPath)) return false;
  // A stub that we may not look at counts as being there.
  const other = await ifReachable(disk.status(stubPath).then((status) => status?.inode ?? null));
  if (other === null) return false;
  return other === stub.inode ? name.stub !== basename(stub.path) : name.inode !== stub.inode;
}

/** Undefined when the only subfiles to be found are another stub's. */
async function locate(
  env: StorageEnvironment,
  stub: OpenStub,
  file: ConfigFile,
): Promise<FoundSet | undefined> {
  const { disk } = env;
  const path = join(file.configFolder, configName(file.name));
  const config = decodeConfig((await withFile(disk, path, "read", readWhole)).toString(), path);
  if (config.placement && file.name.inode === stub.inode)
    return { ...file, config, subfileFolder: file.configFolder };
  // A copy of the stub must never lead to the original's subfiles. It needs copies of those beside it.
  delete config.placement;
  const original = await recorded(disk, config.subfileFolder);
  const isCopy = await hasOtherStub(disk, stub, file.name, config);
  const folders = [dirname(stub.path), file.configFolder, env.variable(SUBFILE_FOLDER_VARIABLE), original];
  const names = new Set(
    [file.name, ownName(stub)].flatMap((name) => subfileNames(name, config.stripes.count)),
  );
  for (const folder of await realPaths(disk, folders)) {
    if (isCopy && folder === original) continue;
    const entries = await ifReachable(disk.list(folder));
    if (!entries?.some((entry) => names.has(entry))) continue;
    const borrowed = isCopy && ![dirname(stub.path), folder].includes(file.configFolder);
    return { ...file, config, subfileFolder: folder, borrowed };
  }
  if (isCopy) return undefined;
  // Opening it will say which subfile is missing.
  return { ...file, config, subfileFolder: original ?? file.configFolder };
}

/** Whether the set's first stripe has what the stub mirrors of it. */
async function fitsStub(
  { disk, subfileHosts }: StorageEnvironment,
  stub: OpenStub,
  set: FoundSet,
): Promise<boolean> {
  const { count, size } = set.config.stripes;
  const end = Math.min(stub.mirrored, size);
  const tail = (storage: Storage): Promise<Buffer> =>
    readRange(storage, Math.max(0, end - COMPARED_BYTES), Math.min(end, COMPARED_BYTES));
  if (set.config.placement) {
    const remote = await trustedHosts(subfileHosts, stub.path, set.config.placement).open(
      placesOf(set)![0],
      "read",
    );
    const found = await ifReachable(tail(remote)).finally(() => remote.close());
    return found !== undefined && found.equals(await tail(stub.storage));
  }
  const first = join(set.subfileFolder, subfileNames(set.name, count)[0]);
  const stored = await ifReachable(withFile(disk, first, "read", (file) => tail(new FileStorage(file))));
  return stored !== undefined && stored.equals(await tail(stub.storage));
}

export async function findSet(env: StorageEnvironment, stub: OpenStub): Promise<FoundSet> {
  const { disk } = env;
  const own = ownName(stub);
  const folders = await realPaths(disk, [
    dirname(stub.path),
    env.variable(CONFIG_FOLDER_VARIABLE),
    env.variable(SUBFILE_FOLDER_VARIABLE),
    stub.configFolder,
  ]);
  const files: ConfigFile[] = [];
  for (const configFolder of folders) {
    for (const entry of (await ifReachable(disk.list(configFolder))) ?? []) {
      const name = parseConfigName(entry);
      if (name && (name.stub === own.stub || name.inode === own.inode)) files.push({ name, configFolder });
    }
  }

  const exact = files.find(({ name }) => sameName(name, own));
  const sets: FoundSet[] = [];
  for (const file of exact ? [exact] : files) {
    const set = await locate(env, stub, file);
    const isKnown = (known: FoundSet): boolean =>
      known.subfileFolder === set?.subfileFolder && sameName(known.name, file.name);
    if (set && !sets.some(isKnown)) sets.push(set);
  }
  if (sets.length === 1 && sets[0].name.stub === own.stub) return sets[0];

  // Inodes are used again, and a deleted stub leaves its subfiles behind: here the bytes must agree too.
  const fitting: FoundSet[] = [];
  for (const set of sets) if (await fitsStub(env, stub, set)) fitting.push(set);
  if (fitting.length === 1) return fitting[0];
  const competitors = fitting.length > 0 ? fitting : sets.filter(({ name }) => name.stub === own.stub);
  if (competitors.length > 1) {
    const paths = competitors.map(({ name, configFolder }) => join(configFolder, configName(name)));
    throw new H5CoordError(
      "SETTINGS_CONFLICT",
      `Several striped sets could belong to ${stub.path}: ${paths.join(", ")}. Move all but one away.`,
    );
  }
  throw new H5CoordError(
    "NOT_FOUND",
    `${stub.path} is the stub of a striped file, or a file cut off after its superblock, and it has no ` +
      `subfiles and config of its own in ${folders.join(" or ")}. Copy the files ${own.stub}.subfile_* ` +
      `with it, or name their folder in ${SUBFILE_FOLDER_VARIABLE}.`,
  );
}
