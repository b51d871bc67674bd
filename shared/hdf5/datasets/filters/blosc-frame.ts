// A Blosc frame: a header, the offset of each block, and the blocks. A block is one stream, or one for each byte of
// an element. Each stream follows its stored size, and is not compressed if that is its full size.
import { snappyUncompressor } from "hysnappy";
import { expect } from "./codec.ts";

export const BLOSC_HEADER_SIZE = 16;
export const BLOSC_FLAG = { stored: 0x02, unsplit: 0x10, format: 0xe0 };
const SNAPPY_FORMAT = 0x40;
const MAX_STREAMS = 16;
const MIN_STREAM_SIZE = 128;

interface BloscHeader {
  flags: number;
  typeSize: number;
  size: number;
  blockSize: number;
  storedBytes: number;
}

export function readBloscHeader(frame: Buffer): BloscHeader {
  expect(frame.length >= BLOSC_HEADER_SIZE, "it is cut short");
  const [size, blockSize, storedBytes] = [4, 8, 12].map((at) => frame.readUInt32LE(at));
  return { flags: frame[2], typeSize: frame[3], size, blockSize, storedBytes };
}

/** The size that a Snappy stream begins with, seven bits to a byte. */
function declaredSize(stream: Buffer, at = 0): number {
  const byte = stream.readUInt8(at);
  return byte < 128 || at === 4 ? byte : byte - 128 + 128 * declaredSize(stream, at + 1);
}

/** Our build of Blosc has no Snappy. This unpacks a frame's Snappy streams, and leaves the unshuffling to Blosc. */
export function withoutSnappy(frame: Buffer): Buffer {
  const { flags, typeSize, size, blockSize } = readBloscHeader(frame);
  if ((flags & BLOSC_FLAG.format) !== SNAPPY_FORMAT || flags & BLOSC_FLAG.stored) return frame;
  const blocks = Math.ceil(size / blockSize);
  expect(typeSize > 0 && BLOSC_HEADER_SIZE + 4 * blocks <= frame.length, "its header is wrong");
  const split =
    !(flags & BLOSC_FLAG.unsplit) && typeSize <= MAX_STREAMS && blockSize / typeSize >= MIN_STREAM_SIZE;
  // A decoder of its own has no other chunk's bytes in its memory.
  const uncompress = snappyUncompressor();
  const output = Buffer.alloc(BLOSC_HEADER_SIZE + 4 * blocks * (1 + (split ? typeSize : 1)) + size);
  let to = BLOSC_HEADER_SIZE + 4 * blocks;
  for (let block = 0; block < blocks; block++) {
    const length = Math.min(blockSize, size - block * blockSize);
    const streams = split && length === blockSize ? typeSize : 1;
    const streamSize = Math.floor(length / streams);
    let from = frame.readUInt32LE(BLOSC_HEADER_SIZE + 4 * block);
    output.writeUInt32LE(to, BLOSC_HEADER_SIZE + 4 * block);
    for (let count = 0; count < streams; count++) {
      const end = from + 4 + frame.readUInt32LE(from);
      expect(end <= frame.length, "it is cut short");
      const stream = frame.subarray(from + 4, end);
      const isPlain = stream.length === streamSize;
      expect(isPlain || declaredSize(stream) === streamSize, "a stream has the wrong size");
      output.writeUInt32LE(streamSize, to);
      output.set(isPlain ? stream : uncompress(stream, streamSize), to + 4);
      from = end;
      to += 4 + streamSize;
    }
  }
  frame.copy(output, 0, 0, BLOSC_HEADER_SIZE);
  output[2] &= ~BLOSC_FLAG.format;
  output.writeUInt32LE(output.length, 12);
  return output;
}
