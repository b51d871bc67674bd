// What one connection has open at a concentrator.
import { H5CoordError } from "../../shared/errors.ts";
import type { Storage, WriteRequest } from "../../shared/storage/storage.ts";

export interface Handle {
  use<T>(work: (storage: Storage) => Promise<T>): Promise<T>;
  /** Refuses what the client may not write. It decides, and begins to write, in the turn of the call. */
  write(requests: readonly WriteRequest[], run: string | undefined): Promise<void>;
  close(): void;
}

/** Has the client open it again. */
export function handleEnded(): H5CoordError {
  return new H5CoordError("CONNECTION_LOST", "The concentrator has no file open for this connection");
}

export function openForReading(name: string): H5CoordError {
  return new H5CoordError("READ_ONLY", `${name} is open for reading`);
}
