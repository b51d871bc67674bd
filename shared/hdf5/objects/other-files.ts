// A client's way to the files that virtual datasets and external links name. The engine has none.
import { H5CoordError } from "../../errors.ts";
import type { BoundObject } from "./bound-object.ts";
import type { Hdf5File } from "./hdf5-file.ts";

/** Where a name has been found: as `name`, which may be its last part alone, from `folder`. */
export interface OtherPlace {
  readonly folder: string;
  readonly name: string;
  readonly realPath: string;
}

/** Open for reading, until its user closes it. */
export interface OtherFile {
  readonly root: BoundObject;
  close(): Promise<unknown>;
}

export interface OtherFiles {
  find(name: string, kind: "source" | "link"): Promise<OtherPlace | undefined>;
  open(path: string, asSnapshot: boolean): Promise<OtherFile>;
}

/** Has each file that may lead into others. */
export const otherFiles = new WeakMap<Hdf5File, OtherFiles>();

/** `name` is that of the file that is wanted. */
export function confined(file: Hdf5File, name: string): H5CoordError {
  return new H5CoordError(
    "PERMISSION_DENIED",
    `The path leads into ${name}, and ${file.path} was opened with externalLinks: false`,
  );
}

export function othersOf(file: Hdf5File, name: string): OtherFiles {
  const others = otherFiles.get(file);
  if (!others) throw confined(file, name);
  return others;
}
