// Where the file of an `open` is: on a file system of this host, or only on that of a `serve --root`.
import { dirname, resolve } from "node:path";
import type { FileStat } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { assertIsFile } from "../../shared/storage/file-storage.ts";
import { findRemote, REMOTE_VARIABLE } from "../concentrator/remote-files.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";
import { type CoordinatorChoice, namedServe } from "./discovery.ts";
import type { OpenMode } from "./open-options.ts";

export interface FileLocation {
  /** The real path. */
  path: string;
  exists: boolean;
  /** The `serve` on whose host that is, if not on this one. */
  remote?: Route;
}

function checkKind(path: string, kind: FileStat["kind"] | undefined, mode: OpenMode): void {
  if (kind) assertIsFile(path, kind);
  else if (mode === "r" || mode === "r+") throw new H5CoordError("NOT_FOUND", `${path} does not exist`);
}

async function locateHere({ disk }: ClientEnvironment, given: string, mode: OpenMode): Promise<FileLocation> {
  const path = await disk.realPath(given);
  disk.refresh?.(path);
  const found = await disk.status(path);
  if (!found && (await disk.status(dirname(path)))?.kind !== "folder")
    throw new H5CoordError("NOT_FOUND", `Cannot open ${path}: the folder ${dirname(path)} does not exist`);
  checkKind(path, found?.kind, mode);
  return { path, exists: found !== undefined };
}

/** It tells the common mistakes before a coordinator is started for them. */
export async function locate(
  env: ClientEnvironment,
  given: string,
  mode: OpenMode,
  options: { coordinator?: CoordinatorChoice; remote?: boolean },
): Promise<FileLocation> {
  const serve = namedServe(env, options.coordinator);
  if (!serve) return locateHere(env, given, mode);
  if (!options.remote && env.variable(REMOTE_VARIABLE) !== "1") {
    try {
      return await locateHere(env, given, mode);
    } catch (error) {
      if (!hasCode(error, "NOT_FOUND") || (await env.disk.status(dirname(given)))) throw error;
    }
  }
  const { realPath, kind } = await findRemote(env, serve, resolve(given));
  checkKind(realPath, kind, mode);
  return { path: realPath, exists: kind !== undefined, remote: serve };
}
