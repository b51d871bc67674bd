// A guest can change a striped file's stub and config, and so choose what its owner opens as the subfiles.
import { dirname } from "node:path";
import type { Disk, DiskFile } from "../../shared/environment.ts";
import { type Permissions, READ, WRITE } from "../../shared/permissions.ts";

export interface StubPlace {
  path: string;
  inode: string;
}

/** Whether all who may read or write the stub may do so with the subfile. */
function isAsOpen(subfile: Permissions, stub: Permissions): boolean {
  const has = (rights = 0, needed: number): boolean => (needed & (READ | WRITE) & ~rights) === 0;
  const haveAll = (kind: "users" | "groups"): boolean =>
    stub[kind].every(([id, needed]) => has(new Map(subfile[kind]).get(id), needed));
  return (
    subfile.uid === stub.uid &&
    has(subfile.gid === stub.gid ? subfile.group : subfile.others, stub.group) &&
    has(subfile.others, stub.others) &&
    haveAll("users") &&
    haveAll("groups")
  );
}

/** It goes by the open file, since the name may lead elsewhere by now. */
async function isOwn(disk: Disk, stub: StubPlace, path: string, file: DiskFile): Promise<boolean> {
  const [opened, allowed] = [await file.describe?.(), await disk.permissions?.of(stub.path)];
  if (!opened || !allowed) return true;
  // Elsewhere, only a folder's permissions may keep another set private.
  const belongs = dirname(path) === dirname(stub.path) || path.includes(`.subfile_${stub.inode}_`);
  return belongs && opened.realPath === path && isAsOpen(opened.permissions, allowed);
}

/** The disk for opening that stub's subfiles. `onForeign` may throw for one that its guests have no right to. */
export function subfileDisk(disk: Disk, stub: StubPlace, onForeign: (subfile: string) => void): Disk {
  return {
    ...disk,
    async open(path, flag, permissions) {
      const file = await disk.open(path, flag, permissions);
      try {
        if (!(await isOwn(disk, stub, path, file))) onForeign(path);
        return file;
      } catch (error) {
        await file.close();
        throw error;
      }
    },
  };
}
