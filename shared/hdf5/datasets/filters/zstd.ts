import type { Codec, CodecSettings } from "./codec.ts";
import { Plugin } from "./plugin.ts";

const plugin = new Plugin("zstd");

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const level = (parameters[0] ?? 3) | 0;
  return {
    encode(bytes) {
      const room = plugin.use((zstd) => zstd.call("ZSTD_compressBound", bytes.length)) >>> 0;
      return plugin.convert(bytes, room, (zstd, from, to) =>
        zstd.call("ZSTD_compress", to, room, from, bytes.length, level),
      );
    },
    decode: (bytes, into) =>
      plugin.convert(
        bytes,
        limit,
        (zstd, from, to) => zstd.call("ZSTD_decompress", to, limit, from, bytes.length),
        into,
      ),
  };
}
