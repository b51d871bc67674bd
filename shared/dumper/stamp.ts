// The 32 bytes past a file's end that tie it to its journal: "h5coord", a version, the open period, the dump's number.
import type { Environment } from "../environment.ts";
import { H5CoordError, hasCode, newerFormat } from "../errors.ts";
import { alignUp } from "../extents.ts";
import { STAMP_BYTES } from "../protocol/owner.ts";
import { openDataFile } from "../storage/data-file.ts";
import { readRange } from "../storage/requests.ts";
import type { Storage } from "../storage/storage.ts";
import type { FileFormat } from "./file-format.ts";

const MAGIC = "h5coord";
const STAMP_VERSION = 1;
const SEARCH_BYTES = 2 ** 20;

export function encodeStamp(openPeriod: string, number: number): Buffer {
  const bytes = Buffer.alloc(STAMP_BYTES);
  bytes.write(MAGIC, "latin1");
  bytes[7] = STAMP_VERSION;
  bytes.write(openPeriod, 8, "hex");
  bytes.writeUIntLE(number, 24, 6);
  return bytes;
}

export async function readStamp(
  storage: Storage,
  address: number,
): Promise<{ openPeriod: string; number: number } | undefined> {
  const bytes = await readRange(storage, address, STAMP_BYTES);
  if (bytes.length < STAMP_BYTES || bytes.toString("latin1", 0, 7) !== MAGIC) return undefined;
  if (bytes[7] > STAMP_VERSION) throw newerFormat("The stamp at the file's end", bytes[7]);
  return { openPeriod: bytes.toString("hex", 8, 24), number: bytes.readUIntLE(24, 6) };
}

/** Which of these open periods has stamped a file with this stored end. In the middle of a dump, its stamp can be anywhere. */
export async function findStamp(
  storage: Storage,
  end: number | undefined,
  openPeriods: ReadonlySet<string>,
): Promise<string | undefined> {
  const openPeriodAt = async (address: number): Promise<string | undefined> => {
    const openPeriod =
      address % STAMP_BYTES === 0 ? (await readStamp(storage, address))?.openPeriod : undefined;
    return openPeriod !== undefined && openPeriods.has(openPeriod) ? openPeriod : undefined;
  };
  if (end !== undefined) return openPeriodAt(alignUp(end, STAMP_BYTES));
  for (
    let from = alignUp(await storage.size(), SEARCH_BYTES) - SEARCH_BYTES;
    from >= 0;
    from -= SEARCH_BYTES
  ) {
    const bytes = await readRange(storage, from, SEARCH_BYTES);
    for (let at = bytes.lastIndexOf(MAGIC); at >= 0; at = bytes.subarray(0, at).lastIndexOf(MAGIC)) {
      const openPeriod =
        bytes[at + MAGIC.length] === STAMP_VERSION ? await openPeriodAt(from + at) : undefined;
      if (openPeriod) return openPeriod;
    }
  }
  return undefined;
}

/** Whether a file with this stored end was being written when it became what it is. */
export async function isUnfinished(storage: Storage, end: number | undefined): Promise<boolean> {
  if (end === undefined) return true;
  const last = (await storage.size()) - STAMP_BYTES;
  if (last < end) return false;
  return (
    ((await readStamp(storage, alignUp(end, STAMP_BYTES))) ?? (await readStamp(storage, last))) !== undefined
  );
}

export async function isUnfinishedFile(
  env: Environment,
  path: string,
  { end }: FileFormat,
): Promise<boolean> {
  if (!end) return false;
  return ask(env, path, async (storage) => isUnfinished(storage, (await end.read(storage, path)).address));
}

export async function isGuardedFile(env: Environment, path: string, { guard }: FileFormat): Promise<boolean> {
  return guard !== undefined && ask(env, path, (storage) => guard.isIn(storage));
}

/** Whether libhdf5 has marked it as open for writing. A file that cannot be made out has no mark. */
export async function isMarked(storage: Storage, path: string, { writerMark }: FileFormat): Promise<boolean> {
  try {
    return (await writerMark?.isSet(storage, path)) ?? false;
  } catch (error) {
    if (hasCode(error, "NOT_HDF5", "CORRUPT", "UNSUPPORTED")) return false;
    throw error;
  }
}

/** False for a file that is missing, or not of the format. */
async function ask(
  env: Environment,
  path: string,
  question: (storage: Storage) => Promise<boolean>,
): Promise<boolean> {
  if (!(await env.disk.status(path))) return false;
  const { storage } = await openDataFile(env, path, { writable: false });
  try {
    return await question(storage);
  } catch (error) {
    if (hasCode(error, "NOT_HDF5")) return false;
    throw error;
  } finally {
    await storage.close();
  }
}

export function needsRecovery(path: string): H5CoordError {
  return new H5CoordError(
    "NEEDS_RECOVERY",
    `${path} was copied, renamed or linked while it was being written, or its journal is gone. "h5coord recover" finds ` +
      `a renamed file's journal if its ".coord" folder is beside it, under the old name. With --force it goes on ` +
      `without the journal's commits.`,
  );
}

export function assertNotTruncated(path: string, size: number, end = 0): void {
  if (size < end) throw new H5CoordError("CORRUPT", `${path} is truncated: it has ${size} of ${end} bytes`);
}
