// Bitshuffle stores a block of elements as rows of bits: all the elements' lowest bits, then all their next bits.
// With a compressor, the total size and the size of a block come first, and each block follows its stored size, all
// big-endian. Blocks hold a multiple of 8 elements, and the few that are left over are stored as they are.
import { asBuffer } from "../../types/numbers.ts";
import { type Codec, type CodecSettings, expect, inWholeElements } from "./codec.ts";
import { Plugin, type PluginInstance } from "./plugin.ts";

const HEADER_SIZE = 12;
const COMPRESSOR = { lz4: 2, zstd: 3 };
/** The default block is part of the format, since a chunk without a compressor does not state its own. */
const USUAL_BLOCK = { bytes: 8192, leastElements: 128 };
/** The kernels need rows of 16 bytes. */
const KERNEL_ELEMENTS = 128;

const plugin = new Plugin("bshuf");

/** Each gives the size of its result, or less than 1 for a failure. */
interface Compressor {
  bound(size: number): number;
  compress(from: number, size: number, to: number, room: number): number;
  decompress(from: number, size: number, to: number, room: number): number;
}

function lz4(library: PluginInstance): Compressor {
  const [compress, decompress] = [
    library.routine("LZ4_compress_default"),
    library.routine("LZ4_decompress_safe"),
  ];
  return {
    bound: (size) => library.call("LZ4_compressBound", size),
    compress: (from, size, to, room) => compress(from, to, size, room),
    decompress: (from, size, to, room) => decompress(from, to, size, room),
  };
}

function zstd(library: PluginInstance, level: number): Compressor {
  let context: number | undefined;
  return {
    bound: (size) => library.call("ZSTD_compressBound", size),
    compress: (from, size, to, room) =>
      library.call(
        "ZSTD_compressCCtx",
        (context ??= library.call("ZSTD_createCCtx")),
        to,
        room,
        from,
        size,
        level,
      ),
    decompress: (from, size, to, room) =>
      library.call(
        "ZSTD_decompressDCtx",
        (context ??= library.call("ZSTD_createDCtx")),
        to,
        room,
        from,
        size,
      ),
  };
}

/** Room for one block in both forms. The plugin's own transposition has no vector instructions. */
class Block {
  readonly elementsAt: number;
  readonly rowsAt: number;
  readonly #bytesAt: number;
  readonly #library: PluginInstance;
  readonly #size: number;

  constructor(library: PluginInstance, elementSize: number, room: number) {
    [this.elementsAt, this.rowsAt, this.#bytesAt] = [room, room, room].map((size) =>
      library.memory.allocate(size),
    );
    this.#library = library;
    this.#size = elementSize;
  }

  shuffle(count: number): void {
    const size = this.#size;
    if (count < KERNEL_ELEMENTS)
      return void this.#library.call("bshuf_trans_bit_elem", this.elementsAt, this.rowsAt, count, size);
    const { transposeBytes, transposeBits } = this.#library.memory.kernels;
    const row = count / 8;
    transposeBytes(this.elementsAt, this.#bytesAt, row, 8 * size);
    for (let byte = 0; byte < size; byte++)
      transposeBits(this.#bytesAt + byte * row, size * row, this.rowsAt + byte * count, row, row);
  }

  unshuffle(count: number): void {
    const size = this.#size;
    if (count < KERNEL_ELEMENTS)
      return void this.#library.call("bshuf_untrans_bit_elem", this.rowsAt, this.elementsAt, count, size);
    const { transposeBytes, transposeBits } = this.#library.memory.kernels;
    const row = count / 8;
    for (let byte = 0; byte < size; byte++)
      transposeBits(this.rowsAt + byte * count, row, this.#bytesAt + byte * row, size * row, row);
    transposeBytes(this.#bytesAt, this.elementsAt, 8 * size, row);
  }
}

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const [size, givenCount, compression, level = 0] = parameters.slice(2);
  expect(size > 0, "its parameters have no element size");
  const usualCount = Math.max(USUAL_BLOCK.leastElements, 8 * Math.floor(USUAL_BLOCK.bytes / size / 8));
  const isCompressed = compression === COMPRESSOR.lz4 || compression === COMPRESSOR.zstd;
  const compressorOf = (library: PluginInstance): Compressor =>
    compression === COMPRESSOR.lz4 ? lz4(library) : zstd(library, level | 0);

  /** The bytes in all blocks, and in the largest. */
  const cut = (total: number, count: number): { blocked: number; step: number } => {
    expect(total % size === 0 && count % 8 === 0, "its sizes do not suit its elements");
    const blocked = total - (total % (8 * size));
    return { blocked, step: Math.min(blocked, (count || usualCount) * size) };
  };

  const encode = (library: PluginInstance, bytes: Uint8Array): Uint8Array => {
    const { memory } = library;
    const { blocked, step } = cut(bytes.length, givenCount ?? 0);
    const block = new Block(library, size, step);
    const compressor = isCompressed ? compressorOf(library) : undefined;
    const room = compressor?.bound(step) ?? step;
    const blocks = step && Math.ceil(blocked / step);
    const start = memory.reserve(HEADER_SIZE + blocks * (4 + room) + bytes.length - blocked);
    let to = start;
    if (compressor) {
      const header = memory.view(start, HEADER_SIZE);
      header.writeBigUInt64BE(BigInt(bytes.length));
      header.writeUInt32BE(((givenCount || usualCount) * size) % 2 ** 32, 8);
      to += HEADER_SIZE;
    }
    for (let at = 0; at < blocked; at += step) {
      const length = Math.min(step, blocked - at);
      memory.bytes.set(bytes.subarray(at, at + length), block.elementsAt);
      block.shuffle(length / size);
      if (compressor) {
        const stored = compressor.compress(block.rowsAt, length, to + 4, room);
        expect(stored > 0, "its compressor failed");
        to = memory.bytes.writeUInt32BE(stored, to) + stored;
      } else {
        to = memory.kernels.memmove(to, block.rowsAt, length) + length;
      }
    }
    memory.bytes.set(bytes.subarray(blocked), to);
    return memory.take(start, to - start + bytes.length - blocked);
  };

  const decode = (library: PluginInstance, input: Buffer, into?: Uint8Array): Uint8Array => {
    const { memory } = library;
    const total = isCompressed ? Number(input.readBigUInt64BE()) : input.length;
    expect(total <= limit, "it is larger than a chunk");
    const { blocked, step } = cut(
      total,
      isCompressed ? Math.floor(input.readUInt32BE(8) / size) : (givenCount ?? 0),
    );
    const block = new Block(library, size, step);
    const compressor = isCompressed ? compressorOf(library) : undefined;
    const inputAt = memory.put(input);
    const output = into?.length === total ? into : Buffer.allocUnsafeSlow(total);
    let from = compressor ? HEADER_SIZE : 0;
    for (let at = 0; at < blocked; at += step) {
      const length = Math.min(step, blocked - at);
      if (compressor) {
        const stored = input.readUInt32BE(from);
        expect(from + 4 + stored <= input.length, "it is cut short");
        const made = compressor.decompress(inputAt + from + 4, stored, block.rowsAt, length);
        expect(made === length, "a block has the wrong size");
        from += 4 + stored;
      } else {
        memory.kernels.memmove(block.rowsAt, inputAt + from, length);
        from += length;
      }
      block.unshuffle(length / size);
      output.set(memory.view(block.elementsAt, length), at);
    }
    expect(from + total - blocked <= input.length, "it is cut short");
    output.set(input.subarray(from, from + total - blocked), blocked);
    return output;
  };

  return {
    encode: (bytes) => plugin.use((library) => encode(library, inWholeElements(bytes, size))),
    decode: (bytes, into) => plugin.use((library) => decode(library, asBuffer(bytes), into)),
  };
}
