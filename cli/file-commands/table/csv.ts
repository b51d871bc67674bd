// A dataset's values as the lines of a CSV file.
import Papa from "papaparse";
import { complexPart, type Datatype } from "../../../shared/hdf5/types/datatype.ts";
import type { Row, Values } from "../../../shared/hdf5/types/values.ts";
import { innermost } from "../npy/convert.ts";
import { entriesOf, plainCells } from "../text.ts";
import { guard } from "./cells.ts";
import { hasFields, isText, type TableShape } from "./columns.ts";

/** Without quotes, these could be taken for separators or for the start of a comment. */
const NEEDS_QUOTES = /[\s;|]|^#/;

/** Adds the cells of flat values to `cells`, in the order of the table's columns. */
function addCells(type: Datatype, values: ArrayLike<unknown>, cells: string[]): void {
  if (hasFields(type)) {
    for (const row of Array.from(values) as Row[]) {
      for (const { name, type: field } of type.members) {
        const { base } = innermost(field);
        const isFlat = field.class === "array" || complexPart(field);
        const isFloat32 = field.class === "float" && field.size <= 4;
        const value = row[name];
        addCells(
          base,
          isFlat ? (value as Values) : isFloat32 ? Float32Array.of(value as number) : [value],
          cells,
        );
      }
    }
    return;
  }
  const more = isText(type) ? Array.from(values as string[], guard) : plainCells(type, entriesOf(values));
  for (const cell of more) cells.push(cell);
}

function linesOf(rows: string[][]): string {
  const quotes = (cell: string): boolean => NEEDS_QUOTES.test(cell);
  // A line of bare separators would be skipped as blank.
  const lineOf = (row: string[]): string =>
    Papa.unparse([row], { quotes: row.some(Boolean) ? quotes : true });
  return rows.map((row) => `${lineOf(row)}\n`).join("");
}

export async function* asCsv(
  { base, columns }: TableShape,
  pieces: AsyncIterable<Values>,
): AsyncGenerator<string> {
  yield linesOf([columns.map(({ name }) => guard(name))]);
  const cells: string[] = [];
  for await (const values of pieces) {
    addCells(base, values, cells);
    const width = columns.length;
    const count = Math.floor(cells.length / width);
    yield linesOf(Array.from({ length: count }, (_, i) => cells.slice(i * width, (i + 1) * width)));
    cells.splice(0, count * width);
  }
}
