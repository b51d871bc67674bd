import type { Codec, CodecSettings } from "./codec.ts";
import { type Conversion, Plugin } from "./plugin.ts";

const BZ_OK = 0;
/** In units of 100 kB. */
const LARGEST_BLOCK = 9;

const plugin = new Plugin("bz2");

/** Both of libbz2's one-call functions take the room, and give the result's size, through a pointer. */
function through(name: string, size: number, room: number, ...settings: number[]): Conversion {
  return (library, from, to) => {
    const sizeAt = library.memory.putWords([room]);
    return library.call(name, to, sizeAt, from, size, ...settings) === BZ_OK
      ? library.memory.word(sizeAt)
      : 0;
  };
}

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const blockSize = Math.min(parameters[0] || LARGEST_BLOCK, LARGEST_BLOCK);
  return {
    encode(bytes) {
      // The manual promises that the result is at most 1% and 600 bytes larger.
      const room = Math.ceil(bytes.length * 1.01) + 600;
      return plugin.convert(
        bytes,
        room,
        through("BZ2_bzBuffToBuffCompress", bytes.length, room, blockSize, 0, 0),
      );
    },
    decode: (bytes, into) =>
      plugin.convert(bytes, limit, through("BZ2_bzBuffToBuffDecompress", bytes.length, limit, 0, 0), into),
  };
}
