// Counts what each column holds, and from that chooses the decimal mark and the types of a new dataset.
import { H5CoordError } from "../../../shared/errors.ts";
import type { Dtype } from "../../../shared/hdf5/types/dtype.ts";
import { dtypeWithFields } from "../npy/npy-type.ts";
import { repeatsHeader } from "./body.ts";
import { type CellKind, isNumber, kindOf, labelsTotal, toBigInt, wouldBeRounded } from "./cells.ts";
import { looseName } from "./columns.ts";
import { type Layout, shown, type TableOptions } from "./layout.ts";
import type { TextRecord } from "./records.ts";

/** Shorter integers are all exact in float64. */
const LONG_INTEGER_CHARACTERS = 16;

export class ColumnSurvey {
  readonly counts = new Map<CellKind, number>();
  /** The first cell that is neither a number nor missing. */
  odd?: { line: number; cell: string };
  least = 0n;
  greatest = 0n;
  hasRoundedInteger = false;
  /** Whether an integer starts with a zero, as 007 does. */
  hasPaddedInteger = false;

  add(cell: string, line: number): void {
    const kind = kindOf(cell);
    this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
    if (kind === "word" || kind === "dressed" || kind === "boolean") this.odd ??= { line, cell };
    if (kind !== "integer") return;
    this.hasPaddedInteger ||= cell.length > 1 && cell.startsWith("0");
    if (cell.length < LONG_INTEGER_CHARACTERS && (this.least < 0n || !/^[-−]/.test(cell))) return;
    const value = toBigInt(cell);
    if (value < this.least) this.least = value;
    if (value > this.greatest) this.greatest = value;
    this.hasRoundedInteger ||= wouldBeRounded(cell);
  }

  count(test: (kind: CellKind) => boolean): number {
    return [...this.counts].reduce((sum, [kind, count]) => sum + (test(kind) ? count : 0), 0);
  }

  hasOnly(kind: CellKind): boolean {
    return this.counts.size === 1 && this.counts.has(kind);
  }
}

export interface Survey {
  columns: ColumnSurvey[];
  first?: TextRecord;
}

/** Of a stream only the first row is seen. */
export async function survey(
  pieces: AsyncIterable<TextRecord[]>,
  layout: Layout,
  source: string,
  isStream: boolean,
): Promise<Survey> {
  const columns = Array.from({ length: layout.width }, () => new ColumnSurvey());
  let first: TextRecord | undefined;
  let last: TextRecord | undefined;
  let totals = 0;
  for await (const records of pieces) {
    for (const record of records) {
      if (record.isComment || repeatsHeader(record, layout)) continue;
      for (let i = 0; i < columns.length; i++) columns[i].add(record.cells[i], record.line);
      first ??= record;
      if (isStream) return { columns, first };
      if (labelsTotal(record.cells[0])) totals++;
      last = record;
    }
  }
  const hasNumber = last?.cells.some((cell) => isNumber(kindOf(cell)));
  if (last && totals === 1 && hasNumber && last !== first && labelsTotal(last.cells[0])) {
    const way = `Start it with "# " to leave it out, or with ' to keep it`;
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `Line ${last.line} of ${source} looks like a row of totals. ${way}.`,
    );
  }
  return { columns, first };
}

export type DecimalMark = "." | ",";

/** Undefined while no number has shown it. */
export function decimalMark(columns: ColumnSurvey[]): DecimalMark | undefined {
  if (columns.some(({ counts }) => counts.has("point"))) return ".";
  return columns.some(({ counts }) => counts.has("comma")) ? "," : undefined;
}

/** float64, unless all values are integers and one needs 64 bits. */
function numberDtype(columns: ColumnSurvey[]): Dtype {
  const within = (low: bigint, high: bigint): boolean =>
    columns.every(({ least, greatest }) => least >= low && greatest < high);
  if (within(1n - 2n ** 53n, 2n ** 53n) || !columns.every((column) => column.hasOnly("integer")))
    return "float64";
  return within(-(2n ** 63n), 2n ** 63n) ? "int64" : within(0n, 2n ** 64n) ? "uint64" : "float64";
}

function mendFor(cell: string, isFirstRow: boolean, { names }: Layout): string {
  const isDressed = kindOf(cell) === "dressed";
  if (isDressed && !cell.startsWith("#"))
    return "Write plain numbers, with no mark between thousands and the sign first";
  if (isDressed || !isFirstRow) return "Correct or empty the cell";
  return names
    ? 'If the line holds units or more names, start it with "# "'
    : "If the line names the columns, give --header";
}

/** The type of a new dataset, and its shape without the first axis. */
export function chooseType(
  { columns, first }: Survey,
  layout: Layout,
  source: string,
  { text = [] }: TableOptions,
): { dtype: Dtype; rowShape: number[] } {
  const names = layout.names ?? columns.map((_, i) => `f${i}`);
  const unknown = text.find((name) => !names.map(looseName).includes(looseName(name)));
  if (unknown !== undefined)
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      `--text names ${shown(unknown)}, which is no column of ${source}`,
    );
  const dtypes = columns.map((column, i): Dtype => {
    if (text.map(looseName).includes(looseName(names[i]))) return "string";
    if (column.hasOnly("boolean")) return "bool";
    // Such a column holds codes, of which 007 and 07 are not the same.
    const isWhole = column.count((kind) => isNumber(kind) && kind !== "integer") === 0;
    if (layout.names && isWhole && column.hasPaddedInteger) return "string";
    if (!column.odd) return numberDtype([column]);
    const words = column.count((kind) => kind === "word" || kind === "boolean");
    if (words > column.count((kind) => isNumber(kind) || kind === "dressed")) return "string";
    const { line, cell } = column.odd;
    const mend = mendFor(cell, line === first?.line, layout);
    const problem = `has ${shown(cell)} in the column ${shown(names[i])}, which otherwise holds numbers`;
    const way = `${mend}, or keep the column as text with --text ${shown(names[i])}`;
    throw new H5CoordError("INVALID_ARGUMENT", `Line ${line} of ${source} ${problem}. ${way}.`);
  });
  const areNumbers = dtypes.every((dtype) => dtype !== "string" && dtype !== "bool");
  if (layout.names || !(areNumbers || new Set(dtypes).size === 1))
    return { dtype: dtypeWithFields(names.map((name, i) => [name, dtypes[i]])), rowShape: [] };
  return {
    dtype: areNumbers ? numberDtype(columns) : dtypes[0],
    rowShape: layout.width === 1 ? [] : [layout.width],
  };
}
