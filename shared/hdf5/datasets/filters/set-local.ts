// When libhdf5 creates a dataset, each filter's `set_local` finishes the user's parameters with what it needs to know
// of the datatype and the chunks. Nothing does so later: a filter that finds them unfinished crashes, or is skipped.
import { H5CoordError, hasCode } from "../../../errors.ts";
import { product } from "../selection.ts";
import type { ChunkForm } from "./chunk-form.ts";
import { type Filter, FILTER } from "./codec.ts";
import { szipParameters, szipPixelSize } from "./szip-parameters.ts";
import { hasZfpHeader, zfpParameters } from "./zfp-header.ts";

type Parameters = readonly number[];

interface Rule {
  /** Takes parameters that are finished already too, so that those of another dataset can be given. */
  finish(given: Parameters, form: ChunkForm): Parameters;
  isUnfinished(stored: Parameters, form: ChunkForm): boolean;
}

const LZF_VERSIONS = [4, 0x105];
const BLOSC_MAX_TYPE_SIZE = 255;
/** The level, the shuffle and the compressor that Blosc2 takes where none is given. */
const BLOSC2_DEFAULTS = [5, 1, 0];
const BLOSC2_MAX_RANK = 8;
const BITSHUFFLE_VERSION = [0, 4];
export const BITSHUFFLE_ZSTD = 3;
/** None, LZ4 and Zstandard. */
const BITSHUFFLE_COMPRESSORS = [0, 2, BITSHUFFLE_ZSTD];

const bytesOf = ({ datatype, chunks }: ChunkForm): number => product(chunks) * datatype.size;
const baseSizeOf = ({ datatype }: ChunkForm): number =>
  datatype.class === "array" ? datatype.base.size : datatype.size;

function demand(condition: boolean, filter: string, rule: string, given: Parameters): void {
  if (!condition) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `The parameters of ${filter} ${rule}, not [${given.join(", ")}]`,
    );
  }
}

/** The parameters of Blosc and Blosc2 start with two versions, the type size and the chunk's size. */
function lacksSizes([, , typeSize, chunkBytes]: Parameters): boolean {
  return !typeSize || !chunkBytes;
}

function finishBlosc(given: Parameters, form: ChunkForm): Parameters {
  const [revision = 2, format = 2, , , ...choices] = given;
  const [level = 0, shuffle = 0, compressor = 0] = choices;
  const rule = "are four zeros, a level up to 9, a shuffle up to 2 and a compressor up to 5";
  demand(level <= 9 && shuffle <= 2 && compressor <= 5, "Blosc", rule, given);
  const size = baseSizeOf(form);
  return [revision, format, size > BLOSC_MAX_TYPE_SIZE ? 1 : size, bytesOf(form), ...choices];
}

function finishBlosc2(given: Parameters, form: ChunkForm): Parameters {
  const { chunks } = form;
  const choices = given.slice(4, 7);
  demand(
    (choices[0] ?? 0) <= 9,
    "Blosc2",
    "are four zeros, a level up to 9, a filter and a compressor",
    given,
  );
  const start = [1, given[1] ?? 0, baseSizeOf(form), bytesOf(form), ...choices];
  if (chunks.length === 1 || chunks.length > BLOSC2_MAX_RANK) return start;
  return [...start, ...BLOSC2_DEFAULTS.slice(choices.length), chunks.length, ...chunks];
}

/** A user gives a block size, a compressor and Zstandard's level. Two versions and the type size go before them. */
function finishBitshuffle(given: Parameters, { datatype }: ChunkForm): Parameters {
  const isFinished = given.length > 3 || (given.length === 3 && !BITSHUFFLE_COMPRESSORS.includes(given[1]));
  const choices = isFinished ? given.slice(3) : given;
  const [blockSize = 0, compressor = 0] = choices;
  const rule = "are a block size that is a multiple of 8, then 0, 2 for LZ4, or 3 and a level for Zstandard";
  demand(blockSize % 8 === 0 && BITSHUFFLE_COMPRESSORS.includes(compressor), "Bitshuffle", rule, given);
  return [...(isFinished ? given.slice(0, 2) : BITSHUFFLE_VERSION), datatype.size, ...choices];
}

/** For a filter whose finished parameters differ between its releases. They are more than a user ever gives. */
function notFinishable(name: string, mostGiven: number): Rule {
  return {
    finish(given) {
      if (given.length > mostGiven) return given;
      throw new H5CoordError(
        "UNSUPPORTED",
        `Only ${name}'s own plugin can work out the parameters that it needs. Create the dataset with h5py, or ` +
          "give all the stored parameters of one with the same dtype and chunks.",
      );
    },
    isUnfinished: (stored) => stored.length <= mostGiven,
  };
}

/** The filters of `hdf5plugin` that are not here (bzip2, LZ4 and Zstandard) store what they are given. */
const RULES = new Map<number, Rule>([
  [
    FILTER.lzf,
    {
      finish: (given, form) => [...LZF_VERSIONS.map((usual, at) => given[at] || usual), bytesOf(form)],
      // The size is only a hint.
      isUnfinished: () => false,
    },
  ],
  [FILTER.szip, { finish: szipParameters, isUnfinished: () => false }],
  [FILTER.blosc, { finish: finishBlosc, isUnfinished: lacksSizes }],
  [FILTER.blosc2, { finish: finishBlosc2, isUnfinished: lacksSizes }],
  [
    FILTER.bitshuffle,
    {
      finish: finishBitshuffle,
      isUnfinished: (stored, { datatype }) =>
        stored.length < 3 || (stored.length === 3 && stored[2] !== datatype.size),
    },
  ],
  [FILTER.zfp, { finish: zfpParameters, isUnfinished: (stored) => !hasZfpHeader(stored) }],
  [32017, notFinishable("SZ", 9)],
  [32018, notFinishable("FCIDECOMP", 12)],
  [32024, notFinishable("SZ3", 9)],
  [32028, notFinishable("SPERR", 3)],
]);

/**
 * Whether libhdf5 skips the filter for every chunk. It finishes no parameters for variable-length types, and some filters
 * take whole elements only. `size` is that of the filter's input, where it is always the same.
 */
export function isSkipped({ id, parameters }: Filter, size: number | undefined): boolean {
  const splits = (elementSize: number): boolean => size !== undefined && size % elementSize !== 0;
  if (id === FILTER.shuffle) return parameters.length === 0;
  if (id === FILTER.szip) return parameters.length !== 4 || splits(szipPixelSize(parameters[2]));
  if (id === FILTER.bitshuffle) return !parameters[2] || splits(parameters[2]);
  return id === FILTER.zfp && !hasZfpHeader(parameters);
}

/** What libhdf5 would store for a new dataset. */
export function finishParameters(id: number, given: Parameters, form: ChunkForm): Parameters {
  return RULES.get(id)?.finish(given, form) ?? given;
}

export function isUnfinished({ id, parameters }: Filter, form: ChunkForm): boolean {
  return RULES.get(id)?.isUnfinished(parameters, form) ?? false;
}

/** The filter with its parameters finished, if they were not and the stored chunks mean the same afterwards. */
export function mendFilter(filter: Filter, form: ChunkForm): Filter {
  const { id, parameters } = filter;
  // Bitshuffle takes any third parameter for the type size, and may have shuffled chunks by it.
  if (!isUnfinished(filter, form) || (id === FILTER.bitshuffle && parameters.length === 3)) return filter;
  try {
    return { ...filter, parameters: finishParameters(id, parameters, form) };
  } catch (error) {
    if (hasCode(error, "UNSUPPORTED", "INVALID_ARGUMENT")) return filter;
    throw error;
  }
}
