// HDF5's Subfiling driver refuses a set whose superblock states other stripes than its config.
import { MessageType } from "../../shared/hdf5/structures/messages.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { FILE_OBJECT } from "../../shared/hdf5/structures/shared-messages.ts";
import { readFileStart, readStoredStripes } from "../../shared/hdf5/structures/superblock.ts";
import { readRange } from "../../shared/storage/requests.ts";
import type { Storage, Stripes, WriteRequest } from "../../shared/storage/storage.ts";

/** Where the information starts: in the block of an old superblock, and in the message of a newer one. */
const BLOCK_HEADER_BYTES = 16;
const MESSAGE_HEADER_BYTES = 11;
const STRIPES_AT = 12;
const STRIPES_BYTES = 16;

/** The information has the stripes twice, the second time at its end. */
function setStripes(info: Buffer, { size, count }: Stripes): void {
  for (const at of [STRIPES_AT, info.length - STRIPES_BYTES]) {
    info.writeBigUInt64LE(BigInt(size), at);
    info.writeBigUInt64LE(BigInt(count), at + 8);
  }
}

/** Brings the driver information of a file that was striped before up to date. Other files need none. */
export async function restateStripes(storage: Storage, path: string, stripes: Stripes): Promise<void> {
  if (!(await readStoredStripes(storage, path))) return;
  const { superblock, extension, ctx } = await readFileStart(storage, path);
  const writes: WriteRequest[] = [];
  if (superblock.driverBlock !== undefined) {
    const block = ctx.base + superblock.driverBlock;
    const length = (await readRange(storage, block, BLOCK_HEADER_BYTES)).readUInt32LE(4);
    const info = await readRange(storage, block + BLOCK_HEADER_BYTES, length);
    setStripes(info, stripes);
    writes.push({ address: block + BLOCK_HEADER_BYTES, bytes: info });
  } else if (extension) {
    const write = (_: number, address: number, bytes: Uint8Array): void =>
      void writes.push({ address: ctx.base + address, bytes });
    const header = await ObjectHeader.read(
      { ...ctx, tx: { ...ctx.tx, write } },
      FILE_OBJECT,
      extension.address,
    );
    for (const message of header.all(MessageType.driverInfo)) {
      const body = Buffer.from(message.body);
      const length = body.readUInt16LE(MESSAGE_HEADER_BYTES - 2);
      setStripes(body.subarray(MESSAGE_HEADER_BYTES, MESSAGE_HEADER_BYTES + length), stripes);
      await header.replace(message, body);
    }
  }
  await storage.write(writes);
}
