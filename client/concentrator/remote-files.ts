// The files of a `serve --root`, for a client that has no file system in common with it.
import { dirname } from "node:path";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import type { IoCalls } from "../../shared/protocol/io.ts";
import type { Stripes } from "../../shared/storage/storage.ts";
import { ifReachable } from "../../shared/storage/striped/find-set.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import type { Route } from "../session/route.ts";
import { IoLink } from "./io-link.ts";

/** Set to 1, it says that paths are those of the `serve`, even where this host has the same folder. */
export const REMOTE_VARIABLE = "H5COORD_REMOTE_FILES";

/** The part of a disk that finds files. `status` gives something for a path that exists. */
export interface FileNames {
  realPath(path: string): Promise<string>;
  status(path: string): Promise<unknown>;
}

export async function findRemote(
  env: ClientEnvironment,
  route: Route,
  path: string,
): Promise<IoCalls["io.find"]["reply"]> {
  const link = new IoLink(env, route, async () => {});
  try {
    return await link.repeatedly((send) => send("io.find", { path }));
  } catch (cause) {
    if (!hasCode(cause, "PROTOCOL") || !String(cause).includes("does not know")) throw cause;
    throw new H5CoordError(
      "NOT_FOUND",
      `Cannot open ${path}: the folder ${dirname(path)} does not exist here, and the coordinator has no --root to serve it from`,
      { cause },
    );
  } finally {
    link.close();
  }
}

export async function describeRemote(
  env: ClientEnvironment,
  route: Route,
  path: string,
): Promise<{ size: number; stripes?: Stripes }> {
  const link = new IoLink(env, route, (send) =>
    send("io.open", { path, member: env.random.hex(16), writes: false }),
  );
  try {
    return await link.repeatedly(async (send, { stripes }) => ({
      size: (await send("io.size", {})).size,
      stripes,
    }));
  } finally {
    link.close();
  }
}

/** For finding the files that another one names. What lies outside the coordinator's root is not there. */
export function remoteNames(env: ClientEnvironment, route: Route): FileNames {
  return {
    realPath: async (path) => (await findRemote(env, route, path)).realPath,
    status: async (path) => (await ifReachable(findRemote(env, route, path)))?.kind,
  };
}
