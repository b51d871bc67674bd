// The file as a whole: finding its superblock, what that and its extension fix, and new files.
import type { FileFormat } from "../../dumper/file-format.ts";
import { H5CoordError } from "../../errors.ts";
import type { Storage, Stripes } from "../../storage/storage.ts";
import { readOnlyTransaction } from "../../transactions/direct-reads.ts";
import type { Transaction } from "../../transactions/transaction.ts";
import { corrupt, hasSignature, unsupported } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { type Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import { type Context, type Extent, type Geometry, makeContext } from "../context.ts";
import { Draft } from "./space/draft.ts";
import { hdf5Guard } from "./space/guard.ts";
import { readSpaceInfo } from "./space/space-info.ts";
import { spoilStoredSpace } from "./space/stored-space.ts";
import { readBlock } from "./blocks.ts";
import { encodeChunk } from "./header-chunks.ts";
import { GROUP_SPARE, groupMessages } from "./links.ts";
import { forbidsWriting, MessageFlag, MessageType, type NewMessage } from "./messages.ts";
import { layOutHeader } from "./new-header.ts";
import { ObjectHeader } from "./object-header.ts";
import { FILE_OBJECT, sharedTableExtents } from "./shared-messages.ts";
import { decodeSubfilingInfo, encodeSubfilingInfo, SUBFILING_DRIVER } from "./subfiling-info.ts";
import {
  decodeSuperblock,
  encodeSuperblock,
  highestAddress,
  isIntact,
  SIGNATURE,
  type Superblock,
  SUPERBLOCK_START,
  superblockSize,
  withEnd,
  withoutMark,
} from "./superblock-fields.ts";

/** A file's superblock with all that hangs from it. */
export interface FileStart {
  readonly superblock: Superblock;
  readonly extension: ObjectHeader | undefined;
  readonly ctx: Context;
}

interface DriverInfo {
  readonly name: string;
  readonly data: Buffer;
}

const NEW_FILE_SIZES: Sizes = { offsetSize: 8, lengthSize: 8 };
const NEW_SUPERBLOCK_SIZE = 48;
const MAX_USER_BLOCK = 2 ** 36;
const DRIVER_BLOCK_PREFIX = 16;
const REPACK = "so h5coord can only read it. `h5coord cp` it to a new file to get one that can be changed.";

/** HDF5, as the block layer and the dumper see it. */
export const hdf5Format: FileFormat = {
  name: "hdf5",
  initialBytes,
  end: {
    async read(storage, path) {
      const superblock = await readSuperblock(storage, path);
      const { end } = superblock;
      // In the middle of a dump, the extension may be half written.
      if (end !== undefined) await assertWhole(await readFileStart(storage, path), path);
      return { address: end, maxAddress: highestAddress(superblock) };
    },
    peek: async (storage, path) => (await readSuperblock(storage, path)).end,
    async write(storage, address) {
      const superblock = await readSuperblock(storage);
      await storage.write([{ address: superblock.base, bytes: withEnd(superblock, address) }]);
    },
    assertEditable,
  },
  guard: hdf5Guard(draftOf),
  writerMark: {
    isSet: async (storage, path) => (await readSuperblock(storage, path)).marked,
    async needsRepair(storage, path) {
      const { superblockVersion, end } = await readSuperblock(storage, path);
      return superblockVersion === 3 || end !== (await storage.size());
    },
    async clear(storage) {
      const draft = await draftOf(storage);
      const { superblock } = draft;
      await spoilStoredSpace(draft);
      const { writes } = draft.finish(0);
      if (writes.length > 0) await storage.write(writes).then(() => storage.sync());
      await storage.write([{ address: superblock.base, bytes: withoutMark(superblock) }]);
    },
  },
};

/** What is fixed for the life of a file. */
export async function readGeometry(tx: Transaction, path: string): Promise<Geometry> {
  const superblock = await findSuperblock(tx, path);
  return geometryOf(superblock, await readExtension(tx, superblock));
}

/** Opens a file at rest for reading. */
export async function readFileStart(storage: Pick<Storage, "read">, path: string): Promise<FileStart> {
  const tx = readOnlyTransaction(storage);
  const superblock = await findSuperblock(tx, path);
  const extension = await readExtension(tx, superblock);
  return { superblock, extension, ctx: makeContext(tx, geometryOf(superblock, extension)) };
}

/** The striping that the Subfiling driver's information gives, if the file has it. */
export async function readStoredStripes(storage: Storage, path: string): Promise<Stripes | undefined> {
  const start = await readFileStart(storage, path);
  const driver = await readDriver(start);
  return driver?.name === SUBFILING_DRIVER ? decodeSubfilingInfo(driver.data, start.ctx) : undefined;
}

/** What the file's end must be a multiple of: 1, unless it allocates its space in pages. */
export async function readPageSize(storage: Storage, path: string): Promise<number> {
  return readSpaceInfo((await readFileStart(storage, path)).extension)?.pageSize ?? 1;
}

/** The superblock, the driver block, the extension and the shared message table. */
export async function fileExtents(start: FileStart): Promise<Extent[]> {
  const { superblock, extension, ctx } = start;
  const extents = [{ address: 0, size: superblock.bytes.length }];
  const driver = await readDriver(start);
  if (driver && superblock.driverBlock !== undefined) {
    extents.push({ address: superblock.driverBlock, size: DRIVER_BLOCK_PREFIX + driver.data.length });
  }
  return extents.concat(extension?.extents() ?? [], await sharedTableExtents(ctx));
}

function initialBytes(stripes?: Stripes): Uint8Array {
  const header = (messages: NewMessage[], spare: number): Buffer => {
    const { style, chunk } = layOutHeader(NEW_FILE_SIZES, messages, { spare });
    return encodeChunk(style, chunk);
  };
  const extension = stripes ? header([subfilingMessage(stripes)], 0) : Buffer.alloc(0);
  const rootGroup = header(groupMessages(NEW_FILE_SIZES), GROUP_SPARE);
  const root = NEW_SUPERBLOCK_SIZE + extension.length;
  const end = root + rootGroup.length;
  const superblock = encodeSuperblock(NEW_FILE_SIZES, root, stripes && NEW_SUPERBLOCK_SIZE, end);
  return Buffer.concat([superblock, extension, rootGroup]);
}

export function subfilingMessage(stripes: Stripes, sizes = NEW_FILE_SIZES): NewMessage {
  const info = encodeSubfilingInfo(stripes, sizes);
  const body = new Writer(sizes).u8(0).signature(SUBFILING_DRIVER).u16(info.length).bytes(info);
  return { type: MessageType.driverInfo, flags: MessageFlag.neverShare, body: body.finish() };
}

function readSuperblock(storage: Storage, path = "The file"): Promise<Superblock> {
  return findSuperblock(readOnlyTransaction(storage), path);
}

async function draftOf(storage: Storage): Promise<Draft> {
  return Draft.of(storage, await readSuperblock(storage));
}

const NETCDF_3 = ["CDF\x01", "CDF\x02", "CDF\x05"];

async function findSuperblock(tx: Transaction, path: string): Promise<Superblock> {
  for (let base = 0; base <= MAX_USER_BLOCK; base = Math.max(512, 2 * base)) {
    const start = await tx.read(FILE_OBJECT, base, SUPERBLOCK_START);
    if (!hasSignature(start, SIGNATURE)) continue;
    const into = await tx.read(FILE_OBJECT, base, superblockSize(start));
    // The dumper writes the superblock outside all commits, so nothing else tells of a torn read.
    if (!isIntact(into)) await tx.readData(FILE_OBJECT, [{ address: base, into }]);
    return decodeSuperblock(into, base);
  }
  const magic = Buffer.from(await tx.read(FILE_OBJECT, 0, 4)).toString("latin1");
  const cause = NETCDF_3.includes(magic)
    ? 'it is netCDF-3, which "nccopy -k nc4" converts'
    : "it has no HDF5 signature";
  throw new H5CoordError("NOT_HDF5", `${path} is not an HDF5 file: ${cause}.`);
}

async function readExtension(tx: Transaction, superblock: Superblock): Promise<ObjectHeader | undefined> {
  if (superblock.extension === undefined) return undefined;
  return ObjectHeader.read(makeContext(tx, superblock), FILE_OBJECT, superblock.extension);
}

function messageReader(extension: ObjectHeader | undefined, type: number): Reader | undefined {
  const message = extension?.find(type);
  return extension && message && new Reader(message.body, extension.ctx, "the superblock extension");
}

function geometryOf(superblock: Superblock, extension: ObjectHeader | undefined): Geometry {
  const { offsetSize, lengthSize, superblockVersion, base, root } = superblock;
  // The newest metadata of such a file is in the image alone, so the rest cannot even be read.
  if (extension?.find(MessageType.cacheImage)) {
    throw unsupported("The file has a metadata cache image. Remove that with `h5clear -m`.");
  }
  const ks = messageReader(extension, MessageType.btreeK);
  const table = messageReader(extension, MessageType.sharedTable);
  ks?.version(0);
  table?.version(0);
  const chunkK = ks?.u16() ?? superblock.chunkK;
  const groupInternalK = ks?.u16() ?? superblock.groupInternalK;
  const groupLeafK = ks?.u16() ?? superblock.groupLeafK;
  if ([chunkK, groupInternalK, groupLeafK].some((k) => k === 0 || k > 0x7fff)) {
    throw corrupt("the superblock", "has an impossible size of B-tree nodes");
  }
  const sharedTable = table && { address: table.definedAddress(), count: table.u8() };
  return {
    offsetSize,
    lengthSize,
    superblockVersion,
    base,
    root,
    chunkK,
    groupInternalK,
    groupLeafK,
    sharedTable,
  };
}

async function readDriver({ superblock, extension, ctx }: FileStart): Promise<DriverInfo | undefined> {
  const address = superblock.driverBlock;
  if (address !== undefined) {
    const prefix = await ctx.tx.read(FILE_OBJECT, address, DRIVER_BLOCK_PREFIX);
    const size = DRIVER_BLOCK_PREFIX + prefix.readUInt32LE(4);
    const block = await readBlock(ctx, FILE_OBJECT, address, size, "the driver information");
    return {
      name: block.toString("latin1", 8, DRIVER_BLOCK_PREFIX),
      data: block.subarray(DRIVER_BLOCK_PREFIX),
    };
  }
  const reader = messageReader(extension, MessageType.driverInfo);
  reader?.version(0);
  return reader && { name: reader.bytes(8).toString("latin1"), data: reader.bytes(reader.u16()) };
}

async function assertWhole(start: FileStart, path: string): Promise<void> {
  const driver = await readDriver(start);
  if (driver && driver.name !== SUBFILING_DRIVER) {
    const name = JSON.stringify(driver.name);
    throw unsupported(
      `${path} is one part of a file that the driver ${name} wrote. Join the parts with h5repart.`,
    );
  }
}

async function assertEditable(storage: Storage, path: string): Promise<void> {
  const { extension, superblock } = await readFileStart(storage, path);
  const { pageSize, pageEndThreshold } = readSpaceInfo(extension) ?? {};
  if (pageSize && (superblock.base % pageSize !== 0 || pageEndThreshold !== 0))
    throw unsupported(`${path} has pages that libhdf5 does not lay out so, ${REPACK}`);
  if (extension?.messages.some(forbidsWriting)) {
    throw unsupported(`${path} has a superblock extension of a kind that writers must know, ${REPACK}`);
  }
}
