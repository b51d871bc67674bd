// All six kinds of chunk index, for reading. Only the version 1 B-tree is ever changed.
import { corrupt, getUint, unsupported } from "../../bytes/fields.ts";
import { Reader } from "../../bytes/reader.ts";
import type { Extent } from "../../context.ts";
import { Btree2 } from "../../structures/btree2.ts";
import { ChunkBtree, type ChunkRecord } from "../../structures/chunk-btree.ts";
import type { ObjectHeader } from "../../structures/object-header.ts";
import { chunkNumber, chunkOffset } from "../chunk-grid.ts";
import type { ChunkedLayout } from "../messages/layout.ts";
import { product } from "../selection.ts";
import type { ElementArray, EntryRun } from "./element-array.ts";
import { openExtensibleArray } from "./extensible-array.ts";
import { openFixedArray } from "./fixed-array.ts";

export interface ChunkIndex {
  get(offset: readonly number[]): Promise<ChunkRecord | undefined>;
  /** Every stored chunk. */
  range(): Promise<ChunkRecord[]>;
  /** The index's own blocks. */
  extents(): Promise<Extent[]>;
}

interface Indexed {
  readonly header: ObjectHeader;
  readonly layout: ChunkedLayout;
  readonly chunkBytes: number;
  readonly maxShape: readonly (number | null)[];
}

/** An implicit index has no structure whose size would bound a damaged count. */
const MAX_IMPLICIT_CHUNKS = 2 ** 22;
const MASK_SIZE = 4;
const SCALED_OFFSET_SIZE = 8;

const EMPTY: ChunkIndex = { get: async () => undefined, range: async () => [], extents: async () => [] };

/** An address, followed for filtered chunks by a size and a filter mask. */
function decodeEntry(
  { header, chunkBytes }: Indexed,
  entry: Buffer,
  offset: () => number[],
): ChunkRecord | undefined {
  const reader = new Reader(entry, header.ctx, "a chunk index entry");
  const address = reader.address();
  if (address === undefined) return undefined;
  if (reader.remaining === 0) return { offset: offset(), address, size: chunkBytes, filterMask: 0 };
  return {
    offset: offset(),
    address,
    size: reader.uint(reader.remaining - MASK_SIZE),
    filterMask: reader.u32(),
  };
}

/** The arrays number chunks over the greatest extent, with the unlimited axis, if any, moved to the front. */
function numbering({ layout, maxShape }: Indexed): {
  numberOf: (offset: readonly number[]) => number;
  offsetOf: (number: number) => number[];
} {
  const axis = Math.max(0, maxShape.indexOf(null));
  const toFront = (values: readonly number[]): number[] => [values[axis], ...values.toSpliced(axis, 1)];
  const chunks = toFront(layout.chunks);
  const extent = toFront(maxShape.map((length) => length ?? 0));
  return {
    numberOf: (offset) => chunkNumber(toFront(offset), chunks, extent),
    offsetOf(number) {
      const [front, ...others] = chunkOffset(number, chunks, extent);
      return others.toSpliced(axis, 0, front);
    },
  };
}

function arrayIndex(dataset: Indexed, array: ElementArray): ChunkIndex {
  const { numberOf, offsetOf } = numbering(dataset);
  const { entrySize, length } = array;
  const entryOf = ({ first, bytes }: EntryRun, number: number): ChunkRecord | undefined => {
    const at = (number - first) * entrySize;
    return bytes && decodeEntry(dataset, bytes.subarray(at, at + entrySize), () => offsetOf(number));
  };
  return {
    async get(offset) {
      const number = numberOf(offset);
      return number < length ? entryOf(await array.runAt(number), number) : undefined;
    },
    async range() {
      const records: ChunkRecord[] = [];
      for (let number = 0; number < length;) {
        const run = await array.runAt(number);
        const end = Math.min(length, run.first + run.count);
        for (; run.bytes && number < end; number++) {
          const record = entryOf(run, number);
          if (record) records.push(record);
        }
        number = end;
      }
      return records;
    },
    extents: () => array.extents(),
  };
}

/** Every chunk of the greatest extent, one after the other. A single chunk is the least case of it. */
function implicitIndex(dataset: Indexed, address: number): ChunkIndex {
  const { layout, chunkBytes, maxShape } = dataset;
  const { numberOf, offsetOf } = numbering(dataset);
  const { size, filterMask } = layout.single ?? { size: chunkBytes, filterMask: 0 };
  const count = product(
    layout.chunks.map((length, axis) => Math.ceil((maxShape[axis] ?? Infinity) / length)),
  );
  const recordOf = (number: number): ChunkRecord => ({
    offset: offsetOf(number),
    address: address + number * size,
    size,
    filterMask,
  });
  return {
    ...EMPTY,
    get: async (offset) => recordOf(numberOf(offset)),
    async range() {
      if (!(count <= MAX_IMPLICIT_CHUNKS)) {
        throw unsupported(
          `An implicit index of ${count} chunks can be read, but not changed, copied or checked`,
        );
      }
      return Array.from({ length: count }, (_, number) => recordOf(number));
    },
  };
}

function btree2Index(dataset: Indexed, tree: Btree2): ChunkIndex {
  const { chunks } = dataset.layout;
  const entrySize = tree.recordSize - chunks.length * SCALED_OFFSET_SIZE;
  if (entrySize <= 0) throw corrupt("a B-tree of chunks", "has records that are too short");
  const coordinate = (bytes: Buffer, at: number, axis: number): number =>
    getUint(bytes, at + entrySize + axis * SCALED_OFFSET_SIZE, SCALED_OFFSET_SIZE) * chunks[axis];
  const decode = (record: Buffer): ChunkRecord | undefined =>
    decodeEntry(dataset, record.subarray(0, entrySize), () =>
      chunks.map((_, axis) => coordinate(record, 0, axis)),
    );
  return {
    async get(offset) {
      const record = await tree.find((bytes, at) =>
        offset.reduce((order, wanted, axis) => order || wanted - coordinate(bytes, at, axis), 0),
      );
      return record && decode(record);
    },
    range: async () => (await tree.records()).flatMap((record) => decode(record) ?? []),
    extents: () => tree.extents(),
  };
}

export async function openChunkIndex(dataset: Indexed): Promise<ChunkIndex> {
  const { header, layout } = dataset;
  const { address } = layout;
  if (address === undefined) return EMPTY;
  switch (layout.index) {
    case "btree1":
      return new ChunkBtree(header.ctx, header.address, address, layout.chunks, layout.elementSize);
    case "single":
    case "implicit":
      return implicitIndex(dataset, address);
    case "fixedArray":
      return arrayIndex(dataset, await openFixedArray(header, address));
    case "extensibleArray":
      return arrayIndex(dataset, await openExtensibleArray(header, address));
    case "btree2":
      return btree2Index(dataset, await Btree2.open(header.ctx, header.address, address));
  }
}
