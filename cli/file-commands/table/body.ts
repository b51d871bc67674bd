// The records of a table below its header.
import { H5CoordError } from "../../../shared/errors.ts";
import { counted } from "../output.ts";
import { unguard } from "./cells.ts";
import type { Layout, TableOptions } from "./layout.ts";
import type { Line } from "./lines.ts";
import { RecordReader, type TextRecord } from "./records.ts";

type Fault = [code: H5CoordError["code"], problem: string];

function faultOf(record: TextRecord, layout: Layout, options: TableOptions): Fault | undefined {
  const { cells, fault } = record;
  if (fault) return ["INVALID_ARGUMENT", fault];
  for (const cell of cells) {
    if (cell.includes("\0")) return ["INVALID_ARGUMENT", "has a NUL character, which text cannot hold"];
    if (!options.encoding && cell.includes("\ufffd"))
      return ["INVALID_ARGUMENT", "is not UTF-8. Name its encoding, as in --encoding windows-1252"];
  }
  const { width, names } = layout;
  if (cells.length === width || (cells.length > width && cells.slice(width).every((cell) => cell === "")))
    return undefined;
  const ways = [
    ...(layout.separator === "," ? ["Put quotes around a cell with a comma, or give --decimal-comma"] : []),
    ...(names ? ["For a title above a table without a header, give --skip"] : []),
  ];
  const way = cells.length > width ? ways.map((each) => `. ${each}`).join("") : "";
  const before = names ? `the header in line ${layout.start} has` : "the rows before it have";
  return ["SHAPE_MISMATCH", `has ${counted(cells.length, "value")}, and ${before} ${width}${way}`];
}

/** The records below the header, comments too. Those before a faulty one are given before it fails. */
export async function* recordsOf(
  pieces: AsyncIterable<Line[]>,
  layout: Layout,
  source: string,
  options: TableOptions,
): AsyncGenerator<TextRecord[]> {
  const reader = new RecordReader(layout.separator);
  function* checked(records: TextRecord[]): Generator<TextRecord[]> {
    const sound: TextRecord[] = [];
    for (const record of records) {
      const fault = record.isComment ? undefined : faultOf(record, layout, options);
      if (fault) {
        yield sound;
        throw new H5CoordError(fault[0], `Line ${record.line} of ${source} ${fault[1]}`);
      }
      if (!layout.names || record.line > layout.start) sound.push(record);
    }
    yield sound;
  }
  for await (const lines of pieces)
    yield* checked(reader.read(lines.filter(({ number }) => number >= layout.start)));
  yield* checked(reader.end());
}

/** Files that were joined with `cat` have their header again. */
export function repeatsHeader({ cells }: TextRecord, { names }: Layout): boolean {
  return names !== undefined && names.every((name, i) => (unguard(cells[i]) || `f${i}`) === name);
}
