import type { AllocatorSettings } from "../../shared/allocation.ts";
import type { OptionTypes } from "../../shared/options.ts";
import type { Storage, Stripes } from "../../shared/storage/storage.ts";
import type { WaitOptions } from "../../shared/wait.ts";

/** As in h5py: read; read and write; the same, creating if missing; create or replace; create or fail. */
export type OpenMode = "r" | "r+" | "a" | "w" | "x";

/** `power`: what was acknowledged survives a power cut. `process`: it survives killed processes; nothing is synced. */
export type Durability = "power" | "process";

/** Options for opening a file of any format. */
export interface FileOptions extends WaitOptions, Partial<AllocatorSettings> {
  /** Default `power`. It belongs to the file: asking for more than its other writers chose is an error. */
  durability?: Durability;
  /** Stripes a new file over subfiles. For an existing one it must agree with what is stored. */
  stripes?: Partial<Stripes>;
  /** Puts a layer of your own over this client's I/O. */
  wrapStorage?: (inner: Storage) => Storage;
  /** @internal Takes the durability of the file's other writers, if there are any. */
  followDurability?: boolean;
}

/** @internal */
export const FILE_OPTION_TYPES: OptionTypes<FileOptions> = {
  durability: "any",
  followDurability: "boolean",
  stripes: "any",
  wrapStorage: "function",
  metaBlockSize: "any",
  smallDataBlockSize: "any",
  alignment: "any",
  threshold: "any",
  maxAddress: "any",
};
