// Random edits of one dataset, against a plain array and against libhdf5's reading of the result.
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { StoredDataset } from "../../shared/hdf5/datasets/stored-dataset.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { heapCollectionsOf } from "../../shared/hdf5/types/addresses.ts";
import { ArrayModel } from "../support/array-model.ts";
import { checkedFile, checkedPath } from "../support/checked-file.ts";
import { withLibhdf5 } from "../support/libhdf5.ts";
import { memoryFile } from "../support/memory-file.ts";
import { scratchFolder } from "../support/scratch.ts";

const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const fraction = fc.nat(999).map((n) => n / 1000);
const fractions = fc.array(fraction, { minLength: 3, maxLength: 3 });

const VALUES = {
  uint8: (n) => n % 251,
  ">i2": (n) => (n % 60000) - 30000,
  int32: (n) => n * 31,
  float64: (n) => n / 4,
  S5: (n) => `s${n % 1000}`,
  string: (n) => "é".repeat(n % 4) + (n % 7 ? n : ""),
};
const FILTERS = [
  {},
  { compression: "gzip" },
  { compression: "gzip", shuffle: true },
  { compression: "gzip", shuffle: true, fletcher32: true },
  { shuffle: true, fletcher32: true },
];

const entry = fc.oneof(
  fc.constant(null),
  fraction,
  fc.tuple(fraction, fraction, fc.constantFrom(1, 1, 2, 5)),
);
const selection = fc.array(entry, { minLength: 3, maxLength: 3 });
const edit = fc.oneof(
  fc.record({ kind: fc.constantFrom("write", "broadcast", "read"), selection }),
  fc.record({ kind: fc.constant("append"), sizes: fc.array(fraction, { minLength: 1, maxLength: 4 }) }),
  fc.record({ kind: fc.constant("resize"), sizes: fractions }),
);

function select(entries, shape) {
  return shape.map((length, axis) => {
    const chosen = entries[axis];
    if (chosen === null || length === 0) return null;
    if (typeof chosen === "number") return Math.floor(chosen * length);
    const [start, stop] = [chosen[0], chosen[1]].map((end) => Math.round(end * length)).sort((a, b) => a - b);
    return slice(start, stop, chosen[2]);
  });
}

/** The collection of a string's fill value outlasts its dataset, since a copy that libhdf5 made may share it. */
function fillHeapBytes({ binding }) {
  return binding.view(async (ctx, address) => {
    const { datatype, fill } = await StoredDataset.load(await ObjectHeader.load(ctx, address));
    const [size = 0] = fill.value ? (await heapCollectionsOf(ctx, datatype, fill.value)).values() : [];
    return size;
  });
}

/** Runs every operation twice, and accounts for every byte. */
async function inMemory() {
  const { file, blocks } = await memoryFile(undefined, { rerun: true });
  const emptySize = blocks.allocatedBytes;
  return {
    files: [file, file],
    async finish() {
      const { bytes, usedBytes } = await checkedFile(blocks);
      expect(usedBytes).toBe(blocks.allocatedBytes);
      const kept = await fillHeapBytes(await file.dataset("x"));
      await file.delete("x");
      expect(blocks.allocatedBytes).toBe(emptySize + kept);
      return bytes;
    },
  };
}

/** Two clients of the coordinator, each with a cache that the other makes stale. */
async function onDisk() {
  const path = join(scratchFolder(), "model.h5");
  const files = await Promise.all([0, 1].map(() => open(path, "a", { durability: "process" })));
  return {
    files,
    async finish() {
      await Promise.all(files.map((file) => file.close()));
      return (await checkedPath(path)).bytes;
    },
  };
}

async function run(
  start,
  { scale, dtype, filters, chunked, sizes, chunkSizes, filled, withData, alone, edits },
) {
  const lengths = (parts, least = 0) => scale.map((most, axis) => least + Math.floor(parts[axis] * most));
  let counter = 0;
  const fresh = (count) => Array.from({ length: count }, () => VALUES[dtype](++counter));
  const fill = filled ? VALUES[dtype](777) : typeof VALUES[dtype](0) === "string" ? "" : 0;
  const shape = lengths(sizes, 1);
  const model = new ArrayModel(shape, fill, withData ? fresh(product(shape)) : undefined);
  const { files, finish } = await start();
  await files[0].createDataset("x", {
    dtype,
    shape,
    data: withData ? model.values : undefined,
    fillValue: filled ? fill : undefined,
    ...(chunked
      ? { ...filters, chunks: lengths(chunkSizes, Math.ceil(scale[0] / 60)), maxShape: shape.map(() => null) }
      : { chunks: withData ? undefined : false }),
    ...(dtype === "string" && { fletcher32: false }),
  });

  const datasets = await Promise.all(files.map((file) => file.dataset("x")));
  for (const [step, client, dumpFirst] of edits) {
    const dataset = datasets[alone ? 0 : client];
    if (dumpFirst) await files[client].flush();
    if (step.selection) {
      const where = select(step.selection, model.shape);
      if (step.kind === "read")
        expect(Array.from((await dataset.read(where)).data)).toEqual(model.read(where));
      else {
        const data = step.kind === "write" ? fresh(model.places(where).length) : fresh(1)[0];
        await dataset.write(where, data);
        model.write(where, data);
      }
    } else if (chunked && step.kind === "resize") {
      // A writer alone is never refused. Of two, each must look first, ask to cut, and take all rows for its own.
      if (!alone) await dataset.shape();
      await dataset.resize(lengths(step.sizes), { shrink: !alone });
      if (!alone) await dataset.grow(0);
      model.resize(lengths(step.sizes));
    } else if (chunked && !model.shape.slice(1).includes(0)) {
      const rowSize = product(model.shape.slice(1));
      const batches = step.sizes.map((size) => fresh(Math.floor(1 + size ** 3 * scale[0]) * rowSize));
      const indices = await Promise.all(batches.map((rows) => dataset.append(rows)));
      expect(indices).toEqual(batches.map((rows) => model.append(rows)));
    }
  }

  for (const dataset of datasets) {
    const read = await dataset.read();
    expect({ ...read, data: JSON.stringify(Array.from(read.data)) }).toEqual({
      shape: model.shape,
      data: JSON.stringify(model.values),
    });
  }
  const bytes = await finish();
  // libhdf5 2.0 needs to write in order to read a string's fill value where no chunk is stored, in its own files too.
  const mode = filled && chunked && dtype === "string" ? "a" : "r";
  const { result: judged } = await withLibhdf5(bytes, mode, (judge) => {
    const { shape: found, value } = judge.get("x");
    return { shape: found, value: Array.from(value) };
  });
  expect(judged.shape).toEqual(model.shape);
  expect(JSON.stringify(judged.value)).toBe(JSON.stringify(model.values));
}

function cases(scales, dtypes) {
  return fc.record({
    scale: fc.constantFrom(...scales),
    dtype: fc.constantFrom(...dtypes),
    filters: fc.constantFrom(...FILTERS),
    chunked: fc.constantFrom(true, true, true, false),
    sizes: fractions,
    chunkSizes: fractions.map((sizes) => sizes.map((size) => size ** 2)),
    filled: fc.boolean(),
    withData: fc.boolean(),
    alone: fc.constantFrom(false, false, true),
    edits: fc.array(fc.tuple(edit, fc.nat(1), fc.constantFrom(false, false, true)), {
      minLength: 3,
      maxLength: 10,
    }),
  });
}

describe.each([
  ["in memory", inMemory, 1],
  ["through the coordinator", onDisk, 2],
])("%s", (_, start, seed) => {
  const check = (examples, numRuns) =>
    fc.assert(
      fc.asyncProperty(examples, (example) => run(start, example)),
      { seed, numRuns, endOnFailure: true },
    );

  test("small datasets of any rank", () =>
    check(cases([[60], [14, 12], [7, 6, 5]], Object.keys(VALUES)), 80));

  test("datasets large enough to be staged, written in place, and spread over several deflate blocks", () =>
    check(cases([[30000], [300, 120]], ["int32", "float64"]), 15));
});
