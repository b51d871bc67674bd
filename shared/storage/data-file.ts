// Opens the file at a path, be it an ordinary one or a striped set.
import type { DiskFile } from "../environment.ts";
import { H5CoordError, hasCode } from "../errors.ts";
import { assertIsFile, FileStorage } from "./file-storage.ts";
import { allDone } from "./requests.ts";
import type { Storage, Stripes } from "./storage.ts";
import { subfileLength } from "./striped/address-map.ts";
import { findSet, ownName, placesOf } from "./striped/find-set.ts";
import { adopt, openSubfiles } from "./striped/set-files.ts";
import { assertStripesAgree, checkStripes, type StorageEnvironment } from "./striped/settings.ts";
import { StripedStorage } from "./striped/striped-storage.ts";
import { readStub } from "./striped/stub.ts";
import type { SubfilePlace } from "./striped/subfile-hosts.ts";

export { createDataFile } from "./create-file.ts";

export interface DataFile {
  storage: Storage;
  /** The file at the path itself, which takes the `flock`: the stub of a striped set. `storage` closes it. */
  anchor: DiskFile;
  stripes?: Stripes;
  /** Present where the subfiles lie at concentrators. */
  places?: SubfilePlace[];
  /** Makes the range zeros that take no room. Gives false where the file system cannot. */
  punch(address: number, size: number): Promise<boolean>;
  /**
   * For a striped set that nobody is writing: fails if a subfile lacks a byte below `end`, by default the
   * storage's size. While a set is written, space that is allocated but not yet filled leaves subfiles short.
   */
  assertComplete?: (end?: number) => Promise<void>;
}

export interface DataFileOptions {
  writable: boolean;
  /** Must agree with what is stored. */
  stripes?: Partial<Stripes>;
  /** Is put over the file, and over each subfile on this host. */
  through?: (file: DiskFile) => DiskFile;
}

/** A set that another process is replacing or renaming just now looks incomplete for a moment. */
const SET_ATTEMPTS = 3;

async function openOnce(
  env: StorageEnvironment,
  path: string,
  anchor: DiskFile,
  options: DataFileOptions,
): Promise<DataFile> {
  const { kind, size, inode } = await anchor.status();
  assertIsFile(path, kind);
  const file = new FileStorage(options.through?.(anchor) ?? anchor);
  const contents = await readStub(file, size);
  if (!contents) {
    assertStripesAgree(env, path, options.stripes, undefined);
    return { storage: file, anchor, punch: (address, length) => file.punch(address, length) };
  }
  const stub = { ...contents, path, inode, storage: file };
  const set = await findSet(env, stub).catch(async (error: unknown) => {
    // Until libhdf5 first flushes a file that it has created, that holds only a superblock, as a stub does.
    if (!hasCode(error, "NOT_FOUND") || anchor.tryLock("shared")) throw error;
    const holders = (await anchor.lockHolders()).join(", ") || "another program";
    throw new H5CoordError("FILE_IN_USE", `${path} is open for writing in ${holders}`);
  });
  // Else the set that was found may be the new file's.
  if ((await env.disk.status(path))?.inode !== inode) {
    throw new H5CoordError("NOT_FOUND", `${path} was removed or replaced while it was being opened`);
  }
  const { stripes } = set.config;
  assertStripesAgree(env, path, options.stripes, stripes);
  const disk = env.subfileDisk?.(stub) ?? env.disk;
  const subfiles = await openSubfiles(
    { ...env, disk },
    set,
    ownName(stub),
    options.writable ? "write" : "read",
    options,
  );
  const storage = new StripedStorage(stripes.size, subfiles, stub);
  try {
    if (options.writable) await adopt(env, stub, set);
  } catch (error) {
    await storage.close();
    throw error;
  }
  const punch = async (address: number, length: number): Promise<boolean> => {
    const punching = subfiles.map(async (subfile, index) => {
      const [from, to] = [address, address + length].map((at) => subfileLength(stripes, index, at));
      return from === to || subfile.storage.punch(from, to - from);
    });
    return !(await allDone(punching)).includes(false);
  };
  const places = placesOf(set);
  return { storage, anchor, stripes, places, punch, assertComplete: (end) => storage.assertComplete(end) };
}

/** `path` is a real path. A striped set is known by its stub, with no options. */
export async function openDataFile(
  env: StorageEnvironment,
  path: string,
  options: DataFileOptions,
): Promise<DataFile> {
  checkStripes(options.stripes);
  for (let attempt = 1; ; attempt++) {
    const anchor = await env.disk.open(path, options.writable ? "write" : "read");
    try {
      return await openOnce(env, path, anchor, options);
    } catch (error) {
      await anchor.close();
      if (attempt === SET_ATTEMPTS || !hasCode(error, "NOT_FOUND")) throw error;
    }
  }
}
