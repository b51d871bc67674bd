// A plain model of groups, datasets and attributes, and random edits whose sizes lie around the points at which
// h5coord or libhdf5 stores things differently. An edit is JSON, so that thresholds.py can make it too.
import { createHash } from "node:crypto";
import { SeededRandom } from "../../simulations/world/random.ts";

/** In bytes: the widths of a header's size, compact data, heap objects, data in a commit, staged data, messages. */
const SIZES = [16, 256, 1024, 4096, 8192, 10_240, 16_384, 32_768, 48_000, 65_536];
/** libhdf5 refuses a larger attribute in a header of version 1. */
const H5PY_ATTRIBUTE_BYTES = 65_400;
/** The lengths of a few strings: around the smallest heap collection, and the largest that holds several. */
const PADDING = { 0: 4050, 1: 4064, 2: 4080, 3: 65_490, 4: 65_520 };
const FILL_CODE = -7;

/** Each element is made from a whole number, its code. One that was never written, and has no fill value, has 0. */
export const textOf = (code) => (code === 0 ? "" : `${code}${"x".repeat(PADDING[code % 1009] ?? 0)}`);
export const codesFrom = (first, count) => Array.from({ length: count }, (_, index) => first + index);
export const digest = (elements) => createHash("md5").update(elements.join()).digest("hex");

const shown = (type, code) => ({ int: code, text: textOf(code), record: `${code}/${textOf(code)}` })[type];
const join = (path, name) => `${path === "/" ? "" : path}/${name}`;

export class ThresholdModel {
  root = { attrs: new Map(), members: new Map() };
  names = 0;

  constructor(seed) {
    this.random = new SeededRandom(seed);
  }

  *objects(object = this.root, path = "/") {
    yield [path, object];
    for (const [name, member] of object.members ?? [])
      if (!member.soft) yield* this.objects(member, join(path, name));
  }

  /** By path, what each side must read. */
  describe() {
    const entryOf = ({ attrs, members, type, shape, codes, fill }) => ({
      attrs: Object.fromEntries(
        [...attrs].map(([name, { first, count, isText }]) => [
          name,
          digest(isText ? codesFrom(first, count).map(textOf) : codesFrom(first, count)),
        ]),
      ),
      ...(members
        ? {
            soft: Object.fromEntries(
              [...members].flatMap(([name, { soft }]) => (soft ? [[name, soft]] : [])),
            ),
          }
        : { shape, values: digest(codes.map((code) => shown(type, code ?? fill ?? 0))) }),
    });
    return Object.fromEntries([...this.objects()].map(([path, object]) => [path, entryOf(object)]));
  }

  /** Chooses edits, and applies them to the model. */
  turn(byH5py, count) {
    const kinds = {
      group: 1,
      dataset: 4,
      attributes: 5,
      dropAttributes: 3,
      soft: 1,
      remove: 2,
      copy: 2,
      resize: 3,
      write: 3,
    };
    this.byH5py = byH5py;
    return Array.from({ length: count }).flatMap(
      () => this[this.random.weighted(Object.keys(kinds), (kind) => kinds[kind])]() ?? [],
    );
  }

  /** Deletes all that there is, which makes the library walk and free every structure. */
  clear() {
    const edits = [...this.root.members.keys()].map((name) => ({ op: "delete", at: "/", name }));
    this.root.members.clear();
    return edits;
  }

  choose(wanted = (_object) => true) {
    return this.random.pick([...this.objects()].filter(([, object]) => wanted(object))) ?? [];
  }

  /** A number of elements that together are about as large as one of the thresholds. */
  countOf(elementSize, limit = Infinity) {
    const bytes = this.random.pick(SIZES) + this.random.pick([-8, 0, 8, this.random.int(-160, 40)]);
    return Math.max(1, Math.floor(Math.min(bytes, limit) / elementSize));
  }

  /** Adds a member to some group, and gives the fields that say where. */
  add(member) {
    const [at, group] = this.choose(({ members }) => members);
    const name = `m${this.names++}`;
    group.members.set(name, member);
    return { at, name };
  }

  group() {
    return {
      op: "group",
      ...this.add({ attrs: new Map(), members: new Map() }),
      tracked: this.random.chance(0.3),
    };
  }

  soft() {
    const soft = this.countOf(1, 65_000);
    return { op: "soft", ...this.add({ soft }), length: soft };
  }

  dataset() {
    const { random, byH5py } = this;
    const type = random.pick(["int", "int", "text", "text", "record"]);
    const columns = random.pick([1, 1, 3]);
    const rows = this.countOf(
      columns * { int: 4, text: 16, record: 20 }[type],
      type === "int" ? Infinity : 20_000,
    );
    const chunked = random.chance(0.6);
    const settings = {
      type,
      shape: [rows, columns],
      // A node of the chunk index holds 64 entries.
      chunks: chunked
        ? [Math.ceil(rows / random.pick([1, 2, 32, 63, 65])), random.int(1, columns)]
        : undefined,
      gzip: chunked && random.chance(0.3),
      early: byH5py && random.chance(0.5),
      fill: type !== "record" && random.chance(0.6) ? FILL_CODE : undefined,
    };
    const first = random.chance(0.6) ? random.int(1, 1e6) : undefined;
    const codes = first ? codesFrom(first, rows * columns) : Array.from({ length: rows * columns });
    return { op: "dataset", ...this.add({ ...settings, codes, attrs: new Map() }), ...settings, first };
  }

  /** Storage goes dense past eight attributes. */
  attributes() {
    const { random } = this;
    const [at, { attrs }] = this.choose();
    return Array.from({ length: random.pick([1, 2, 3, 3, 8]) }, () => {
      const isText = random.chance(0.2);
      const count = isText
        ? random.int(1, 70)
        : this.countOf(4, this.byH5py ? H5PY_ATTRIBUTE_BYTES : Infinity);
      const [name, value] = [`a${random.int(0, 9)}`, { isText, count, first: random.int(1, 1e6) }];
      attrs.set(name, value);
      return { op: "setAttribute", at, name, ...value };
    });
  }

  dropAttributes() {
    const [at, object] = this.choose(({ attrs }) => attrs.size > 0);
    const names = [...(object?.attrs.keys() ?? [])].filter(() => this.random.chance(0.7));
    for (const name of names) object.attrs.delete(name);
    return names.map((name) => ({ op: "deleteAttribute", at, name }));
  }

  remove() {
    const [at, group] = this.choose(({ members }) => members?.size > 0);
    if (!group) return undefined;
    const name = this.random.pick([...group.members.keys()]);
    group.members.delete(name);
    return { op: "delete", at, name };
  }

  copy() {
    const [from, source] = this.choose(
      (object) => object !== this.root && [...this.objects(object)].length < 5,
    );
    return source && { op: "copy", ...this.add(structuredClone(source)), from };
  }

  /** Or an append, which grows and writes in one. */
  resize() {
    const { random } = this;
    const [at, dataset] = this.choose(({ chunks }) => chunks);
    if (!dataset) return undefined;
    const { chunks, codes, shape } = dataset;
    const [rows, columns] = shape;
    const change =
      Math.min(5000, random.pick([1, chunks[0] - 1, chunks[0], chunks[0] + 1, 3 * chunks[0]])) || 1;
    if (random.chance(0.3)) {
      const first = random.int(1, 1e6);
      dataset.shape = [rows + change, columns];
      dataset.codes = codes.concat(codesFrom(first, change * columns));
      return { op: "append", at, type: dataset.type, shape: [change, columns], first };
    }
    const wanted = [
      Math.max(0, rows + random.pick([change, -change])),
      random.pick([columns, random.int(1, 4)]),
    ];
    dataset.shape = wanted;
    dataset.codes = Array.from({ length: wanted[0] * wanted[1] }, (_, index) => {
      const [row, column] = [Math.floor(index / wanted[1]), index % wanted[1]];
      return column < columns ? codes[row * columns + column] : undefined;
    });
    return { op: "resize", at, shape: wanted };
  }

  write() {
    const [at, dataset] = this.choose(({ codes }) => codes?.length > 0);
    if (!dataset) return undefined;
    const [rows, columns] = dataset.shape;
    const count = Math.min(rows, this.random.pick([1, this.countOf(4 * columns)]));
    const [row, first] = [this.random.int(0, rows - count), this.random.int(1, 1e6)];
    for (let index = 0; index < count * columns; index++)
      dataset.codes[row * columns + index] = first + index;
    return { op: "write", at, type: dataset.type, row, shape: [count, columns], first };
  }
}
