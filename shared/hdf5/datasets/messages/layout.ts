// The data layout message. Versions 1 to 5 are read; version 3, which every library knows, is written.
import { corrupt } from "../../bytes/fields.ts";
import { Reader } from "../../bytes/reader.ts";
import type { Sizes } from "../../bytes/sizes.ts";
import { Writer } from "../../bytes/writer.ts";
import type { HeapId } from "../../types/global-heap.ts";

const CLASS = { compact: 0, contiguous: 1, chunked: 2, virtual: 3 };
const FLAG = { unfilteredEdges: 1, filteredSingle: 2 };
/** Follows the fields of a layout whose chunks are provisional. Its last byte is a version. libhdf5 ignores it. */
const PROVISIONAL_MARK = Buffer.from("hcp\x01", "latin1");

export type IndexKind = "btree1" | "single" | "implicit" | "fixedArray" | "extensibleArray" | "btree2";

/** By their stored numbers, with the size of parameters that the index's own header repeats. */
const INDEXES: readonly ({ index: IndexKind; skipped: number } | undefined)[] = [
  undefined,
  { index: "single", skipped: 0 },
  { index: "implicit", skipped: 0 },
  { index: "fixedArray", skipped: 1 },
  { index: "extensibleArray", skipped: 5 },
  { index: "btree2", skipped: 6 },
];

export interface ChunkedLayout {
  readonly kind: "chunked";
  readonly chunks: readonly number[];
  readonly elementSize: number;
  readonly index: IndexKind;
  /** Of the index, or of the chunks where the index has no structure. */
  readonly address: number | undefined;
  /** Nobody has asked for this chunk shape, and a write may still change it. */
  readonly provisional?: boolean;
  /** Chunks that reach past the extent are stored without filters. */
  readonly unfilteredEdges?: boolean;
  /** Of a single chunk that is filtered. */
  readonly single?: { size: number; filterMask: number };
}

export interface ContiguousLayout {
  readonly kind: "contiguous";
  readonly address: number | undefined;
  /** Absent where it is just that of the values, which versions 1 and 2 do not store. */
  readonly size?: number;
}

export type WritableLayout =
  | { readonly kind: "compact"; readonly data: Uint8Array }
  | ContiguousLayout
  | ChunkedLayout;

/** A virtual dataset with no mappings has no block for them. */
export type Layout = WritableLayout | { readonly kind: "virtual"; readonly mappings: HeapId | undefined };

/** Reads the chunk shape, whose last entry is the element size. */
function readChunkShape(
  reader: Reader,
  count: number,
  width: number,
): Pick<ChunkedLayout, "kind" | "chunks" | "elementSize"> {
  const lengths: number[] = [];
  while (lengths.length < count) lengths.push(reader.uint(width));
  if (count < 2 || lengths.includes(0)) throw corrupt(reader.what, "has an impossible chunk shape");
  return { kind: "chunked", chunks: lengths.slice(0, -1), elementSize: lengths[count - 1] };
}

function decodeOld(reader: Reader): Layout {
  const count = reader.u8();
  const layoutClass = reader.u8();
  reader.skip(5);
  if (layoutClass === CLASS.compact) {
    reader.skip(4 * count);
    return { kind: "compact", data: reader.bytes(reader.u32()) };
  }
  const address = reader.address();
  if (layoutClass === CLASS.contiguous) return { kind: "contiguous", address };
  if (layoutClass === CLASS.chunked) return { ...readChunkShape(reader, count, 4), index: "btree1", address };
  throw corrupt(reader.what, `has the unknown class ${layoutClass}`);
}

function decodeIndexed(reader: Reader): ChunkedLayout {
  const flags = reader.u8();
  const shape = readChunkShape(reader, reader.u8(), reader.u8());
  const known = INDEXES[reader.u8()];
  if (!known) throw corrupt(reader.what, "names an unknown chunk index");
  const { index, skipped } = known;
  const filtered = index === "single" && flags & FLAG.filteredSingle;
  const single = filtered ? { size: reader.length(), filterMask: reader.u32() } : undefined;
  reader.skip(skipped);
  const unfilteredEdges = (flags & FLAG.unfilteredEdges) !== 0;
  return { ...shape, index, single, unfilteredEdges, address: reader.address() };
}

export function decodeLayout(body: Uint8Array, sizes: Sizes): Layout {
  const reader = new Reader(body, sizes, "a layout message");
  const version = reader.version(1, 5);
  if (version < 3) return decodeOld(reader);
  const layoutClass = reader.u8();
  switch (layoutClass) {
    case CLASS.compact:
      return { kind: "compact", data: reader.bytes(reader.u16()) };
    case CLASS.contiguous:
      return { kind: "contiguous", address: reader.address(), size: reader.length() };
    case CLASS.chunked: {
      if (version > 3) return decodeIndexed(reader);
      const count = reader.u8();
      const address = reader.address();
      // Every operation comes here, and a spread is slow enough to show.
      const { kind, chunks, elementSize } = readChunkShape(reader, count, 4);
      const { length } = PROVISIONAL_MARK;
      const provisional = reader.remaining >= length && PROVISIONAL_MARK.equals(reader.bytes(length));
      return { kind, chunks, elementSize, index: "btree1", address, provisional };
    }
    case CLASS.virtual: {
      const collection = reader.address();
      return {
        kind: "virtual",
        mappings: collection === undefined ? undefined : { collection, index: reader.u32() },
      };
    }
    default:
      throw corrupt(reader.what, `has the unknown class ${layoutClass}`);
  }
}

/** Version 4, which came with virtual datasets in HDF5 1.10. */
export function encodeVirtualLayout(mappings: HeapId | undefined, sizes: Sizes): Buffer {
  const writer = new Writer(sizes).u8(4).u8(CLASS.virtual);
  return writer
    .address(mappings?.collection)
    .u32(mappings?.index ?? 0)
    .finish();
}

/** A chunked layout's index must be a version 1 B-tree. */
export function encodeLayout(layout: WritableLayout, sizes: Sizes, valueBytes: number): Buffer {
  const capacity = layout.kind === "compact" ? layout.data.length + 4 : undefined;
  const writer = new Writer(sizes, capacity).u8(3).u8(CLASS[layout.kind]);
  if (layout.kind === "compact") return writer.u16(layout.data.length).bytes(layout.data).finish();
  if (layout.kind === "contiguous")
    return writer
      .address(layout.address)
      .length(layout.size ?? valueBytes)
      .finish();
  writer.u8(layout.chunks.length + 1).address(layout.address);
  for (const length of layout.chunks) writer.u32(length);
  writer.u32(layout.elementSize);
  return (layout.provisional ? writer.bytes(PROVISIONAL_MARK) : writer).finish();
}
