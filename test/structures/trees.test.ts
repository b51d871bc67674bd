// The trees on their own, with nodes so small that every kind of split and merge happens at every level.
import { expect, test } from "vitest";
import { lookup3 } from "../../shared/hdf5/bytes/checksum.ts";
import { makeContext } from "../../shared/hdf5/context.ts";
import { Btree2 } from "../../shared/hdf5/structures/btree2.ts";
import { ChunkBtree } from "../../shared/hdf5/structures/chunk-btree.ts";
import { readGeometry } from "../../shared/hdf5/structures/superblock.ts";
import { SeededRandom } from "../../simulations/world/random.ts";
import { MemoryBlocks } from "../support/memory-blocks.ts";
import { seedsFrom, usedBytes } from "./support.ts";

const OBJECT = 1;
const KEYS = 600;

/** `open` gives a tree as a set of numbers. It fills, churns and empties, and is opened anew for each burst. */
async function exercise(seed, open, leastNodes) {
  const blocks = new MemoryBlocks();
  const empty = blocks.allocatedBytes;
  const random = new SeededRandom(seed);
  const model = new Set();
  const geometry = { ...(await blocks.view((tx) => readGeometry(tx, blocks.path))), chunkK: 2 };
  let [address, most] = [undefined, 0];
  const update = (use) =>
    blocks.update(async (tx) => {
      const set = await open(makeContext(tx, geometry), address);
      address = set.tree.address;
      await use(set);
      set.tree.save?.();
    });
  const compare = async ({ tree, range }) => {
    const first = random.int(0, KEYS);
    const sorted = [...model].sort((a, b) => a - b);
    expect(await range(0, KEYS)).toEqual(sorted);
    expect(await range(first, first + 40)).toEqual(sorted.filter((key) => key >= first && key <= first + 40));
    const extents = await tree.extents();
    expect(usedBytes({ extents })).toBe(blocks.allocatedBytes - empty);
    most = Math.max(most, extents.length);
  };
  for (const adding of [1, 0.9, 0.9, 0.5, 0.5, 0.1, 0.1]) {
    for (let burst = 0; burst < 10; burst++) {
      await update(async ({ add, remove }) => {
        const [first, step] = [random.int(0, KEYS), random.pick([1, KEYS - 1, 37])];
        for (let key = first % KEYS, left = random.int(1, 80); left > 0; left--, key = (key + step) % KEYS) {
          if (random.chance(adding)) expect(await add(key)).toBe(model.size < model.add(key).size);
          else expect(await remove(key)).toBe(model.delete(key));
        }
      });
    }
    await update(compare);
  }
  await update(async ({ remove }) => {
    for (const key of model) expect(await remove(key)).toBe(model.delete(key));
  });
  await update(compare);
  expect(most).toBeGreaterThan(leastNodes);
}

test.each(seedsFrom(1))("a version 2 B-tree is a sorted set (seed %i)", (seed) => {
  // Odd keys compare late, as names with equal hashes do.
  const by = (key) => (bytes, at) => {
    const stored = bytes.readUInt16LE(at);
    return stored % 2 ? Promise.resolve(key - stored) : key - stored;
  };
  const open = async (ctx, address) => {
    const tree = await (address ? Btree2.open(ctx, OBJECT, address) : Btree2.create(ctx, OBJECT, 5, 24, 160));
    return {
      tree,
      add: (key) => tree.insert(by(key), Buffer.from(new Uint16Array(12).fill(key).buffer)),
      remove: async (key) => (await tree.remove(by(key)))?.readUInt16LE(22) === key,
      range: async (first, last) =>
        (await tree.records(by(first), by(last))).map((record) => record.readUInt16LE(22)),
    };
  };
  return exercise(seed, open, 80);
});

test.each(seedsFrom(2))("a version 1 B-tree of chunks is a sorted set (seed %i)", (seed) => {
  const offsetOf = (key) => [3 * Math.floor(key / 10), 2 * (key % 10)];
  const open = async (ctx, address) => {
    const tree = address
      ? new ChunkBtree(ctx, OBJECT, address, [3, 2], 4)
      : await ChunkBtree.create(ctx, OBJECT, [3, 2], 4);
    return {
      tree,
      add: async (key) => !(await tree.set({ offset: offsetOf(key), address: key, size: 24, filterMask: 0 })),
      remove: async (key) => (await tree.remove(offsetOf(key)))?.address === key,
      range: async (first, last) =>
        (await tree.range(offsetOf(first), offsetOf(last))).map((record) => record.address),
    };
  };
  return exercise(seed, open, 80);
});

test("lookup3 gives its author's test values", () => {
  expect(lookup3(Buffer.alloc(0))).toBe(0xdeadbeef);
  expect(lookup3(Buffer.from("Four score and seven years ago"))).toBe(0x17770551);
});
