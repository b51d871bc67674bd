import { type Codec, type CodecSettings, looksUnfiltered } from "./codec.ts";
import { Plugin } from "./plugin.ts";

const MAX_LITERAL = 32;
/** liblzf gives up a few bytes before the end of its room. */
const SPARE_ROOM = 16;

const plugin = new Plugin("lzf");

function asLiterals(bytes: Uint8Array): Uint8Array {
  const parts: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; at += MAX_LITERAL) {
    const literal = bytes.subarray(at, at + MAX_LITERAL);
    parts.push(Uint8Array.of(literal.length - 1), literal);
  }
  return Buffer.concat(parts);
}

export function createCodec({ limit }: CodecSettings): Codec {
  return {
    encode(bytes) {
      const room = bytes.length + Math.ceil(bytes.length / (MAX_LITERAL / 2)) + SPARE_ROOM;
      const packed = plugin.convert(bytes, room, (lzf, from, to) =>
        lzf.call("lzf_compress", from, bytes.length, to, room),
      );
      return looksUnfiltered(packed, bytes) ? asLiterals(bytes) : packed;
    },
    decode: (bytes, into) =>
      plugin.convert(
        bytes,
        limit,
        (lzf, from, to) => lzf.call("lzf_decompress", from, bytes.length, to, limit),
        into,
      ),
  };
}
