import { createHash } from "node:crypto";
import { constants, deflateSync, inflateSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { FILTER } from "../../shared/hdf5/datasets/filters/codec.ts";
import { Pipeline } from "../../shared/hdf5/datasets/filters/pipeline.ts";

const pipelineOf = (name, parameters, chunkBytes, threads = false) =>
  new Pipeline([{ id: FILTER[name], name, optional: true, parameters }], chunkBytes, threads);
const noise = (outputLength, seed = "") => createHash("shake128", { outputLength }).update(seed).digest();
const ramp = (length) => Buffer.from(Array.from({ length }, (_, i) => (i % 4 === 0 ? (i / 4) % 37 : 0)));

test("shuffle puts each byte in its plane, for any element size, count and alignment", async () => {
  for (const size of [1, 2, 3, 4, 6, 8, 12, 16]) {
    for (let length = 1; length < 12 * size; length += size > 4 ? 5 : 1) {
      const input = noise(length + 1).subarray(1);
      const count = Math.floor(length / size);
      const planes = input.map((byte, at) =>
        at < count * size ? input[(at % count) * size + Math.floor(at / count)] : byte,
      );
      const pipeline = pipelineOf("shuffle", [size], length);
      expect(Buffer.from(await pipeline.encode(input))).toEqual(planes);
      expect(Buffer.from(await pipeline.decode(planes, 0))).toEqual(input);
    }
  }
});

describe("gzip's strategy follows the data", () => {
  const size = 256 * 1024;
  const noisy = (seed) => noise(size, seed).map((byte) => 100 + (byte & 7) + (byte >> 5));
  const repeating = Buffer.alloc(size, noise(9000));
  const deflated = (bytes, strategy) =>
    deflateSync(bytes, { level: 1, strategy, memLevel: strategy === constants.Z_RLE ? 9 : 8 });

  test.each([false, true])("with threads %s", async (threads) => {
    const pipeline = pipelineOf("gzip", [1], size, threads);
    const expected = [
      [noisy("a"), constants.Z_RLE],
      [noisy("b"), constants.Z_RLE],
      [repeating, constants.Z_DEFAULT_STRATEGY],
      [repeating, constants.Z_DEFAULT_STRATEGY],
    ];
    for (const [chunk, strategy] of expected) {
      const packed = await pipeline.encode(chunk);
      expect(packed.length).toBe(deflated(chunk, strategy).length);
      expect(packed.length).toBeLessThanOrEqual(deflated(chunk, constants.Z_DEFAULT_STRATEGY).length);
      expect(inflateSync(packed).equals(chunk)).toBe(true);
    }
  });
});

const CHUNK = 2000;
describe.each([
  ["gzip", [4]],
  ["fletcher32", []],
  ["lzf", []],
  ["blosc", [2, 2, 4, CHUNK, 5, 1, 1]],
  ["lz4", [512]],
  ["zstd", [3]],
  ["nbit", [8, 0, CHUNK / 4, 1, 4, 0, 7, 0]],
  ["scaleoffset", [2, 0, CHUNK / 4, 0, 4, 1, 0, 1, 0]],
])("%s", (name, parameters) => {
  const pipeline = pipelineOf(name, parameters, CHUNK);

  test("refuses a chunk that is cut short", async () => {
    const packed = await pipeline.encode(ramp(CHUNK));
    for (const length of [1, 9, packed.length >> 1, packed.length - 3]) {
      await expect(pipeline.decode(packed.subarray(0, length), 0)).rejects.toMatchObject({ code: "CORRUPT" });
    }
  });

  test("gives a whole chunk or CORRUPT for damaged bytes, and works afterwards", async () => {
    const packed = await pipeline.encode(ramp(CHUNK));
    const damage = fc.array(fc.tuple(fc.nat(packed.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(damage, async (changes) => {
      const damaged = Buffer.from(packed);
      for (const [at, byte] of changes) damaged[at] = byte;
      const outcome = await pipeline.decode(damaged, 0).then(
        (chunk) => chunk.length,
        (error) => error.code,
      );
      expect([CHUNK, "CORRUPT"]).toContain(outcome);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
    expect(Buffer.from(await pipeline.decode(packed, 0))).toEqual(ramp(CHUNK));
  });
});

test.each(["lzf", "blosc"])(
  "no %s chunk is as long as the unfiltered one that libhdf5 may put in its place",
  async (name) => {
    const pipeline = pipelineOf(name, name === "blosc" ? [2, 2, 1, 256, 5, 0, 1] : [], 256);
    const lengths = [];
    for (let zeros = 0; zeros < 100; zeros++) {
      const chunk = Buffer.from(noise(256)).fill(0, 0, zeros);
      const packed = await pipeline.encode(chunk);
      lengths.push(packed.length);
      expect(chunk.equals(await pipeline.decode(packed, 0))).toBe(true);
    }
    expect(lengths).toContain(255);
    expect(lengths).not.toContain(256);
  },
);

test.each(["gzip", "lzf", "blosc", "lz4", "zstd"])(
  "%s refuses data far larger than a chunk",
  async (name) => {
    const bomb = await pipelineOf(name, [], 1 << 20).encode(Buffer.alloc(1 << 20));
    await expect(pipelineOf(name, [], 100).decode(bomb, 0)).rejects.toMatchObject({ code: "CORRUPT" });
  },
);

test("n-bit packs the members of compounds and arrays in order", async () => {
  const fourBits = [1, 1, 0, 4, 0];
  const arrayAt0 = [0, 2, 2, ...fourBits];
  const wholeByteAt3 = [3, 4, 1];
  const type = [3, 4, 2, ...arrayAt0, ...wholeByteAt3];
  const pipeline = pipelineOf("nbit", [type.length + 3, 0, 1, ...type], 4);
  const packed = await pipeline.encode(Uint8Array.of(0x0a, 0x0b, 0, 0xcd));
  expect([...packed]).toEqual([0xab, 0xcd, 0]);
  expect([...(await pipeline.decode(packed, 0))]).toEqual([0x0a, 0x0b, 0, 0xcd]);
});

test("a filter that we lack is named, unless the chunk skipped it", async () => {
  const pipeline = pipelineOf("szip", [], 4);
  await expect(pipeline.decode(noise(4), 0)).rejects.toThrow(/szip \(4\)/);
  expect(await pipeline.decode(noise(4), 1)).toEqual(noise(4));
});
