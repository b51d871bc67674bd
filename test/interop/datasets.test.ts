// Every layout, chunk index and filter in both directions: one side writes, the other reads and edits, and back.
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { StoredDataset } from "../../shared/hdf5/datasets/stored-dataset.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { ArrayModel } from "../support/array-model.ts";
import { checkedPath } from "../support/checked-file.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, hdf5New, judges, runPython, runTool } from "../support/tools.ts";

const script = fileURLToPath(new URL("datasets.py", import.meta.url));
const h5py = (judge, ...args) => runTool(judge.python, [script, ...args]);
const dump = async (judge, path) => JSON.parse(await h5py(judge, "dump", path));
const openUnsynced = (path, mode) => open(path, mode, { durability: "process" });
const plain = (value) => (typeof value === "bigint" ? Number(value) : value);

/** The lossy datasets keep three decimals. A chunk that is written again is rounded again, from its new minimum. */
const LOSSY_ERROR = 2e-3;

/** Compared as text, which is much faster for long arrays. */
function expectSame(found, expected, { areRounded = false } = {}) {
  expect(Object.keys(found).sort()).toEqual(Object.keys(expected).sort());
  for (const [name, { shape, values }] of Object.entries(expected)) {
    const text = (array) => JSON.stringify(array);
    expect(found[name].shape, name).toEqual(shape);
    if (areRounded && /^lossy\S+$/.test(name)) {
      const errors = values.map((value, at) => Math.abs(found[name].values[at] - value));
      expect(Math.max(...errors), `the error in ${name}`).toBeLessThan(LOSSY_ERROR);
    } else expect(text(found[name].values) === text(values), `the values of ${name}`).toBe(true);
  }
}

async function readAll(file) {
  const contents = {};
  for (const name of await file.keys()) {
    const { data, shape } = await (await file.dataset(name)).read();
    contents[name] = { shape, values: Array.from(data, plain) };
  }
  return contents;
}

async function firstChunks(file) {
  const chunks = {};
  for (const name of await file.keys()) {
    const dataset = await file.dataset(name);
    if (!dataset.chunks) continue;
    const chunk = await dataset.readChunk(dataset.chunks.map(() => 0));
    chunks[name] = chunk && { ...chunk, bytes: Buffer.from(chunk.bytes).toString("hex") };
  }
  return chunks;
}

async function storageKinds(path) {
  await using file = await open(path, "r");
  const kinds = new Set();
  for (const name of await file.keys()) {
    const { binding } = await file.dataset(name);
    const { layout } = await binding.read(async (ctx, at) =>
      StoredDataset.load(await ObjectHeader.load(ctx, at)),
    );
    kinds.add(layout.index ?? layout.kind);
  }
  return kinds;
}

/** Stores the first chunk's bytes again, as the chunk below it or else in its own place. */
async function repeatChunk(dataset, model) {
  const { chunks } = dataset;
  const origin = chunks.map(() => 0);
  const stored = await dataset.readChunk(origin);
  if (!stored) return;
  const offset = model.shape[0] < 2 * chunks[0] ? origin : origin.with(0, chunks[0]);
  const writing = dataset.writeChunk(offset, stored.bytes, { filterMask: stored.filterMask });
  if (dataset.dtype === "string") {
    await expect(writing).rejects.toMatchObject({ code: "UNSUPPORTED" });
    return;
  }
  await writing;
  const chunkAt = (starts) => starts.map((start, axis) => slice(start, start + chunks[axis]));
  model.write(chunkAt(offset), model.read(chunkAt(origin)));
}

/** `turn` decides which kind of edit meets the index as libhdf5 left it. */
async function editDataset(dataset, { shape, values }, turn) {
  const model = new ArrayModel(shape, plain(await dataset.fillValue()), values);
  const valueOf = (n) => (dataset.dtype === "string" ? `text ${n}` : (n * 3) % 90);
  const fresh = (count) => Array.from({ length: count }, (_, i) => valueOf(i));
  const both = async (method, ...args) => expect(await dataset[method](...args)).toBe(model[method](...args));
  const some = shape.map((length) => slice(1, Math.min(length, 200), 3));
  expect(Array.from((await dataset.read(some)).data, plain)).toEqual(model.read(some));
  const write = async () => {
    await both("write", some, fresh(model.places(some).length));
    await both("write", [-1], valueOf(7));
  };
  const limits = dataset.maxShape.map((limit) => limit ?? Infinity);
  const resize = async () => {
    const smaller = model.shape.map((length) => length - 2);
    const wider = smaller.map((length, axis) => Math.min(length + 5, limits[axis])).with(0, smaller[0]);
    await both("resize", smaller, { shrink: true });
    await both("resize", wider);
  };
  const append = async () => {
    for (let rows = 0; rows < 5 && model.shape[0] < limits[0]; rows++) {
      await both("append", fresh(model.values.length / model.shape[0]));
    }
  };
  const edits = dataset.chunks ? [write, () => repeatChunk(dataset, model), resize, append] : [write];
  for (let step = 0; step < edits.length; step++) await edits[(turn + step) % edits.length]();
  return model;
}

/** We read and edit the file, h5py reads and edits it, and we read it again. */
async function takeTurns(judge, path, turn = 0) {
  const before = await dump(judge, path);
  await checkedPath(path);
  const file = await openUnsynced(path, "r+");
  expectSame(await readAll(file), before);
  expect(await firstChunks(file)).toEqual(JSON.parse(await h5py(judge, "chunks", path)));
  const models = {};
  for (const name of await file.keys()) {
    const dataset = await file.dataset(name);
    await file.copy(dataset, `${name} copied`);
    models[`${name} copied`] = before[name];
    models[name] = await editDataset(dataset, before[name], turn++);
  }
  await file.close();
  await checkedPath(path);
  expectSame(await dump(judge, path), models, { areRounded: true });

  await h5py(judge, "edit", path);
  const edited = await dump(judge, path);
  const again = await openUnsynced(path, "r+");
  expectSame(await readAll(again), edited);
  for (const name of await again.keys()) await again.delete(name);
  await again.close();
  await checkedPath(path);
}

async function writeOurs(path, variants) {
  await using file = await openUnsynced(path, "w");
  const expected = {};
  for (const [name, options] of Object.entries(variants)) {
    const values = Array.from({ length: 45 * 40 }, (_, i) => (options.dtype === "string" ? `${i}` : i % 97));
    const dataset = await file.createDataset(name, {
      dtype: "int32",
      shape: [43, 40],
      data: values.slice(0, -80),
      ...options,
    });
    const grown = options.maxShape
      ? [await dataset.append(values.slice(-80, -40)), await dataset.append(values.slice(-40))]
      : [];
    const rows = 43 + grown.length;
    expected[name] = { shape: [rows, 40], values: values.slice(0, rows * 40) };
  }
  return expected;
}

const growing = { chunks: [10, 16], maxShape: [null, 40] };

describe.each(judges)("$name", (judge) => {
  const newer = ["single", "implicit", "fixedArray", "extensibleArray", "btree2"];
  test.each([
    ["earliest", ["btree1"], 0],
    ["v110", newer, judge === hdf5New ? 0 : 1],
    ["latest", newer, judge === hdf5New ? 2 : 3],
  ])("datasets that h5py wrote with libver %s", async (libver, indexes, turn) => {
    const path = join(scratchFolder(), "theirs.h5");
    await h5py(judge, "make", path, libver);
    const kinds = await storageKinds(path);
    expect([...kinds]).toEqual(expect.arrayContaining(["compact", "contiguous", ...indexes]));
    await takeTurns(judge, path, turn);
  });

  test("datasets that we wrote", async () => {
    const path = join(scratchFolder(), "ours.h5");
    const expected = await writeOurs(path, {
      contiguous: {},
      chunked: { ...growing, fillValue: 5 },
      gzip: { ...growing, compression: "gzip" },
      shuffled: {
        ...growing,
        compression: "gzip",
        shuffle: true,
        fletcher32: true,
        dtype: ">f8",
        fillValue: 5,
      },
      lzf: { ...growing, compression: "lzf", shuffle: true },
      text: {
        ...growing,
        dtype: "string",
        compression: "gzip",
        shuffle: true,
        fillValue: "none",
        attrs: { fill: "none" },
      },
    });
    expectSame(await dump(judge, path), expected);
    await takeTurns(judge, path);
  });

  test("compressed strings, for which libhdf5 gives shuffle no parameters", async () => {
    const path = join(scratchFolder(), "text.h5");
    const code = `
import h5py, sys
with h5py.File(sys.argv[1], "w") as f:
    words = [str(i) for i in range(20)]
    f.create_dataset("x", data=words, dtype=h5py.string_dtype(), chunks=(8,), maxshape=(None,), shuffle=True, compression=1)`;
    await runPython(judge, code, path);
    await takeTurns(judge, path);
  });
});

test("Blosc, LZ4 and Zstandard, with hdf5plugin", async () => {
  const path = join(scratchFolder(), "plugins.h5");
  await h5py(hdf5Middle, "plugins", path);
  await takeTurns(hdf5Middle, path);
  const variants = ["blosc", "lz4", "zstd"].map((compression) => [compression, { ...growing, compression }]);
  const expected = await writeOurs(path, Object.fromEntries(variants));
  expectSame(await dump(hdf5Middle, path), expected);
  await takeTurns(hdf5Middle, path);
});
