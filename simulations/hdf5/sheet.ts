// A contiguous dataset, so large that most overwrites go through fresh space. Each of its cells is a name of the model.
import { type Slice, slice } from "../../shared/hdf5/datasets/selection.ts";
import type { Call } from "../check/history.ts";
import { ID_STEP } from "../files/workload.ts";
import type { SeededRandom } from "../world/random.ts";

export const SHEET = "sheet";
const ROWS = 4;
/** Half of a row is a run that Python stages, and a quarter of the sheet is the most that goes inline. */
const COLUMNS = 8400;
const HALF = COLUMNS / 2;

export const SHEET_OPTIONS = { dtype: "int32", shape: [ROWS, COLUMNS], chunks: false } as const;

/** A part of the sheet that is made of whole cells. A cell is the even or the odd columns of half a row. */
export type Region = [rows: Slice, columns: Slice];

export const WHOLE_SHEET: Region = [slice(0, ROWS), slice(0, COLUMNS)];

export function chooseRegion(random: SeededRandom): Region {
  const [row, half, parity] = [random.int(0, ROWS - 2), random.int(0, 1), random.int(0, 1)];
  const rows = [slice(row, row + 1), slice(row, row + 2), slice(parity, ROWS, 2)];
  const columns = [slice(half * HALF, (half + 1) * HALF), slice(parity, COLUMNS, 2)];
  return [
    random.chance(0.6) ? WHOLE_SHEET[0] : random.pick(rows),
    random.chance(0.5) ? WHOLE_SHEET[1] : random.pick(columns),
  ];
}

function indexes({ start, stop, step }: Slice): number[] {
  return Array.from({ length: Math.ceil((stop! - start!) / step) }, (_, index) => start! + index * step);
}

function cellName(row: number, half: number, parity: number): string {
  return `${SHEET}[${row}, ${half ? "right" : "left"}, ${parity ? "odd" : "even"}]`;
}

/** They tell which call wrote them, and where each belongs. A value that is broadcast is the negative of its call's id. */
export function valuesOf([rows, columns]: Region, id: number): Int32Array {
  const across = indexes(columns);
  const values = new Int32Array(indexes(rows).length * across.length);
  let at = 0;
  for (const row of indexes(rows))
    for (const column of across) values[at++] = id * ID_STEP + row * COLUMNS + column;
  return values;
}

/** With the id 0, the region is deleted. */
export function storesRegion(call: Call, [rows, columns]: Region, id: number): void {
  for (const row of indexes(rows))
    for (const half of [0, 1])
      for (const parity of [0, 1]) {
        const column = half * HALF + parity;
        if (
          column >= columns.start! &&
          column < columns.stop! &&
          (column - columns.start!) % columns.step === 0
        )
          call.write(cellName(row, half, parity), id);
      }
}

function idOfCell(values: Int32Array, start: number): number {
  const first = values[start];
  const step = first > 0 ? 1 : 0;
  for (let offset = 2; offset < HALF; offset += 2)
    if (values[start + offset] !== first + step * offset) return Number.NaN;
  if (first <= 0) return Math.abs(first);
  return first % ID_STEP === start ? (first - start) / ID_STEP : Number.NaN;
}

/** A sheet that does not exist counts as all zeros. */
export function sawSheet(call: Call, values: Int32Array | undefined): void {
  for (let row = 0; row < ROWS; row++)
    for (const half of [0, 1])
      for (const parity of [0, 1])
        call.read(
          cellName(row, half, parity),
          values ? idOfCell(values, row * COLUMNS + half * HALF + parity) : 0,
        );
}
