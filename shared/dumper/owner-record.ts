// The record in a file's `.coord` folder that names its coordinator and its journal.
import { readSmallFile } from "../disk-io.ts";
import type { Disk } from "../environment.ts";
import { H5CoordError, hasCode, newerFormat } from "../errors.ts";
import type { Host } from "../hosts.ts";
import type { Adoption } from "../protocol/dumps.ts";
import { type Owner, ownerFolder, RECORD_NAME } from "../protocol/owner.ts";

export const OWNER_RECORD_VERSION = 1;
const MAX_RECORD_BYTES = 2 ** 20;

export interface OwnerRecord {
  version: typeof OWNER_RECORD_VERSION;
  owner: Owner;
  /** The open period's id. */
  life: string;
  journalBesideFile: boolean;
  /** Tells a folder that was copied or restored with its file from one whose file was replaced. */
  folderInode: string;
  /** The member that made the file, so that its `open` can be answered again. */
  creator?: string;
  /** That member's client, if its mode was "w" or "x". */
  creatorClient?: Adoption["makingClient"];
  /** The inode of the file that it replaces. While that is still at the path, its `open` has done nothing. */
  replaces?: string;
  /** Where its dumper runs. The first release, which held no record locks, left it out. */
  host?: Host;
}

function isOwner(owner: Owner | undefined): boolean {
  if (owner?.kind === "local")
    return (
      typeof owner.home === "string" &&
      typeof owner.process?.pid === "number" &&
      // It becomes a part of file names.
      (owner.guests === undefined || /^[0-9a-f]{16}$/.test(owner.guests?.id))
    );
  return owner?.kind === "serve" && typeof owner.name === "string" && Array.isArray(owner.urls);
}

function parse(bytes: Buffer): Partial<OwnerRecord> | undefined {
  try {
    return JSON.parse(bytes.toString()) as Partial<OwnerRecord> | undefined;
  } catch {
    return undefined;
  }
}

/** Whoever owns a file's folder could forge its journal, and pose as its coordinator. */
export async function assertOwnFolder({ permissions }: Disk, path: string): Promise<void> {
  const folder = ownerFolder(path);
  if (!(await permissions?.isStrangers(folder, path))) return;
  throw new H5CoordError(
    "PERMISSION_DENIED",
    `${folder} belongs to a user who may not write ${path}, and is not trusted. Have it removed, or use another name.`,
  );
}

/** Undefined if nobody owns the file. */
export function readOwnerRecord(disk: Disk, path: string): Promise<OwnerRecord | undefined> {
  const reading = readOwnerRecordIn(disk, ownerFolder(path));
  if (!disk.permissions) return reading;
  return reading.then(async (record) => record && assertOwnFolder(disk, path).then(() => record));
}

export async function readOwnerRecordIn(disk: Disk, folder: string): Promise<OwnerRecord | undefined> {
  const recordPath = `${folder}/${RECORD_NAME}`;
  let bytes: Buffer;
  try {
    disk.refresh?.(recordPath);
    if (!(await disk.status(recordPath))) return undefined;
    bytes = await readSmallFile(disk, recordPath, MAX_RECORD_BYTES);
  } catch (error) {
    if (hasCode(error, "NOT_FOUND")) return undefined;
    if (!hasCode(error, "INVALID_ARGUMENT") || !(await disk.status(recordPath))) throw error;
    bytes = Buffer.alloc(0);
  }
  const record = parse(bytes);
  const version = Number(record?.version);
  if (version > OWNER_RECORD_VERSION) throw newerFormat(recordPath, version);
  if (
    record?.version !== OWNER_RECORD_VERSION ||
    !isOwner(record.owner) ||
    !/^[0-9a-f]{32}$/.test(record.life ?? "")
  ) {
    throw new H5CoordError(
      "JOURNAL_DAMAGED",
      `${recordPath} is damaged. "h5coord recover --force" sets its folder aside.`,
    );
  }
  return record as OwnerRecord;
}

/** Undefined unless the record names an owner that answers knocks. */
export function guestsIdOf(record: OwnerRecord | undefined): string | undefined {
  return record?.owner.kind === "local" ? record.owner.guests?.id : undefined;
}

export function describeOwner(owner: Owner): string {
  return owner.kind === "serve"
    ? `the coordinator at ${owner.urls.join(", ")}`
    : `the local coordinator in ${owner.home} on ${owner.process.host}`;
}
