// A file that a client with no HDF5 code has opened in mode "r": read by the engine while it is loaded, else at rest.
import { assertOwnerMayRun, isOwedCommits } from "../../shared/dumper/liveness.ts";
import { guestsIdOf, readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import { hdf5Format, readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import { DataReader, type Writers } from "../../shared/transactions/reader.ts";
import { ignore } from "../../shared/wait.ts";
import { epochEnded } from "../files/epoch.ts";
import type { EngineEnvironment } from "./engine.ts";

/** Its descriptors stay open until the connection, its views and its snapshot have all released it. */
export class Reading {
  readonly reader: DataReader;
  readonly file: Hdf5File;
  readonly data: DataFile;
  private users = 1;

  constructor(reader: DataReader, file: Hdf5File, data: DataFile) {
    this.reader = reader;
    this.file = file;
    this.data = data;
  }

  retain(): this {
    this.users++;
    return this;
  }

  release(): void {
    if (--this.users === 0) this.data.storage.close().catch(ignore);
  }

  use<T>(work: () => Promise<T>): Promise<T> {
    this.retain();
    return work().finally(() => this.release());
  }
}

/** With `expected`, no file of another inode is read. */
export async function openReading(
  env: EngineEnvironment,
  path: string,
  writersOf: (storage: Storage) => Writers,
  expected?: string,
): Promise<Reading> {
  const data = await openDataFile(env, path, { writable: false });
  try {
    const { inode } = await data.anchor.status();
    if (expected !== undefined && inode !== expected) throw epochEnded(path);
    const reader = new DataReader(
      { env, path, data, storage: data.storage, inode, format: hdf5Format },
      writersOf(data.storage),
    );
    const file = new Hdf5File(env, path, await reader.view((tx) => readGeometry(tx, path)));
    return new Reading(reader, file, data);
  } catch (error) {
    await data.storage.close().catch(ignore);
    throw error;
  }
}

/** What a client says of its joining through the file's folder. */
export interface Visitor {
  visits?: boolean;
  unreachableOwner?: string;
  joinedLife?: string;
}

/**
 * What to make of this coordinator's failure to join a reader. `OWNED_ELSEWHERE` sends the client on to the owner.
 * One that has no way to ask for an invitation gets the last dump.
 */
export async function refusalOfReader(
  env: EngineEnvironment,
  path: string,
  error: unknown,
  { visits, unreachableOwner, joinedLife }: Visitor,
): Promise<unknown> {
  if (!visits || !hasCode(error, "OWNED_ELSEWHERE", "PERMISSION_DENIED")) return error;
  const record = await readOwnerRecord(env.disk, path).catch(ignore);
  if (!record) return error;
  const isDenied = hasCode(error, "PERMISSION_DENIED");
  if (await isOwedCommits(env.disk, path, record, joinedLife)) {
    if (isDenied) await assertOwnerMayRun(env, path, record, error);
    return isDenied ? new H5CoordError("OWNED_ELSEWHERE", `${path} is open in another coordinator`) : error;
  }
  const isGivenUp = unreachableOwner !== undefined && unreachableOwner === guestsIdOf(record);
  return isGivenUp && !isDenied ? new H5CoordError("UNSUPPORTED", messageOf(error)) : error;
}
