// h5coord cat
import { fstatSync } from "node:fs";
import { Dataset } from "../../client/api/datasets/dataset.ts";
import { inSnapshot } from "../../client/api/snapshots.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { product, resolveSelection, slice } from "../../shared/hdf5/datasets/selection.ts";
import { loadDataset } from "../../shared/hdf5/objects/target.ts";
import type { Datatype } from "../../shared/hdf5/types/datatype.ts";
import { holdsDates, timeOf } from "../../shared/hdf5/types/times.ts";
import type { Row, Values } from "../../shared/hdf5/types/values.ts";
import { printableLines } from "../../shared/terminal.ts";
import { ignore } from "../../shared/wait.ts";
import { blocksOf, type ReadRegion, valueBytes } from "./batches.ts";
import { reading } from "./files.ts";
import { parseDatasetLocation } from "./location.ts";
import { encodeValues, innermost } from "./npy/convert.ts";
import { encodeHeader } from "./npy/header.ts";
import { holdingLayout, padWithNuls, storedLayout } from "./npy/stored-layout.ts";
import { type Advance, print, withProgress } from "./output.ts";
import { hasFields, tableShape } from "./table/columns.ts";
import { asCsv } from "./table/csv.ts";
import { elementWithDatesAsText, entriesOf, plainCells, toCell } from "./text.ts";

/** Text is made from a block in pieces of this many values. */
const VALUES_PER_PIECE = 2 ** 14;

interface CatOptions {
  npy?: boolean;
  csv?: boolean;
  rows?: [start: number | null, stop: number | null];
}

async function* valuesOf(
  dataset: Dataset,
  region: ReadRegion,
  advance: Advance,
  extraBytes = 0,
): AsyncGenerator<Values> {
  for (const block of blocksOf(region, valueBytes(dataset.datatype) + extraBytes)) {
    const { data } = await dataset.read(block.selection);
    advance(block.elements * dataset.datatype.size);
    yield data;
  }
}

async function* piecesOf(dataset: Dataset, region: ReadRegion, advance: Advance): AsyncGenerator<Values> {
  for await (const values of valuesOf(dataset, region, advance)) {
    for (let at = 0; at < values.length; at += VALUES_PER_PIECE)
      yield values.slice(at, at + VALUES_PER_PIECE);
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
async function* asText(dataset: Dataset, region: ReadRegion, advance: Advance): AsyncGenerator<string> {
  const { base, shape: inner } = innermost(dataset.datatype);
  const shape = [...region.shape, ...inner];
  const perLine = shape.length < 2 || hasFields(base) ? 1 : shape[shape.length - 1];
  let count = 0;
  for await (const values of piecesOf(dataset, region, advance)) {
    const cells = cellsOf(base, entriesOf(values));
    yield cells.map((cell) => cell + (++count % perLine === 0 ? "\n" : "\t")).join("");
  }
}

/** Control characters are kept, except on a terminal, which would act on them. */
async function* asTable(dataset: Dataset, region: ReadRegion, advance: Advance): AsyncGenerator<string> {
  const table = tableShape(dataset.path, dataset.datatype, region.shape.slice(1));
  for await (const text of asCsv(table, piecesOf(dataset, region, advance)))
    yield process.stdout.isTTY ? printableLines(text) : text;
}

function longestText(value: unknown): number {
  if (typeof value === "string") return Array.from(value).length;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return 0;
  return Object.values(value).reduce((most: number, member) => Math.max(most, longestText(member)), 0);
}

async function* asNpy(dataset: Dataset, region: ReadRegion, advance: Advance): AsyncGenerator<Uint8Array> {
  const { datatype, path } = dataset;
  const stored = storedLayout(datatype);
  if (stored) {
    yield encodeHeader(stored, region.shape);
    for (const block of blocksOf(region, datatype.size)) {
      const { bytes } = await dataset.readElements(block.selection);
      padWithNuls(datatype, bytes);
      advance(bytes.length);
      yield bytes;
    }
    return;
  }
  // Refuses a type that NumPy lacks before anything is read.
  holdingLayout(datatype, 0, path);
  // NumPy's strings have one length, which the header states, so the values are read twice.
  let characters = 0;
  for await (const values of valuesOf(dataset, region, ignore))
    characters = Math.max(characters, longestText(values));
  const layout = holdingLayout(datatype, characters, path);
  yield encodeHeader(layout, region.shape);
  for await (const values of valuesOf(dataset, region, advance, layout.size))
    yield encodeValues(layout, values);
}

/** An external link leads out of the first snapshot, so the dataset's own file is asked for one too. */
function withDataset(name: string, path: string, use: (dataset: Dataset) => Promise<void>): Promise<void> {
  return reading(name, async (file) => {
    const { binding } = await (await file.snapshot()).dataset(path);
    await inSnapshot(binding, async (frozen) =>
      use(new Dataset(frozen, await frozen.view((ctx) => loadDataset(ctx, frozen)))),
    );
  });
}

export async function cat(location: string, { npy, csv, rows }: CatOptions): Promise<void> {
  const { file: name, path } = await parseDatasetLocation(location);
  if (npy && process.stdout.isTTY) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      "The .npy format is not for a terminal. Redirect it, as in > data.npy",
    );
  }
  await withDataset(name, path, async (dataset) => {
    const { slab, shape } = resolveSelection(rows && [slice(...rows)], await dataset.shape());
    const region = { first: slab.at(0)?.start ?? 0, shape, chunks: dataset.chunks };
    const write = (advance: Advance): Promise<void> =>
      print((npy ? asNpy : csv ? asTable : asText)(dataset, region, advance));
    // A bar would get among the lines of a terminal, or of a pager.
    const toFile = fstatSync(process.stdout.fd).isFile();
    await (toFile ? withProgress(product(shape) * dataset.datatype.size, write) : write(ignore));
  });
}
