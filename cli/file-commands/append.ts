// h5coord append
import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Dataset, File, FilterOptions } from "../../client/api/index.ts";
import { H5CoordError, hasCode, messageOf, toWireError } from "../../shared/errors.ts";
import { product, sameNumbers, showShape } from "../../shared/hdf5/datasets/selection.ts";
import { complexPart, type Datatype } from "../../shared/hdf5/types/datatype.ts";
import { prepareValues } from "../../shared/hdf5/types/values.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import { printable } from "../../shared/terminal.ts";
import { arraysOf, type InputArray, STANDARD_INPUT } from "./arrays.ts";
import { slicesPerBatch, valueBytes } from "./batches.ts";
import { locationOf, writing } from "./files.ts";
import { parseDatasetLocation } from "./location.ts";
import { conversion, innermost } from "./npy/convert.ts";
import { dataLength } from "./npy/header.ts";
import { type NpyArray, readRows } from "./npy/input.ts";
import { dtypeFor } from "./npy/npy-type.ts";
import { type Advance, counted, print, withProgress } from "./output.ts";
import { toJson } from "./text.ts";

async function datasetFor(
  file: File,
  path: string,
  array: NpyArray,
  filters: FilterOptions,
): Promise<Dataset> {
  const rowShape = array.shape.slice(1);
  try {
    if (!(await file.has(path))) {
      const shape = [0, ...rowShape];
      return await file.createDataset(path, {
        dtype: dtypeFor(array.type),
        shape,
        maxShape: [null, ...rowShape],
        ...filters,
      });
    }
  } catch (error) {
    // Another process was quicker.
    if (!hasCode(error, "EXISTS")) throw error;
  }
  return file.dataset(path);
}

/** A line holds the last axis, or the fields of one value, as `cat` prints them. */
function arrangeText(array: NpyArray, base: Datatype, rowShape: number[]): NpyArray {
  const [lines, columns = 1] = array.shape;
  const members = base.class === "compound" && !complexPart(base) ? base.members : undefined;
  const rows = (members ? lines : lines * columns) / product(rowShape);
  const due = members?.length ?? rowShape.at(-1) ?? 1;
  if (columns !== due || !Number.isInteger(rows)) {
    const perRow = counted(product(members ? rowShape : rowShape.slice(0, -1)), "line");
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `A row takes ${perRow} of ${counted(due, "value")}, and the text has ${counted(lines, "line")} of ${columns}`,
    );
  }
  const { type } = array;
  const fields = members?.map(({ name }, i) => ({ name, offset: i * type.size, type }));
  return {
    ...array,
    shape: [rows, ...rowShape],
    type: fields ? { kind: "struct", size: columns * type.size, fields } : type,
  };
}

/** Gives the array with rows along its first axis. One in the shape of a row is a single row. */
async function asRows(dataset: Dataset, given: InputArray): Promise<NpyArray> {
  const extent = await dataset.shape();
  if (extent.length === 0)
    throw new H5CoordError("SHAPE_MISMATCH", `${dataset.path} has no axis to append along`);
  const { base, shape: inner } = innermost(dataset.datatype);
  const rowShape = [...extent.slice(1), ...inner];
  const array = given.isText ? arrangeText(given, base, rowShape) : given;
  const shape = array.shape.length === rowShape.length ? [1, ...array.shape] : array.shape;
  if (shape.length === 0 || !sameNumbers(shape.slice(1), rowShape)) {
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `A row of ${dataset.path} has the shape ${showShape(rowShape)}, and the array's is ${showShape(array.shape)}`,
    );
  }
  const limit = dataset.maxShape[0] ?? Infinity;
  if (extent[0] + shape[0] > limit) {
    throw new H5CoordError(
      "OUT_OF_BOUNDS",
      `${dataset.path} has ${extent[0]} of at most ${limit} rows, and no room for ${shape[0]} more`,
    );
  }
  return { ...array, shape };
}

/** Gives the count of rows of each batch once it is committed. */
async function* appendArray(dataset: Dataset, given: InputArray, advance: Advance): AsyncGenerator<number> {
  const { datatype } = dataset;
  const array = await asRows(dataset, given);
  const [rows, ...rowShape] = array.shape;
  const decode = conversion(array.type, datatype, `${dataset.path}, of dtype ${toJson(dataset.dtype)},`);
  const elementBytes = array.type.size + (decode ? valueBytes(innermost(datatype).base) : 0);
  const step = slicesPerBatch(product(rowShape) * elementBytes, dataset.chunks?.[0]);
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
  filters: FilterOptions,
): Promise<void> {
  const { file: name, path } = await parseDatasetLocation(location);
  const source = input === "-" ? undefined : input;
  if (input === undefined && process.stdin.isTTY) {
    throw new H5CoordError("INVALID_ARGUMENT", "Name a file with the rows, or pipe them to standard input");
  }
  const { path: realPath, remote } = await locationOf(name);
  const arrays = arraysOf(source, `${remote ? join(tmpdir(), "h5coord") : realPath}.spool-${randomUUID()}`);
  let rows = 0;
  let shape: string;
  try {
    // The file is opened only for an input that has begun well, so that a wrong one creates nothing.
    let next = await arrays.next();
    if (next.done)
      throw new H5CoordError("INVALID_ARGUMENT", `There are no rows in ${source ?? STANDARD_INPUT}`);
    const first = next.value;
    const status = source === undefined ? undefined : await nodeDisk.status(source);
    const total = first.isText ? dataLength(first) : status?.size;
    shape = await writing(name, async (file) => {
      const dataset = await datasetFor(file, path, first, filters);
      await withProgress(total, async (advance) => {
        for (; !next.done; next = await arrays.next()) {
          for await (const count of appendArray(dataset, next.value, advance)) rows += count;
        }
      });
      return showShape(await dataset.shape());
    });
  } catch (error) {
    if (rows === 0) throw error;
    const message = `${messageOf(error)} (${counted(rows, "row")} had been appended by then)`;
    throw new H5CoordError(toWireError(error).code, message, { cause: error });
  } finally {
    await arrays.return(undefined);
  }
  await print([
    `Appended ${counted(rows, "row")} to ${printable(`${name}:${path}`)}, whose shape is now ${shape}\n`,
  ]);
}
