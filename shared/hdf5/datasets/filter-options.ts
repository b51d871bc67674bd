// From a user's options to a filter pipeline.
import { H5CoordError } from "../../errors.ts";
import { type Datatype, usesHeap } from "../types/datatype.ts";
import { show } from "../types/numbers.ts";
import { type Filter, FILTER, filterName } from "./filters/codec.ts";
import { scaleOffsetParameters } from "./filters/scale-offset-parameters.ts";
import { finishParameters } from "./filters/set-local.ts";
import { product, showShape } from "./selection.ts";

/** The compressors that h5coord can write. */
export type Compression =
  | "gzip"
  | "szip"
  | "bzip2"
  | "lzf"
  | "blosc"
  | "blosc2"
  | "lz4"
  | "bitshuffle"
  | "zfp"
  | "zstd";

/** The options of a new dataset that choose its filters. Each makes the dataset chunked. */
export interface FilterOptions {
  /** A name, or a registered filter id. With a filter that h5coord lacks, store chunks by `writeChunk`. */
  compression?: Compression | number | null;
  /** gzip: 0 to 9, default 4. bzip2: 1 to 9, default 9. Blosc and Blosc2: 0 to 9, default 5. Zstandard: 1 to 22, default 3. */
  compressionLevel?: number;
  /** The compressor's parameters as libhdf5 takes them (`cd_values`), in place of `compressionLevel`. */
  compressionOptions?: readonly number[];
  /**
   * Stores each value as its distance from the chunk's least. For floats, the decimal places to round to.
   * Integers lose nothing: give 0, or the bits that libhdf5 is to keep when it writes them.
   */
  scaleOffset?: number | null;
  /** Groups the elements' bytes by significance before compression, which helps most numeric data. */
  shuffle?: boolean;
  /** Adds a checksum to each chunk. */
  fletcher32?: boolean;
}

interface Compressor {
  readonly levels?: { least: number; most: number; usual: number };
  /** A chunk must fit in the 2 GiB of a plugin's memory, with its stored form and the copies that the plugin makes. */
  readonly maxChunkBytes?: number;
  /** What a user of libhdf5 would give. */
  parameters(level: number): number[];
}

/** The two versions, and room for the type size and the chunk's size. */
const BLOSC_START = [2, 2, 0, 0];
const BLOSC_SHUFFLE = 1;
const BLOSC_LZ4 = 1;
const BITSHUFFLE_LZ4 = 2;
const ZFP_REVERSIBLE = 5;
const MIB = 2 ** 20;
/** For any filter. What it makes of a chunk may be larger, and has to stay under 4 GiB. */
const MAX_FILTERED_BYTES = 2048 * MIB;

const BLOSC_LEVELS = { least: 0, most: 9, usual: 5 };
const COMPRESSORS = new Map<number, Compressor>([
  [FILTER.gzip, { levels: { least: 0, most: 9, usual: 4 }, parameters: (level) => [level] }],
  [FILTER.szip, { parameters: () => [] }],
  [
    FILTER.bzip2,
    { levels: { least: 1, most: 9, usual: 9 }, maxChunkBytes: 896 * MIB, parameters: (level) => [level] },
  ],
  [FILTER.lzf, { maxChunkBytes: 896 * MIB, parameters: () => [] }],
  [
    FILTER.blosc,
    {
      levels: BLOSC_LEVELS,
      maxChunkBytes: 896 * MIB,
      parameters: (level) => [...BLOSC_START, level, BLOSC_SHUFFLE, BLOSC_LZ4],
    },
  ],
  [
    FILTER.blosc2,
    {
      levels: BLOSC_LEVELS,
      maxChunkBytes: 256 * MIB,
      parameters: (level) => [0, 0, 0, 0, level, BLOSC_SHUFFLE, BLOSC_LZ4],
    },
  ],
  [FILTER.lz4, { maxChunkBytes: 896 * MIB, parameters: () => [0] }],
  [FILTER.bitshuffle, { maxChunkBytes: 896 * MIB, parameters: () => [0, BITSHUFFLE_LZ4] }],
  [FILTER.zfp, { maxChunkBytes: 128 * MIB, parameters: () => [ZFP_REVERSIBLE] }],
  [
    FILTER.zstd,
    { levels: { least: 1, most: 22, usual: 3 }, maxChunkBytes: 512 * MIB, parameters: (level) => [level] },
  ],
]);

/** Ids below this are libhdf5's own. */
const FIRST_REGISTERED_ID = 256;
const MAX_PARAMETERS = 256;

export function invalidOption(message: string): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", message);
}

function isWithin(value: unknown, least: number, most: number): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= least && value <= most;
}

function compressorId(compression: string | number): number {
  const named = [...COMPRESSORS.keys()].find((id) => id === compression || filterName(id) === compression);
  if (named !== undefined) return named;
  if (isWithin(compression, FIRST_REGISTERED_ID, 0xffff)) return compression;
  const names = [...COMPRESSORS.keys()].map((id) => `"${filterName(id)}"`).join(", ");
  throw invalidOption(
    `compression is one of ${names} or a filter id from 256 to 65535, not ${show(compression)}. A level goes in compressionLevel.`,
  );
}

function parametersOf(id: number, options: FilterOptions): number[] {
  const { compressionLevel: level, compressionOptions: given } = options;
  const compressor = COMPRESSORS.get(id);
  const levels = compressor?.levels;
  const name = filterName(id) || `filter ${id}`;
  if (level !== undefined && (!levels || given)) {
    throw invalidOption(`compressionLevel cannot be used with ${given ? "compressionOptions" : name}`);
  }
  if (given !== undefined) {
    const words = Array.isArray(given) && given.every((value) => isWithin(value, 0, 2 ** 32 - 1));
    if (!words || given.length > MAX_PARAMETERS) {
      throw invalidOption(`compressionOptions is an array of unsigned 32-bit integers, not ${show(given)}`);
    }
    if (id === FILTER.gzip && (given.length !== 1 || given[0] > 9)) {
      throw invalidOption(`The compressionOptions of gzip are one level from 0 to 9, not ${show(given)}`);
    }
    return [...given];
  }
  if (levels && level !== undefined && !isWithin(level, levels.least, levels.most)) {
    throw invalidOption(
      `The compressionLevel of ${name} is from ${levels.least} to ${levels.most}, not ${show(level)}`,
    );
  }
  // A plugin's id alone means what it does to libhdf5: no parameters.
  if (level === undefined && options.compression === id && id >= FIRST_REGISTERED_ID) return [];
  return compressor?.parameters(level ?? levels?.usual ?? 0) ?? [];
}

/** Checks what can be checked before the chunk shape is known. */
export function wantsFilters(options: FilterOptions): boolean {
  for (const name of ["shuffle", "fletcher32"] as const) {
    if (typeof (options[name] ?? false) !== "boolean") {
      throw invalidOption(`${name} is true or false, not ${show(options[name])}`);
    }
  }
  const compressed = options.compression !== undefined && options.compression !== null;
  if (!compressed && (options.compressionLevel ?? options.compressionOptions) !== undefined) {
    throw invalidOption('compressionLevel and compressionOptions need a compression, such as "gzip"');
  }
  return (
    compressed ||
    (options.scaleOffset ?? null) !== null ||
    options.shuffle === true ||
    options.fletcher32 === true
  );
}

function checkTogether(filters: readonly Filter[], datatype: Datatype, chunks: readonly number[]): void {
  const has = (id: number): boolean => filters.some((filter) => filter.id === id);
  if (has(FILTER.zfp) && filters[0].id !== FILTER.zfp)
    throw invalidOption(`ZFP compresses numbers, so it cannot follow ${filters[0].name}`);
  if (has(FILTER.scaleoffset) && has(FILTER.fletcher32))
    throw invalidOption("scaleOffset cannot be used with fletcher32, as in h5py");
  for (const { id, name } of filters) {
    const most = COMPRESSORS.get(id)?.maxChunkBytes ?? MAX_FILTERED_BYTES;
    if (name && product(chunks) * datatype.size > most) {
      throw new H5CoordError(
        "LIMIT_EXCEEDED",
        `A chunk of ${showShape(chunks)} is over the ${most / MIB} MiB that ${name} can take. Use smaller chunks.`,
      );
    }
  }
}

/** In h5py's order. */
export function planFilters(options: FilterOptions, datatype: Datatype, chunks: readonly number[]): Filter[] {
  const filters: Filter[] = [];
  const add = (id: number, parameters: readonly number[], optional = true): void =>
    void filters.push({ id, name: filterName(id), optional, parameters });
  if (options.scaleOffset !== undefined && options.scaleOffset !== null)
    add(FILTER.scaleoffset, scaleOffsetParameters(options.scaleOffset, { datatype, chunks }));
  if (options.shuffle) add(FILTER.shuffle, [datatype.size]);
  if (options.compression !== undefined && options.compression !== null) {
    const id = compressorId(options.compression);
    add(id, finishParameters(id, parametersOf(id, options), { datatype, chunks }));
  }
  if (options.fletcher32) {
    if (usesHeap(datatype)) {
      throw invalidOption("fletcher32 cannot protect variable-length values, which lie outside the chunks");
    }
    add(FILTER.fletcher32, [], false);
  }
  checkTogether(filters, datatype, chunks);
  return filters;
}
