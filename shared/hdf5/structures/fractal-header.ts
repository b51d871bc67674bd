// A fractal heap's header, and the doubling table that it describes: rows of `width` blocks, the first two
// of `startSize` bytes and each later one twice as large. Rows beyond `maxDirectSize` hold smaller tables.
import { corrupt, unsupported, widthFor } from "../bytes/fields.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context } from "../context.ts";
import { MAX_BLOCK_SIZE, readChecked } from "./blocks.ts";

export const HEAP = "a fractal heap";
export const HeapFlag = { hugeIdsWrapped: 1, checksummedBlocks: 2 } as const;

export interface HeapHeader {
  readonly idLength: number;
  readonly flags: number;
  readonly maxManagedSize: number;
  lastHugeId: number;
  hugeTree: number | undefined;
  freeSpace: number;
  freeSpaceManager: number | undefined;
  /** The heap offsets that the root covers. */
  span: number;
  allocated: number;
  /** The heap offset of the next block to be made. */
  nextBlock: number;
  managedCount: number;
  hugeSize: number;
  hugeCount: number;
  tinySize: number;
  tinyCount: number;
  readonly width: number;
  readonly startSize: number;
  readonly maxDirectSize: number;
  readonly offsetBits: number;
  readonly startRows: number;
  root: number | undefined;
  /** Zero while the root is a direct block. */
  rootRows: number;
}

/** What differs between the heaps that we make. */
export type HeapSettings = Pick<HeapHeader, "idLength" | "startSize" | "offsetBits">;

/** A place in a doubling table. `offset` counts from the table's start. */
export interface Cell {
  readonly index: number;
  readonly offset: number;
  readonly size: number;
}

export function heapHeaderSize({ offsetSize, lengthSize }: Sizes): number {
  return 26 + 12 * lengthSize + 3 * offsetSize;
}

/** An empty heap. Its blocks have no checksums, so that an insert writes the object's bytes alone. */
export function newHeapHeader(sizes: Sizes, settings: HeapSettings): HeapHeader {
  return {
    ...settings,
    flags: 0,
    maxManagedSize: 4096,
    lastHugeId: 0,
    hugeTree: undefined,
    freeSpace: 0,
    freeSpaceManager: undefined,
    span: 0,
    allocated: 0,
    nextBlock: 0,
    managedCount: 0,
    hugeSize: 0,
    hugeCount: 0,
    tinySize: 0,
    tinyCount: 0,
    width: 4,
    maxDirectSize: sizes.lengthSize > 2 ? 65536 : 8192,
    startRows: 1,
    root: undefined,
    rootRows: 0,
  };
}

export async function readHeapHeader(ctx: Context, object: number, address: number): Promise<HeapHeader> {
  const size = heapHeaderSize(ctx);
  const reader = await readChecked(ctx, object, { address, size }, "FRHP", HEAP).catch(async (error) => {
    // A filtered heap has a longer header, so its checksum is elsewhere.
    const filtersSize = (await ctx.tx.read(object, address, size)).readUInt16LE(7);
    if (filtersSize === 0) throw error;
    await readChecked(ctx, object, { address, size: size + ctx.lengthSize + 4 + filtersSize }, "FRHP", HEAP);
    throw unsupported(
      "This group keeps its links in a compressed heap. Run h5repack on the file to undo that.",
    );
  });
  const idLength = reader.u16();
  reader.skip(2);
  const header: HeapHeader = {
    idLength,
    flags: reader.u8(),
    maxManagedSize: reader.u32(),
    lastHugeId: reader.length(),
    hugeTree: reader.address(),
    freeSpace: reader.length(),
    freeSpaceManager: reader.address(),
    span: reader.length(),
    allocated: reader.length(),
    nextBlock: reader.length(),
    managedCount: reader.length(),
    hugeSize: reader.length(),
    hugeCount: reader.length(),
    tinySize: reader.length(),
    tinyCount: reader.length(),
    width: reader.u16(),
    startSize: reader.length(),
    maxDirectSize: reader.length(),
    offsetBits: reader.u16(),
    startRows: reader.u16(),
    root: reader.address(),
    rootRows: reader.u16(),
  };
  if (!isPossible(header, ctx)) throw corrupt(HEAP, "has an impossible table of blocks");
  return header;
}

export function encodeHeapHeader(header: HeapHeader, sizes: Sizes): Buffer {
  const writer = new Writer(sizes, heapHeaderSize(sizes)).signature("FRHP").u8(0);
  writer.u16(header.idLength).u16(0).u8(header.flags).u32(header.maxManagedSize);
  writer.length(header.lastHugeId).address(header.hugeTree);
  writer.length(header.freeSpace).address(header.freeSpaceManager);
  writer.length(header.span).length(header.allocated).length(header.nextBlock).length(header.managedCount);
  writer.length(header.hugeSize).length(header.hugeCount).length(header.tinySize).length(header.tinyCount);
  writer.u16(header.width).length(header.startSize).length(header.maxDirectSize).u16(header.offsetBits);
  return writer.u16(header.startRows).address(header.root).u16(header.rootRows).checksum().finish();
}

function isPossible(header: HeapHeader, sizes: Sizes): boolean {
  const { width, startSize, maxDirectSize, offsetBits } = header;
  return (
    [width, startSize, maxDirectSize].every((size) => size <= MAX_BLOCK_SIZE && (size & (size - 1)) === 0) &&
    width > 0 &&
    startSize > directPrefixSize(header, sizes) &&
    startSize <= maxDirectSize &&
    width * startSize <= 2 * maxDirectSize &&
    offsetBits <= 64 &&
    spanOf(header, header.rootRows) <= 2 ** offsetBits &&
    header.idLength > offsetWidth(header) + lengthWidth(header)
  );
}

/** The width of a heap offset. */
export function offsetWidth({ offsetBits }: HeapHeader): number {
  return Math.ceil(offsetBits / 8);
}

/** The width of the length in a managed object's id. */
export function lengthWidth({ maxDirectSize, maxManagedSize }: HeapHeader): number {
  return Math.min(widthFor(maxDirectSize - 1), widthFor(maxManagedSize));
}

/** The signature, version, heap address and heap offset that begin every block. */
export function blockPrefixSize(header: HeapHeader, { offsetSize }: Sizes): number {
  return 5 + offsetSize + offsetWidth(header);
}

export function directPrefixSize(header: HeapHeader, sizes: Sizes): number {
  return blockPrefixSize(header, sizes) + (header.flags & HeapFlag.checksummedBlocks ? 4 : 0);
}

export function rowSize({ startSize }: HeapHeader, row: number): number {
  // Not `**`, whose boxed result would spread to every size and address.
  let size = startSize;
  for (let at = 1; at < row; at++) size *= 2;
  return size;
}

/** The heap offsets that a table of so many rows covers. */
export function spanOf(header: HeapHeader, rows: number): number {
  return rows === 0 ? 0 : header.width * rowSize(header, rows);
}

/** The rows of the smallest table that covers `span`. */
export function rowsFor(header: HeapHeader, span: number): number {
  let rows = 1;
  for (let covered = header.width * header.startSize; covered < span; covered *= 2) rows++;
  return rows;
}

/** The cell of a table in which `offset` lies. */
export function cellAt(header: HeapHeader, offset: number): Cell {
  const row = rowsFor(header, offset + 1) - 1;
  const size = rowSize(header, row);
  const column = Math.floor((offset - spanOf(header, row)) / size);
  return { index: row * header.width + column, offset: spanOf(header, row) + column * size, size };
}

/** The size of the direct block, made or not, in which `offset` lies. */
export function directSizeAt(header: HeapHeader, offset: number): number {
  const cell = cellAt(header, offset);
  return cell.size > header.maxDirectSize ? directSizeAt(header, offset - cell.offset) : cell.size;
}

/** The room for objects in all the direct blocks that a table of so many rows can have. */
export function roomInRows(header: HeapHeader, sizes: Sizes, rows: number): number {
  const upTo = [0];
  for (let row = 0; row < rows; row++) {
    const size = rowSize(header, row);
    const room =
      size > header.maxDirectSize ? upTo[rowsFor(header, size)] : size - directPrefixSize(header, sizes);
    upTo.push(upTo[row] + header.width * room);
  }
  return upTo[rows];
}
