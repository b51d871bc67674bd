// The guard: a header message of an unassigned type, flagged "fail if unknown and opened for writing". While a file
// has it, libhdf5 reads the file and refuses to write it, whether or not anybody holds a lock.
//
// From superblock version 2 on it is in the superblock extension, since libhdf5 has cut off the stamp by the time that
// it reaches the root group. Older superblocks can have no extension, so there it is in the root group's header.
import type { FileEdit, Guard } from "../../dumper/file-format.ts";
import { hasCode } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import { readOnlyTransaction } from "../../transactions/direct-reads.ts";
import { type Context, makeContext } from "../context.ts";
import { GUARD_MESSAGE, isGuard } from "./messages.ts";
import { ObjectHeader } from "./object-header.ts";
import { FILE_OBJECT } from "./shared-messages.ts";
import { type Superblock, withExtension } from "./superblock-fields.ts";

/** Works an edit out on a file at rest, and leaves the writing to others. */
class Draft {
  readonly edit: FileEdit;
  private readonly superblock: Superblock;
  private readonly ctx: Context;

  constructor(storage: Storage, superblock: Superblock, end: number) {
    const edit: FileEdit = (this.edit = { writes: [], freed: [], end });
    this.superblock = superblock;
    this.ctx = makeContext(
      {
        ...readOnlyTransaction(storage),
        write: (_, address, bytes) => void edit.writes.push({ address, bytes: Buffer.from(bytes) }),
        allocate: (size) => Promise.resolve((edit.end += size) - size),
        free: (_, address, size) => void edit.freed.push([address, size]),
        create: () => undefined,
      },
      superblock,
    );
  }

  private get usesExtension(): boolean {
    return this.superblock.superblockVersion >= 2;
  }

  async isGuarded(): Promise<boolean> {
    return (await this.header())?.messages.some(isGuard) ?? false;
  }

  async add(): Promise<void> {
    const header = await this.header();
    if (header && !header.messages.some(isGuard)) await header.insert(GUARD_MESSAGE);
    else if (!header && this.usesExtension)
      this.setExtension((await ObjectHeader.create(this.ctx, [GUARD_MESSAGE])).address);
  }

  async remove(): Promise<void> {
    const header = await this.header();
    const guard = header?.messages.find(isGuard);
    if (!header || !guard) return;
    if (!this.usesExtension || header.messages.length > 1) return header.withdraw(guard);
    this.setExtension(undefined);
    for (const { address, size } of header.extents()) this.ctx.tx.free(FILE_OBJECT, address, size);
  }

  /** The header that has the guard, or is to have it. */
  private async header(): Promise<ObjectHeader | undefined> {
    const { extension, root } = this.superblock;
    if (this.usesExtension)
      return extension === undefined ? undefined : ObjectHeader.read(this.ctx, FILE_OBJECT, extension);
    try {
      return await ObjectHeader.read(this.ctx, root, root);
    } catch (error) {
      // No commit can change a file whose root cannot be read, and a forced recovery must still finish it.
      if (hasCode(error, "CORRUPT", "UNSUPPORTED")) return undefined;
      throw error;
    }
  }

  private setExtension(address: number | undefined): void {
    this.ctx.tx.write(FILE_OBJECT, 0, withExtension(this.superblock, address));
  }
}

export function hdf5Guard(readSuperblock: (storage: Storage) => Promise<Superblock>): Guard {
  const draft = async (storage: Storage, end = 0): Promise<Draft> =>
    new Draft(storage, await readSuperblock(storage), end);
  return {
    isIn: async (storage) => (await draft(storage)).isGuarded(),
    async add(storage, end) {
      const adding = await draft(storage, end);
      await adding.add();
      return adding.edit;
    },
    async remove(storage) {
      const removing = await draft(storage);
      await removing.remove();
      return removing.edit;
    },
  };
}
