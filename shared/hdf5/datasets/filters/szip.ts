// szip: the chunk's size, and then its scan lines in Rice coding, each padded to whole blocks.
import { H5CoordError } from "../../../errors.ts";
import { asBuffer } from "../../types/numbers.ts";
import { type Codec, type CodecSettings, expect, inWholeElements } from "./codec.ts";
import { RiceDecoder, RiceEncoder } from "./rice.ts";
import { shuffle, unshuffle } from "./shuffle.ts";
import { SZIP_MAX_BLOCK_SIZE, SZIP_MAX_LINE_BLOCKS, SZIP_OPTION, szipPixelSize } from "./szip-parameters.ts";

const HEADER_SIZE = 4;

export function createCodec({ parameters, limit }: CodecSettings): Codec {
  const [options, blockSize, pixelBits, lineLength] = parameters;
  const isSplit = pixelBits === 32 || pixelBits === 64;
  const bits = isSplit ? 8 : pixelBits;
  const blocksFit = blockSize % 2 === 0 && blockSize <= SZIP_MAX_BLOCK_SIZE;
  const linesFit = lineLength > 0 && lineLength <= blockSize * SZIP_MAX_LINE_BLOCKS;
  expect(bits > 0 && bits <= 24 && blocksFit && linesFit, "its parameters are wrong");
  const pixelSize = szipPixelSize(pixelBits);
  const sampleSize = szipPixelSize(bits);
  const littleEndian = !(options & SZIP_OPTION.bigEndian);
  const settings = { bits, blockSize, predicts: (options & SZIP_OPTION.neighbour) !== 0 };
  const line = new Int32Array(Math.ceil(lineLength / blockSize) * blockSize);

  const loadLine = (samples: Uint8Array, at: number, count: number): void => {
    if (sampleSize === 1) return line.set(samples.subarray(at, at + count));
    const view = new DataView(samples.buffer, samples.byteOffset + at * sampleSize);
    for (let index = 0; index < count; index++)
      line[index] =
        sampleSize === 2 ? view.getUint16(2 * index, littleEndian) : view.getInt32(4 * index, littleEndian);
  };

  const storeLine = (samples: Uint8Array, at: number, count: number): void => {
    if (sampleSize === 1) return samples.set(line.subarray(0, count), at);
    const view = new DataView(samples.buffer, samples.byteOffset + at * sampleSize);
    for (let index = 0; index < count; index++) {
      if (sampleSize === 2) view.setUint16(2 * index, line[index], littleEndian);
      else view.setInt32(4 * index, line[index], littleEndian);
    }
  };

  return {
    encode(given) {
      const bytes = inWholeElements(given, pixelSize);
      const samples = isSplit ? shuffle(bytes, pixelSize) : bytes;
      const total = samples.length / sampleSize;
      const encoder = new RiceEncoder(settings, Math.ceil(total / lineLength) * line.length);
      for (let at = 0; at < total; at += lineLength) {
        const count = Math.min(lineLength, total - at);
        loadLine(samples, at, count);
        line.fill(settings.predicts ? line[count - 1] : 0, count);
        if (bits < 8 * sampleSize && line.some((sample) => sample >>> bits !== 0)) {
          throw new H5CoordError(
            "UNSUPPORTED",
            `This dataset's szip filter keeps ${bits} bits of each element, and would lose others`,
          );
        }
        encoder.write(line);
      }
      const coded = encoder.finish();
      // A byte to spare keeps it from looking unfiltered: see `looksUnfiltered`.
      const size = HEADER_SIZE + coded.length;
      const packed = Buffer.alloc(size === given.length ? size + 1 : size);
      packed.set(coded, packed.writeUInt32LE(bytes.length));
      return packed;
    },
    decode(bytes, into) {
      const size = asBuffer(bytes).readUInt32LE();
      expect(size <= limit, "it is larger than a chunk");
      const samples = Buffer.alloc(size);
      const total = Math.floor(size / sampleSize);
      const decoder = new RiceDecoder(settings, bytes.subarray(HEADER_SIZE));
      for (let at = 0; at < total; at += lineLength) {
        const count = Math.min(lineLength, total - at);
        decoder.read(line, count);
        storeLine(samples, at, count);
      }
      return isSplit ? unshuffle(samples, pixelSize, into) : samples;
    },
  };
}
