import type { ObjectHeader } from "../../structures/object-header.ts";
import {
  BlockSource,
  CHECKSUM_SIZE,
  DataBlock,
  type ElementArray,
  hasBit,
  PREFIX_SIZE,
} from "./element-array.ts";

export async function openFixedArray(owner: ObjectHeader, address: number): Promise<ElementArray> {
  const { offsetSize, lengthSize } = owner.ctx;
  const source = new BlockSource(owner, "a fixed array of chunks");
  const header = { address, size: PREFIX_SIZE + 2 + lengthSize + offsetSize + CHECKSUM_SIZE };
  const reader = await source.read(address, header.size, "FAHD");
  const entrySize = reader.u8();
  const pageBits = reader.u8();
  const length = reader.length();
  const blockAddress = reader.address();
  if (blockAddress === undefined) {
    return {
      entrySize,
      length,
      runAt: async () => ({ first: 0, count: length }),
      extents: async () => [header],
    };
  }
  const data = new DataBlock(length, entrySize, pageBits);
  const bitmapAt = PREFIX_SIZE + offsetSize;
  const block = { address: blockAddress, signature: "FADB", headSize: bitmapAt + data.bitmapSize };
  const head = data.pages > 0 && (await source.read(blockAddress, block.headSize + CHECKSUM_SIZE, "FADB"));
  return {
    entrySize,
    length,
    runAt: (index) =>
      data.runAt(source, block, index, (page) => head && hasBit(head.buffer, bitmapAt * 8 + page)),
    extents: async () => [header, { address: blockAddress, size: data.size(block.headSize) }],
  };
}
