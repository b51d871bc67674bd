// How the file commands open HDF5 files.
import { type File, type Hdf5Object, open, type OpenOptions } from "../../client/api/index.ts";
import { untilSnapshotLasts } from "../../client/api/snapshots.ts";
import { namedServe } from "../../client/blocks/discovery.ts";
import { type FileLocation, locate } from "../../client/blocks/locate.ts";
import { openFile } from "../../client/blocks/open.ts";
import { describeRemote } from "../../client/concentrator/remote-files.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import type { Context } from "../../shared/hdf5/context.ts";
import { notFound } from "../../shared/hdf5/objects/paths.ts";
import { listAttributes } from "../../shared/hdf5/structures/attributes.ts";
import { countLinks } from "../../shared/hdf5/structures/links.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { hdf5Format, readFileStart } from "../../shared/hdf5/structures/superblock.ts";
import { openDataFile } from "../../shared/storage/data-file.ts";
import type { Stripes } from "../../shared/storage/storage.ts";
import { SubfilesElsewhere } from "../../shared/storage/striped/subfile-hosts.ts";
import type { Snapshot } from "../../shared/transactions/snapshot.ts";
import { ignore, waitFor, type WaitOptions } from "../../shared/wait.ts";
import { hasOwner, withLocked } from "./at-rest.ts";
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
  { externalStorage }: Pick<OpenOptions, "externalStorage"> = {},
): Promise<T> {
  const wrapStorage: OpenOptions["wrapStorage"] = advance && ((inner) => metered(inner, advance));
  return closingAfter(await open(path, "r", { wrapStorage, externalStorage }), use);
}

/** For a file that must exist. It joins the file's writers, whichever durability they chose. */
export async function editing<T>(path: string, use: (file: File) => Promise<T>): Promise<T> {
  return closingAfter(await open(path, "r+", { followDurability: true }), use);
}

/** Gives `use` the bytes of a snapshot of the file, and those of a new one if that ends too early. */
export async function withSnapshot<T>(
  path: string,
  use: (snapshot: Snapshot) => Promise<T>,
  options: WaitOptions,
): Promise<T> {
  const env = nodeEnvironment();
  const blocks = await openFile(env, path, "r", hdf5Format, options);
  try {
    return await untilSnapshotLasts(async () => {
      const snapshot = await blocks.snapshot(options);
      try {
        return await use(snapshot);
      } finally {
        // A coordinator that does not answer ends it later by itself.
        const closing = snapshot.close();
        await waitFor(env.clock, options, "The close", () => closing).catch(ignore);
      }
    });
  } finally {
    // What was read is good, whether or not the coordinator hears that we have left.
    await blocks.close(options).catch(ignore);
  }
}

/** Of a file that need not exist yet. */
export function locationOf(name: string): Promise<FileLocation> {
  return locate(nodeEnvironment(), name, "a", {});
}

export async function isSameFile(one: string, other: string): Promise<boolean> {
  const [first, second] = [await locationOf(one), await locationOf(other)];
  return first.path === second.path && !first.remote === !second.remote;
}

/** Whether its root has neither members nor attributes. */
export async function isBlankFile(ctx: Context): Promise<boolean> {
  const root = await ObjectHeader.load(ctx, ctx.root);
  return (await countLinks(root)) + (await listAttributes(root)).length === 0;
}

/** Whether it is missing, or has no bytes yet. */
export async function isUnwritten(name: string): Promise<boolean> {
  return !(await locationOf(name)).exists || (await layoutOf(name)).size === 0;
}

/** Under the lock, so that nothing is lost that another process has written meanwhile. */
async function removeIfEmpty(name: string): Promise<void> {
  const env = nodeEnvironment();
  const path = await env.disk.realPath(name);
  if (await hasOwner(env, path)) return;
  await withLocked(env, path, "exclusive", async ({ storage, stripes }) => {
    if (stripes || (await hasOwner(env, path))) return;
    const { ctx } = await readFileStart(storage, path);
    if (await isBlankFile(ctx)) await env.disk.remove(path);
  });
}

/**
 * Creates the file if it is missing, and joins its writers whichever durability they chose. A file that was
 * created for work that failed is removed again.
 */
export async function writing<T>(
  path: string,
  use: (file: File) => Promise<T>,
  { trackOrder, externalStorage }: Pick<OpenOptions, "trackOrder" | "externalStorage"> = {},
): Promise<T> {
  const { exists, remote } = await locationOf(path);
  const file = await open(path, "a", { followDurability: true, trackOrder, externalStorage });
  try {
    return await closingAfter(file, use);
  } catch (error) {
    if (!exists && !remote) await removeIfEmpty(path).catch(ignore);
    throw error;
  }
}

interface Layout {
  /** The length of the file, or of all the subfiles of a striped one. */
  size: number;
  stripes?: Stripes;
  /** Whether only a concentrator reaches its bytes. */
  isRemote?: true;
}

export async function layoutOf(name: string): Promise<Layout> {
  const env = nodeEnvironment();
  const { path, remote } = await locationOf(name);
  if (remote) return { ...(await describeRemote(env, remote, path)), isRemote: true };
  try {
    const { storage, stripes } = await openDataFile(env, path, { writable: false });
    return { size: await storage.size().finally(() => storage.close()), stripes };
  } catch (error) {
    const serve = error instanceof SubfilesElsewhere && namedServe(env);
    if (!serve) throw error;
    return { ...(await describeRemote(env, serve, path)), isRemote: true };
  }
}

export async function objectAt(file: File, path: string): Promise<Hdf5Object> {
  const object = await file.get(path);
  if (object) return object;
  throw notFound(path, file.binding.file.blocks.path);
}
