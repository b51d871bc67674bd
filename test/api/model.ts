// A file as plain data, and random operations that are applied to it and to a real one alike.
// A group is { attrs, members }, a dataset { attrs, dtype, array }. Operations pick their objects by number.
import fc from "fast-check";
import { expect } from "vitest";
import { slice } from "../../shared/hdf5/datasets/selection.ts";
import { ArrayModel } from "../support/array-model.ts";
import { fails } from "./support.ts";

const NAMES = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "é 🙂"];
const MAX_COPIED = 300;
const VALUES = {
  int16: (n) => (n % 60_000) - 30_000,
  float64: (n) => n / 8,
  uint64: (n) => BigInt(n) << 30n,
  string: (n) => "ü".repeat(n % 40),
};
const LAYOUTS = [
  {},
  { chunks: false },
  { chunks: [1, 3] },
  { chunks: [5, 2], compression: "gzip", shuffle: true },
  { chunks: [4, 3] },
];

export const emptyGroup = () => ({ attrs: new Map(), members: new Map() });
const range = (length, make) => Array.from({ length }, (_, i) => make(i));
const valuesOf = (dtype, seed, count) => range(count, (i) => VALUES[dtype](seed + 7 * i));
const attributeOf = (n) => [n, `text ${n}`, range(1 + (n % 700), (i) => i), ["x", `${n}`]][n % 4];
/** Members and attributes that come in bulk. Their long names fill heaps quickly. */
const bulkName = (n) => `#${n} `.padEnd(150 + (n % 150), ".");

function placesBelow(node, path = "") {
  const members = [...(node.members ?? [])].filter(([name]) => !name.startsWith("#"));
  return members.flatMap(([name, member]) => [
    { path: `${path}/${name}`, node: member, parent: node, name },
    ...placesBelow(member, `${path}/${name}`),
  ]);
}

const sizeOf = (node) =>
  [...(node.members?.values() ?? [])].reduce((sum, member) => sum + sizeOf(member), 1 + node.attrs.size);

function pick(root, n, test = () => true) {
  const places = [{ path: "/", node: root }, ...placesBelow(root)].filter(test);
  return places[n % places.length];
}
const isGroup = ({ node }) => node.members;
const isDataset = ({ node }) => node.array;
const isGrowable = ({ node }) => node.growable;
const isMember = ({ parent }) => parent;

/** Runs `call` with a new path, which fails if the name is taken. Gives whether it was free. */
async function add(root, { to, name }, node, call) {
  const { path, node: parent } = pick(root, to, isGroup);
  const taken = parent.members.has(name);
  if (taken) await fails(call(`${path}/${name}`), "EXISTS");
  else {
    await call(`${path}/${name}`);
    parent.members.set(name, node);
  }
  return !taken;
}

async function onArray(file, root, n, test, change) {
  const place = pick(root, n, test);
  if (!place) return;
  const { shape, fill, values } = place.node.array;
  const [array, dataset] = [new ArrayModel(shape, fill, values), await file.dataset(place.path)];
  await change(dataset, array, place.node.dtype);
  place.node.array = { shape: array.shape, fill, values: array.values };
  expect(Array.from((await dataset.read()).data)).toEqual(array.values);
}

const OPERATIONS = {
  group: (file, root, op) =>
    add(root, op, emptyGroup(), (path) => file.createGroup(path, { trackOrder: op.n % 2 === 0 })),
  dataset(file, root, op) {
    const [dtype, layout] = [Object.keys(VALUES)[op.n % 4], LAYOUTS[op.at % LAYOUTS.length]];
    const [shape, growable] = [[1 + (op.n % 61), 3], Boolean(layout.chunks)];
    // Before 2.2, libhdf5 cannot read a string's fill value in a read-only file, even one of its own.
    const array = {
      shape,
      fill: dtype === "string" ? "" : VALUES[dtype](op.at),
      values: valuesOf(dtype, op.n, shape[0] * 3),
    };
    const options = {
      ...layout,
      dtype,
      shape,
      data: array.values,
      fillValue: array.fill || undefined,
      maxShape: growable ? [null, null] : undefined,
    };
    return add(root, op, { attrs: new Map(), dtype, array, growable }, (path) =>
      file.createDataset(path, options),
    );
  },
  append: (file, root, { at, n, count }) =>
    onArray(file, root, at, isGrowable, async (dataset, array, dtype) => {
      const rows = valuesOf(dtype, n, count * array.shape[1]);
      expect(await dataset.append(rows)).toBe(array.append(rows));
    }),
  write: (file, root, { at, n }) =>
    onArray(file, root, at, isDataset, async (dataset, array, dtype) => {
      const selection = [
        slice(n % array.shape[0], array.shape[0], 1 + (n % 9)),
        n % 2 ? null : n % array.shape[1],
      ];
      const data = valuesOf(dtype, n, array.places(selection).length);
      await dataset.write(selection, data);
      array.write(selection, data);
    }),
  resize: (file, root, { at, n }) =>
    onArray(file, root, at, isGrowable, async (dataset, array) => {
      array.resize([Math.max(1, array.shape[0] - 20 + (n % 40)), 1 + (n % 5)]);
      await dataset.resize(array.shape, { shrink: true });
    }),
  async attribute(file, root, { at, name, n }) {
    const { path, node } = pick(root, at);
    const { attrs } = await file.get(path);
    if (n % 5 > 0) await attrs.set(name, node.attrs.set(name, attributeOf(n)).get(name));
    else await (node.attrs.delete(name) ? attrs.delete(name) : fails(attrs.delete(name), "NOT_FOUND"));
  },
  async manyAttributes(file, root, { at, n, count }) {
    const { path, node } = pick(root, at);
    const { attrs } = await file.get(path);
    const entries = range(count >> 1, (i) => [
      bulkName((n % 50) + i),
      attributeOf(2 * i + (n % 2))
        .toString()
        .slice(0, 30),
    ]);
    await Promise.all(entries.map(([name, value]) => attrs.set(name, value)));
    for (const [name, value] of entries) node.attrs.set(name, value);
  },
  async manyMembers(file, root, { at, n, count }) {
    const { path, node } = pick(root, at, isGroup);
    const group = await file.group(path);
    const names = range(count, (i) => bulkName((n % 50) + i)).filter((name) => !node.members.has(name));
    await Promise.all(names.map((name, i) => group.createDataset(name, { data: [i] })));
    names.forEach((name, i) =>
      node.members.set(name, { attrs: new Map(), array: { shape: [1], values: [i] } }),
    );
  },
  async thinOut(file, root, { at, n }) {
    const { path, node } = pick(root, at, isGroup);
    const group = await file.group(path);
    const some = (map) =>
      [...map.keys()].filter((name, i) => name.startsWith("#") && i % (1 + (n % 4)) === 0);
    await Promise.all(some(node.members).map((name) => node.members.delete(name) && group.delete(name)));
    await Promise.all(some(node.attrs).map((name) => node.attrs.delete(name) && group.attrs.delete(name)));
  },
  async delete(file, root, { at }) {
    const place = pick(root, at, isMember);
    if (place?.parent.members.delete(place.name)) await file.delete(place.path);
  },
  async move(file, root, op) {
    const [from, into] = [pick(root, op.at, isMember), pick(root, op.to, isGroup)];
    if (!from || (into.node === from.parent && op.name === from.name)) return;
    if (`${into.path}/`.startsWith(`${from.path}/`) && !into.node.members.has(op.name)) {
      await fails(file.move(from.path, `${into.path}/${op.name}`), "INVALID_ARGUMENT");
    } else if (await add(root, op, from.node, (path) => file.move(from.path, path)))
      from.parent.members.delete(from.name);
  },
  async link(file, root, op) {
    const from = pick(root, op.at, isDataset);
    if (from) await add(root, op, from.node, (path) => file.link(path, { hard: from.path }));
  },
  async copy(file, root, op) {
    const from = pick(root, op.at);
    if (sizeOf(from.node) <= MAX_COPIED)
      await add(root, op, structuredClone(from.node), (path) => file.copy(from.path, path));
  },
};

/** `most` bounds how many rows, members or attributes one operation adds. */
export function operations(most) {
  const kinds = [...Object.keys(OPERATIONS), "group", "dataset", "dataset", "attribute"];
  const number = fc.noBias(fc.nat(100_000));
  const single = fc.record({
    kind: fc.noBias(fc.constantFrom(...kinds)),
    at: number,
    to: number,
    n: number,
    name: fc.constantFrom(...NAMES),
    count: fc.noBias(fc.integer({ min: 1, max: most })),
  });
  const transaction = fc.record({ steps: fc.array(single, { maxLength: 5 }), abandoned: fc.boolean() });
  return fc.oneof({ arbitrary: single, weight: 8 }, transaction);
}

/** Gives the model as it is afterwards. */
export async function apply(file, root, operation) {
  if (!operation.steps) return OPERATIONS[operation.kind](file, root, operation).then(() => root);
  const abandon = new Error("abandoned");
  const run = async (tx) => {
    const draft = structuredClone(root);
    for (const step of operation.steps) await apply(tx, draft, step);
    if (operation.abandoned) throw abandon;
    return draft;
  };
  return file.transaction(run).catch((error) => (error === abandon ? root : Promise.reject(error)));
}

/** The model in the form of `readTree`, less the dtypes. */
export function asTree({ attrs, members, array }) {
  const own = { attrs: Object.fromEntries(attrs) };
  if (array) return { ...own, shape: array.shape, value: array.values };
  return {
    ...own,
    members: Object.fromEntries([...members].map(([name, member]) => [name, asTree(member)])),
  };
}
