// libhdf5's rules for finding the files that external links and virtual datasets name.
import { basename, dirname, isAbsolute, resolve } from "node:path";
import type { OtherPlace } from "../../shared/hdf5/objects/other-files.ts";
import type { FileNames } from "../concentrator/remote-files.ts";

const ORIGIN = /^\$\{ORIGIN\}/;

/** The file that holds the name: its real path, and the one by which it was opened. */
export interface Naming {
  readonly realPath: string;
  readonly openedAs: string;
}

function foldersFor(kind: "source" | "link", { realPath, openedAs }: Naming): string[] {
  if (kind === "link") return [dirname(realPath)];
  const prefixes = (process.env.HDF5_VDS_PREFIX ?? "").split(":").filter(Boolean);
  const folder = dirname(openedAs);
  return [...prefixes.map((prefix) => prefix.replace(ORIGIN, () => folder)), folder, ".", dirname(realPath)];
}

/** Of an absolute path that is out of date, the last name is looked for as a relative one is. */
export async function findOther(
  disk: FileNames,
  naming: Naming,
  name: string,
  kind: "source" | "link",
): Promise<OtherPlace | undefined> {
  const folders = foldersFor(kind, naming).map((folder) => resolve(folder));
  const places = folders.map((folder) => ({ folder, name: isAbsolute(name) ? basename(name) : name }));
  if (isAbsolute(name)) places.unshift({ folder: "/", name });
  else if (kind === "link") places.push({ folder: folders[0], name: basename(name) });
  for (const place of places) {
    const path = resolve(place.folder, place.name);
    if (await disk.status(path))
      return {
        folder: await disk.realPath(place.folder),
        name: place.name,
        realPath: await disk.realPath(path),
      };
  }
  return undefined;
}
