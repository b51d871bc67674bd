// `--root`: the one folder in which clients can make the coordinator touch files.
import { dirname, relative } from "node:path";
import type { Disk } from "../../shared/environment.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";

export interface Root {
  /** Throws `PERMISSION_DENIED` for a real path that clients may not use. */
  confine: (realPath: string) => void;
  /** Checks every path, since a file's `.coord` folder, journal or subfiles may be links too. */
  disk: Disk;
}

function contains(folder: string, path: string): boolean {
  return !/^\.\.(\/|$)/.test(relative(folder, path));
}

/** `stateFolder` is a real path. It stays out of reach even when it lies in the root. */
export async function openRoot(disk: Disk, folder: string, stateFolder: string): Promise<Root> {
  if ((await disk.status(folder))?.kind !== "folder") {
    throw new H5CoordError("NOT_FOUND", `--root ${folder} is not a folder`);
  }
  const root = await disk.realPath(folder);
  if (contains(stateFolder, root)) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `--root ${folder} lies in the state folder. Give --state a folder of its own.`,
    );
  }

  const confine = (realPath: string, named = realPath): void => {
    if (contains(root, realPath) && !contains(stateFolder, realPath)) return;
    const where = contains(root, realPath)
      ? "into the coordinator's state folder"
      : `outside the coordinator's root, ${root}`;
    throw new H5CoordError("PERMISSION_DENIED", `${named} leads ${where}`);
  };
  /** A path through a missing folder is judged by the part that exists, and then fails as it would have. */
  const check = async (path: string, named = path): Promise<void> => {
    try {
      confine(await disk.realPath(path), named);
    } catch (error) {
      if (!hasCode(error, "NOT_FOUND") || dirname(path) === path) throw error;
      await check(dirname(path), named);
    }
  };
  const onePath =
    <Rest extends unknown[], Result>(call: (path: string, ...rest: Rest) => Promise<Result>) =>
    async (path: string, ...rest: Rest): Promise<Result> => {
      await check(path);
      return call(path, ...rest);
    };
  const twoPaths = (call: (from: string, to: string) => Promise<void>): typeof call =>
    onePath((from, to: string) => check(to).then(() => call(from, to)));

  const { permissions } = disk;
  return {
    confine,
    disk: {
      open: onePath(disk.open.bind(disk)),
      status: onePath(disk.status.bind(disk)),
      realPath: onePath(disk.realPath.bind(disk)),
      view: onePath(disk.view.bind(disk)),
      list: onePath(disk.list.bind(disk)),
      fileSystem: onePath(disk.fileSystem.bind(disk)),
      writers: onePath(disk.writers.bind(disk)),
      makeFolder: onePath(disk.makeFolder.bind(disk)),
      rename: twoPaths(disk.rename.bind(disk)),
      remove: onePath(disk.remove.bind(disk)),
      removeFolder: onePath(disk.removeFolder.bind(disk)),
      syncFolder: onePath(disk.syncFolder.bind(disk)),
      permissions: permissions && {
        of: onePath(permissions.of.bind(permissions)),
        ofNew: onePath(permissions.ofNew.bind(permissions)),
        set: onePath(permissions.set.bind(permissions)),
        isStrangers: onePath(permissions.isStrangers.bind(permissions)),
      },
    },
  };
}
