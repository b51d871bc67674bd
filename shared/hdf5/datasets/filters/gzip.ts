import { kMaxLength } from "node:buffer";
import { promisify } from "node:util";
import { constants, deflate, deflateSync, inflate, inflateSync, type ZlibOptions } from "node:zlib";
import type { Codec, CodecSettings } from "./codec.ts";

const deflateOnPool = promisify(deflate);
const inflateOnPool = promisify(inflate);

/** Smaller chunks take less time than a trip to the pool. */
const POOL_FROM = 32 * 1024;
/** Each as long as deflate's window, so that a sample shows the matches that run-length coding would miss. */
const SAMPLE_PART = 32 * 1024;
const SAMPLE_PARTS = 4;
/** A choice of strategy stands for this many chunks, unless their compression ratio moves by `RATIO_DRIFT`. */
const CHOICE_LIFE = 32;
const RATIO_DRIFT = 0.1;

/** Run-length coding is faster in longer blocks, at about the same size. */
function memLevelFor(strategy: number | undefined): number | undefined {
  return strategy === constants.Z_RLE ? constants.Z_MAX_MEMLEVEL : undefined;
}

/**
 * On noisy data `Z_RLE` is much faster than the search for matches and no larger. On other data it is far
 * larger, so both are tried on a sample.
 */
function chooseStrategy(bytes: Uint8Array, level: number): number {
  const parts = Array.from({ length: SAMPLE_PARTS }, (_, index) => {
    const start = Math.floor((bytes.length * (index + 0.5)) / SAMPLE_PARTS - SAMPLE_PART / 2);
    return bytes.subarray(start, start + SAMPLE_PART);
  });
  const sample = Buffer.concat(parts);
  const size = (strategy: number): number =>
    deflateSync(sample, { level, strategy, memLevel: memLevelFor(strategy) }).length;
  const { Z_RLE, Z_DEFAULT_STRATEGY } = constants;
  return size(Z_RLE) <= size(Z_DEFAULT_STRATEGY) ? Z_RLE : Z_DEFAULT_STRATEGY;
}

export function createCodec({ parameters, chunkBytes, limit, threads }: CodecSettings): Codec {
  const level = Math.min(parameters[0] ?? 6, 9);
  const onPool = threads && chunkBytes >= POOL_FROM;
  // One output buffer that is large enough means one trip to the pool, and no joining of parts.
  const chunkSize = chunkBytes + (chunkBytes >>> 10) + constants.Z_MIN_CHUNK;
  let choice: { strategy: number; uses: number; ratio?: number } | undefined;

  const compress = async (bytes: Uint8Array, strategy?: number): Promise<Uint8Array> => {
    const options: ZlibOptions = { level, strategy, memLevel: memLevelFor(strategy), chunkSize };
    const packed = onPool ? await deflateOnPool(bytes, options) : deflateSync(bytes, options);
    // The result is a view that would keep the whole output buffer alive.
    return packed.length < chunkSize / 4 ? Buffer.from(packed) : packed;
  };

  return {
    async encode(bytes) {
      if (level === 0 || bytes.length < SAMPLE_PART * SAMPLE_PARTS) return compress(bytes);
      if (!choice || choice.uses >= CHOICE_LIFE) choice = { strategy: chooseStrategy(bytes, level), uses: 0 };
      const used = choice;
      used.uses++;
      const packed = await compress(bytes, used.strategy);
      const ratio = packed.length / bytes.length;
      used.ratio ??= ratio;
      if (Math.abs(ratio / used.ratio - 1) <= RATIO_DRIFT) return packed;
      used.uses = CHOICE_LIFE;
      // The data has changed in kind, and the wrong choice could cost many times the size.
      if (used.strategy !== constants.Z_RLE || chooseStrategy(bytes, level) === used.strategy) return packed;
      return compress(bytes);
    },
    decode(bytes) {
      const options = { chunkSize, maxOutputLength: Math.min(limit, kMaxLength) };
      return onPool ? inflateOnPool(bytes, options) : inflateSync(bytes, options);
    },
  };
}
