// An extensible array: an index block with the first entries, then tiers of ever more and ever larger data
// blocks. The index block points to the data blocks of the first tiers, and to a secondary block for each other.
import { corrupt } from "../../bytes/fields.ts";
import type { Extent } from "../../context.ts";
import type { ObjectHeader } from "../../structures/object-header.ts";
import {
  BlockSource,
  CHECKSUM_SIZE,
  DataBlock,
  type ElementArray,
  type EntryRun,
  hasBit,
  PREFIX_SIZE,
} from "./element-array.ts";

interface Tier {
  readonly first: number;
  readonly blockCount: number;
  readonly data: DataBlock;
  /** Where the index block has the addresses of the data blocks, or else that of the secondary block. */
  readonly pointerAt: number;
  readonly secondary: boolean;
}

interface TierBlocks {
  readonly secondary?: Extent;
  /** Which pages of the data blocks were ever written. */
  readonly bitmap?: Uint8Array;
  readonly addresses: (number | undefined)[];
}

export async function openExtensibleArray(owner: ObjectHeader, address: number): Promise<ElementArray> {
  const { offsetSize, lengthSize } = owner.ctx;
  const source = new BlockSource(owner, "an extensible array of chunks");
  const header = { address, size: PREFIX_SIZE + 6 + 6 * lengthSize + offsetSize + CHECKSUM_SIZE };
  const reader = await source.read(address, header.size, "EAHD");
  const [entrySize, lengthBits, inlineCount, leastBlockLength, leastPointers, pageBits] = reader.bytes(6);
  reader.skip(4 * lengthSize);
  const length = reader.length();
  reader.skip(lengthSize);
  const indexAddress = reader.address();
  if (![leastBlockLength, leastPointers].every((value) => Number.isInteger(Math.log2(value)))) {
    throw corrupt(source.what, "has impossible block sizes");
  }
  if (indexAddress === undefined) {
    return {
      entrySize,
      length,
      runAt: async () => ({ first: 0, count: length }),
      extents: async () => [header],
    };
  }

  const inlineAt = PREFIX_SIZE + offsetSize;
  const headSize = inlineAt + Math.ceil(lengthBits / 8);
  const tiers: Tier[] = [];
  let pointerAt = inlineAt + inlineCount * entrySize;
  for (let tier = 0, first = inlineCount; tier <= lengthBits - Math.log2(leastBlockLength); tier++) {
    const blockCount = 2 ** Math.floor(tier / 2);
    const data = new DataBlock(2 ** Math.ceil(tier / 2) * leastBlockLength, entrySize, pageBits);
    const secondary = blockCount >= leastPointers;
    tiers.push({ first, blockCount, data, pointerAt, secondary });
    first += blockCount * data.count;
    pointerAt += (secondary ? 1 : blockCount) * offsetSize;
  }
  const indexExtent = { address: indexAddress, size: pointerAt + CHECKSUM_SIZE };
  const indexBlock = await source.read(indexAddress, indexExtent.size, "EAIB");
  const loaded = new Map<Tier, TierBlocks>();

  const blocksOf = async (tier: Tier): Promise<TierBlocks> => {
    const { blockCount, data } = tier;
    indexBlock.position = tier.pointerAt;
    if (!tier.secondary) return { addresses: Array.from({ length: blockCount }, () => indexBlock.address()) };
    const at = indexBlock.address();
    if (at === undefined) return { addresses: [] };
    const size = headSize + blockCount * (data.bitmapSize + offsetSize) + CHECKSUM_SIZE;
    const block = await source.read(at, size, "EASB");
    block.position = headSize;
    const bitmap = block.bytes(blockCount * data.bitmapSize);
    const addresses = Array.from({ length: blockCount }, () => block.address());
    return { secondary: { address: at, size }, bitmap, addresses };
  };

  const runAt = async (index: number): Promise<EntryRun> => {
    if (index < inlineCount)
      return { first: 0, count: inlineCount, bytes: indexBlock.buffer.subarray(inlineAt) };
    const tier = tiers.find(({ first, blockCount, data }) => index < first + blockCount * data.count);
    if (!tier) throw corrupt(source.what, "is longer than its limit");
    const blocks = loaded.get(tier) ?? (await blocksOf(tier));
    loaded.set(tier, blocks);
    const { data } = tier;
    const { addresses, bitmap } = blocks;
    if (addresses.length === 0) return { first: tier.first, count: tier.blockCount * data.count };
    const number = Math.floor((index - tier.first) / data.count);
    const first = tier.first + number * data.count;
    const at = addresses[number];
    if (at === undefined) return { first, count: data.count };
    const hasPage = (page: number): boolean => !bitmap || hasBit(bitmap, number * data.pages + page);
    const run = await data.runAt(
      source,
      { address: at, signature: "EADB", headSize },
      index - first,
      hasPage,
    );
    return { ...run, first: first + run.first };
  };

  const extents = async (): Promise<Extent[]> => {
    const found: Extent[] = [header, indexExtent];
    for (const tier of tiers) {
      const { secondary, addresses } = await blocksOf(tier);
      if (secondary) found.push(secondary);
      for (const at of addresses)
        if (at !== undefined) found.push({ address: at, size: tier.data.size(headSize) });
    }
    return found;
  };

  return { entrySize, length, runAt, extents };
}
