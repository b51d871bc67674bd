// What a codec makes of damaged bytes depends on those bytes alone, and never on the chunk that it saw before.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { open } from "../../client/index.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { FILTER } from "../../shared/hdf5/datasets/filters/codec.ts";
import { Pipeline } from "../../shared/hdf5/datasets/filters/pipeline.ts";
import { zfpParameters } from "../../shared/hdf5/datasets/filters/zfp-header.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { scratchFolder } from "../support/scratch.ts";

const CHUNK = 2048;
const pipelineOf = (name, parameters, chunkBytes = CHUNK) =>
  new Pipeline([{ id: FILTER[name], name, optional: true, parameters }], chunkBytes, false);
const chunkOf = (base) =>
  Uint8Array.from({ length: CHUNK }, (_, at) => (at % 4 === 0 ? base + (at % 23) : base));
const outcomeOf = (pipeline, bytes) =>
  pipeline.decode(bytes, 0).then(
    (chunk) => Buffer.from(chunk).toString("hex"),
    (error) => error.code,
  );

describe.each([
  ["gzip", [4]],
  ["fletcher32", []],
  ["lzf", []],
  ["lz4", [512]],
  ["zstd", [3]],
  ["nbit", [8, 0, CHUNK / 4, 1, 4, 0, 7, 0]],
  ["scaleoffset", [2, 0, CHUNK / 4, 0, 4, 1, 0, 1, 0]],
  ["szip", [169, 8, 32, 100]],
  ["szip", [149, 16, 16, 512]],
  ["bzip2", [1]],
  ["bitshuffle", [0, 4, 4, 0, 2]],
  ["bitshuffle", [0, 4, 4, 64, 3, 3]],
  ["scaleoffset", [0, 2, CHUNK / 4, 1, 4, 0, 0, 1, 0]],
  ["blosc2", [1, 0, 4, CHUNK, 5, 1, 0]],
  ["blosc2", [1, 512, 4, CHUNK, 5, 2, 5, 2, 16, 32]],
  ["zfp", zfpParameters([5], { datatype: { class: "integer", size: 4 }, chunks: [16, 32] })],
  ["zfp", zfpParameters([2, 0, 20], { datatype: { class: "float", size: 4 }, chunks: [8, 8, 8] })],
  ...[0, 1, 2, 4, 5].map((compressor) => ["blosc", [2, 2, 4, CHUNK, 5, compressor % 3, compressor]]),
])("%s %j", (name, parameters) => {
  test("a damaged chunk never takes values from another", async () => {
    const pipeline = pipelineOf(name, parameters);
    const [packed, ...others] = await Promise.all([0, 50, 100].map((base) => pipeline.encode(chunkOf(base))));
    const whole = await outcomeOf(pipeline, packed);
    const headerSize = name === "blosc2" ? 256 : 64;
    // A damaged Blosc2 frame may name a codec that exists, but only as a plugin.
    const refusals = name === "blosc2" ? ["CORRUPT", "UNSUPPORTED"] : ["CORRUPT"];
    for (let at = 0; at < packed.length; at += at < headerSize ? 1 : 29) {
      for (const flip of [0x01, 0xff]) {
        const damaged = Buffer.from(packed);
        damaged[at] ^= flip;
        const outcomes = [];
        for (const other of others) {
          await pipeline.decode(other, 0);
          outcomes.push(await outcomeOf(pipeline, damaged));
        }
        expect(outcomes[0] === outcomes[1], `byte ${at}`).toBe(true);
        expect(refusals.includes(outcomes[0]) || outcomes[0].length === 2 * CHUNK, `byte ${at}`).toBe(true);
      }
    }
    expect(whole).toHaveLength(2 * CHUNK);
    expect(await outcomeOf(pipeline, packed)).toBe(whole);
  });
});

test.each(["gzip", "bzip2", "lzf", "blosc", "blosc2", "lz4", "bitshuffle", "zstd"])(
  "a %s chunk whose end was overwritten fails to read, and fails the check",
  async (compression) => {
    const path = join(scratchFolder(), "damaged.h5");
    const data = Uint8Array.from([...chunkOf(0), ...chunkOf(100)]);
    const file = await open(path, "w", { durability: "process" });
    const dataset = await file.createDataset("x", { data, chunks: [CHUNK], compression });
    const { bytes } = await dataset.readChunk([CHUNK]);
    await file.close();
    const image = readFileSync(path);
    const start = image.indexOf(bytes);
    writeFileSync(path, image.fill(0xff, start + 20, start + bytes.length));

    await using damaged = await open(path, "r");
    await expect((await damaged.dataset("x")).read()).rejects.toMatchObject({ code: "CORRUPT" });
    const { faults } = await checkFile(new MemoryStorage(image), path);
    expect(faults).toEqual([expect.stringContaining(`The ${compression} filter`)]);
  },
);

test.each([1, 2, 8, 24])("Blosc shuffles elements of %i bytes as such", async (size) => {
  const packed = await pipelineOf("blosc", [2, 2, size, CHUNK, 5, 1, 1]).encode(chunkOf(0));
  expect(packed[3]).toBe(size);
});

test.each([
  ...["lzf", "blosc", "blosc2", "lz4", "zstd"].map((name) => [name, []]),
  ["bitshuffle", [0, 4, 1, 0, 2]],
  ["szip", [169, 2, 8, 7]],
])("%s stores noise, tiny chunks and large ones", async (name, parameters) => {
  for (const outputLength of [1, 15, 16, 17, 200, 3 << 20]) {
    const noise = createHash("shake128", { outputLength }).digest();
    const pipeline = pipelineOf(name, parameters, outputLength);
    expect(noise.equals(await pipeline.decode(await pipeline.encode(noise), 0))).toBe(true);
  }
});

test("LZF takes chunks of over 64 MiB", async () => {
  const chunk = Buffer.alloc(65 << 20, "pattern");
  const pipeline = pipelineOf("lzf", [], chunk.length);
  expect(chunk.equals(await pipeline.decode(await pipeline.encode(chunk), 0))).toBe(true);
});
