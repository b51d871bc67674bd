// A virtual dataset's mappings, and the block in the global heap that holds them.
import { LRUCache } from "lru-cache";
import { H5CoordError } from "../../errors.ts";
import { verifyChecksum } from "../bytes/checksum.ts";
import { corrupt, unsupported } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import type { Context } from "../context.ts";
import { ALLOCATION_TIME, encodeFill, type Fill } from "../datasets/messages/fill-value.ts";
import { encodeVirtualLayout } from "../datasets/messages/layout.ts";
import { product, showShape } from "../datasets/selection.ts";
import type { StoredDataset } from "../datasets/stored-dataset.ts";
import { MessageFlag, MessageType, type NewMessage } from "../structures/messages.ts";
import { encodeSelection, readSelection } from "../structures/stored-selection.ts";
import { type HeapContext, HeapReader, putHeapObjects } from "../types/global-heap.ts";
import type { Region } from "../types/reference.ts";
import { asRegular, axesOf, endOf, listedPattern } from "./pattern.ts";

const WHAT = "the list of a virtual dataset's mappings";
/** HDF5 2 added version 1, in which a mapping may leave out a name. */
const FLAG = { sharesFile: 1, sharesPath: 2, sameFile: 4 };
const MAX_BLOCK_BYTES = 16 * 2 ** 20;
const MAPPINGS_PER_TURN = 256;

/** The name of the file that holds the virtual dataset itself. */
export const SAME_FILE = ".";

/** Where a part of a virtual dataset comes from. The selected elements of the two sides are paired in C order. */
export interface VirtualSource {
  /** The source's file, or "." for the same one. Here and in `path`, `%b` is a block's number and `%%` is a percent sign. */
  readonly file: string;
  /** The source dataset in that file. */
  readonly path: string;
  /** In the source dataset. A `count` or `block` of `Infinity` is unlimited. */
  readonly from: Region;
  /** In the virtual dataset. */
  readonly to: Region;
}

/** A read decodes all mappings to find its own, so the last ones are kept, by their block's checksum. */
const decoded = new LRUCache<number, { block: Buffer; shape: string; mappings: VirtualSource[] }>({
  maxSize: MAX_BLOCK_BYTES,
  sizeCalculation: ({ block }) => block.length,
});

/** The name of one block's source. */
export function nameOf(pattern: string, block: number): string {
  return pattern.replaceAll(/%[%b]/g, (code) => (code === "%b" ? String(block) : "%"));
}

/** The pattern that stands for just this name. */
export function patternOf(name: string): string {
  return name.replaceAll("%", "%%");
}

export function isNumbered(pattern: string): boolean {
  return pattern.replaceAll("%%", "").includes("%b");
}

/** The axis along which a selection has no end, or -1. */
export function unlimitedAxis(region: Region): number {
  if (region === "all" || region.length !== 1) return -1;
  return axesOf(region[0]).findIndex(({ length }) => length === Infinity);
}

/** Counts one index along an unlimited axis, or one block if `perBlock`. */
function sizeOf(region: Exclude<Region, "all">, perBlock: boolean): number {
  if (region.length !== 1) return listedPattern(region).size;
  const lengths = axesOf(region[0]).map(({ length }, axis) =>
    length < Infinity ? length : perBlock ? region[0].block[axis] : 1,
  );
  return product(lengths);
}

/** What libhdf5 would hold against a mapping into a dataset of this shape, if anything. */
function faultOf({ file, path, from, to }: VirtualSource, shape: readonly number[]): string | undefined {
  if (file === "" || path === "") return "has an empty name";
  if ([file, path].some((name) => name.replaceAll(/%[%b]/g, "").includes("%")))
    return "has a % in a name that is neither %b nor %%";
  const fits = (slab: Exclude<Region, "all">[number]): boolean =>
    slab.start.length === shape.length &&
    axesOf(slab).every((axis, index) => axis.length === Infinity || endOf(axis) <= shape[index]);
  if (to !== "all" && !to.every(fits)) return `does not fit the shape ${showShape(shape)}`;
  const [fromGrows, toGrows] = [unlimitedAxis(from) >= 0, unlimitedAxis(to) >= 0];
  const numbered = isNumbered(file) || isNumbered(path);
  if (fromGrows && !toGrows) return "has an unlimited source and a limited target";
  if (numbered !== (toGrows && !fromGrows))
    return "needs %b in a name if, and only if, its target alone is unlimited";
  const size = to === "all" ? product(shape) : sizeOf(to, numbered);
  const given = from === "all" ? size : sizeOf(from, false);
  if (!Number.isSafeInteger(size)) return "selects too many elements";
  return given === size ? undefined : `pairs ${given} elements of its source with ${size}`;
}

function readRegion(reader: Reader): Region {
  const selection = readSelection(reader);
  if (selection.kind === "points") throw corrupt(reader.what, "selects points, which no mapping can");
  if (selection.kind !== "hyperslabs") return selection.kind === "all" ? "all" : [];
  const regular = selection.hyperslabs.length > 1 && asRegular(selection.hyperslabs);
  return regular ? [regular] : selection.hyperslabs;
}

function readMapping(reader: Reader, version: number, earlier: readonly VirtualSource[]): VirtualSource {
  const flags = version === 0 ? 0 : reader.u8();
  if (flags >= 2 * FLAG.sameFile) throw corrupt(reader.what, `has the unknown flags ${flags}`);
  const name = (field: "file" | "path", isShared: number): string => {
    const text = isShared ? earlier.at(reader.length())?.[field] : reader.cString();
    if (text === undefined) throw corrupt(reader.what, "takes a name from a later mapping");
    return text;
  };
  const file = flags & FLAG.sameFile ? SAME_FILE : name("file", flags & FLAG.sharesFile);
  return {
    file,
    path: name("path", flags & FLAG.sharesPath),
    from: readRegion(reader),
    to: readRegion(reader),
  };
}

function assertSmall(bytes: number): void {
  if (bytes > MAX_BLOCK_BYTES)
    throw unsupported(
      `A virtual dataset's mappings take ${bytes} bytes, and at most ${MAX_BLOCK_BYTES} are supported`,
    );
}

/** The mappings one after another, as version 0 of the block has them, and as a request does. */
export function encodeMappings(mappings: readonly VirtualSource[], sizes: Sizes): Buffer {
  const writer = new Writer(sizes);
  for (const { file, path, from, to } of mappings) {
    writer.cString(file).cString(path);
    for (const region of [from, to])
      writer.bytes(
        encodeSelection(region === "all" ? { kind: "all" } : { kind: "hyperslabs", hyperslabs: region }),
      );
  }
  return writer.finish();
}

/** Checks the mappings that a request gives for a new dataset. */
export async function takeMappings(
  ctx: Context,
  bytes: Uint8Array,
  shape: readonly number[],
): Promise<VirtualSource[]> {
  assertSmall(bytes.length);
  const reader = new Reader(bytes, ctx, WHAT);
  const mappings: VirtualSource[] = [];
  while (reader.remaining > 0) {
    const mapping = readMapping(reader, 0, mappings);
    const fault = faultOf(mapping, shape);
    if (fault)
      throw new H5CoordError("INVALID_ARGUMENT", `The mapping of ${mapping.file}:${mapping.path} ${fault}`);
    if (mappings.push(mapping) % MAPPINGS_PER_TURN === 0) await ctx.tx.giveWay();
  }
  return mappings;
}

async function decodeBlock(ctx: Context, block: Buffer, shape: readonly number[]): Promise<VirtualSource[]> {
  verifyChecksum(block, WHAT);
  const reader = new Reader(block.subarray(0, -4), ctx, WHAT);
  const version = reader.version(0, 1);
  const mappings: VirtualSource[] = [];
  for (const count = reader.length(); mappings.length < count;) {
    const mapping = readMapping(reader, version, mappings);
    const fault = faultOf(mapping, shape);
    if (fault) throw corrupt(`the mapping of ${mapping.file}:${mapping.path}`, fault);
    if (mappings.push(mapping) % MAPPINGS_PER_TURN === 0) await ctx.tx.giveWay();
  }
  return mappings;
}

/** They are shared with other callers. `dataset.shape` is the stored one. */
export async function readMappings({ ctx, layout, shape }: StoredDataset): Promise<readonly VirtualSource[]> {
  if (layout.kind !== "virtual") throw new H5CoordError("WRONG_KIND", "The dataset is not a virtual one");
  if (!layout.mappings) return [];
  const heap = new HeapReader(ctx);
  await heap.load([layout.mappings]);
  const stored = heap.get(layout.mappings);
  assertSmall(stored.length);
  if (stored.length < 4) throw corrupt(WHAT, "is cut short");
  const block = Buffer.from(stored);
  const key = block.readUInt32LE(block.length - 4);
  const known = decoded.get(key);
  if (known?.block.equals(block) && known.shape === String(shape)) return known.mappings;
  const mappings = await decodeBlock(ctx, block, shape);
  decoded.set(key, { block, shape: String(shape), mappings });
  return mappings;
}

/** Stores the mappings as HDF5 1.10 does, and gives the messages that make a header a virtual dataset's. */
export async function storeMappings(
  ctx: HeapContext,
  mappings: readonly VirtualSource[],
  fill: Fill,
): Promise<NewMessage[]> {
  const block = new Writer(ctx)
    .u8(0)
    .length(mappings.length)
    .bytes(encodeMappings(mappings, ctx))
    .checksum()
    .finish();
  assertSmall(block.length);
  const [id] = mappings.length > 0 ? await putHeapObjects(ctx, [block]) : [];
  return [
    {
      type: MessageType.fillValue,
      flags: MessageFlag.constant,
      body: encodeFill(fill, ALLOCATION_TIME.chunked, ctx),
    },
    { type: MessageType.layout, body: encodeVirtualLayout(id, ctx) },
  ];
}
