// The `.coord` folder and what is in it are as open as their data file: no more, since the journal holds its values,
// and no less, since whoever may write the file may have to recover it.
import { assertOwnFolder } from "./dumper/owner-record.ts";
import type { Account, Disk } from "./environment.ts";
import { forCompanion, forFolder, isNoWider, mapRights, type Permissions } from "./permissions.ts";
import { ownerFolder } from "./protocol/owner.ts";

/** Names that are ours to change, where anybody who may write the file can add others. */
const OWN_ENTRIES = /^(lock|owner\.json|(journal|fence|writers)-[0-9a-f]{32}|term-[0-9a-f]{32}-\d+|host)$/;
/** All that such a folder can hold, with drafts, and what NFS and FUSE keep of removed files. */
const USUAL_ENTRIES =
  /^(lock$|owner\.json|file\.new|host(\.|$)|(journal|fence|writers|term|knock|invitation)-|\.nfs|\.fuse_hidden)/;

/** The disk, but what it makes in the file's folder gets the file's permissions, or those that `creator` will give it. */
export function companionDisk(disk: Disk, file: string, creator?: Account): Disk {
  const { permissions } = disk;
  if (!permissions) return disk;
  const folder = ownerFolder(file);
  const ofData = async (): Promise<Permissions> => {
    const found = await permissions.of(file);
    if (found) return found;
    const fresh = await permissions.ofNew(file, creator);
    // With nobody to make it, the file has been removed, and what it allowed is not known.
    return creator ? fresh : mapRights(fresh, () => 0);
  };
  return {
    ...disk,
    async open(path, flag, given) {
      const isNew = path.startsWith(`${folder}/`) && (flag === "create" || flag === "replace");
      return disk.open(path, flag, given ?? (isNew ? forCompanion(await ofData()) : undefined));
    },
    async makeFolder(path) {
      await disk.makeFolder(
        path,
        `${path}/`.startsWith(`${folder}/`) ? forFolder(await ofData()) : undefined,
      );
      // It may have been there already.
      if (path === folder) await assertOwnFolder(disk, file);
    },
  };
}

/** Gives a function that brings the folder up to date with the file's permissions, whenever those have changed. */
export function permissionFollower(
  disk: Disk,
  file: string,
  inode: string,
  openPeriod: string,
): () => Promise<void> {
  const { permissions } = disk;
  const folder = ownerFolder(file);
  let followed: string | undefined;
  return async () => {
    const data = await permissions?.of(file, inode);
    if (!permissions || !data || JSON.stringify(data) === followed) return;
    const [names, present] = [await disk.list(folder), await permissions.of(folder)];
    if (!present) return;
    for (const name of names) {
      if (!OWN_ENTRIES.test(name)) continue;
      const entry = `${folder}/${name}`;
      const isFolder = (await disk.status(entry))?.kind === "folder";
      // One that is more private than its folder has been moved here, by somebody who wants to read it.
      await permissions.set(entry, isFolder ? forFolder(data) : forCompanion(data), present);
    }
    // Whoever may write the file's parent can give a private folder of ours this name, even another file's.
    const isUsual = (name: string): boolean =>
      USUAL_ENTRIES.test(name) && (!name.startsWith("journal-") || name.includes(openPeriod));
    const maySet = names.every(isUsual) || isNoWider(forFolder(data), present);
    if (maySet) await permissions.set(folder, forFolder(data));
    if (maySet) followed = JSON.stringify(data);
  };
}
