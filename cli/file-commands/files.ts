// How the file commands open HDF5 files.
import { notFound } from "../../client/hdf5/api/paths.ts";
import { type File, type Hdf5Object, open } from "../../client/hdf5/index.ts";
import { nodeEnvironment } from "../../client/node-environment.ts";
import { openDataFile } from "../../client/storage/data-file.ts";
import { ignore } from "../../shared/wait.ts";
import { metered } from "./meter.ts";
import type { Advance } from "./output.ts";

export async function closingAfter<T>(file: File, use: (file: File) => Promise<T>): Promise<T> {
  let result: T;
  try {
    result = await use(file);
  } catch (error) {
    await file.close().catch(ignore);
    throw error;
  }
  await file.close();
  return result;
}

export async function reading<T>(
  path: string,
  use: (file: File) => Promise<T>,
  advance?: Advance,
): Promise<T> {
  return closingAfter(
    await open(path, "r", { wrapStorage: advance && ((inner) => metered(inner, advance)) }),
    use,
  );
}

/** Creates the file if it is missing, and joins its writers whichever durability they chose. */
export async function writing<T>(path: string, use: (file: File) => Promise<T>): Promise<T> {
  return closingAfter(await open(path, "a", { followDurability: true }), use);
}

/** The length of a file, or of all the subfiles of a striped one. */
export async function logicalSize(path: string): Promise<number> {
  const env = nodeEnvironment();
  const { storage } = await openDataFile(env, await env.disk.realPath(path), { writable: false });
  return storage.size().finally(() => storage.close());
}

export async function objectAt(file: File, path: string): Promise<Hdf5Object> {
  const object = await file.get(path);
  if (object) return object;
  throw notFound(path, file.binding.file.blocks.path);
}
