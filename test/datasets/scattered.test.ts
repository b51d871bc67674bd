// Lists, masks, points, regions and fields, against a plain array. interop/scattered.test.ts has libhdf5's view.
import { describe, expect, test, vi } from "vitest";
import { open, slice } from "../../client/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { Reference } from "../../shared/hdf5/types/reference.ts";
import { checked, fails } from "../api/support.ts";
import { BACKENDS } from "../support/backends.ts";
import { memoryFile } from "../support/memory-file.ts";
import { scratchFolder } from "../support/scratch.ts";

const SHAPE = [9, 14, 40];
const SIZE = 9 * 14 * 40;
const RECORD = { fields: { n: "int32", text: "string", x: "float32" } };
const upTo = (length) => Array.from({ length }, (_, index) => index);

function seeded(seed) {
  return (limit) => Math.floor(((seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647) * limit);
}

/** A selection, and the places in C order of what it selects. */
function pick(below) {
  const some = (length, count) => [...new Set(upTo(count).map(() => below(length)))];
  const kind = below(5);
  if (kind < 2) {
    const places = some(SIZE, [0, 3, 300][below(3)]);
    const points = places.map((place) => [
      Math.floor(place / 560),
      Math.floor(place / 40) % 14,
      (place % 40) - 40,
    ]);
    const chosen = new Set(places);
    if (kind === 0) return [{ points }, places];
    return [{ mask: upTo(SIZE).map((place) => chosen.has(place)) }, places.toSorted((a, b) => a - b)];
  }
  const axes = SHAPE.map((length) => {
    const [start, step, list] = [below(length), 1 + below(3), some(length, 1 + below(8))];
    return [
      [list, list],
      [upTo(length).map((index) => list.includes(index)), list.toSorted((a, b) => a - b)],
      [
        slice(start, null, step),
        upTo(length).filter((index) => index >= start && (index - start) % step === 0),
      ],
      [start, [start]],
      [null, upTo(length)],
    ][below(5)];
  });
  const places = axes.reduce(
    (heads, [, list], axis) => heads.flatMap((head) => list.map((at) => head * SHAPE[axis] + at)),
    [0],
  );
  return [axes.map(([entry]) => entry), places];
}

describe.each(BACKENDS)("%s", (_, newFile) => {
  test.each([
    ["contiguous", { chunks: false }],
    ["small chunks", { chunks: [2, 3, 5] }],
    ["gzip", { chunks: [5, 14, 35], compression: "gzip" }],
  ])("random selections and fields: %s", async (name, storage) => {
    const below = seeded(name.length);
    const { file, checked } = await newFile();
    const numbers = await file.createDataset("numbers", { shape: SHAPE, fillValue: -1, ...storage });
    const blank = { n: 7, text: "", x: 0 };
    const records = await file.createDataset("records", {
      dtype: RECORD,
      shape: SHAPE,
      fillValue: blank,
      ...storage,
    });
    const [model, rows] = [upTo(SIZE).map(() => -1), upTo(SIZE).map(() => ({ ...blank }))];
    for (let round = 0; round < 12; round++) {
      const [selection, places] = pick(below);
      const isLone = round % 4 === 3;
      const values = places.map(() => (isLone ? round : below(1000)));
      await numbers.write(selection, isLone ? round : values);
      if (isLone) await records.write(selection, `${round}`, { fields: "text" });
      else
        await records.write(
          selection,
          values.map((x) => ({ x, text: `${x}` })),
          { fields: ["x", "text"] },
        );
      for (const [at, place] of places.entries()) {
        model[place] = values[at];
        Object.assign(rows[place], { text: `${values[at]}` }, isLone ? {} : { x: values[at] });
      }
      const [other, wanted] = pick(below);
      expect(Array.from((await numbers.read(other)).data)).toEqual(wanted.map((place) => model[place]));
      expect((await records.read(other, { fields: "text" })).data).toEqual(
        wanted.map((place) => rows[place].text),
      );
    }
    expect([Array.from((await numbers.read()).data), (await records.read()).data]).toEqual([model, rows]);
    await checked();
  });

  test("lists keep their axes and their order, and what is wrong changes nothing", async () => {
    const { file, revision } = await newFile();
    const dataset = await file.createDataset("d", { data: upTo(12), shape: [3, 4] });
    const out = new Float64Array(6);
    const { shape } = await dataset.read([[2, 0, 2], Int8Array.of(-1, 0)], { out });
    expect([shape, Array.from(out)]).toEqual([
      [3, 2],
      [11, 8, 3, 0, 11, 8],
    ]);
    const before = await revision();
    await fails(dataset.write([[0, 3]], 1), "OUT_OF_BOUNDS");
    await fails(dataset.write([[2, 0, -1]], 1), "INVALID_ARGUMENT", "only once");
    await fails(dataset.write([[0, 0.5]], 1), "INVALID_ARGUMENT");
    await fails(dataset.write([[true, false]], 1), "SHAPE_MISMATCH");
    await fails(dataset.write([[0, 1], 0], [1, 2, 3]), "SHAPE_MISMATCH");
    await fails(dataset.write({ mask: new Uint8Array(11) }, 1), "SHAPE_MISMATCH");
    await fails(dataset.write({ points: [[1]] }, 1), "SHAPE_MISMATCH");
    await fails(dataset.write(null, 1, { fields: "x" }), "INVALID_ARGUMENT", "no field");
    await fails(dataset.read(dataset.ref), "INVALID_ARGUMENT", "region");
    await fails(dataset.regionRef([[1, 0]]), "INVALID_ARGUMENT", "increasing");
    expect(await revision()).toBe(before);
  });
});

test("the work grows with the selection, and not with its bounds", async () => {
  const { file } = await memoryFile();
  const far = 2 ** 24 - 1;
  const dataset = await file.createDataset("d", {
    shape: [far + 1, far + 1],
    chunks: [64, 64],
    compression: "gzip",
  });
  const points = [
    [far, 0],
    [0, far],
    [5, 5],
  ];
  await dataset.write({ points }, [1, 2, 3]);
  expect(
    (
      await dataset.read([
        [0, far],
        [0, far],
      ])
    ).data,
  ).toEqual(new Float64Array([0, 2, 1, 0]));
  expect([await dataset.readChunk([64, 0]), await dataset.readChunk([0, 64])]).toEqual([null, null]);
  const decode = vi.spyOn(file.binding.file.descriptions.get(dataset.binding.address).pipeline, "decode");
  await dataset.read({
    points: upTo(60).flatMap((at) => [
      [at, 1],
      [far - at, 1],
    ]),
  });
  expect(decode).toHaveBeenCalledTimes(2);
});

test("a write of more parts of chunks than a commit holds is one commit all the same", async () => {
  await using file = await open(`${scratchFolder()}/large.h5`, "w", { durability: "process" });
  const rows = 1400;
  const dataset = await file.createDataset("d", {
    data: new Uint8Array(rows * 40_000),
    shape: [rows, 40_000],
    chunks: [1, 40_000],
  });
  await dataset.write([null, [5, 30_000]], 9);
  const { data } = await dataset.read([null, [4, 5, 30_000]]);
  expect(Array.from(data)).toEqual(upTo(rows).flatMap(() => [0, 9, 9]));
});

test("a damaged region gives a typed error, or values", async () => {
  const { file, blocks } = await memoryFile();
  const dataset = await file.createDataset("d", { data: upTo(30), shape: [5, 6] });
  const codes = new Set();
  for (const selection of [
    [slice(1, 5, 2), slice(0, 6, 3)],
    [[0, 2], slice(1, 4)],
    {
      points: [
        [1, 2],
        [0, 3],
      ],
    },
  ]) {
    const { target } = await dataset.regionRef(selection);
    const stored = Buffer.from(target.selection);
    const damaged = upTo(stored.length).flatMap((at) => [
      stored.subarray(0, at),
      ...[0, 3, 255].map((byte) => Buffer.from(stored).fill(byte, at, at + 1)),
    ]);
    for (const bytes of damaged) {
      const reference = new Reference({ address: target.address, selection: bytes }, blocks.path);
      const outcome = await dataset.read(reference).catch((error) => error);
      codes.add(outcome instanceof H5CoordError ? outcome.code : outcome.data.every((value) => value < 30));
    }
  }
  expect(codes).toEqual(new Set([true, "CORRUPT", "OUT_OF_BOUNDS"]));
  await checked(blocks);
});

test("a virtual dataset is read by lists and fields, and not written", async () => {
  const folder = scratchFolder();
  const rows = upTo(6).map((n) => ({ n, text: `row ${n}`, x: 0 }));
  {
    await using source = await open(`${folder}/source.h5`, "w", { durability: "process" });
    await source.createDataset("rows", { dtype: RECORD, data: rows });
  }
  await using file = await open(`${folder}/virtual.h5`, "w", { durability: "process" });
  const sources = [0, 90_000].map((at) => ({ file: "source.h5", path: "rows", to: [slice(at, at + 6)] }));
  const virtual = await file.createVirtualDataset("v", { dtype: RECORD, shape: [100_000], sources });
  const { data } = await virtual.read([[90_004, 1, 50_000]], { fields: "text" });
  expect(data).toEqual(["row 4", "row 1", ""]);
  await fails(virtual.write([[1, 2]], 5, { fields: "n" }), "UNSUPPORTED");
});
