// The command line's FILE:/path.
import { dirname } from "node:path";
import { H5CoordError } from "../../shared/errors.ts";
import { nodeDisk } from "../../shared/node/disk.ts";

export interface Location {
  file: string;
  /** Absolute. Undefined when only a file was named. */
  path?: string;
}

/** Names of files, folders and objects may all hold colons, so what is on the disk decides where the file's ends. */
export async function parseLocation(text: string): Promise<Location> {
  const colons = [...text.matchAll(/:/g)].map(({ index }) => index);
  const kindUpTo = async (end: number): Promise<string | undefined> =>
    (await nodeDisk.status(text.slice(0, end)))?.kind;
  for (const colon of colons) {
    if (text[colon + 1] === "/" && (await kindUpTo(colon + 1)) !== "folder") {
      return { file: text.slice(0, colon), path: text.slice(colon + 1) };
    }
  }
  if (await kindUpTo(text.length)) return { file: text };
  for (const colon of colons.reverse()) {
    if ((await kindUpTo(colon)) === "file")
      return { file: text.slice(0, colon), path: `/${text.slice(colon + 1)}` };
  }
  // A file that is still to be created ends with its extension.
  const [, file, path] = /^((?:.*\/)?[^/]+\.[a-z][a-z\d]*):([^/].*)$/is.exec(text) ?? [];
  const isInFolder = (await nodeDisk.status(dirname(text)))?.kind === "folder" && path?.includes("/");
  return file === undefined || isInFolder ? { file: text } : { file, path: `/${path}` };
}

export async function parseDatasetLocation(text: string): Promise<Required<Location>> {
  const { file, path } = await parseLocation(text);
  if (path !== undefined) return { file, path };
  throw new H5CoordError("INVALID_ARGUMENT", `Name the dataset after the file, as in ${file}:/entry/data`);
}

/** For what is to be removed or moved. A shell variable that is empty must not turn it into the group above. */
export function assertNamesMember(file: string, path: string): void {
  const [, ...names] = path.split("/");
  if (names.every((name) => name !== "" && name !== ".")) return;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    path === "/"
      ? `The path is empty. Name an object in the file, as in ${file}:/entry/old`
      : `The path ${path} has an empty name. Write it with no "/" at its end, and with no "//" or "/./".`,
  );
}
