// A file that a client with no HDF5 code has opened in mode "r": read by the engine while it is loaded, else at rest.
import { Hdf5File } from "../../shared/hdf5/objects/hdf5-file.ts";
import { hdf5Format, readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import { type DataFile, openDataFile } from "../../shared/storage/data-file.ts";
import { DataReader, type Writers } from "../../shared/transactions/reader.ts";
import { ignore } from "../../shared/wait.ts";
import type { EngineEnvironment } from "./engine.ts";

export interface Reading {
  readonly reader: DataReader;
  readonly file: Hdf5File;
  readonly data: DataFile;
  readonly inode: string;
}

export async function openReading(env: EngineEnvironment, path: string, writers: Writers): Promise<Reading> {
  const data = await openDataFile(env, path, { writable: false });
  try {
    const { inode } = await data.anchor.status();
    const reader = new DataReader(
      { env, path, data, storage: data.storage, inode, format: hdf5Format },
      writers,
    );
    const file = new Hdf5File(env, path, await reader.view((tx) => readGeometry(tx, path)));
    return { reader, file, data, inode };
  } catch (error) {
    await data.storage.close().catch(ignore);
    throw error;
  }
}
