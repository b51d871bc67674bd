// h5coord append
import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Dataset, File } from "../../client/api/index.ts";
import { H5CoordError, messageOf, toWireError } from "../../shared/errors.ts";
import { product, sameNumbers, showShape } from "../../shared/hdf5/datasets/selection.ts";
import { prepareValues } from "../../shared/hdf5/types/values.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import { printable } from "../../shared/terminal.ts";
import { slicesPerBatch, valueBytes } from "./batches.ts";
import { locationOf, writing } from "./files.ts";
import {
  assertRoom,
  createGrowable,
  extentOf,
  mostRowsPerCommit,
  type NewDatasetOptions,
  warnIfStoredOtherwise,
} from "./growable.ts";
import { partsOf, STANDARD_INPUT } from "./input.ts";
import { parseDatasetLocation } from "./location.ts";
import { conversion, innermost } from "./npy/convert.ts";
import { type NpyArray, readRows } from "./npy/input.ts";
import { dtypeFor } from "./npy/npy-type.ts";
import { type Advance, counted, print, withProgress } from "./output.ts";
import { appendTable } from "./table/append-table.ts";
import { readHead, type TableOptions } from "./table/layout.ts";
import { toJson } from "./text.ts";

async function datasetFor(
  file: File,
  path: string,
  array: NpyArray,
  filters: NewDatasetOptions,
): Promise<Dataset> {
  if (await file.has(path)) return file.dataset(path);
  const created = await createGrowable(file, path, dtypeFor(array.type), array.shape.slice(1), filters);
  return created ?? file.dataset(path);
}

/** Gives the array with rows along its first axis. One in the shape of a row is a single row. */
async function asRows(dataset: Dataset, array: NpyArray): Promise<NpyArray> {
  const extent = await extentOf(dataset);
  const rowShape = [...extent.slice(1), ...innermost(dataset.datatype).shape];
  const shape = array.shape.length === rowShape.length ? [1, ...array.shape] : array.shape;
  if (shape.length === 0 || !sameNumbers(shape.slice(1), rowShape)) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `A row of ${dataset.path} has the shape ${showShape(rowShape)}, and the array's is ${showShape(array.shape)}`,
    );
  }
  assertRoom(dataset, extent, shape[0]);
  return { ...array, shape };
}

/** Gives the count of rows of each batch once it is committed. */
async function* appendArray(dataset: Dataset, given: NpyArray, advance: Advance): AsyncGenerator<number> {
  const { datatype } = dataset;
  const array = await asRows(dataset, given);
  const [rows, ...rowShape] = array.shape;
  const decode = conversion(array.type, datatype, `${dataset.path}, of dtype ${toJson(dataset.dtype)},`);
  const elementBytes = array.type.size + (decode ? valueBytes(innermost(datatype).base) : 0);
  const step = Math.min(
    slicesPerBatch(product(rowShape) * elementBytes, dataset.chunks?.[0]),
    await mostRowsPerCommit(dataset),
  );
  const batch = (first: number): Promise<Uint8Array> => readRows(array, first, Math.min(step, rows - first));

  // So that a value which does not fit, however late it comes, leaves the dataset as it was.
  if (decode && rows > step) {
    const { geometry } = dataset.binding.file;
    for (let first = 0; first < rows; first += step)
      prepareValues(datatype, decode(await batch(first)), geometry);
  }
  for (let first = 0; first < rows; first += step) {
    const bytes = await batch(first);
    await (decode ? dataset.append(decode(bytes)) : dataset.appendElements(bytes));
    advance(bytes.length);
    yield Math.min(step, rows - first);
  }
}

export async function append(
  location: string,
  input: string | undefined,
  { separator, header, skip, decimalComma, text, encoding, ...filters }: NewDatasetOptions & TableOptions,
): Promise<void> {
  const options = { separator, header, skip, decimalComma, text, encoding };
  const { file: name, path } = await parseDatasetLocation(location);
  const source = input === "-" ? undefined : input;
  if (input === undefined && process.stdin.isTTY) {
    throw new H5CoordError("INVALID_ARGUMENT", "Name a file with the rows, or pipe them to standard input");
  }
  const { path: realPath, remote } = await locationOf(name);
  const parts = partsOf(
    source,
    `${remote ? join(tmpdir(), "h5coord") : realPath}.spool-${randomUUID()}`,
    encoding,
  );
  let rows = 0;
  let shape: string;
  try {
    // The file is opened only for an input that has begun well, so that a wrong one creates nothing.
    let next = await parts.next();
    if (next.done)
      throw new H5CoordError("INVALID_ARGUMENT", `There are no rows in ${source ?? STANDARD_INPUT}`);
    const first = next.value;
    const table = "peek" in first && { input: first, head: await readHead(first, options), options };
    const total = table ? table.input.size : source && (await nodeDisk.status(source))?.size;
    async function* appendAll(file: File, advance: Advance): AsyncGenerator<number> {
      if (table) return yield* appendTable(file, path, table, filters, advance);
      const dataset = await datasetFor(file, path, first as NpyArray, filters);
      for (; !next.done; next = await parts.next())
        yield* appendArray(dataset, next.value as NpyArray, advance);
    }
    shape = await writing(name, async (file) => {
      const existing = await file.get(path);
      if (existing?.kind === "dataset") await warnIfStoredOtherwise(existing, filters);
      await withProgress(total || undefined, async (advance) => {
        for await (const count of appendAll(file, advance)) rows += count;
      });
      return showShape(await (await file.dataset(path)).shape());
    });
  } catch (error) {
    if (rows === 0) throw error;
    const message = `${messageOf(error)} (${counted(rows, "row")} had been appended by then)`;
    throw new H5CoordError(toWireError(error).code, message, { cause: error });
  } finally {
    await parts.return(undefined);
  }
  await print([
    `Appended ${counted(rows, "row")} to ${printable(`${name}:${path}`)}, whose shape is now ${shape}\n`,
  ]);
}
