// A dataset that is written by rows and by columns, so that its default chunks are corrected, its gzip chunks are left
// open, and the last close has chunks to move. Each crossing of a band of rows and one of columns is a name of the model.
import type { DatasetOptions } from "../../shared/hdf5/datasets/options.ts";
import { slice } from "../../shared/hdf5/datasets/selection.ts";
import type { Call } from "../check/history.ts";
import type { Action, WorkloadHandle } from "../files/workload.ts";
import type { SeededRandom } from "../world/random.ts";
import type { WorkloadDataset, WorkloadGroup } from "./api.ts";

export const PLOT = "plot";
const [ROWS, COLUMNS] = [1100, 32];

type Band = readonly [start: number, stop: number];

/** The last has a whole default chunk, which a Node client stores ahead. */
const ROW_BANDS: readonly Band[] = [
  [0, 1],
  [1, 2],
  [2, 512],
  [512, ROWS],
];
const COLUMN_BANDS: readonly Band[] = [
  [0, 1],
  [1, COLUMNS - 1],
  [COLUMNS - 1, COLUMNS],
];

export function choosePlot(random: SeededRandom): DatasetOptions {
  const options: DatasetOptions = { dtype: "int32", shape: [ROWS, COLUMNS], maxShape: [null, COLUMNS] };
  if (random.chance(0.6)) Object.assign(options, { compression: "gzip", compressionLevel: 1 });
  // The smaller ones need an index of two levels.
  if (random.chance(0.4))
    options.chunks = random.pick([
      [275, 16],
      [15, COLUMNS],
    ]);
  return options;
}

function cellName([row]: Band, [column]: Band): string {
  return `${PLOT}[${row}, ${column}]`;
}

function valueAt(id: number, row: number, column: number): number {
  return id === 0 ? 0 : id * ROWS * COLUMNS + row * COLUMNS + column;
}

function idOfCell(values: Int32Array, [top, bottom]: Band, [left, right]: Band): number {
  const id = Math.floor(values[top * COLUMNS + left] / (ROWS * COLUMNS));
  for (let row = top; row < bottom; row++)
    for (let column = left; column < right; column++)
      if (values[row * COLUMNS + column] !== valueAt(id, row, column)) return Number.NaN;
  return id;
}

/** A plot that does not exist counts as all zeros. */
export function sawPlot(call: Call, values: Int32Array | undefined): void {
  for (const rows of ROW_BANDS)
    for (const columns of COLUMN_BANDS)
      call.read(cellName(rows, columns), values ? idOfCell(values, rows, columns) : 0);
}

/** Handles are kept, so that some are from before the first write. */
export function plotActions<File extends { root: WorkloadGroup } & WorkloadHandle>(
  random: SeededRandom,
  options: DatasetOptions,
): Action<File>[] {
  const handles = new WeakMap<File, WorkloadDataset>();
  const handleOf = async (file: File): Promise<WorkloadDataset> => {
    const dataset = handles.get(file) ?? (await file.root.requireDataset(PLOT, options));
    handles.set(file, dataset);
    return dataset;
  };
  const writing = (name: string, choose: () => [readonly Band[], readonly Band[]]): Action<File> => ({
    name,
    weight: 8,
    async run({ file, call, id, wait }) {
      const [rowBands, columnBands] = choose();
      const [[top], [left]] = [rowBands[0], columnBands[0]];
      const [bottom, right] = [rowBands.at(-1)![1], columnBands.at(-1)![1]];
      const width = right - left;
      const values = Int32Array.from({ length: (bottom - top) * width }, (_, at) =>
        valueAt(id, top + Math.floor(at / width), left + (at % width)),
      );
      const dataset = await handleOf(file);
      for (const rows of rowBands) for (const columns of columnBands) call.write(cellName(rows, columns), id);
      await dataset.write([slice(top, bottom), slice(left, right)], values, wait);
    },
  });
  return [
    writing("plot rows", () => [[random.pick(ROW_BANDS)], COLUMN_BANDS]),
    writing("plot a column", () => [ROW_BANDS, [random.pick([COLUMN_BANDS[0], COLUMN_BANDS[2]])]]),
    {
      name: "read the plot",
      weight: 4,
      run: async ({ file, call, wait }) =>
        sawPlot(call, (await (await handleOf(file)).read(null, wait)).data as Int32Array),
    },
  ];
}
