/** One entry of a dataset's filter pipeline. */
export interface Filter {
  /** The number that The HDF Group registered for it. */
  readonly id: number;
  /** As h5coord knows it, or else as the file gives it. Empty for neither. */
  readonly name: string;
  /** Whether libhdf5 may skip it for a chunk on which it fails. */
  readonly optional: boolean;
  /** Its stored parameters: libhdf5's `cd_values`. */
  readonly parameters: readonly number[];
}

export const FILTER = {
  gzip: 1,
  shuffle: 2,
  fletcher32: 3,
  szip: 4,
  nbit: 5,
  scaleoffset: 6,
  bzip2: 307,
  lzf: 32000,
  blosc: 32001,
  lz4: 32004,
  bitshuffle: 32008,
  zfp: 32013,
  zstd: 32015,
  blosc2: 32026,
} as const;

export function filterName(id: number): string {
  return Object.entries(FILTER).find(([, known]) => known === id)?.[0] ?? "";
}

export interface CodecSettings {
  readonly parameters: readonly number[];
  /** The size of a chunk before any filter. */
  readonly chunkBytes: number;
  /** No step of decoding may give more bytes than this. */
  readonly limit: number;
  /** Whether work may run on libuv's pool. */
  readonly threads: boolean;
}

/** Neither direction changes its input. Whatever `decode` throws is reported as damage. */
export interface Codec {
  /** `before` is what it stored of this chunk until now. By that, a lossy filter spares the values that have not changed. */
  encode(bytes: Uint8Array, before?: Uint8Array): Uint8Array | Promise<Uint8Array>;
  /** It may put its result in `into`, where that has just the right length. */
  decode(bytes: Uint8Array, into?: Uint8Array): Uint8Array | Promise<Uint8Array>;
}

/**
 * libhdf5 stores a chunk as it is where LZF, szip or Blosc cannot shrink it. If that replaces one of the same length,
 * it forgets to mark the filter as skipped, and the chunk is lost. So we never store one of that length.
 */
export function looksUnfiltered(packed: Uint8Array, bytes: Uint8Array): boolean {
  return packed.length === bytes.length;
}

/** With zeros at the end, up to a whole number of elements. The filters that give other lengths ignore them. */
export function inWholeElements(bytes: Uint8Array, size: number): Uint8Array {
  const rest = bytes.length % size;
  return rest === 0 ? bytes : Buffer.concat([bytes], bytes.length + size - rest);
}

export function expect(condition: boolean, otherwise: string): asserts condition {
  if (!condition) throw new Error(otherwise);
}

const NOT_COMPRESSORS: readonly number[] = [
  FILTER.shuffle,
  FILTER.fletcher32,
  FILTER.nbit,
  FILTER.scaleoffset,
];

export function isCompressor({ id }: Filter): boolean {
  return !NOT_COMPRESSORS.includes(id);
}
