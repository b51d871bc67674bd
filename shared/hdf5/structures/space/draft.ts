// Works out an edit of a file at rest, and leaves the writing to others.
import type { FileEdit } from "../../../dumper/file-format.ts";
import { hasCode } from "../../../errors.ts";
import { ExtentSet } from "../../../extents.ts";
import { Overlay } from "../../../overlay.ts";
import type { Storage } from "../../../storage/storage.ts";
import { readOnlyTransaction } from "../../../transactions/direct-reads.ts";
import { type Context, makeContext } from "../../context.ts";
import type { NewMessage } from "../messages.ts";
import { ObjectHeader } from "../object-header.ts";
import { FILE_OBJECT } from "../shared-messages.ts";
import { type Superblock, withExtension } from "../superblock-fields.ts";

/** Where a draft gets its space, by absolute addresses. */
export interface DraftSpace {
  take(size: number): number;
  give(address: number, size: number): void;
}

export class Draft {
  readonly superblock: Superblock;
  readonly ctx: Context;
  /**
   * The header for messages about the whole file: the extension from superblock version 2 on, and before that the root
   * group's, since there can be no extension.
   */
  header: ObjectHeader | undefined;
  /** It is set before the first edit that takes space. */
  space?: DraftSpace;
  private readonly written = new Overlay();
  private readonly freed = new ExtentSet();
  private readonly taken = new ExtentSet();

  private constructor(storage: Storage, superblock: Superblock) {
    this.superblock = superblock;
    this.ctx = makeContext(
      {
        ...readOnlyTransaction(storage),
        write: (_, address, bytes) => this.written.write(address, Buffer.from(bytes)),
        allocate: async (size) => this.allocate(size),
        free: (_, address, size) => this.free(address, size),
        create: () => undefined,
      },
      superblock,
    );
  }

  static async of(storage: Storage, superblock: Superblock): Promise<Draft> {
    const draft = new Draft(storage, superblock);
    const { extension, root } = superblock;
    if (draft.usesExtension) {
      if (extension !== undefined) draft.header = await ObjectHeader.read(draft.ctx, FILE_OBJECT, extension);
      return draft;
    }
    try {
      draft.header = await ObjectHeader.read(draft.ctx, root, root);
    } catch (error) {
      // No commit can change a file whose root cannot be read, and a forced recovery must still finish it.
      if (!hasCode(error, "CORRUPT", "UNSUPPORTED")) throw error;
    }
    return draft;
  }

  get extension(): ObjectHeader | undefined {
    return this.usesExtension ? this.header : undefined;
  }

  /** Puts a message into the header, and makes an extension for it if need be. */
  async insert(message: NewMessage): Promise<void> {
    if (this.header) return this.header.insert(message);
    if (this.usesExtension) this.setExtension(await ObjectHeader.create(this.ctx, [message]));
  }

  dropEmptyExtension(): void {
    const { extension } = this;
    if (!extension || extension.messages.length > 0) return;
    this.setExtension(undefined);
    for (const { address, size } of extension.extents()) this.ctx.tx.free(FILE_OBJECT, address, size);
  }

  finish(end: number): FileEdit {
    const writes = this.written.bytes.toArray().map(([address, bytes]) => ({ address, bytes }));
    return { writes, freed: this.freed.toArray(), end };
  }

  private get usesExtension(): boolean {
    return this.superblock.superblockVersion >= 2;
  }

  private setExtension(header: ObjectHeader | undefined): void {
    this.header = header;
    this.ctx.tx.write(FILE_OBJECT, 0, withExtension(this.superblock, header?.address));
  }

  private allocate(size: number): number {
    const address = this.space!.take(size);
    // What it has freed itself stays in use.
    for (const part of this.freed.outside(address, size)) this.taken.add(...part);
    this.freed.subtract(address, size);
    return address;
  }

  private free(address: number, size: number): void {
    this.written.delete(address, size);
    for (const part of this.taken.outside(address, size)) this.freed.add(...part);
    this.taken.subtract(address, size);
    this.space?.give(address, size);
  }
}
