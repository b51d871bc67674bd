import { asBuffer } from "../../types/numbers.ts";
import { BLOSC_FLAG, BLOSC_HEADER_SIZE, readBloscHeader, withoutSnappy } from "./blosc-frame.ts";
import { type Codec, type CodecSettings, expect, looksUnfiltered } from "./codec.ts";
import { Plugin } from "./plugin.ts";
import { zlibOn } from "./plugin-zlib.ts";

/** By Blosc's own numbers. */
const COMPRESSOR = { blosclz: 0, lz4: 1, snappy: 3 };
/** For a dataset whose parameters were stored unfinished. */
const USUAL_TYPE_SIZE = 4;
/** A frame that is stored as it is has no blocks, but readers check that their size is plausible. */
const STORED_BLOCK_SIZE = 1 << 16;

const plugin = new Plugin("blosc", zlibOn);

/** For bytes that Blosc cannot shrink, which the plugin declines. */
function storedFrame(bytes: Uint8Array, typeSize: number): Uint8Array {
  const frame = Buffer.concat([Buffer.alloc(BLOSC_HEADER_SIZE), bytes]);
  frame.set([2, 1, BLOSC_FLAG.stored, typeSize]);
  frame.writeUInt32LE(bytes.length, 4);
  frame.writeUInt32LE(Math.min(bytes.length, STORED_BLOCK_SIZE), 8);
  frame.writeUInt32LE(frame.length, 12);
  return frame;
}

export function createCodec({ parameters, chunkBytes, limit }: CodecSettings): Codec {
  const [storedSize = 0, , level = 5, shuffle = 1, wanted = COMPRESSOR.blosclz] = parameters.slice(2);
  // Each frame names its own type size and compressor, so readers follow where we must choose another.
  const typeSize = storedSize > 255 ? 1 : storedSize || USUAL_TYPE_SIZE;
  const compressor = wanted === COMPRESSOR.snappy ? COMPRESSOR.lz4 : wanted;
  const settings = [2, 2, typeSize, chunkBytes, level, shuffle, compressor];
  return {
    encode(bytes) {
      const packed = plugin.filter("encode", settings, bytes);
      return packed && !looksUnfiltered(packed, bytes) ? packed : storedFrame(bytes, typeSize);
    },
    decode(bytes) {
      // The library trusts the sizes in the header.
      const { size, storedBytes } = readBloscHeader(asBuffer(bytes));
      expect(storedBytes <= bytes.length, "it is cut short");
      expect(size <= limit, "it is larger than a chunk");
      const output = plugin.filter("decode", settings.slice(0, 4), withoutSnappy(asBuffer(bytes)));
      expect(output?.length === size, "it is shorter than its header says");
      return output;
    },
  };
}
