// HDF5's LZ4 filter: the total size, the size of a block, then each block after its stored size, all big-endian.
import { asBuffer } from "../../types/numbers.ts";
import { type Codec, type CodecSettings, expect } from "./codec.ts";
import { Plugin } from "./plugin.ts";

const HEADER_SIZE = 12;
const DEFAULT_BLOCK_SIZE = 2 ** 30;

const plugin = new Plugin("lz4");

function compress(block: Uint8Array): Uint8Array {
  const room = plugin.use((lz4) => lz4.call("LZ4_compressBound", block.length));
  return plugin.convert(block, room, (lz4, from, to) =>
    lz4.call("LZ4_compress_default", from, to, block.length, room),
  );
}

function decompress(block: Uint8Array, size: number): Uint8Array {
  return plugin.convert(block, size, (lz4, from, to) =>
    lz4.call("LZ4_decompress_safe", from, to, block.length, size),
  );
}

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  return {
    encode(bytes) {
      const blockSize = Math.min(parameters[0] || DEFAULT_BLOCK_SIZE, bytes.length);
      const header = Buffer.alloc(HEADER_SIZE);
      header.writeBigUInt64BE(BigInt(bytes.length));
      header.writeUInt32BE(blockSize, 8);
      const parts: Uint8Array[] = [header];
      for (let at = 0; at < bytes.length; at += blockSize) {
        const block = bytes.subarray(at, at + blockSize);
        const packed = compress(block);
        const stored = packed.length < block.length ? packed : block;
        const size = Buffer.alloc(4);
        size.writeUInt32BE(stored.length);
        parts.push(size, stored);
      }
      return Buffer.concat(parts);
    },
    decode(bytes) {
      const input = asBuffer(bytes);
      const total = Number(input.readBigUInt64BE());
      const blockSize = input.readUInt32BE(8);
      expect(total <= limit && blockSize > 0, "its header is wrong");
      const output = Buffer.alloc(total);
      for (let at = HEADER_SIZE, done = 0; done < total; done += blockSize) {
        const size = Math.min(blockSize, total - done);
        const end = at + 4 + input.readUInt32BE(at);
        expect(end <= input.length, "it is cut short");
        const stored = input.subarray(at + 4, end);
        const block = stored.length === size ? stored : decompress(stored, size);
        expect(block.length === size, "a block has the wrong size");
        output.set(block, done);
        at = end;
      }
      return output;
    },
  };
}
