// The chunk shapes of a dataset whose creator gave none. A shape does not tell whether a program will write rows,
// columns or three values, so the first guess is whole rows, and the first writes may correct it.
import { countPieces } from "./chunk-grid.ts";
import { type Filter, FILTER } from "./filters/codec.ts";
import { product, type Slab } from "./selection.ts";

/** A new chunk is written whole, so those of a growing dataset are smaller. */
const GROWING_BYTES = 64 * 1024;
const FIXED_BYTES = 256 * 1024;
/** A row this large is a chunk of its own, which a writer can store without reading anything. */
const OWN_CHUNK_FROM = 32 * 1024;
const LARGEST_BYTES = 8 * 1024 * 1024;
/** The length taken for an empty axis, other than the first, that can grow. */
const UNKNOWN_LENGTH = 64;
/** Up to this many chunks share the rows evenly, since a last one that is nearly empty would show in the size. */
const FEW_CHUNKS = 4;

/** The only chunk of a short dataset has at least this many bytes, and grows by this factor. */
const SHORTEST_BYTES = 256;
const GROWTH = 4;

/** A write cuts across chunks if it falls on this many of them, and they are this many times as large as it is. */
const ACROSS = { pieces: 3, waste: 4 };
/** Chunks that follow such a write stay small, since a later read of a row meets many of them. */
const ACROSS_BYTES = { least: 8 * 1024, most: 64 * 1024 };

/** The filters whose stored parameters hold for any chunk shape. That of LZF names a size, but only as a hint. */
const SHAPE_BLIND: readonly number[] = [
  FILTER.gzip,
  FILTER.shuffle,
  FILTER.fletcher32,
  FILTER.lzf,
  FILTER.lz4,
  FILTER.zstd,
  FILTER.bitshuffle,
  FILTER.bzip2,
];

/** What the guesses go by. */
export interface DatasetForm {
  readonly shape: readonly number[];
  readonly maxShape: readonly (number | null)[];
  readonly datatype: { readonly size: number };
  readonly filters: readonly Filter[];
}

/** Whole rows wherever they fit, since writers mostly add rows, and each different ones. */
export function defaultChunks(
  shape: readonly number[],
  maxShape: readonly (number | null)[],
  elementSize: number,
): number[] {
  const limit = (axis: number): number => Math.max(1, maxShape[axis] ?? Infinity);
  const row = shape.slice(1).map((length, index) => Math.min(length || UNKNOWN_LENGTH, limit(index + 1)));
  while (product(row) > 1 && product(row) * elementSize > LARGEST_BYTES) {
    const axis = row.findIndex((length) => length > 1);
    row[axis] = Math.ceil(row[axis] / 2);
  }
  const rowBytes = product(row) * elementSize;
  if (maxShape[0] !== shape[0]) return [Math.min(rowsWithin(GROWING_BYTES, rowBytes), limit(0)), ...row];
  const rows = rowsWithin(FIXED_BYTES, rowBytes);
  const count = Math.ceil(limit(0) / rows);
  return [count <= FEW_CHUNKS ? Math.ceil(limit(0) / count) : rows, ...row];
}

function rowsWithin(bytes: number, rowBytes: number): number {
  return rowBytes >= OWN_CHUNK_FROM ? 1 : 2 ** Math.floor(Math.log2(bytes / rowBytes));
}

/** Whether writes may correct these default chunks. Programs count on the large rows of a growable dataset. */
export function mayCorrect({ shape, maxShape, filters }: DatasetForm, chunks: readonly number[]): boolean {
  return (chunks[0] > 1 || maxShape[0] === shape[0]) && filters.every(({ id }) => SHAPE_BLIND.includes(id));
}

/** Chunks in the shape of a first write that cuts across the rows, as a column does. Undefined for other writes. */
export function chunksAcross(
  { shape, datatype }: DatasetForm,
  rowChunks: readonly number[],
  slab: Slab,
): number[] | undefined {
  const chunks = slab.map(({ count, step }, axis) => {
    const reach = (count - 1) * step + 1;
    return 2 * reach > shape[axis] ? shape[axis] : reach;
  });
  const pieces = countPieces(slab, rowChunks);
  if (pieces < ACROSS.pieces || pieces * product(rowChunks) < ACROSS.waste * product(chunks))
    return undefined;
  const bytes = (): number => product(chunks) * datatype.size;
  while (bytes() > ACROSS_BYTES.most && product(chunks) > 1) {
    const axis = chunks.indexOf(Math.max(...chunks));
    chunks[axis] = Math.ceil(chunks[axis] / 2);
  }
  for (let axis = chunks.length - 1; axis >= 0; axis--) {
    while (bytes() < ACROSS_BYTES.least && chunks[axis] < shape[axis])
      chunks[axis] = Math.min(2 * chunks[axis], shape[axis]);
  }
  return chunks;
}

/** The chunks that a dataset has once it has outgrown a short one of the same rows. */
export function fullChunks({ maxShape, datatype }: DatasetForm, chunks: readonly number[]): number[] {
  const rows = rowsWithin(GROWING_BYTES, product(chunks.slice(1)) * datatype.size);
  return chunks.with(0, Math.max(chunks[0], Math.min(rows, maxShape[0] ?? rows)));
}

/**
 * One chunk that just holds a growable dataset with few rows. Undefined for any other dataset. A filter shrinks the
 * unused part of a chunk by itself.
 */
export function shortChunk(form: DatasetForm, chunks: readonly number[]): number[] | undefined {
  const { shape, maxShape, datatype, filters } = form;
  const hasWholeRows = chunks.every((length, axis) => axis === 0 || length === maxShape[axis]);
  if (!hasWholeRows || filters.length > 0 || maxShape[0] === shape[0]) return undefined;
  const [full] = fullChunks(form, chunks);
  const least = Math.max(1, shape[0], SHORTEST_BYTES / (product(chunks.slice(1)) * datatype.size));
  let rows = full;
  while (Math.floor(rows / GROWTH) >= least) rows = Math.floor(rows / GROWTH);
  return rows < full ? chunks.with(0, rows) : undefined;
}
