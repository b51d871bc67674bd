// The objects of the HDF5 workload, and the names that they have in the model.
import type { DatasetOptions } from "../../shared/hdf5/datasets/options.ts";
import type { Call } from "../check/history.ts";
import { idOf, pattern } from "../files/workload.ts";
import type { SeededRandom } from "../world/random.ts";

/** A dataset's values: rows of patterns, or lines of text. */
export type Contents = Int32Array | readonly string[];

/** A dataset of rows. Each row holds the id of the call that wrote it. */
export interface RowDataset {
  readonly path: string;
  /** Numbers in a row. 0 for a row that is a string. */
  readonly width: number;
  /** Undefined where it grows by appends. */
  readonly rows?: number;
  readonly options: DatasetOptions;
}

export interface FileLayout {
  /** Appended to, alone or together. */
  readonly series: readonly RowDataset[];
  /** Overwritten, some rows at a time. */
  readonly grid: RowDataset;
  /** Datasets of the group `ITEMS` that come and go. More than eight make it dense. */
  readonly items: readonly string[];
  /** Attributes of the root. */
  readonly attributes: readonly string[];
  /** The options of the dataset `PLOT`, if there is one. */
  readonly plot?: DatasetOptions;
}

export const ITEMS = "items";
/** Wide enough to go from the client straight to the disk. */
export const WIDE = 4200;
const GRID_ROWS = 4;

function table(random: SeededRandom, path: string, width: number, rows?: number): RowDataset {
  const row = width === 0 ? [] : [width];
  const options: DatasetOptions = {
    dtype: width === 0 ? "string" : "int32",
    shape: [rows ?? 0, ...row],
    maxShape: [rows ?? null, ...row],
    chunks: [width === WIDE ? 1 : random.int(1, GRID_ROWS), ...row],
  };
  if (width > 0 && width < WIDE && random.chance(0.3))
    Object.assign(options, { compression: "gzip", compressionLevel: 1 });
  if (width > 0 && width < WIDE && random.chance(0.1)) options.fletcher32 = true;
  return { path, width, rows, options };
}

export function chooseLayout(random: SeededRandom, manyItems = false): FileLayout {
  const names = (prefix: string, count: number): string[] =>
    Array.from({ length: count }, (_, index) => prefix + index);
  return {
    series: [
      table(random, "times", random.pick([0, 2, 2])),
      table(random, "frames", random.pick([3, 300, WIDE])),
    ],
    grid: table(random, "grid", random.pick([2, 300, WIDE]), GRID_ROWS),
    items: names("item", manyItems ? 24 : random.pick([2, 4, 12])),
    attributes: names("note", random.pick([1, 2, 10])),
  };
}

/** The same, with default chunks for the series of narrow rows, which start short and grow. */
export function withDefaultChunks(layout: FileLayout): FileLayout {
  const series = layout.series.map((each) =>
    each.width === WIDE ? each : { ...each, options: { ...each.options, chunks: true } },
  );
  return { ...layout, series };
}

function lineOf(id: number): string {
  return `${id}:${"é".repeat((id * 37) % 200)}`;
}

export function rowsOf({ width }: RowDataset, id: number, count: number): Int32Array | string[] {
  if (width === 0) return Array.from({ length: count }, () => lineOf(id));
  const [row, rows] = [pattern(id, width), new Int32Array(count * width)];
  for (let index = 0; index < count; index++) rows.set(row, index * width);
  return rows;
}

export function rowName({ path }: RowDataset, index: number): string {
  return `${path}[${index}]`;
}

export function lengthName({ path }: RowDataset): string {
  return `${path}.length`;
}

export function presenceName(item: string): string {
  return `${item}.exists`;
}

/** A table that does not exist yet counts as empty, or as all zeros. */
export function sawTable(call: Call, table: RowDataset, contents: Contents | undefined): void {
  const { width } = table;
  const count = contents ? contents.length / (width || 1) : (table.rows ?? 0);
  if (table.rows === undefined) call.read(lengthName(table), count);
  for (let index = 0; index < count; index++) {
    let id = 0;
    if (contents instanceof Int32Array) id = idOf(contents, index * width, width);
    else if (contents)
      id =
        contents[index] === lineOf(Number.parseInt(contents[index]))
          ? Number.parseInt(contents[index])
          : Number.NaN;
    call.read(rowName(table, index), id);
  }
}

export function appended(call: Call, table: RowDataset, id: number, start: number, count: number): void {
  call.read(lengthName(table), start);
  call.write(lengthName(table), start + count);
  for (let index = start; index < start + count; index++) call.write(rowName(table, index), id);
}

export function sawItem(call: Call, item: string, id: number): void {
  call.read(item, id);
  call.read(presenceName(item), id === 0 ? 0 : 1);
}

export function storesItem(call: Call, item: string, id: number): void {
  call.write(item, id);
  call.write(presenceName(item), id === 0 ? 0 : 1);
}
