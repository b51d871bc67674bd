// Several writers change one object through the engine, also over links that lose messages.
import { existsSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { Membership } from "../../client/blocks/membership.ts";
import { open, slice } from "../../client/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { code, newClient, SLOW } from "../blocks/support.ts";
import { faultyLink, startServer } from "../services/support.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

const range = (length) => Array.from({ length }, (_, index) => index);

/** Three writers of one file. The first reaches the coordinator over a link that can lose what is sent. */
async function competitors() {
  const root = scratchFolder();
  const path = `${root}/run.h5`;
  const server = await startServer({ root });
  const link = await faultyLink(server);
  const clients = await Promise.all([link, server, server].map(newClient));
  const files = await Promise.all(
    clients.map((coordinator) => open(path, "a", { coordinator, durability: "process" })),
  );
  const operations = async () => (await clients[1].status()).engine.operations;
  const finish = async () => {
    await Promise.all(files.map((file) => file.close()));
    expect(existsSync(`${path}.coord`)).toBe(false);
    return (await readTree(path)).members;
  };
  return { files, link, operations, finish };
}

async function competingAppenders(options = {}) {
  const all = await competitors();
  const layout = { dtype: "int32", shape: [0], maxShape: [null], chunks: [16], ...options };
  const datasets = await Promise.all(all.files.map((file) => file.requireDataset("rows", layout)));
  const rows = [];
  let next = 0;
  const append = async (dataset) => {
    const value = next++;
    rows[await dataset.append([value])] = value;
  };
  for (let round = 0; round < 20; round++) await Promise.all([...datasets, datasets[0]].map(append));
  expect(await all.operations()).toBeGreaterThan(20);
  return { ...all, datasets, rows, append };
}

test.each([{}, { compression: "gzip" }])(
  "each row is at the index that its append gave, with %j",
  async (options) => {
    const { rows, finish } = await competingAppenders(options);
    expect(rows).toHaveLength(80);
    expect((await finish()).rows.value).toEqual(rows);
  },
);

test.each(["replies", "everything"])("an append is done once over a link that loses %s", async (what) => {
  const { datasets, rows, append, link, finish } = await competingAppenders();
  link.lose(what);
  const inDoubt = append(datasets[0]);
  if (what === "replies") await vi.waitFor(async () => expect(await datasets[1].shape()).toEqual([81]), SLOW);
  else await append(datasets[1]);
  link.heal();
  await inDoubt;
  expect(rows).toHaveLength(what === "replies" ? 81 : 82);
  expect((await finish()).rows.value).toEqual(rows);
});

test("an append that is made during an outage does not overtake one that is sent again", async () => {
  const { datasets, link, rows } = await competingAppenders();
  const joins = vi.spyOn(Membership.prototype, "join");
  onTestFinished(() => joins.mockRestore());
  link.lose("everything");
  const first = datasets[0].append([-1]);
  await datasets[1].shape();
  link.heal();
  link.lose("everything");
  await vi.waitFor(() => expect(joins).toHaveBeenCalled(), SLOW);
  const second = datasets[0].append([-2]);
  await datasets[1].shape();
  link.heal();
  expect(await Promise.all([first, second])).toEqual([rows.length, rows.length + 1]);
});

test("a full or deleted dataset refuses as it always does", async () => {
  const { files, datasets, append, finish } = await competingAppenders({ maxShape: [82] });
  const outcomes = await Promise.allSettled(datasets.map(append));
  expect(outcomes.flatMap(({ reason }) => reason ?? [])).toMatchObject([code("OUT_OF_BOUNDS")]);
  await files[0].delete("rows");
  for (const dataset of datasets)
    await expect(append(dataset)).rejects.toMatchObject(code("NOT_FOUND", "/rows"));
  expect(await finish()).toEqual({});
});

test("datasets of all kinds are created once, and their handles work", async () => {
  const { files, operations, finish } = await competitors();
  const kinds = [
    { data: [1, 2] },
    { data: new Float64Array(40_000).fill(3) },
    { data: [4], attrs: { n: 5 } },
  ];
  const expected = {};
  const create = async (file, name, options) => {
    const dataset = await file.createDataset(`made/${name}`, options);
    await dataset.attrs.set("name", name);
    expected[name] = { attrs: { ...options.attrs, name }, value: Array.from(options.data) };
  };
  for (const round of range(8))
    await Promise.all(files.map((file, at) => create(file, `${round}-${at}`, kinds[(round + at) % 3])));
  expect(await operations()).toBeGreaterThan(0);
  const race = await Promise.allSettled(files.map((file) => create(file, "same", kinds[0])));
  expect(race.flatMap(({ reason }) => reason ?? [])).toMatchObject([code("EXISTS"), code("EXISTS")]);
  await Promise.all(
    files.map((file, at) => create(file, `text-${at}`, { data: [6], attrs: { units: "counts" } })),
  );
  const { members } = (await finish()).made;
  expect(Object.keys(members)).toHaveLength(28);
  expect(members).toMatchObject(expected);
});

async function competingCreators() {
  const all = await competitors();
  const groups = await Promise.all(all.files.map((file) => file.requireGroup("made")));
  for (const round of range(6))
    await Promise.all(groups.map((group, at) => group.createDataset(`${round}-${at}`, { data: [round] })));
  return { ...all, groups };
}

test.each([
  ["values and attributes", { data: [1, 2], attrs: { gain: 0.5 } }, { value: [1, 2], attrs: { gain: 0.5 } }],
  ["a fill value", { dtype: "int16", shape: [2], fillValue: 7 }, { value: [7, 7] }],
  ["filters", { shape: [2], maxShape: [null], compression: "gzip", fillValue: 3 }, { value: [3, 3] }],
])("a dataset with %s is one operation, and its handle works", async (_, options, expected) => {
  const { groups, operations, finish } = await competingCreators();
  const before = await operations();
  const kept = await groups[0].createDataset("deep/kept", options);
  const changed = await groups[1].createDataset("changed", options);
  const deleted = await groups[2].createDataset("deleted", options);
  expect(await operations()).toBe(before + 3);
  expect(kept.path).toBe("/made/deep/kept");
  expect([...(await kept.read()).data]).toEqual(expected.value);
  await groups[0].move("changed", "moved");
  await changed.write([], [8, 9]);
  await changed.attrs.set("units", "counts");
  await groups[0].delete("deleted");
  await groups[0].createDataset("deleted", options);
  await expect(deleted.read()).rejects.toMatchObject(code("NOT_FOUND", "/made/deleted"));
  const { members } = (await finish()).made;
  expect(members.deep.members.kept).toMatchObject(expected);
  expect(members.moved).toMatchObject({ value: [8, 9], attrs: { ...expected.attrs, units: "counts" } });
});

const MANY = Object.fromEntries(range(20).map((index) => [`a${index}`, index]));

test.each([
  ["strings", { data: ["a", "b"] }, { value: ["a", "b"] }],
  ["a string attribute", { data: [1], attrs: { units: "m" } }, { attrs: { units: "m" } }],
  ["a string to fill with", { dtype: "string", shape: [1], fillValue: "-" }, { value: ["-"] }],
  ["contiguous values", { data: [1, 2], chunks: false }, { value: [1, 2] }],
  ["chunked values", { data: [1, 2], chunks: [1] }, { value: [1, 2] }],
  ["dense attributes", { data: [1], attrs: MANY }, { attrs: MANY }],
])("a dataset with %s loses none of it on the way to the engine", async (_, options, expected) => {
  const { groups, finish } = await competingCreators();
  await groups[0].createDataset("new", options);
  expect((await finish()).made.members.new).toMatchObject(expected);
});

test.each(["replies", "everything"])("a dataset is created once over a link that loses %s", async (what) => {
  const { groups, link, finish } = await competingCreators();
  link.lose(what);
  const inDoubt = groups[0].createDataset("new", { data: [5] });
  if (what === "replies") await vi.waitFor(async () => expect(await groups[1].has("new")).toBe(true), SLOW);
  else expect(await groups[1].has("new")).toBe(false);
  link.heal();
  await (await inDoubt).attrs.set("seen", 1);
  expect((await finish()).made.members.new).toMatchObject({ value: [5], attrs: { seen: 1 } });
});

test("a refused creation keeps its place before the calls that followed it", async () => {
  const { groups, finish } = await competingCreators();
  const outcomes = await Promise.allSettled([
    groups[0].createDataset("0-1", { data: [8] }),
    groups[0].move("0-1", "old"),
    groups[0].createDataset("0-1", { data: [9] }),
  ]);
  expect(outcomes.map(({ reason }) => reason?.code)).toEqual(["EXISTS", undefined, undefined]);
  expect((await finish()).made.members).toMatchObject({ old: { value: [0] }, "0-1": { value: [9] } });
});

const WIDTH = 5000;
const frameOf = (value, rows = 1) =>
  new Int32Array(rows * WIDTH).map((_, at) => (at % WIDTH) * 7919 * value + value);
const firstColumn = ({ value }) => value.filter((_, at) => at % WIDTH === 0);

async function competingFramers(options) {
  const all = await competitors();
  const layout = { dtype: "int32", shape: [0, WIDTH], maxShape: [null, WIDTH], chunks: [1, WIDTH / 2] };
  const datasets = await Promise.all(
    all.files.map((file) => file.requireDataset("frames", { ...layout, ...options })),
  );
  const frames = [];
  let next = 1;
  const append = async (dataset, rows = 1) => {
    const value = next++;
    const first = await dataset.append(frameOf(value, rows));
    for (const row of range(rows)) frames[first + row] = value;
  };
  return { ...all, datasets, frames, append };
}

test.each([{}, { compression: "gzip" }])("whole chunks land where they belong, with %j", async (options) => {
  const { datasets, frames, append, operations, finish } = await competingFramers(options);
  for (const round of range(10))
    await Promise.all([...datasets, datasets[0]].map((dataset) => append(dataset, 1 + (round % 2))));
  const afterAppends = await operations();
  expect(afterAppends).toBeGreaterThan(10);
  for (const dataset of datasets) await dataset.shape();
  for (const round of range(10)) {
    await Promise.all(
      datasets.map((dataset, at) =>
        dataset.write([round + 20 * at], frameOf((frames[round + 20 * at] *= -1))),
      ),
    );
  }
  expect(await operations()).toBeGreaterThan(afterAppends + 10);
  expect((await finish()).frames.value).toEqual(frames.flatMap((value) => [...frameOf(value)]));
});

test("a write counts from the end that the dataset has now", async () => {
  const { datasets, frames, append, operations, finish } = await competingFramers();
  for (const _ of range(5)) await Promise.all(datasets.map((dataset) => append(dataset)));
  expect(await operations()).toBeGreaterThan(0);
  await datasets[0].shape();
  await append(datasets[1]);
  await datasets[0].write([-1], frameOf(99));
  expect(firstColumn((await finish()).frames)).toEqual(frames.with(-1, 99));
});

test("chunks that miss the grid, after another's shorter append, are cut anew", async () => {
  const { datasets, frames, append, operations, finish } = await competingFramers({ chunks: [2, WIDTH] });
  for (const _ of range(5)) await Promise.all(datasets.map((dataset) => append(dataset, 2)));
  expect(await operations()).toBeGreaterThan(0);
  await append(datasets[1], 1);
  await append(datasets[0], 2);
  expect(firstColumn((await finish()).frames)).toEqual(frames);
});

test.each([{}, { compression: "gzip" }])(
  "rows, whole chunks and overwrites of one chunk share commits, with %j",
  async (options) => {
    const { files, operations, finish } = await competitors();
    const width = 1500;
    const layout = { dtype: "int32", shape: [4, width], maxShape: [null, width], chunks: [4, width] };
    const datasets = await Promise.all(
      files.map((file) => file.requireDataset("frames", { ...layout, ...options })),
    );
    const filled = (value, rows) =>
      new Int32Array(rows * width).map((_, at) => (at % width) * 7919 * value + value);
    const appended = [];
    let next = 1;
    const append = async (dataset, rows) => {
      const value = next++;
      const first = await dataset.append(filled(value, rows));
      for (const row of range(rows)) appended[first + row - 4] = value;
    };
    for (const round of range(21)) {
      const sizes = round % 3 === 0 ? [4, 4] : [4, 1 + (round % 7), 3];
      await Promise.all(datasets.flatMap((dataset) => sizes.map((rows) => append(dataset, rows))));
      for (const dataset of datasets) await dataset.shape();
      await Promise.all(
        [...datasets, datasets[0]].map((dataset, at) => dataset.write([slice(0, 4)], filled(-1 - at, 4))),
      );
    }
    expect(await operations()).toBeGreaterThan(30);
    const { value } = (await finish()).frames;
    const expected = [...range(4).map(() => value[0]), ...appended].flatMap((row) => [...filled(row, 1)]);
    expect(value[0]).toBeLessThan(0);
    expect(
      Buffer.from(Int32Array.from(value).buffer).equals(Buffer.from(Int32Array.from(expected).buffer)),
    ).toBe(true);
  },
);

test("the space of a lone chunk whose outcome is unknown is not used again", async () => {
  const { datasets, finish } = await competingFramers({ shape: [15, WIDTH], chunks: [1, WIDTH] });
  const write = (dataset, row) => dataset.write([row], frameOf(row + 1));
  for (const round of range(4))
    await Promise.all(datasets.map((dataset, at) => write(dataset, 3 * round + at)));
  // The answer is lost, and the coordinator is then not found again.
  const session = datasets[0].binding.file.blocks.transactions.membership.current;
  const { call } = session;
  const unanswered = vi.spyOn(session, "call").mockImplementation(async (type, fields) => {
    const answer = await call(type, fields);
    if (type !== "hdf5.writeContent") return answer;
    unanswered.mockRestore();
    const lost = vi
      .spyOn(Membership.prototype, "join")
      .mockRejectedValueOnce(new H5CoordError("UNREACHABLE", ""));
    onTestFinished(() => lost.mockRestore());
    throw new H5CoordError("CONNECTION_LOST", "by the test");
  });
  await expect(write(datasets[0], 12)).rejects.toMatchObject(code("OUTCOME_UNKNOWN"));
  for (const row of [13, 14]) await write(datasets[0], row);
  expect(firstColumn((await finish()).frames)).toEqual(range(15).map((row) => row + 1));
});
