// The guard: a header message of an unassigned type, flagged "fail if unknown and opened for writing". While a file
// has it, libhdf5 reads the file and refuses to write it, whether or not anybody holds a lock.
//
// From superblock version 2 on it is in the superblock extension, since libhdf5 has cut off the stamp by the time that
// it reaches the root group. Older superblocks can have no extension, so there it is in the root group's header.
//
// The edit that puts it in takes the stored free space out, and the one that takes it out stores the free space.
import type { Guard } from "../../../dumper/file-format.ts";
import { alignUp } from "../../../extents.ts";
import type { Storage } from "../../../storage/storage.ts";
import { GUARD_MESSAGE, isGuard } from "../messages.ts";
import type { Draft } from "./draft.ts";
import { SpaceAtClose, SpaceAtEnd } from "./draft-space.ts";
import { readSpaceInfo } from "./space-info.ts";
import { dropManagers, storeSpace, takeStoredSpace } from "./stored-space.ts";

function isGuarded({ header }: Draft): boolean {
  return header?.messages.some(isGuard) ?? false;
}

export function hdf5Guard(draftOf: (storage: Storage) => Promise<Draft>): Guard {
  return {
    isIn: async (storage) => isGuarded(await draftOf(storage)),
    async add(storage, end, wasClosed) {
      const draft = await draftOf(storage);
      const pageSize = readSpaceInfo(draft.extension)?.pageSize;
      const space = (draft.space = new SpaceAtEnd(end, pageSize));
      const pieces = await takeStoredSpace(draft, wasClosed && !isGuarded(draft));
      if (!isGuarded(draft)) await draft.insert(GUARD_MESSAGE);
      return { ...draft.finish(space.end), pieces, pageSize };
    },
    async remove(storage, end, closing) {
      const draft = await draftOf(storage);
      const pageSize = readSpaceInfo(draft.extension)?.pageSize;
      const guard = draft.header?.messages.find(isGuard);
      if (!guard) return draft.finish(end);
      const length = alignUp(end, pageSize ?? 1);
      const space = (draft.space = closing && new SpaceAtClose(length, closing, pageSize));
      draft.header?.withdraw(guard);
      draft.dropEmptyExtension();
      if (space) return draft.finish(await storeSpace(draft, space));
      await dropManagers(draft, length);
      return draft.finish(length);
    },
  };
}
