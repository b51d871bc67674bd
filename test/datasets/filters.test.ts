import { createHash } from "node:crypto";
import { constants, deflateSync, inflateSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compileKernels } from "../../scripts/kernels.ts";
import { FILTER } from "../../shared/hdf5/datasets/filters/codec.ts";
import { KERNELS } from "../../shared/hdf5/datasets/filters/kernels-binary.ts";
import { Pipeline } from "../../shared/hdf5/datasets/filters/pipeline.ts";
import { zfpParameters } from "../../shared/hdf5/datasets/filters/zfp-header.ts";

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
  ["szip", [169, 8, 32, 100]],
  ["szip", [149, 16, 16, 512]],
  ["bzip2", [1]],
  ["bitshuffle", [0, 4, 4, 0, 2]],
  ["bitshuffle", [0, 4, 4, 64, 3, 3]],
  ["zfp", zfpParameters([5], { datatype: { class: "integer", size: 4 }, chunks: [20, 25] })],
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

test.each([
  ["lzf", []],
  ["blosc", [2, 2, 1, 256, 5, 0, 1]],
  ["szip", [141, 2, 8, 256]],
])(
  "no %s chunk is as long as the unfiltered one that libhdf5 may put in its place",
  async (name, parameters) => {
    const pipeline = pipelineOf(name, parameters, 256);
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

test.each([
  ...["gzip", "bzip2", "lzf", "blosc", "blosc2", "lz4", "zstd"].map((name) => [name, []]),
  ["bitshuffle", [0, 4, 1, 0, 2]],
  ["szip", [169, 8, 8, 1024]],
])("%s refuses data far larger than a chunk", async (name, parameters) => {
  const bomb = await pipelineOf(name, parameters, 1 << 20).encode(Buffer.alloc(1 << 20));
  await expect(pipelineOf(name, parameters, 100).decode(bomb, 0)).rejects.toMatchObject({ code: "CORRUPT" });
});

test("Blosc2 does not get the memory that a frame asks for", async () => {
  const bomb = await pipelineOf("blosc2", [], 32 << 20).encode(Buffer.alloc(32 << 20, "ab"));
  // The frame's own header says that it is small, and that of the chunk inside it does not.
  Buffer.from(bomb.buffer).writeBigUInt64BE(100n, 30);
  await expect(pipelineOf("blosc2", [], 100).decode(bomb, 0)).rejects.toThrow(/more memory/);
});

test("Blosc2 does not go through the billions of blocks that a damaged shape would have", async () => {
  const pipeline = pipelineOf("blosc2", [1, 400, 4, CHUNK, 5, 1, 1, 2, 20, 25], CHUNK);
  const frame = Buffer.from(await pipeline.encode(ramp(CHUNK)));
  frame[frame.indexOf(Buffer.of(0x92, 0xd2, 0, 0, 0, 20)) + 2] = 0x7f;
  await expect(pipeline.decode(frame, 0)).rejects.toThrow(/does not have its size/);
});

test("the compiled kernels are those of their source", async () => {
  expect(KERNELS).toBe(await compileKernels());
});

test("Bitshuffle puts each bit in its row, for any element size and count", async () => {
  for (const size of [1, 2, 3, 4, 8, 12]) {
    for (const count of [8, 120, 128, 136, 200, 256, 328]) {
      const input = noise(size * count);
      const rows = Buffer.alloc(input.length);
      for (let bit = 0; bit < 8 * input.length; bit++) {
        const to = (bit % (8 * size)) * count + Math.floor(bit / (8 * size));
        rows[to >> 3] |= ((input[bit >> 3] >> (bit & 7)) & 1) << (to & 7);
      }
      const pipeline = pipelineOf("bitshuffle", [0, 4, size], input.length);
      expect(rows.equals(await pipeline.encode(input))).toBe(true);
      expect(input.equals(await pipeline.decode(rows, 0))).toBe(true);
    }
  }
});

test("a filter that needs whole elements is skipped after a checksum that breaks them, as in libhdf5", () => {
  const maskWith = (id, parameters) =>
    new Pipeline(
      [
        { id: FILTER.fletcher32, parameters: [] },
        { id, parameters },
      ],
      800,
      false,
    ).filterMask;
  expect([4, 8].map((size) => maskWith(FILTER.bitshuffle, [0, 4, size]))).toEqual([0, 2]);
  expect([32, 64].map((bits) => maskWith(FILTER.szip, [169, 8, bits, 100]))).toEqual([0, 2]);
});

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
  const pipeline = new Pipeline([{ id: 32019, name: "jpeg", optional: true, parameters: [] }], 4, false);
  await expect(pipeline.decode(noise(4), 0)).rejects.toThrow(/jpeg \(32019\)/);
  expect(await pipeline.decode(noise(4), 1)).toEqual(noise(4));
});
