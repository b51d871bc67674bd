// Makes an ordinary file or a striped set that appears whole or not at all. Subfiles are named after the new
// stub's inode, so they stand beside those of a set that is being replaced until one rename decides.
import { basename, dirname } from "node:path";
import { withFile } from "../disk-io.ts";
import type { Account, DiskFile } from "../environment.ts";
import { H5CoordError, hasCode } from "../errors.ts";
import type { Permissions } from "../permissions.ts";
import { ignore } from "../wait.ts";
import { assertIsFile, FileStorage } from "./file-storage.ts";
import { allDone, readRange } from "./requests.ts";
import type { Storage, Stripes } from "./storage.ts";
import { findSet, type FoundSet } from "./striped/find-set.ts";
import { adopt, configPath, openSubfiles, removeSet, writeConfig } from "./striped/set-files.ts";
import {
  checkStripes,
  CONFIG_FOLDER_VARIABLE,
  folderOfNewSet,
  type StorageEnvironment,
  stripesOfNewSet,
  SUBFILE_FOLDER_VARIABLE,
} from "./striped/settings.ts";
import { StripedStorage } from "./striped/striped-storage.ts";
import { encodeNote, mirroredLength, readStub } from "./striped/stub.ts";
import { trustedHosts } from "./striped/subfile-hosts.ts";

export interface CreationOptions {
  stripes?: Partial<Stripes>;
  /** A path in the same file system that nobody else uses meanwhile. */
  temporary: string;
  /** Whether the new file must survive a power cut. */
  sync: boolean;
  /** For whom it is made, if not for this process. */
  creator?: Account;
}

/** Writes the contents of a new file. */
export type WriteContents = (storage: Storage, stripes?: Stripes) => Promise<void>;

/** The set at the path, if there is one, under names that a new stub's inode cannot clash with. */
export function setAt(env: StorageEnvironment, path: string): Promise<FoundSet | undefined> {
  // Opening it for writing also keeps a write-protected file from being replaced.
  return withFile(env.disk, path, "write", async (file) => {
    const { size, inode } = await file.status();
    const storage = new FileStorage(file);
    const contents = await readStub(storage, size);
    if (!contents) return undefined;
    const stub = { ...contents, path, inode, storage };
    try {
      return await adopt(env, stub, await findSet(env, stub));
    } catch (error) {
      // Subfiles that are not surely this stub's stay where they are.
      if (hasCode(error, "NOT_FOUND", "CORRUPT", "SETTINGS_CONFLICT")) return undefined;
      throw error;
    }
  });
}

async function planSet(
  env: StorageEnvironment,
  path: string,
  inode: string,
  asked: Partial<Stripes>,
): Promise<FoundSet> {
  const subfileFolder = (await folderOfNewSet(env, SUBFILE_FOLDER_VARIABLE)) ?? dirname(path);
  const configFolder = (await folderOfNewSet(env, CONFIG_FOLDER_VARIABLE)) ?? subfileFolder;
  if (/[\n\r\u2028\u2029]/.test(path + subfileFolder + configFolder)) {
    throw new H5CoordError("INVALID_ARGUMENT", "The paths of a striped file cannot hold a line break");
  }
  const stripes = stripesOfNewSet(env, asked);
  const urls = env.subfileHosts?.urls.slice(0, stripes.count);
  const config = { stripes, placement: urls && { id: env.random.hex(8), urls } };
  return { name: { stub: basename(path), inode }, config, configFolder, subfileFolder };
}

async function fillSet(
  env: StorageEnvironment,
  path: string,
  set: FoundSet,
  stubFile: DiskFile,
  { sync, fill }: CreationOptions & { fill: WriteContents },
  permissions: Permissions | undefined,
): Promise<void> {
  const { disk } = env;
  const stub = new FileStorage(stubFile);
  const subfiles = await openSubfiles(env, set, set.name, "replace", { permissions });
  const storage = new StripedStorage(set.config.stripes.size, subfiles, { storage: stub, mirrored: 0 });
  try {
    await writeConfig(disk, configPath(set), set, path, sync, permissions);
    await fill(storage, set.config.stripes);
    const mirrored = await mirroredLength(storage);
    const configFolder = set.configFolder === dirname(path) ? undefined : set.configFolder;
    await stub.write([
      { address: 0, bytes: await readRange(storage, 0, mirrored) },
      { address: mirrored, bytes: encodeNote({ mirrored, configFolder }) },
    ]);
    if (!sync) return;
    await storage.sync();
    await allDone(
      [...new Set([set.subfileFolder, set.configFolder])].map((folder) => disk.syncFolder(folder)),
    );
  } finally {
    await storage.close();
  }
}

/** Puts a new file at the real path `path`. One that it replaces hands on its owner and permissions, and loses its subfiles. */
export async function buildDataFile(
  env: StorageEnvironment,
  path: string,
  options: CreationOptions & { fill: WriteContents },
): Promise<void> {
  const { disk } = env;
  const { stripes, temporary, sync, fill, creator } = options;
  checkStripes(stripes);
  const old = await disk.status(path);
  if (old) assertIsFile(path, old.kind);
  const oldSet = old && (await setAt(env, path));
  // Before anything is replaced.
  if (oldSet?.config.placement) trustedHosts(env.subfileHosts, path, oldSet.config.placement);
  const permissions = (await disk.permissions?.of(path)) ?? (await disk.permissions?.ofNew(path, creator));
  let newSet: FoundSet | undefined;
  try {
    const write = async (file: DiskFile): Promise<void> => {
      if (stripes) {
        newSet = await planSet(env, path, (await file.status()).inode, stripes);
        return fillSet(env, path, newSet, file, options, permissions);
      }
      await fill(new FileStorage(file));
      if (sync) await file.sync();
    };
    await withFile(disk, temporary, "replace", write, permissions);
    await disk.rename(temporary, path);
  } catch (error) {
    // The first failure is the one to report.
    if (newSet) await removeSet(env, newSet).catch(ignore);
    await disk.remove(temporary).catch(ignore);
    throw error;
  }
  if (sync) await disk.syncFolder(dirname(path));
  if (oldSet) await removeSet(env, oldSet);
}

/** As `buildDataFile`, for contents that fit in memory. The caller owns the path meanwhile. */
export function createDataFile(
  env: StorageEnvironment,
  path: string,
  options: CreationOptions & { contents: (stripes?: Stripes) => Uint8Array },
): Promise<void> {
  const fill: WriteContents = (storage, stripes) =>
    storage.write([{ address: 0, bytes: options.contents(stripes) }]);
  return buildDataFile(env, path, { ...options, fill });
}
