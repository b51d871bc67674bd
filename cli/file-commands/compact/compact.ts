// h5coord compact
//
// 1. The old file is never written. A new one is built and verified beside it and synced, and one rename decides.
// 2. The exclusive lock is held throughout, so readers and writers that arrive meanwhile are refused.
// 3. Programs may ignore the lock, so just before the rename the old file must still be as it was.
import { dirname, join } from "node:path";
import type { Environment } from "../../../shared/environment.ts";
import { H5CoordError } from "../../../shared/errors.ts";
import { checkFile } from "../../../shared/hdf5/check/check-file.ts";
import { rewriteFile } from "../../../shared/hdf5/copy/whole-file.ts";
import { hdf5Format } from "../../../shared/hdf5/structures/superblock.ts";
import { buildDataFile, setAt, type WriteContents } from "../../../shared/storage/create-file.ts";
import type { DataFile } from "../../../shared/storage/data-file.ts";
import type { Storage } from "../../../shared/storage/storage.ts";
import { CONFIG_FOLDER_VARIABLE, SUBFILE_FOLDER_VARIABLE } from "../../../shared/storage/striped/settings.ts";
import { bytes as showBytes } from "../../../shared/status/table.ts";
import { printable } from "../../../shared/terminal.ts";
import { assertFinished, hasOwner, restingEnvironment, withLocked } from "../at-rest.ts";
import { interruptible } from "../interrupt.ts";
import { parseLocation } from "../location.ts";
import { metered } from "../meter.ts";
import { counted, print, withProgress } from "../output.ts";
import { OldFile } from "./old-file.ts";

/** Ends the building of a file that is not worth the old one's place. */
class NoGain extends Error {}

async function assertNoWriters(env: Environment, path: string): Promise<void> {
  if (!(await hasOwner(env, path))) return;
  throw new H5CoordError(
    "FILE_IN_USE",
    `${path} is open for writing, and compact does not work beside writers. Wait until they have closed it, or run ` +
      `"h5coord recover" if they were killed. "h5coord cp" makes a compact copy at any time.`,
  );
}

/** Gives the count of objects. Chunks are copied as they are stored, so they need not be decoded. */
async function assertSound(path: string, storage: Storage): Promise<number> {
  const { faults, unclosed, objects } = await checkFile(storage, path, { decodesChunks: false });
  if (faults.length > 0) {
    const found = `${path} has ${counted(faults.length, "fault")}, which "h5coord check" lists.`;
    throw new H5CoordError("CORRUPT", `${found} Compacting could lose what can still be saved.`);
  }
  if (unclosed || (await hdf5Format.guard!.isIn(storage)))
    throw new H5CoordError("NEEDS_RECOVERY", `${path} was never closed. Run "h5coord recover" on it first.`);
  return objects;
}

async function verify(path: string, storage: Storage, objects: number): Promise<void> {
  const found = await checkFile(storage, path, { decodesChunks: false });
  const fault =
    found.objects === objects ? found.faults[0] : `It has ${found.objects} of ${objects} objects.`;
  if (fault)
    throw new H5CoordError("INTERNAL", `The compact form of ${path} is wrong, and is not used. ${fault}`);
}

/** The new subfiles of a striped file go where the old ones are. */
async function besideOldSubfiles(env: Environment, path: string): Promise<Environment> {
  const set = await setAt(env, path);
  if (!set) return env;
  const folders: Partial<Record<string, string>> = {
    [SUBFILE_FOLDER_VARIABLE]: set.subfileFolder,
    [CONFIG_FOLDER_VARIABLE]: set.configFolder,
  };
  return { ...env, variable: (name) => folders[name] ?? env.variable(name) };
}

/** Removes what a killed run on the same file has left, which may be filling the disk. */
async function temporaryFor({ disk, random }: Environment, path: string, inode: string): Promise<string> {
  const [folder, start] = [dirname(path), `h5coord-compact-${inode}-`];
  for (const name of await disk.list(folder))
    if (name.startsWith(start) && name.endsWith(".partial")) await disk.remove(join(folder, name));
  return join(folder, `${start}${random.hex(4)}.partial`);
}

/** Gives the new size, or undefined where the file stays as it is. */
async function replace(
  env: Environment,
  path: string,
  source: DataFile,
  old: OldFile,
  signal: AbortSignal,
): Promise<number | undefined> {
  const watched = (advance?: (bytes: number) => void): Storage =>
    metered(source.storage, (bytes) => (signal.throwIfAborted(), advance?.(bytes)));
  await assertFinished(env, path, source);
  await hdf5Format.end!.assertEditable(source.storage, path);
  const objects = await assertSound(path, watched());
  const temporary = await temporaryFor(env, path, (await source.anchor.status()).inode);
  let size = 0;
  const fill: WriteContents = async (to, stripes) => {
    old.handOnIdentity(temporary);
    await withProgress(undefined, (advance) =>
      rewriteFile({ env: { ...env, threads: true }, path, from: watched(advance), to, stripes }),
    );
    size = await to.size();
    if (size >= (await source.storage.size())) throw new NoGain();
    await verify(path, to, objects);
    await to.sync();
    await assertNoWriters(env, path);
    await old.assertUnchanged();
    signal.throwIfAborted();
  };
  try {
    const { stripes } = source;
    await buildDataFile(await besideOldSubfiles(env, path), path, { stripes, temporary, sync: true, fill });
  } catch (error) {
    if (error instanceof NoGain) return undefined;
    throw error;
  }
  await old.outlastLateWriters();
  return size;
}

/** Gives the sizes before and after. */
export async function compactFile(env: Environment, path: string): Promise<[number, number | undefined]> {
  await assertNoWriters(env, path);
  return withLocked(env, path, "exclusive", async (source) => {
    await assertNoWriters(env, path);
    const old = new OldFile(env, path);
    try {
      await old.assertUnchanged();
      const before = await source.storage.size();
      return [before, await interruptible((signal) => replace(env, path, source, old, signal))];
    } finally {
      old.close();
    }
  });
}

export async function compact(location: string): Promise<void> {
  const { file: name, path: object } = await parseLocation(location);
  if (object !== undefined)
    throw new H5CoordError("INVALID_ARGUMENT", `compact takes a whole file, as in h5coord compact ${name}`);
  const env = await restingEnvironment();
  const [before, after] = await compactFile(env, await env.disk.realPath(name));
  await print([
    after === undefined
      ? `${printable(name)} would get no smaller than its ${showBytes(before)}, and is left as it is\n`
      : `Compacted ${printable(name)} from ${showBytes(before)} to ${showBytes(after)}\n`,
  ]);
}
