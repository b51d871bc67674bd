// h5coord ls
import type { Attributes, Dataset, Dtype, Hdf5Object, Value, WalkEntry } from "../../client/api/index.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { showShape } from "../../shared/hdf5/datasets/selection.ts";
import { bytes } from "../../shared/status/table.ts";
import { printable } from "../../shared/terminal.ts";
import { objectAt, reading } from "./files.ts";
import { parseLocation } from "./location.ts";
import { counted, print } from "./output.ts";
import { showDtype, shownValue, toJson } from "./text.ts";

/** Longer values are cut in the text form. */
const MAX_VALUE_CHARACTERS = 100;
/** Read at once, so that they share the file's lock or a round trip. */
const ENTRIES_PER_BATCH = 64;

/** One element of the JSON form. */
interface ListedObject {
  path: string;
  kind: Hdf5Object["kind"] | "link";
  link?: WalkEntry["link"];
  sameAs?: string;
  dtype?: Dtype;
  shape?: number[] | null;
  maxShape?: (number | null)[];
  chunks?: number[] | null;
  compression?: string | number | null;
  /** What the values take in the file, apart from the contents of variable-length ones. */
  storedBytes?: number;
  /** The number of mappings of a virtual dataset. */
  virtual?: number;
  /** Why its sources do not tell its shape. */
  unreadable?: string;
  attrs?: Record<string, Value>;
}

async function readAttributes(attrs: Attributes): Promise<Record<string, Value>> {
  const unreadable = (error: unknown): Value => {
    if (!hasCode(error, "UNSUPPORTED")) throw error;
    return { unreadable: messageOf(error) };
  };
  try {
    return await attrs.inspectAll(shownValue);
  } catch (error) {
    // One attribute of a type that we cannot read must not hide the others.
    if (!hasCode(error, "UNSUPPORTED")) throw error;
    const entries: [string, Value][] = [];
    for (const name of await attrs.keys())
      entries.push([name, (await attrs.inspect(name, shownValue).catch(unreadable)) ?? null]);
    return Object.fromEntries(entries);
  }
}

/** One source that cannot be read must not hide the rest of the file. */
async function describeVirtual(dataset: Dataset): Promise<Partial<ListedObject>> {
  const virtual = (await dataset.virtualSources()).length;
  try {
    return { shape: dataset.nullSpace ? null : await dataset.shape(), virtual };
  } catch (error) {
    if (!(error instanceof H5CoordError) || hasCode(error, "NOT_FOUND", "INTERNAL")) throw error;
    return { virtual, unreadable: messageOf(error) };
  }
}

/** A chunk index that cannot be read must not hide the rest of the file either. `check` reports it. */
async function storedBytesOf({ binding }: Dataset): Promise<number | undefined> {
  try {
    return (await binding.perform("storage", {})).size;
  } catch (error) {
    if (!hasCode(error, "CORRUPT", "UNSUPPORTED")) throw error;
    return undefined;
  }
}

async function describe({ path, object, link, sameAs }: WalkEntry): Promise<ListedObject> {
  if (!object) return { path, kind: "link", link };
  const entry: ListedObject = { path, kind: object.kind, sameAs };
  if (object.kind !== "group") entry.dtype = object.dtype;
  if (object.kind === "dataset") {
    const { maxShape, chunks, compression } = object;
    const extent = object.isVirtual
      ? await describeVirtual(object)
      : { shape: object.nullSpace ? null : await object.shape(), storedBytes: await storedBytesOf(object) };
    Object.assign(entry, extent, { maxShape, chunks, compression });
  }
  return { ...entry, attrs: await readAttributes(object.attrs) };
}

/** Leaves out what a writer has deleted since the walk saw it. */
async function describeAll(found: WalkEntry[]): Promise<ListedObject[]> {
  const outcomes = await Promise.allSettled(found.map(describe));
  return outcomes.flatMap((outcome) => {
    if (outcome.status === "fulfilled") return [outcome.value];
    if (hasCode(outcome.reason, "NOT_FOUND")) return [];
    throw outcome.reason;
  });
}

async function* entriesBelow(top: Hdf5Object, depth?: number): AsyncGenerator<ListedObject[]> {
  yield [await describe({ path: top.path, object: top })];
  if (top.kind !== "group") return;
  const batch: WalkEntry[] = [];
  for await (const found of top.walk({ depth })) {
    if (batch.push(found) === ENTRIES_PER_BATCH) yield await describeAll(batch.splice(0));
  }
  yield await describeAll(batch);
}

function details({
  kind,
  link,
  sameAs,
  dtype,
  shape,
  maxShape,
  chunks,
  compression,
  storedBytes,
  virtual,
  unreadable,
}: ListedObject): string[] {
  if (link && "soft" in link) return [`-> ${link.soft}`];
  if (link) return ["file" in link ? `-> ${link.file}:${link.path}` : `link of type ${link.userDefined}`];
  if (sameAs !== undefined) return [`same as ${sameAs}`];
  if (dtype === undefined) return [];
  const type = showDtype(dtype);
  if (kind === "datatype") return ["datatype", type];
  const mark = virtual === undefined ? "" : `virtual (${counted(virtual, "mapping")})`;
  if (unreadable !== undefined) return [type, mark, `shape unknown: ${unreadable}`];
  if (!shape) return [type, "empty"];
  return [
    type,
    shape.length === 0 ? "scalar" : showShape(shape),
    maxShape && String(maxShape) !== String(shape)
      ? `max ${showShape(maxShape).replaceAll("null", "unlimited")}`
      : "",
    mark,
    chunks ? `chunks ${showShape(chunks)}` : "",
    typeof compression === "number" ? `filter ${compression}` : (compression ?? ""),
    storedBytes === undefined ? "" : `stored ${bytes(storedBytes)}`,
  ].filter(Boolean);
}

function shortened(text: string): string {
  return text.length <= MAX_VALUE_CHARACTERS ? text : `${text.slice(0, MAX_VALUE_CHARACTERS)}...`;
}

function linesOf(entry: ListedObject): string[] {
  const name = entry.kind === "group" && entry.path !== "/" ? `${entry.path}/` : entry.path;
  const attrs = Object.entries(entry.sameAs === undefined ? (entry.attrs ?? {}) : {});
  return [
    [name, ...details(entry)].join("  "),
    ...attrs.map(([key, value]) => `  @${key} = ${shortened(toJson(value))}`),
  ];
}

async function* asText(batches: AsyncIterable<ListedObject[]>): AsyncGenerator<string> {
  for await (const entries of batches) {
    yield entries
      .flatMap(linesOf)
      .map((line) => `${printable(line)}\n`)
      .join("");
  }
}

async function* asJson(batches: AsyncIterable<ListedObject[]>): AsyncGenerator<string> {
  let count = 0;
  for await (const entries of batches) {
    yield entries.map((entry) => `${count++ === 0 ? "[" : ","}\n  ${printable(toJson(entry))}`).join("");
  }
  yield "\n]\n";
}

export async function ls(
  location: string,
  { json, depth }: { json?: boolean; depth?: number },
): Promise<void> {
  const { file: name, path = "/" } = await parseLocation(location);
  await reading(name, async (file) =>
    print((json ? asJson : asText)(entriesBelow(await objectAt(file, path), depth))),
  );
}
