// A file that a client with no HDF5 code has opened in mode "r": read by the engine while it is loaded, else at rest.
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
