// Appends a table: a file once all of it has been checked, a stream as its lines arrive.
import type { Dataset, File } from "../../../client/api/index.ts";
import { H5CoordError, messageOf, toWireError } from "../../../shared/errors.ts";
import { parseDtype } from "../../../shared/hdf5/types/dtype.ts";
import { prepareValues } from "../../../shared/hdf5/types/values.ts";
import { slicesPerBatch, valueBytes } from "../batches.ts";
import {
  assertRoom,
  createGrowable,
  extentOf,
  mostRowsPerCommit,
  type NewDatasetOptions,
} from "../growable.ts";
import { type Advance, counted } from "../output.ts";
import { recordsOf } from "./body.ts";
import { hasFields, type TableShape, tableShape } from "./columns.ts";
import { findLayout, type Head, type Layout, type TableOptions } from "./layout.ts";
import type { Line, TextInput } from "./lines.ts";
import { chooseType, survey, type Survey } from "./survey.ts";
import { ValueReader } from "./values.ts";

/** Roughly what a line costs in memory beside its values. */
const LINE_BYTES = 128;

export interface Table {
  input: TextInput;
  head: Head;
  options: TableOptions;
}

interface Plan extends Table {
  file: File;
  layout: Layout;
  seen: Survey;
  target: TableShape;
}

/** The values of one line. */
interface LineValues {
  line: number;
  values: unknown[];
}

interface Batch {
  rows: number;
  values: unknown[];
}

function readerFor({ layout, target, seen, input, options }: Plan): ValueReader {
  return new ValueReader(layout, target, seen, input.source, options);
}

function flatValues(lines: LineValues[]): unknown[] {
  const all: unknown[] = [];
  for (const { values } of lines) for (const value of values) all.push(value);
  return all;
}

/** The first line with a value that its type cannot hold. */
function findMisfit(lines: LineValues[], { file, target, input }: Plan): [number, H5CoordError] | undefined {
  const faultOf = (some: LineValues[]): unknown => {
    try {
      return void prepareValues(target.base, flatValues(some), file.binding.file.geometry);
    } catch (error) {
      return error;
    }
  };
  if (!faultOf(lines)) return undefined;
  const at = lines.findIndex((line) => faultOf([line]));
  const error = faultOf([lines[at]]);
  const message = `Line ${lines[at].line} of ${input.source}: ${messageOf(error)}`;
  return [at, new H5CoordError(toWireError(error).code, message)];
}

/** Gives whole rows that fit the dataset. Those before a faulty line are given before it fails. */
async function* batchesOf(pieces: AsyncIterable<Line[]>, plan: Plan): AsyncGenerator<Batch> {
  const { input, layout, options, target } = plan;
  const { base, columns, linesPerRow } = target;
  const reader = readerFor(plan);
  const rowBytes = linesPerRow * (valueBytes(base) * (hasFields(base) ? 1 : columns.length));
  const linesPerBatch = slicesPerBatch(rowBytes + linesPerRow * LINE_BYTES) * linesPerRow;
  const waiting: LineValues[] = [];
  let characters = 0;
  function* flush(): Generator<Batch> {
    const [fitting, error] = findMisfit(waiting, plan) ?? [waiting.length];
    const rows = Math.floor(fitting / linesPerRow);
    const lines = waiting.splice(0, rows * linesPerRow);
    characters = 0;
    if (error) waiting.length = 0;
    if (rows > 0) yield { rows, values: flatValues(lines) };
    if (error) throw error;
  }
  try {
    for await (const records of recordsOf(pieces, layout, input.source, options)) {
      for (const record of records) {
        const values = reader.read(record);
        if (values) waiting.push({ line: record.line, values });
        for (const cell of record.cells) characters += cell.length;
      }
      const isFull = waiting.length >= linesPerBatch || slicesPerBatch(characters) === 1;
      if ((input.isStream || isFull) && waiting.length >= linesPerRow) yield* flush();
    }
  } catch (error) {
    yield* flush();
    throw error;
  }
  yield* flush();
  if (waiting.length === 0) return;
  const due = `${counted(linesPerRow, "line")} of ${counted(columns.length, "value")}`;
  const found = `${input.source} ends with ${counted(waiting.length, "line")} of one`;
  throw new H5CoordError("SHAPE_MISMATCH", `A row of ${target.path} takes ${due}, and ${found}`);
}

/** So that a fault, however late in a file, leaves the dataset as it was. Gives the count of rows. */
async function check(plan: Plan): Promise<number> {
  const { input, seen } = plan;
  let rows = 0;
  if (!input.isStream) for await (const batch of batchesOf(input.peek(), plan)) rows += batch.rows;
  else if (seen.first) {
    // A stream whose first row is wrong creates no dataset.
    readerFor(plan).read(seen.first);
  }
  return rows;
}

async function examine(table: Table, target?: TableShape): Promise<Pick<Plan, "layout" | "seen">> {
  const { input, head, options } = table;
  const layout = findLayout(head, input.source, options, target);
  const records = recordsOf(input.peek(), layout, input.source, options);
  return { layout, seen: await survey(records, layout, input.source, input.isStream) };
}

function noRows(source: string, { start }: Layout): H5CoordError {
  const way = `Line ${start} was taken for a header; give --no-header if it is a row`;
  return new H5CoordError("INVALID_ARGUMENT", `There are no rows in ${source}. ${way}.`);
}

/** Undefined if another process has created the dataset meanwhile. */
async function planNew(
  file: File,
  path: string,
  table: Table,
  filters: NewDatasetOptions,
): Promise<[Dataset, Plan] | undefined> {
  const { source } = table.input;
  const { layout, seen } = await examine(table);
  if (!seen.first) throw noRows(source, layout);
  const { dtype, rowShape } = chooseType(seen, layout, source, table.options);
  const target = tableShape(path, parseDtype(dtype, file.binding.file.geometry), rowShape);
  const plan = { ...table, file, layout, seen, target };
  await check(plan);
  const dataset = await createGrowable(file, path, dtype, rowShape, filters);
  return dataset && [dataset, plan];
}

async function planExisting(file: File, path: string, table: Table): Promise<[Dataset, Plan]> {
  const dataset = await file.dataset(path);
  const extent = await extentOf(dataset);
  const target = tableShape(path, dataset.datatype, extent.slice(1));
  if (target.linesPerRow === 0)
    throw new H5CoordError("SHAPE_MISMATCH", `The rows of ${path} hold no values`);
  const plan = { ...table, file, target, ...(await examine(table, target)) };
  // Words that match no names may as well be a program's error message.
  const isOwnHeader = hasFields(target.base) || plan.layout.names?.[0] === target.columns[0].name;
  if (!plan.seen.first && !isOwnHeader) throw noRows(table.input.source, plan.layout);
  assertRoom(dataset, extent, await check(plan));
  return [dataset, plan];
}

async function* metered(pieces: AsyncIterable<Line[]>, advance: Advance): AsyncGenerator<Line[]> {
  for await (const lines of pieces) {
    advance(lines.reduce((sum, { text }) => sum + text.length, 0));
    yield lines;
  }
}

/** Gives the count of rows of each batch once it is committed. */
export async function* appendTable(
  file: File,
  path: string,
  table: Table,
  filters: NewDatasetOptions,
  advance: Advance,
): AsyncGenerator<number> {
  const created = (await file.has(path)) ? undefined : await planNew(file, path, table, filters);
  const [dataset, plan] = created ?? (await planExisting(file, path, table));
  const { input, layout } = plan;
  if (layout.title.length > 0)
    process.emitWarning(
      `The header of ${input.source} is line ${layout.start}. What stands above it is left out.`,
    );
  if (readerFor(plan).rounds)
    process.emitWarning(
      `${input.source} has integers that float64 rounds. With a header, each column has its own type.`,
    );
  const step = await mostRowsPerCommit(dataset);
  for await (const { rows, values } of batchesOf(metered(input.drain(), advance), plan)) {
    const perRow = values.length / rows;
    for (let first = 0; first < rows; first += step) {
      await dataset.append(values.slice(first * perRow, (first + step) * perRow));
      yield Math.min(step, rows - first);
    }
  }
}
