// The codecs by filter id. Their code is loaded when it is first needed.
import { type Codec, type CodecSettings, FILTER } from "./codec.ts";
import * as fletcher32 from "./fletcher32.ts";
import * as gzip from "./gzip.ts";
import * as shuffle from "./shuffle.ts";

type CodecModule = { createCodec: (settings: CodecSettings) => Codec };

export const REGISTRY = new Map<number, () => Promise<CodecModule> | CodecModule>([
  [FILTER.gzip, () => gzip],
  [FILTER.shuffle, () => shuffle],
  [FILTER.fletcher32, () => fletcher32],
  [FILTER.szip, () => import("./szip.ts")],
  [FILTER.nbit, () => import("./nbit.ts")],
  [FILTER.scaleoffset, () => import("./scale-offset.ts")],
  [FILTER.bzip2, () => import("./bzip2.ts")],
  [FILTER.lzf, () => import("./lzf.ts")],
  [FILTER.blosc, () => import("./blosc.ts")],
  [FILTER.lz4, () => import("./lz4.ts")],
  [FILTER.bitshuffle, () => import("./bitshuffle.ts")],
  [FILTER.zfp, () => import("./zfp.ts")],
  [FILTER.zstd, () => import("./zstd.ts")],
  [FILTER.blosc2, () => import("./blosc2.ts")],
]);
