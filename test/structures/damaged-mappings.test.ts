import { expect, test } from "vitest";
import { slice } from "../../client/api/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { storeChecksum } from "../../shared/hdf5/bytes/checksum.ts";
import { parseCollection } from "../../shared/hdf5/types/global-heap.ts";
import { SeededRandom } from "../../simulations/world/random.ts";
import { memoryFile } from "../support/memory-file.ts";
import { check, fixture, positionsOf, seedsFrom } from "./support.ts";

const NAMES = ["limited", "unlimited", "numbered"];
const CASES = 120;

/** Views of the blocks of mappings, which are all that the file has in its heap. */
function blocksIn(bytes) {
  return positionsOf(bytes, "GCOL").flatMap((at) => [
    ...parseCollection(bytes.subarray(at, at + 4096), { offsetSize: 8, lengthSize: 8 }).objects.values(),
  ]);
}

/** The same datasets in the encodings of HDF5 1.10, as a copy stores them. */
async function copied(bytes) {
  const [source, copy] = [await memoryFile(bytes), await memoryFile()];
  await copy.file.copy(source.file, "/");
  return copy.blocks.finish();
}

async function use(file, name) {
  const dataset = await file.dataset(name);
  await dataset.virtualSources();
  const shape = await dataset.shape();
  await dataset.read(shape.map((length) => slice(0, Math.min(length, 8))));
  await dataset.read(shape.map((length) => slice(Math.max(0, length - 8), null, 3)));
  await file.copy(name, `${name} copied`);
  await file.delete(name);
}

test.each(
  seedsFrom(1).flatMap((seed) => [
    [1, seed],
    [0, seed],
  ]),
)("damaged mappings of version %i give only typed errors (seed %i)", async (version, seed) => {
  const sound = version === 1 ? fixture("virtual") : await copied(fixture("virtual"));
  expect(blocksIn(sound).map((block) => block[0])).toContain(version);
  expect((await check(sound)).faults).toEqual([]);
  const random = new SeededRandom(seed);
  const seen = { faulty: 0, read: 0 };
  for (let index = 0; index < CASES; index++) {
    const bytes = Buffer.from(sound);
    const block = random.pick(blocksIn(bytes));
    const at = random.int(0, block.length - 5);
    if (random.chance(0.5)) block[at] += random.pick([1, -1, 2, 128]);
    else block.fill(random.pick([0, 0xff]), at, at + random.pick([1, 2, 4, 8]));
    storeChecksum(block);
    if ((await check(bytes)).faults.length > 0) seen.faulty++;
    const { file } = await memoryFile(bytes);
    for (const name of NAMES) {
      const error = await use(file, name).catch((reason) => reason);
      if (error === undefined) seen.read++;
      const isTyped = error instanceof H5CoordError && error.code !== "INTERNAL";
      expect.soft(isTyped ? undefined : error, `case ${index}`).toBeUndefined();
    }
  }
  expect(seen.faulty).toBeGreaterThan(CASES / 4);
  expect(seen.read).toBeGreaterThan(2 * CASES);
});
