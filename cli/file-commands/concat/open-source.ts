// One moment of a source. A small one is read in one piece, and closed at once.
import { openFile } from "../../../client/blocks/open.ts";
import type { ClientEnvironment } from "../../../client/session/environment.ts";
import { readFully, withFile } from "../../../shared/disk-io.ts";
import type { Context } from "../../../shared/hdf5/context.ts";
import { MessageType } from "../../../shared/hdf5/structures/messages.ts";
import { hdf5Format, readFileStart } from "../../../shared/hdf5/structures/superblock.ts";
import { PageCache } from "../../../shared/storage/page-cache.ts";
import type { ReadRequest } from "../../../shared/storage/storage.ts";
import { ignore } from "../../../shared/wait.ts";
import { hasOwner } from "../at-rest.ts";
import type { Source } from "../source-list.ts";

const SMALL_BYTES = 2 ** 20;

/** A whole file in memory. */
export class FileImage {
  readonly bytes: Buffer;
  /** While it is set, the start and the end of each read are added to it. */
  reads: [number, number][] | undefined;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  async read(requests: readonly ReadRequest[]): Promise<number[]> {
    return requests.map(({ address, into }) => {
      this.reads?.push([address, address + into.length]);
      return address < this.bytes.length ? this.bytes.copy(into, 0, address) : 0;
    });
  }
}

export interface OpenSource {
  readonly source: Source;
  readonly ctx: Context;
  /** With all its subfiles, if it is striped. */
  readonly size: number;
  readonly image?: FileImage;
  close(): Promise<void>;
}

async function nothing(): Promise<void> {}

/**
 * Setting up a client for a file takes far longer than reading a small one. Undefined unless the file is small, plain
 * and closed: a client then knows what to do about it.
 */
async function readClosed(env: ClientEnvironment, source: Source): Promise<OpenSource | undefined> {
  const { realPath, name, record } = source;
  if (record.size > SMALL_BYTES || source.isRemote) return undefined;
  const bytes = await withFile(env.disk, realPath, "read", async (file) => {
    if (!file.tryLock("shared") || (await hasOwner(env, realPath))) return undefined;
    const room = Buffer.allocUnsafeSlow(record.size + 1);
    return (await readFully(file, [room], 0)) === record.size ? room.subarray(0, -1) : undefined;
  });
  if (!bytes) return undefined;
  const image = new FileImage(bytes);
  // The client meets the same fault, unless this is only the stub of a striped file.
  const start = await readFileStart(image, name).catch(ignore);
  if (!start) return undefined;
  const { superblock, extension, ctx } = start;
  const hasDriver = superblock.driverBlock !== undefined || extension?.find(MessageType.driverInfo);
  if (hasDriver || superblock.marked || superblock.end !== bytes.length) return undefined;
  return { source, ctx, size: bytes.length, image, close: nothing };
}

async function takeSnapshot(env: ClientEnvironment, source: Source): Promise<OpenSource> {
  const blocks = await openFile(env, source.realPath, "r", hdf5Format);
  let endSnapshot = nothing;
  // What was read is good, whether or not a coordinator hears that we have left.
  const close = async (): Promise<void> => {
    await endSnapshot().catch(ignore);
    await blocks.close().catch(ignore);
  };
  try {
    const snapshot = await blocks.snapshot();
    endSnapshot = () => snapshot.close();
    const size = await snapshot.size();
    if (size > SMALL_BYTES)
      return { source, ctx: (await readFileStart(new PageCache(snapshot), source.name)).ctx, size, close };
    const image = new FileImage(Buffer.allocUnsafeSlow(size));
    await snapshot.read([{ address: 0, into: image.bytes }]);
    const { ctx } = await readFileStart(image, source.name);
    await close();
    return { source, ctx, size, image, close: nothing };
  } catch (error) {
    await close();
    throw error;
  }
}

export async function openSource(env: ClientEnvironment, source: Source): Promise<OpenSource> {
  return (await readClosed(env, source)) ?? takeSnapshot(env, source);
}
