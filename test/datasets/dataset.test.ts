import { readFileSync } from "node:fs";
import { deflateSync, inflateSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { slice } from "../../client/api/datasets/index.ts";
import { decodeLayout } from "../../shared/hdf5/datasets/messages/layout.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { BACKENDS } from "../support/backends.ts";
import { memoryFile } from "../support/memory-file.ts";

const range = (length, from = 0) => Array.from({ length }, (_, i) => from + i);
const valuesOf = async (dataset, selection?) => Array.from((await dataset.read(selection)).data);
const table = { dtype: "int32", shape: [0, 2], maxShape: [null, 2], chunks: [4, 2] };

/** Makes files with one dataset. */
const creator = (newFile) => async (options) => {
  const opened = await newFile();
  return { ...opened, dataset: await opened.file.createDataset("x", options) };
};

describe.each(BACKENDS)("%s", (_, newFile) => {
  const create = creator(newFile);

  describe("options", () => {
    test.each([
      [undefined, "INVALID_ARGUMENT"],
      [{}, "INVALID_ARGUMENT"],
      [{ shape: [2], maxshape: [null] }, "INVALID_ARGUMENT"],
      [{ shape: [-1] }, "INVALID_ARGUMENT"],
      [{ shape: [2 ** 40, 2 ** 40] }, "LIMIT_EXCEEDED"],
      [{ shape: [4], maxShape: [3] }, "INVALID_ARGUMENT"],
      [{ shape: [4], maxShape: [null, null] }, "INVALID_ARGUMENT"],
      [{ shape: [4], chunks: [5] }, "INVALID_ARGUMENT"],
      [{ shape: [4], chunks: [0] }, "INVALID_ARGUMENT"],
      [{ shape: [2 ** 30], chunks: [2 ** 30] }, "LIMIT_EXCEEDED"],
      [{ shape: [4], chunks: false, maxShape: [null] }, "INVALID_ARGUMENT"],
      [{ data: 1, compression: "gzip" }, "INVALID_ARGUMENT"],
      [{ shape: [4], compression: "szip" }, "INVALID_ARGUMENT"],
      [{ shape: [4], compression: 9 }, "INVALID_ARGUMENT"],
      [{ shape: [4], compression: "gzip", compressionLevel: 10 }, "INVALID_ARGUMENT"],
      [{ shape: [4], compression: "lzf", compressionLevel: 1 }, "INVALID_ARGUMENT"],
      [{ shape: [4], compressionLevel: 1 }, "INVALID_ARGUMENT"],
      [{ shape: [4], shuffle: "yes" }, "INVALID_ARGUMENT"],
      [{ data: ["a"], fletcher32: true }, "INVALID_ARGUMENT"],
      [{ shape: [4], fillValue: [1, 2] }, "INVALID_ARGUMENT"],
      [{ shape: [4], dtype: "uint8", fillValue: -1 }, "VALUE_OUT_OF_RANGE"],
      [{ data: [1, 2, 3], shape: [2, 2] }, "SHAPE_MISMATCH"],
      [{ data: [range(3), range(3)], shape: [3, 2] }, "SHAPE_MISMATCH"],
      [{ data: [1, 2], compression: 33000 }, "UNSUPPORTED"],
    ])("%j is refused with %s, and makes nothing", async (options, code) => {
      const { file } = await newFile();
      await expect(file.createDataset("x", options)).rejects.toMatchObject({ code });
      expect(await file.keys()).toEqual([]);
    });

    test("are reported back by a new handle", async () => {
      const { file } = await create({
        ...table,
        compression: "gzip",
        compressionLevel: 7,
        shuffle: true,
        fillValue: -1,
      });
      const dataset = await file.dataset("x");
      expect(dataset).toMatchObject({
        dtype: "int32",
        chunks: [4, 2],
        maxShape: [null, 2],
        compression: "gzip",
      });
      expect(dataset.filters).toMatchObject([{ name: "shuffle" }, { id: 1, parameters: [7] }]);
      expect(await dataset.fillValue()).toBe(-1);
    });

    test("a large dataset gets chunks unless it comes with data, or asks for none", async () => {
      const chunksOf = async (options) => (await create({ shape: [20000], ...options })).dataset.chunks;
      expect(await chunksOf({})).toEqual([20000]);
      expect(await chunksOf({ data: new Float64Array(20000) })).toBeNull();
      expect(await chunksOf({ chunks: false })).toBeNull();
    });

    test("requireDataset accepts a dataset that has grown, and no other difference", async () => {
      const { file, dataset } = await create(table);
      await dataset.append([1, 2]);
      expect(await (await file.requireDataset("x", table)).shape()).toEqual([1, 2]);
      const refused = (change) => expect(file.requireDataset("x", { ...table, ...change })).rejects;
      await refused({ dtype: "int16" }).toMatchObject({ code: "TYPE_MISMATCH" });
      await refused({ shape: [0, 3], maxShape: [null, 3] }).toMatchObject({ code: "SHAPE_MISMATCH" });
      await refused({ maxShape: [8, 2] }).toMatchObject({ code: "SHAPE_MISMATCH" });
    });
  });

  test("wrong calls are refused, and change nothing", async () => {
    const { file, dataset } = await create({ ...table, maxShape: [4, 2], shape: [3, 2], data: range(6) });
    const fixed = await file.createDataset("fixed", { data: range(3) });
    const calls = [
      [() => dataset.append([1, 2, 3]), "SHAPE_MISMATCH"],
      [() => dataset.append([range(4)]), "SHAPE_MISMATCH"],
      [() => dataset.append(range(4)), "OUT_OF_BOUNDS"],
      [() => dataset.append([1, 0.5]), "VALUE_OUT_OF_RANGE"],
      [() => dataset.write([3], [1, 2]), "OUT_OF_BOUNDS"],
      [() => dataset.write([0], [1]), "SHAPE_MISMATCH"],
      [() => dataset.write(null, [range(3), range(3)]), "SHAPE_MISMATCH"],
      [() => dataset.write([1, 2]), "INVALID_ARGUMENT"],
      [() => dataset.resize([5, 2]), "OUT_OF_BOUNDS"],
      [() => dataset.resize([3]), "SHAPE_MISMATCH"],
      [() => dataset.resize(3), "INVALID_ARGUMENT"],
      [() => dataset.read(null, { out: new Float32Array(6) }), "TYPE_MISMATCH"],
      [() => dataset.read(null, { out: new Int32Array(7) }), "SHAPE_MISMATCH"],
      [() => dataset.readChunk([1, 0]), "INVALID_ARGUMENT"],
      [() => dataset.readChunk([4, 0]), "OUT_OF_BOUNDS"],
      [() => dataset.writeChunk([0, 0], new Uint8Array(31)), "SHAPE_MISMATCH"],
      [() => dataset.writeChunk([0, 0], [1, 2]), "INVALID_ARGUMENT"],
      [() => fixed.append([1]), "OUT_OF_BOUNDS"],
      [() => fixed.resize([2]), "OUT_OF_BOUNDS"],
      [() => fixed.readChunk([0]), "INVALID_ARGUMENT"],
    ];
    for (const [call, code] of calls) await expect(call(), String(call)).rejects.toMatchObject({ code });
    expect(await dataset.read()).toEqual({ data: Int32Array.from(range(6)), shape: [3, 2] });
  });

  test("a chunked dataset without a maxShape shrinks, and grows back to its first shape", async () => {
    const { dataset, checked } = await create({ data: range(5), chunks: [2], fillValue: -1 });
    await dataset.resize([3]);
    await dataset.resize([5]);
    await expect(dataset.resize([6])).rejects.toMatchObject({ code: "OUT_OF_BOUNDS" });
    expect((await readTree(await checked())).members.x.value).toEqual([0, 1, 2, -1, -1]);
  });

  test.each(["earliest", "small-nodes", "narrow", "latest"])(
    "the chunk indexes of %s.h5 are read and edited",
    async (style) => {
      const { file, checked } = await newFile(
        readFileSync(new URL(`../structures/fixtures/${style}.h5`, import.meta.url)),
      );
      const names = ["fixed", "growing", "free", "scaled", "compact"];
      for (const name of names) {
        const dataset = await file.dataset(`kept/datasets/${name}`);
        expect(await valuesOf(dataset), name).toEqual(range(48));
        if (dataset.maxShape[0] === null) expect(await dataset.append(range(8, 48))).toBe(6);
        await dataset.write([null, 1], -5);
      }
      await withLibhdf5(await checked(), "r", (judge) => {
        for (const name of names) {
          const edited = range(["growing", "free"].includes(name) ? 56 : 48).map((n) =>
            n % 8 === 1 ? -5 : n,
          );
          expect([...judge.get(`kept/datasets/${name}`).value], name).toEqual(edited);
        }
      });
    },
  );

  test("a selection too large for one array is refused at once", async () => {
    const { dataset } = await create({ shape: [2 ** 40] });
    await expect(dataset.read()).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
    await dataset.write([-1], 5);
    expect(await valuesOf(dataset, [slice(-2)])).toEqual([0, 5]);
  });

  test("a scalar is read and written with an empty selection", async () => {
    const { dataset, checked } = await create({ shape: [], fillValue: 3 });
    expect(await dataset.read()).toEqual({ data: Float64Array.of(3), shape: [] });
    await dataset.write(null, 4);
    expect((await readTree(await checked())).members.x).toMatchObject({ shape: [], value: 4 });
  });

  test.each(["int32", ">i4"])("read fills a part of a shared array with %s values", async (dtype) => {
    const { dataset } = await create({ dtype, shape: [8], chunks: [3] });
    await dataset.write([slice(0, 3)], [1, 2, 3]);
    const shared = new Int32Array(new SharedArrayBuffer(32)).fill(-1);
    const out = shared.subarray(2, 6);
    expect((await dataset.read([slice(1, 5)], { out })).data).toBe(out);
    expect([...shared]).toEqual([-1, -1, 2, 3, 0, 0, -1, -1]);
  });

  describe("appends in flight together", () => {
    test.each([
      [5, [0, "SHAPE_MISMATCH", 2, "OUT_OF_BOUNDS", 3], range(10)],
      [null, [0, "SHAPE_MISMATCH", 2, 3, 7], [...range(6), ...range(8), ...range(4, 6)]],
    ])("leave the rest alone if one is refused, with a limit of %s rows", async (limit, expected, values) => {
      const { dataset } = await create({ ...table, maxShape: [limit, 2] });
      const batches = [range(4), range(3), range(2, 4), range(8), range(4, 6)];
      const outcomes = await Promise.all(
        batches.map((rows) => dataset.append(rows).catch(({ code }) => code)),
      );
      expect(outcomes).toEqual(expected);
      expect(await valuesOf(dataset)).toEqual(values);
    });

    test("do not overtake a resize or a write between them", async () => {
      const { dataset } = await create(table);
      const calls = [dataset.append(range(4)), dataset.resize([1, 2]), dataset.append([7, 7])];
      calls.push(dataset.write([-1], 8), dataset.append([9, 9]));
      expect(await Promise.all(calls)).toEqual([0, undefined, 1, undefined, 2]);
      expect(await valuesOf(dataset)).toEqual([0, 1, 8, 8, 9, 9]);
    });

    test("take no more once the file is closing", async () => {
      const { file, dataset } = await create(table);
      const before = dataset.append([1, 2]);
      const closing = file.close();
      await expect(dataset.append([3, 4])).rejects.toMatchObject({ code: "CLOSED" });
      expect(await before).toBe(0);
      await closing;
    });
  });

  test("small and large writes of contiguous values are undone with their transaction", async () => {
    const { file, dataset } = await create({ data: new Float64Array(20000) });
    const attempt = file.transaction(async (tx) => {
      const inside = await tx.dataset("x");
      await inside.write([0], 1);
      await inside.write([slice(1)], 2);
      expect(new Set(await valuesOf(inside))).toEqual(new Set([1, 2]));
      throw new Error("regret");
    });
    await expect(attempt).rejects.toThrow("regret");
    expect(new Set(await valuesOf(dataset))).toEqual(new Set([0]));
  });

  test("chunks are stored and given back as they are, under a filter that we lack too", async () => {
    const { dataset } = await create({
      shape: [6],
      chunks: [2],
      compression: 33000,
      compressionOptions: [0, 2],
    });
    await dataset.writeChunk([0], Uint8Array.of(1, 2, 3));
    await dataset.writeChunk([2], Float64Array.of(4, 5), { filterMask: 1 });
    expect(await dataset.readChunk([0])).toEqual({ bytes: Buffer.of(1, 2, 3), filterMask: 0 });
    expect(await dataset.readChunk([4])).toBeNull();
    expect(await valuesOf(dataset, [slice(2)])).toEqual([4, 5, 0, 0]);
    await expect(dataset.read()).rejects.toThrow(/filter 33000/);
  });

  test("stored elements go in and out unchanged", async () => {
    const { dataset } = await create({ dtype: ">u2", shape: [0], maxShape: [null], chunks: [2] });
    expect(await dataset.appendElements(Uint8Array.of(0, 1, 0, 2))).toBe(0);
    expect(await dataset.appendElements(Uint8Array.of(0, 3))).toBe(2);
    await dataset.writeElements([0], Uint8Array.of(1, 0));
    expect(await valuesOf(dataset)).toEqual([256, 2, 3]);
    expect(await dataset.readElements([slice(1)])).toEqual({ bytes: Uint8Array.of(0, 2, 0, 3), shape: [2] });
  });

  describe("follow", () => {
    test("gives the rows that are there, then new ones, and ends with the file", async () => {
      const { file, dataset } = await create({ ...table, shape: [3, 2], data: range(6) });
      const rows = dataset.follow({ from: -2 });
      expect((await rows.next()).value).toEqual({ start: 1, data: Int32Array.of(2, 3, 4, 5), shape: [2, 2] });
      const next = rows.next();
      await dataset.attrs.set("unrelated", 1);
      await dataset.append([6, 7]);
      expect((await next).value).toEqual({ start: 3, data: Int32Array.of(6, 7), shape: [1, 2] });
      const last = rows.next();
      await file.close();
      expect((await last).done).toBe(true);
    });

    test("stops waiting when its signal aborts", async () => {
      const { dataset } = await create(table);
      const next = dataset.follow({ signal: AbortSignal.timeout(20) }).next();
      await expect(next).rejects.toMatchObject({ code: "ABORTED" });
    });
  });
});

describe("at the block layer", () => {
  const create = creator(memoryFile);

  test("frames go from the caller's array to the block layer without a copy", async () => {
    const { dataset, blocks } = await create({
      dtype: "uint16",
      shape: [1, 256, 256],
      maxShape: [null, 256, 256],
    });
    const stage = vi.spyOn(blocks, "stage");
    const frames = new Uint16Array(2 * 256 * 256).fill(7);
    await dataset.append(frames);
    await dataset.write([slice(0, 2)], frames);
    expect(
      stage.mock.calls.flatMap(([pieces]) => pieces.map((piece) => piece.buffer === frames.buffer)),
    ).toEqual(Array(4).fill(true));
  });

  test("appends in flight together are one operation", async () => {
    const { dataset, blocks } = await create(table);
    const update = vi.spyOn(blocks, "update");
    const batches = [range(4), range(2, 4), range(4, 6)];
    expect(await Promise.all(batches.map((rows) => dataset.append(rows)))).toEqual([0, 2, 3]);
    expect(update).toHaveBeenCalledTimes(1);
    expect(await valuesOf(dataset)).toEqual(range(10));
  });

  test("appends land in call order, also around a large one that fails", async () => {
    const { dataset, blocks } = await create({
      shape: [0],
      maxShape: [null],
      chunks: [4096],
      compression: "gzip",
    });
    const full = Object.assign(new Error("full"), { code: "DISK_FULL" });
    vi.spyOn(blocks, "stage").mockRejectedValueOnce(full);
    const batches = [range(8192), range(8192), [8192], range(8191, 8193), [16384]];
    const outcomes = await Promise.all(batches.map((rows) => dataset.append(rows).catch(({ code }) => code)));
    expect(outcomes).toEqual(["DISK_FULL", 0, 8192, 8193, 16384]);
    expect(await valuesOf(dataset)).toEqual(range(16385));
  });

  test("a growing gzip chunk is patched where it lies, and compressed once it is full", async () => {
    const { dataset, blocks } = await create({
      ...table,
      chunks: [1000, 2],
      compression: "gzip",
      shuffle: true,
    });
    await dataset.append([1, 2]);
    const end = blocks.end;
    for (let row = 0; row < 9; row++) await dataset.append([1, 2]);
    expect(blocks.end).toBe(end);
    const open = await dataset.readChunk([0, 0]);
    expect([open.filterMask, inflateSync(open.bytes).length]).toEqual([0, 8000]);
    await dataset.append(new Int32Array(2 * 990));
    expect((await dataset.readChunk([0, 0])).bytes.length).toBeLessThan(100);
  });

  test("only changes to settled values disturb a long read", async () => {
    const { file, dataset, blocks } = await create({ ...table, compression: "gzip" });
    const guard = dataset.binding.address + 1;
    const disturbs = async (change) => {
      await change();
      return blocks.changedAt.get(guard) === blocks.seq;
    };
    for (let row = 0; row < 9; row++) expect(await disturbs(() => dataset.append([1, 2]))).toBe(false);
    expect(await disturbs(() => dataset.resize([20, 2]))).toBe(false);
    expect(await disturbs(() => dataset.write([0], 5))).toBe(true);
    expect(await disturbs(() => dataset.writeChunk([0, 0], deflateSync(Buffer.alloc(32))))).toBe(true);
    expect(await disturbs(() => dataset.resize([4, 2]))).toBe(true);
    expect(await disturbs(() => file.delete("x"))).toBe(true);
  });
});

test.each([1, 2])("layout message version %i, which no current library writes", (version) => {
  const sizes = { offsetSize: 4, lengthSize: 4 };
  const decode = (count, layoutClass, ...words) =>
    decodeLayout(
      Buffer.concat([
        Buffer.of(version, count, layoutClass, 0, 0, 0, 0, 0),
        new Uint8Array(Uint32Array.from(words).buffer),
      ]),
      sizes,
    );
  expect(decode(2, 0, 1, 4, 4, 9)).toEqual({ kind: "compact", data: Buffer.of(9, 0, 0, 0) });
  expect(decode(2, 1, 2048, 10, 4)).toEqual({ kind: "contiguous", address: 2048 });
  expect(decode(3, 2, 2048, 5, 6, 4)).toMatchObject({
    index: "btree1",
    address: 2048,
    chunks: [5, 6],
    elementSize: 4,
  });
});
