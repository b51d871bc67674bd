import { readFileSync } from "node:fs";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { listLinks } from "../../shared/hdf5/structures/links.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";

/** The files that fixtures/make.py writes. */
export const STYLES = ["earliest", "small-nodes", "narrow", "ordered", "shared", "latest"];

/** One seed, or as many as H5COORD_SEEDS says for a longer search. */
export const seedsFrom = (first) =>
  Array.from({ length: Number(process.env.H5COORD_SEEDS ?? 1) }, (_, index) => first + 101 * index);

export const fixture = (style) => readFileSync(new URL(`fixtures/${style}.h5`, import.meta.url));

export const check = (bytes) => checkFile(new MemoryStorage(bytes), "/checked.h5");

export const usedBytes = ({ extents }) => extents.reduce((sum, { size }) => sum + size, 0);

export function positionsOf(bytes, signature) {
  const positions = [];
  for (let at = -1; (at = bytes.indexOf(signature, at + 1, "latin1")) >= 0;) positions.push(at);
  return positions;
}

/** An attribute's value as the model writes it. */
export function summary(value) {
  if (typeof value === "string") return value;
  const { 0: first, length } = value;
  return value.every((item, index) => item === first + index) ? { first, length } : [...value];
}

const expand = (value) =>
  typeof value === "string" ? value : Int32Array.from({ length: value.length }, (_, i) => value.first + i);

const EDITS = {
  group: (at, { name, tracked }) => at.createGroup(name, { trackOrder: tracked }),
  dataset: (at, { name, value }) => at.createDataset(name, { data: Int32Array.of(value) }),
  hard: (at, { name, to }) => at.link(name, { hard: to }),
  soft: (at, { name, soft }) => at.link(name, { soft }),
  external: (at, { name, file, path }) => at.link(name, { file, path }),
  delete: (at, { name }) => at.delete(name),
  move: (at, { name, to }) => at.move(name, to),
  setAttribute: (at, { name, value }) => at.attrs.set(name, expand(value)),
  deleteAttribute: (at, { name }) => at.attrs.delete(name),
};

/** Makes a burst of the model's edits: one at a time, or all in flight together. */
export async function applyBurst(file, edits, together = false) {
  const at = edits.length > 0 && (await file.get(edits[0].at));
  if (together) await Promise.all(edits.map((edit) => EDITS[edit.op](at, edit)));
  else for (const edit of edits) await EDITS[edit.op](at, edit);
}

/** Our reading of a file in the form of `Model.describe`, without the fixtures' own group. */
export async function describeFile(file) {
  const paths = new Map([[file.binding.address, "/"]]);
  const described = [];
  for (const [address, path] of paths) {
    const object = await file.get(path);
    const [count, links] = await file.binding.view(async (ctx) => {
      const header = await ObjectHeader.load(ctx, address);
      return [header.linkCount, header.kind === "group" && (await listLinks(header))];
    });
    const values = await object.attrs.all();
    const attrs = (await object.attrs.keys()).map((name) => [name, summary(values[name])]);
    const entryOf = ({ name, target: { kind, ...target } }) => {
      if (kind !== "hard") return [name, kind === "soft" ? { soft: target.path } : target];
      if (!paths.has(target.address)) paths.set(target.address, `${path === "/" ? "" : path}/${name}`);
      return [name, { hard: paths.get(target.address) }];
    };
    const contents = links
      ? { links: links.filter(({ name }) => name !== "kept").map(entryOf) }
      : { value: (await object.read()).data[0] };
    described.push({ path, count, attrs, ...contents });
  }
  return described;
}
