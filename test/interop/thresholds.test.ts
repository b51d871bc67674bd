// h5py and h5coord take turns at editing one file, with sizes around each threshold of either. H5COORD_SEEDS
// asks for a longer search.
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { open, slice } from "../../client/index.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { check, seedsFrom } from "../structures/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { hdf5Middle, judges } from "../support/tools.ts";
import { startH5py } from "./h5py-turns.ts";
import { codesFrom, digest, textOf, ThresholdModel } from "./thresholds-model.ts";

const ROUNDS = 5;
const EDITS_PER_TURN = 14;
const DTYPES = { int: "int32", text: "string", record: { fields: { n: "int32", s: "string" } } };

const element = (type, code) =>
  ({ int: code, text: textOf(code), record: { n: code, s: textOf(code) } })[type];

function values({ type, first, shape: [rows, columns] }) {
  const row = (index) => codesFrom(first + index * columns, columns).map((code) => element(type, code));
  return Array.from({ length: rows }, (_, index) => row(index));
}

const EDITS = {
  group: (at, { name, tracked }) => at.createGroup(name, { trackOrder: tracked }),
  soft: (at, { name, length }) => at.link(name, { soft: "t".repeat(length) }),
  dataset: (at, { name, type, shape, chunks, gzip, fill, first }) =>
    at.createDataset(name, {
      dtype: DTYPES[type],
      shape,
      data: first && values({ type, first, shape }),
      chunks: chunks ?? (first ? undefined : false),
      maxShape: chunks && [null, null],
      compression: gzip ? "gzip" : undefined,
      fillValue: fill && element(type, fill),
    }),
  setAttribute: (at, { name, isText, first, count }) =>
    at.attrs.set(
      name,
      isText ? codesFrom(first, count).map(textOf) : Int32Array.from(codesFrom(first, count)),
    ),
  deleteAttribute: (at, { name }) => at.attrs.delete(name),
  delete: (at, { name }) => at.delete(name),
  copy: (at, { from, name }) => at.copy(from, name),
  resize: (at, { shape }) => at.resize(shape, { shrink: true }),
  append: (at, edit) => at.append(values(edit)),
  write: (at, edit) => at.write([slice(edit.row, edit.row + edit.shape[0])], values(edit)),
};

/** Our reading of a file, in the model's form. */
async function describeFile(file) {
  const shown = (value) => (typeof value === "object" ? `${value.n}/${value.s}` : value);
  const described = {};
  const add = async (object) => {
    const attrs = Object.entries(await object.attrs.all()).map(([name, value]) => [name, digest(value)]);
    const read = object.kind === "dataset" && (await object.read());
    const contents = read
      ? { shape: read.shape, values: digest(Array.from(read.data, shown)) }
      : { soft: {} };
    described[object.path] = { attrs: Object.fromEntries(attrs), ...contents };
  };
  await add(file);
  for await (const { path, object, link } of file.walk()) {
    const cut = path.lastIndexOf("/");
    if (object) await add(object);
    else described[path.slice(0, cut) || "/"].soft[path.slice(cut + 1)] = link.soft.length;
  }
  return described;
}

async function takeTurns(judge, libver, seed, start?) {
  const path = `${scratchFolder()}/edited.h5`;
  if (start) writeFileSync(path, start);
  const h5py = startH5py(judge, "thresholds.py", path, libver);
  const model = new ThresholdModel(seed);
  const faults = async () => (await check(readFileSync(path))).faults;
  for (let round = 0; round < ROUNDS; round++) {
    expect(await h5py(model.turn(true, EDITS_PER_TURN)), `h5py's turn ${round}`).toEqual(model.describe());
    expect(await faults(), `after h5py's turn ${round}`).toEqual([]);
    const file = await open(path, "r+", { durability: "process" });
    try {
      for (const edit of model.turn(false, EDITS_PER_TURN))
        await EDITS[edit.op](await file.get(edit.at), edit);
      expect(await describeFile(file), `our turn ${round}`).toEqual(model.describe());
    } finally {
      await file.close();
    }
    expect(await faults(), `after our turn ${round}`).toEqual([]);
  }
  expect(await h5py([])).toEqual(model.describe());
  expect(await h5py(model.clear())).toEqual(model.describe());
  expect(await faults()).toEqual([]);
}

describe.each([...judges, hdf5Middle])("taking turns around thresholds with h5py on $name", (judge) => {
  const seeds = (first) => seedsFrom(first + 10 * judges.indexOf(judge) + 10);

  test.each(seeds(1))("on its default file (seed %i)", (seed) => takeTurns(judge, "default", seed));
  test.each(seeds(2))("on its latest format (seed %i)", (seed) => takeTurns(judge, "latest", seed));
  test.each(seeds(3))("on our file (seed %i)", (seed) =>
    takeTurns(judge, "default", seed, hdf5Format.initialBytes()),
  );
});
