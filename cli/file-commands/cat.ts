// h5coord cat
import { fstatSync } from "node:fs";
import { posix } from "node:path";
import { Dataset } from "../../client/api/datasets/dataset.ts";
import type { Group } from "../../client/api/index.ts";
import { inSnapshot } from "../../client/api/snapshots.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { type Fields, project } from "../../shared/hdf5/datasets/scattered/fields.ts";
import { product } from "../../shared/hdf5/datasets/selection.ts";
import { loadDataset } from "../../shared/hdf5/objects/target.ts";
import type { Datatype } from "../../shared/hdf5/types/datatype.ts";
import { holdsDates, timeOf } from "../../shared/hdf5/types/times.ts";
import type { Row, Values } from "../../shared/hdf5/types/values.ts";
import { printableLines } from "../../shared/terminal.ts";
import { ignore } from "../../shared/wait.ts";
import { valueBytes } from "./batches.ts";
import { reading } from "./files.ts";
import { parseDatasetLocation } from "./location.ts";
import { encodeValues, innermost } from "./npy/convert.ts";
import { encodeHeader } from "./npy/header.ts";
import { holdingLayout, padWithNuls, storedLayout } from "./npy/stored-layout.ts";
import { type Advance, print, withProgress } from "./output.ts";
import { blocksOf, indicesOf } from "./selection/blocks.ts";
import { follow } from "./selection/follow.ts";
import { parseSubscript, type Subscript } from "./selection/parse.ts";
import { countOf, type Region, resolveIndices } from "./selection/resolve.ts";
import { hasFields, type TableShape, tableShape } from "./table/columns.ts";
import { asCsv } from "./table/csv.ts";
import { elementWithDatesAsText, entriesOf, plainCells, toCell } from "./text.ts";

/** Text is made from a block in pieces of this many values. */
const VALUES_PER_PIECE = 2 ** 14;

interface CatOptions {
  npy?: boolean;
  csv?: boolean;
  follow?: boolean;
  externalStorage?: boolean;
  rows?: [start: number | null, stop: number | null];
}

/** What is to be printed. */
interface Selected {
  dataset: Dataset;
  fields?: Fields;
  /** That of the dataset, or of the chosen fields. */
  type: Datatype;
  whole: Region;
  /** `whole` alone, or with --follow one for each batch of rows. */
  regions: Iterable<Region> | AsyncIterable<Region>;
  advance: Advance;
}

async function* valuesOf(selected: Selected, region: Region, extraBytes = 0): AsyncGenerator<Values> {
  const { dataset, fields, type, advance } = selected;
  for (const block of blocksOf(region, valueBytes(type) + extraBytes, dataset.chunks)) {
    const { data } = await dataset.read(block.selection, { fields });
    advance(block.elements * type.size);
    yield data as Values;
  }
}

async function* piecesOf(selected: Selected): AsyncGenerator<Values> {
  for await (const region of selected.regions) {
    for await (const values of valuesOf(selected, region)) {
      for (let at = 0; at < values.length; at += VALUES_PER_PIECE)
        yield values.slice(at, at + VALUES_PER_PIECE);
    }
  }
}

function cellsOf(type: Datatype, entries: unknown[]): string[] {
  if (!hasFields(type)) return plainCells(type, entries);
  const columns = type.members.map(({ name, type: field }) => {
    const column = entries.map((row) => (row as Row)[name]);
    if (timeOf(field)) return plainCells(field, column);
    if (holdsDates(field)) return column.map((value) => toCell(elementWithDatesAsText(field, value)));
    const isFloat32 = field.class === "float" && field.size <= 4;
    return (isFloat32 ? entriesOf(Float32Array.from(column as number[])) : column).map(toCell);
  });
  return entries.map((_, row) => columns.map((column) => column[row]).join("\t"));
}

/** A line holds the last axis; or one value, where there is a single axis or the values have fields. */
async function* asText(selected: Selected): AsyncGenerator<string> {
  const { base, shape: inner } = innermost(selected.type);
  const shape = [...selected.whole.shape, ...inner];
  const perLine = shape.length < 2 || hasFields(base) ? 1 : shape[shape.length - 1];
  let count = 0;
  for await (const values of piecesOf(selected)) {
    const cells = cellsOf(base, entriesOf(values));
    yield cells.map((cell) => cell + (++count % perLine === 0 ? "\n" : "\t")).join("");
  }
}

/** Columns are named by the indices that they have in the dataset, and a lone field by its name. */
function tableOf({ dataset, fields, type, whole }: Selected): TableShape {
  const path = typeof fields === "string" ? posix.join(dataset.path, fields) : dataset.path;
  const table = tableShape(path, type, whole.shape.slice(1));
  const last = whole.parts.at(-1);
  const isLastAxis = whole.shape.length > 1 && type === table.base && !hasFields(type);
  if (!isLastAxis || !last || countOf(last) !== table.columns.length) return table;
  const lists = indicesOf(last);
  const nameOf = (at: number): string =>
    `${posix.basename(path)}[${lists.map((list) => list[at]).join(",")}]`;
  return { ...table, columns: table.columns.map((column, at) => ({ ...column, name: nameOf(at) })) };
}

/** Control characters are kept, except on a terminal, which would act on them. */
async function* asTable(selected: Selected): AsyncGenerator<string> {
  for await (const text of asCsv(tableOf(selected), piecesOf(selected)))
    yield process.stdout.isTTY ? printableLines(text) : text;
}

function longestText(value: unknown): number {
  if (typeof value === "string") return Array.from(value).length;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return 0;
  return Object.values(value).reduce((most: number, member) => Math.max(most, longestText(member)), 0);
}

async function* npyArray(selected: Selected, region: Region): AsyncGenerator<Uint8Array> {
  const { dataset, fields, type, advance } = selected;
  const stored = storedLayout(type);
  if (stored) {
    yield encodeHeader(stored, region.shape);
    for (const block of blocksOf(region, type.size, dataset.chunks)) {
      const bytes = await dataset.readSelected(block.selection, fields);
      padWithNuls(type, bytes);
      advance(bytes.length);
      yield bytes;
    }
    return;
  }
  // NumPy's strings have one length, which the header states, so the values are read twice.
  let characters = 0;
  for await (const values of valuesOf({ ...selected, advance: ignore }, region))
    characters = Math.max(characters, longestText(values));
  const layout = holdingLayout(type, characters, dataset.path);
  yield encodeHeader(layout, region.shape);
  for await (const values of valuesOf(selected, region, layout.size)) yield encodeValues(layout, values);
}

async function* asNpy(selected: Selected): AsyncGenerator<Uint8Array> {
  // Refuses a type that NumPy lacks before anything is read.
  if (!storedLayout(selected.type)) holdingLayout(selected.type, 0, selected.dataset.path);
  for await (const region of selected.regions) yield* npyArray(selected, region);
}

/** Names may hold brackets, so what exists decides where the dataset's path ends. */
async function find(root: Group, text: string, rows: CatOptions["rows"]): Promise<[Dataset, Subscript]> {
  const ends = [...text.matchAll(/\[(?=[^/]*$|.*["'])/gs)].map(({ index }) => index);
  let end = ends[0] ?? text.length;
  for (const candidate of [...ends.slice(0, 16), text.length].slice(1))
    if (await root.has(text.slice(0, candidate))) end = candidate;
  const dataset = await root.dataset(text.slice(0, end));
  const subscript = parseSubscript(text.slice(end));
  if (!rows) return [dataset, subscript];
  if (subscript.indices.length > 0)
    throw new H5CoordError("INVALID_ARGUMENT", "Choose the rows either in the brackets or with --rows");
  return [dataset, { ...subscript, indices: [{ start: rows[0], stop: rows[1], step: 1 }] }];
}

async function show(dataset: Dataset, { indices, fields }: Subscript, options: CatOptions): Promise<void> {
  const { type } = project(dataset.datatype, fields);
  const extent = await dataset.shape();
  const whole = resolveIndices(indices, extent);
  const regions = options.follow ? follow(dataset, indices, whole) : [whole];
  const format = options.npy ? asNpy : options.csv ? asTable : asText;
  const write = (advance: Advance): Promise<void> =>
    print(format({ dataset, fields, type, whole, regions, advance }));
  // A bar would get among the lines of a terminal, or of a pager.
  const showsBar = !options.follow && fstatSync(process.stdout.fd).isFile();
  await (showsBar ? withProgress(product(whole.shape) * type.size, write) : write(ignore));
}

export async function cat(location: string, options: CatOptions): Promise<void> {
  const { file: name, path } = await parseDatasetLocation(location);
  if (options.npy && process.stdout.isTTY) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      "The .npy format is not for a terminal. Redirect it, as in > data.npy",
    );
  }
  await reading(
    name,
    async (file) => {
      if (options.follow) return show(...(await find(file, path, options.rows)), options);
      const [{ binding }, subscript] = await find(await file.snapshot(), path, options.rows);
      // An external link leads out of the first snapshot, so the dataset's own file is asked for one too.
      await inSnapshot(binding, async (frozen) =>
        show(new Dataset(frozen, await frozen.view((ctx) => loadDataset(ctx, frozen))), subscript, options),
      );
    },
    undefined,
    { externalStorage: options.externalStorage },
  );
}
