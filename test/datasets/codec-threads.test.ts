import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { FILTER } from "../../shared/hdf5/datasets/filters/codec.ts";
import { Pipeline } from "../../shared/hdf5/datasets/filters/pipeline.ts";
import { zfpParameters } from "../../shared/hdf5/datasets/filters/zfp-header.ts";

const pipelineOf = (name, parameters, chunkBytes, threads) =>
  new Pipeline([{ id: FILTER[name], name, optional: true, parameters }], chunkBytes, threads);
const noise = (outputLength, seed = "") => createHash("shake128", { outputLength }).update(seed).digest();

/** Work that ends with no turn of the event loop, on promises alone, has kept all other work waiting. */
async function beside(work) {
  let hasEnded = false;
  const result = work().finally(() => (hasEnded = true));
  for (let step = 0; step < 1000; step++) await Promise.resolve();
  expect(hasEnded).toBe(false);
  return Buffer.from(await result);
}

test.each([
  ["bzip2", [9], 1 << 16],
  ["szip", [169, 8, 32, 1024], 1 << 16],
  ["zstd", [19], 5 << 20],
  ["lzf", [], 5 << 20],
  ["shuffle", [4], 5 << 20],
  ["fletcher32", [], 5 << 20],
  ["bitshuffle", [0, 4, 4, 0, 3, 1], 5 << 20],
])(
  "%s leaves the main thread free during a long chunk, and gives the same bytes",
  async (name, parameters, size) => {
    const chunk = Buffer.alloc(size + 1, noise(999)).subarray(1);
    const expected = await pipelineOf(name, parameters, size, false).encode(chunk);
    const pipeline = pipelineOf(name, parameters, size, true);
    const packed = await beside(() => pipeline.encode(chunk));
    expect(packed.equals(expected)).toBe(true);
    expect((await beside(() => pipeline.decode(packed, 0))).equals(chunk)).toBe(true);
  },
);

test("more chunks than threads each get their own result, or their own error", async () => {
  const pipeline = pipelineOf("bzip2", [1], 1 << 16, true);
  const chunks = Array.from({ length: 9 }, (_, index) => noise(1 << 16, `${index}`));
  const packed = await Promise.all(chunks.map((chunk) => pipeline.encode(chunk)));
  packed[2][100] ^= 1;
  const outcomes = packed.map((bytes, index) =>
    pipeline.decode(bytes, 0).then(
      (chunk) => chunks[index].equals(chunk),
      (error) => error.code,
    ),
  );
  expect(await Promise.all(outcomes)).toEqual(chunks.map((_, index) => index !== 2 || "CORRUPT"));
});

test("on a thread too, ZFP spares the blocks that a write does not change", async () => {
  const values = Float64Array.from({ length: 1 << 13 }, (_, index) => Math.sin(index * index));
  const form = { datatype: { class: "float", size: 8, littleEndian: true }, chunks: [values.length] };
  const parameters = zfpParameters([2, 0, 7, 0, 0, 0], form);
  const rewritten = async (threads) => {
    const pipeline = pipelineOf("zfp", parameters, values.byteLength, threads);
    const chunk = await pipeline.decode(await pipeline.encode(Buffer.from(values.buffer)), 0);
    return Buffer.from(await pipeline.encode(chunk.fill(0, 0, 8)));
  };
  expect((await rewritten(true)).equals(await rewritten(false))).toBe(true);
});
