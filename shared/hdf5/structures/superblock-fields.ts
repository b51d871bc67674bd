// The bytes of the superblock, versions 0 to 3.
import { hasChecksum, storeChecksum } from "../bytes/checksum.ts";
import { corrupt, setAddress, unsupported } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import type { Geometry } from "../context.ts";

export const SIGNATURE = "\x89HDF\r\n\x1a\n";
/** Enough of a superblock to tell its size. */
export const SUPERBLOCK_START = 16;

const WHAT = "the superblock";
/** Open for writing, plainly or as a single writer with readers. */
const WRITE_FLAGS = 0x05;
export const DEFAULT_K = { groupLeafK: 4, groupInternalK: 16, chunkK: 32 } as const;

export interface Superblock extends Geometry {
  readonly bytes: Buffer;
  /** Whether libhdf5 has it open for writing, or never closed it. It heeds the mark only from version 3 on. */
  readonly marked: boolean;
  readonly extension?: number;
  readonly driverBlock?: number;
  /** Absolute. Undefined in a half-dumped file. */
  readonly end: number | undefined;
  /** Where in `bytes` the end is stored. */
  readonly endAt: number;
  /** How far the file was moved after it was written, by putting a user block before it. */
  readonly shift: number;
}

export function superblockSize(start: Buffer): number {
  const { offsetSize, lengthSize } = sizesOf(start);
  const version = start[8];
  return version < 2 ? 48 + 4 * version + 5 * offsetSize + lengthSize : 16 + 4 * offsetSize;
}

/** The last address that a file with these sizes can have. */
export function highestAddress({ offsetSize, lengthSize }: Sizes): number {
  return Math.min(256 ** Math.min(offsetSize, lengthSize) - 2, Number.MAX_SAFE_INTEGER);
}

/** Whether the checksum holds, where there is one. */
export function isIntact(bytes: Buffer): boolean {
  return bytes[8] < 2 || hasChecksum(bytes);
}

/** `base` is where the superblock was found, which libhdf5 too trusts above the stored base address. */
export function decodeSuperblock(bytes: Buffer, base: number): Superblock {
  if (!isIntact(bytes)) throw corrupt(WHAT, "has a wrong checksum");
  const sizes = sizesOf(bytes);
  const superblockVersion = bytes[8];
  const old = superblockVersion < 2;
  const reader = new Reader(bytes, sizes, WHAT, old ? 24 + 4 * superblockVersion : 12);
  const shift = base - reader.definedAddress();
  const extension = reader.address();
  const endAt = reader.position;
  const storedEnd = reader.address();
  const end = storedEnd === undefined ? undefined : storedEnd + shift;
  const marked = (bytes[flagsAt(bytes)] & WRITE_FLAGS) !== 0;
  const driverBlock = old ? reader.address() : undefined;
  if (old) reader.skip(sizes.lengthSize);
  // Spelled out, since spreads are slow enough to show in the cost of opening a small file.
  return {
    offsetSize: sizes.offsetSize,
    lengthSize: sizes.lengthSize,
    superblockVersion,
    base,
    bytes,
    shift,
    end,
    endAt,
    marked,
    extension: old ? undefined : extension,
    groupLeafK: old ? bytes.readUInt16LE(16) : DEFAULT_K.groupLeafK,
    groupInternalK: old ? bytes.readUInt16LE(18) : DEFAULT_K.groupInternalK,
    chunkK: superblockVersion === 1 ? bytes.readUInt16LE(24) : DEFAULT_K.chunkK,
    driverBlock,
    root: reader.definedAddress(),
  };
}

/** The superblock's bytes with another end. All ones make libhdf5 take the file for truncated. */
export function withEnd(superblock: Superblock, end: number | undefined): Buffer {
  const bytes = Buffer.from(superblock.bytes);
  setAddress(
    bytes,
    superblock.endAt,
    superblock.offsetSize,
    end === undefined ? end : end - superblock.shift,
  );
  if (superblock.superblockVersion >= 2) storeChecksum(bytes);
  return bytes;
}

/** The bytes of a superblock of version 2 or 3 with another extension. They have no end, as in the middle of a dump. */
export function withExtension(superblock: Superblock, extension: number | undefined): Buffer {
  const { endAt, offsetSize } = superblock;
  const bytes = Buffer.from(superblock.bytes);
  setAddress(bytes, endAt - offsetSize, offsetSize, extension);
  return withEnd({ ...superblock, bytes }, undefined);
}

export function withoutMark(superblock: Superblock): Buffer {
  const bytes = Buffer.from(superblock.bytes);
  bytes[flagsAt(bytes)] &= ~WRITE_FLAGS;
  return withEnd({ ...superblock, bytes }, superblock.end);
}

/** A version 2 superblock, which lies at `base`. Only `end` is absolute. */
export function encodeSuperblock(
  sizes: Sizes,
  root: number,
  extension: number | undefined,
  end: number,
  base = 0,
): Buffer {
  const writer = new Writer(sizes).signature(SIGNATURE).u8(2).u8(sizes.offsetSize).u8(sizes.lengthSize).u8(0);
  return writer.address(base).address(extension).address(end).address(root).checksum().finish();
}

function flagsAt(bytes: Buffer): number {
  return bytes[8] < 2 ? 20 : 11;
}

function sizesOf(start: Buffer): Sizes {
  const version = start[8];
  if (version > 3) throw unsupported(`The superblock has version ${version}; only 0 to 3 are known.`);
  const [offsetSize, lengthSize] = start.subarray(version < 2 ? 13 : 9);
  if (![offsetSize, lengthSize].every((size) => [2, 4, 8, 16, 32].includes(size))) {
    throw corrupt(WHAT, "has an impossible size of addresses or lengths");
  }
  return { offsetSize, lengthSize };
}
