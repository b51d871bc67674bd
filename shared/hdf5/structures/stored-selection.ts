// HDF5's serialized dataspace selections, as region references and virtual datasets hold them.
import { corrupt, isAllOnes } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import { Writer } from "../bytes/writer.ts";

const [NONE, POINTS, HYPERSLABS, ALL] = [0, 1, 2, 3];
const REGULAR = 1;
const MAX_RANK = 32;
const MAX_U32 = 0xffff_ffff;
/** A selection's widths do not depend on the file. */
const SIZES = { offsetSize: 8, lengthSize: 8 };

/** Along each axis, `count` blocks of `block` elements, `stride` apart, from `start` on. */
export interface Hyperslab {
  start: number[];
  stride: number[];
  count: number[];
  block: number[];
}

/**
 * Points are visited in the order of their list. The union of hyperslabs, which must not overlap, is visited in
 * C order. A lone hyperslab is unlimited along the axis whose `count` or `block` is `Infinity`.
 */
export type StoredSelection =
  | { readonly kind: "all" }
  | { readonly kind: "none" }
  | { readonly kind: "points"; readonly points: number[][] }
  | { readonly kind: "hyperslabs"; readonly hyperslabs: Hyperslab[] };

/** The hyperslab of one block. */
export function blockAt(start: number[], block: number[]): Hyperslab {
  return { start, stride: start.map(() => 1), count: start.map(() => 1), block };
}

/** `what` names the structure that holds the selection, for errors. */
export function decodeSelection(bytes: Uint8Array, what: string): StoredSelection {
  return readSelection(new Reader(bytes, SIZES, what));
}

/** Leaves the reader just past the selection. */
export function readSelection(reader: Reader): StoredSelection {
  const type = reader.u32();
  const version = reader.u32();
  if (type > ALL) throw corrupt(reader.what, `has the unknown selection type ${type}`);
  const newest = type === HYPERSLABS ? 3 : type === POINTS ? 2 : 1;
  if (version < 1 || version > newest) throw corrupt(reader.what, `has a selection of version ${version}`);
  if (version === 1) reader.skip(8);
  if (type === ALL || type === NONE) return { kind: type === ALL ? "all" : "none" };

  const isRegular = type === HYPERSLABS && version > 1 && (reader.u8() & REGULAR) !== 0;
  let width = version === 1 ? 4 : 8;
  if (version === newest) width = reader.u8();
  else if (version === 2) reader.skip(4);
  const rank = reader.u32();
  if (rank === 0 || rank > MAX_RANK || ![2, 4, 8].includes(width)) throw impossible(reader);
  if (isRegular) return { kind: "hyperslabs", hyperslabs: [readRegular(reader, rank, width)] };

  const length = reader.uint(width);
  if (length * rank * width > reader.remaining) throw corrupt(reader.what, "is cut short");
  const position = (): number[] => Array.from({ length: rank }, () => reader.uint(width));
  if (type === POINTS) return { kind: "points", points: Array.from({ length }, position) };
  const hyperslabs = Array.from({ length }, () => {
    const start = position();
    const block = position().map((last, axis) => last - start[axis] + 1);
    if (block.some((size) => size < 1)) throw impossible(reader);
    return blockAt(start, block);
  });
  return { kind: "hyperslabs", hyperslabs };
}

function impossible(reader: Reader): Error {
  return corrupt(reader.what, "has an impossible selection");
}

function readRegular(reader: Reader, rank: number, width: number): Hyperslab {
  const unlimitedOrNumber = (): number => {
    if (reader.remaining < width || !isAllOnes(reader.buffer, reader.position, width))
      return reader.uint(width);
    reader.skip(width);
    return Infinity;
  };
  const slab: Hyperslab = { start: [], stride: [], count: [], block: [] };
  for (let axis = 0; axis < rank; axis++) {
    slab.start.push(reader.uint(width));
    slab.stride.push(reader.uint(width));
    slab.count.push(unlimitedOrNumber());
    slab.block.push(unlimitedOrNumber());
    if (slab.count[axis] > 1 && slab.stride[axis] < Math.max(1, slab.block[axis])) throw impossible(reader);
  }
  if ([...slab.count, ...slab.block].filter((size) => size === Infinity).length > 1) throw impossible(reader);
  return slab;
}

/**
 * Uses the oldest version that holds the selection without listing the blocks of a regular pattern. Only points, and
 * unions of hyperslabs, that lie past 2^32 along an axis need HDF5 1.12.
 */
export function encodeSelection(selection: StoredSelection): Buffer {
  const writer = new Writer(SIZES);
  if (selection.kind === "all") return writer.u32(ALL).u32(1).zeros(8).finish();
  if (selection.kind === "points") return encodeList(POINTS, selection.points, 1);
  const slabs = selection.kind === "none" ? [] : selection.hyperslabs.filter(selectsAny);
  if (slabs.length !== 1 || isSmallBlock(slabs[0]))
    return encodeList(HYPERSLABS, slabs.flatMap(cornersOf), 2);
  const [{ start, stride, count, block }] = slabs;
  writer.u32(HYPERSLABS).u32(2).u8(REGULAR);
  writer.u32(4 + 32 * start.length).u32(start.length);
  for (let axis = 0; axis < start.length; axis++) {
    writer.u64(start[axis]).u64(stride[axis]);
    for (const size of [count[axis], block[axis]]) writer.length(size === Infinity ? undefined : size);
  }
  return writer.finish();
}

function selectsAny({ count, block }: Hyperslab): boolean {
  return !count.includes(0) && !block.includes(0);
}

function isSmallBlock({ start, count, block }: Hyperslab): boolean {
  return start.every((first, axis) => count[axis] === 1 && first + block[axis] <= MAX_U32);
}

/** The first and the last element of each block, in turn. */
function cornersOf({ start, stride, count, block }: Hyperslab): number[][] {
  let firsts: number[][] = [[]];
  start.forEach((first, axis) => {
    const along = Array.from({ length: count[axis] }, (_, index) => first + index * stride[axis]);
    firsts = firsts.flatMap((outer) => along.map((at) => [...outer, at]));
  });
  return firsts.flatMap((first) => [first, first.map((at, axis) => at + block[axis] - 1)]);
}

/** Each item of the list, a point or a block, has `perItem` positions. */
function encodeList(type: number, positions: number[][], perItem: number): Buffer {
  const writer = new Writer(SIZES);
  if (positions.length === 0) return writer.u32(NONE).u32(1).zeros(8).finish();
  const rank = positions[0].length;
  const width = positions.every((position) => position.every((at) => at <= MAX_U32)) ? 4 : 8;
  const bytes = 8 + 4 * rank * positions.length;
  writer.u32(type);
  if (width === 4) writer.u32(1).zeros(4).u32(bytes);
  else if (type === POINTS) writer.u32(2).u8(width);
  else writer.u32(3).u8(0).u8(width);
  writer.u32(rank).uint(positions.length / perItem, width);
  for (const position of positions) for (const at of position) writer.uint(at, width);
  return writer.finish();
}
