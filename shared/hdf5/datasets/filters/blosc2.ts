// Each chunk is one Blosc2 frame. Where the chunk has several axes, the frame is an array that is cut into blocks along them.
import { H5CoordError } from "../../../errors.ts";
import { asBuffer } from "../../types/numbers.ts";
import { product } from "../selection.ts";
import { checkBlosc2Frame } from "./blosc2-frame.ts";
import { type Codec, type CodecSettings, expect } from "./codec.ts";
import { Plugin } from "./plugin.ts";
import { zlibOn } from "./plugin-zlib.ts";

/** BloscLZ, LZ4, LZ4HC, zlib and Zstandard. Others are plugins of Blosc2's own. */
const COMPRESSORS = [0, 1, 2, 4, 5];
/** None, shuffle, bit shuffle, delta and truncation. */
const LAST_FILTER = 4;
const SHUFFLE = 1;
const MAX_TYPE_SIZE = 255;
const MAX_RANK = 8;
/** An array is padded to whole blocks, and is copied a few times on its way out. */
const DECODING_MEMORY = { perByte: 16, fixed: 16 << 20 };

const plugin = new Plugin("blosc2", (memory) => ({
  ...zlibOn(memory),
  // A frame asks for threads, which only this variable overrules.
  getenv: (name) => (memory.text(name) === "BLOSC_NTHREADS" ? memory.put(Buffer.from("1\0")) : 0),
  strtol: (text) => Number(memory.text(text)),
  dlopen() {
    throw new H5CoordError(
      "UNSUPPORTED",
      "The chunk names a codec or filter that is a plugin of Blosc2's own, which h5coord does not have",
    );
  },
}));

export function createCodec({ parameters, chunkBytes, limit }: CodecSettings): Codec {
  const [, blockSize = 0, typeSize = 0, , level = 5, filter = SHUFFLE, compressor = 0, , ...axes] =
    parameters;
  const hasAxes = axes.length > 1 && axes.length <= MAX_RANK;
  const shape = hasAxes ? [axes.length, ...axes] : [];
  // Each frame names its own type size, filter and compressor, so readers follow where we must choose another.
  const choices = [
    level,
    filter <= LAST_FILTER ? filter : SHUFFLE,
    COMPRESSORS.includes(compressor) ? compressor : 0,
  ];
  const usableSize = typeSize > MAX_TYPE_SIZE ? 1 : typeSize || 1;
  const budget = DECODING_MEMORY.perByte * limit + DECODING_MEMORY.fixed;
  return {
    encode(bytes) {
      const isArray = product(axes) * usableSize === bytes.length;
      const settings = [1, blockSize, usableSize, bytes.length, ...choices, ...(isArray ? shape : [])];
      const frame = plugin.filter("encode", settings, bytes);
      expect(frame !== undefined, "its library failed");
      return frame;
    },
    decode(bytes, into) {
      checkBlosc2Frame(asBuffer(bytes), budget);
      const settings = [1, blockSize, typeSize, chunkBytes, ...choices, ...shape];
      const output = plugin.filter("decode", settings, bytes, { budget, into });
      expect(output !== undefined && output.length <= limit, "it is no valid frame of a chunk's size");
      return output;
    },
  };
}
