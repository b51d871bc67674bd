// Finds from a text's first lines how its cells are separated, where the table starts, and whether it has a header.
import { H5CoordError } from "../../../shared/errors.ts";
import { isDateText, timeOf } from "../../../shared/hdf5/types/times.ts";
import { isMissing, isNumber, isValue, kindOf, looksLikeTime, unguard } from "./cells.ts";
import { hasFields, isText, looseName, type TableShape } from "./columns.ts";
import type { Line, TextInput } from "./lines.ts";
import { RecordReader, SPACES, type TextRecord } from "./records.ts";

/** In the order of preference. */
const SEPARATORS = ["\t", ";", ",", "|", SPACES];
const HEAD_LINES = 100;
/** Of longer lines, a few must do. */
const HEAD_CHARACTERS = 2 ** 20;
/** The table's width is the commonest among so many last records of the head, since titles come first. */
const WIDTH_RECORDS = 5;
const MAX_SHOWN_CHARACTERS = 40;

export interface TableOptions {
  separator?: string;
  header?: boolean;
  skip?: number;
  decimalComma?: boolean;
  text?: string[];
  encoding?: string;
}

export interface Head {
  separator: string;
  /** No comments, and at least one. */
  records: TextRecord[];
  /** The comments above the first record, without their #. */
  captions: TextRecord[];
}

export interface Layout {
  separator: string;
  /** The line of the header, or else of the first row. */
  start: number;
  /** The lines above it that were taken for a title. */
  title: number[];
  names?: string[];
  width: number;
}

export function shown(cell: string): string {
  return JSON.stringify(
    cell.length > MAX_SHOWN_CHARACTERS ? `${cell.slice(0, MAX_SHOWN_CHARACTERS)}…` : cell,
  );
}

function parse(lines: Line[], separator: string): Head {
  const records = new RecordReader(separator).read(lines).filter(({ isComment }) => !isComment);
  const above = lines.filter(({ number }) => number < records[0]?.line);
  const captions = above.flatMap(({ number, text }) =>
    new RecordReader(separator).read([{ number, text: text.replace(/^[\s#]+/, "") }]),
  );
  return { separator, records, captions };
}

function usualWidth(records: TextRecord[]): number {
  const widths = records.slice(-WIDTH_RECORDS).map(({ cells }) => cells.length);
  const count = (width: number): number => widths.filter((other) => other === width).length;
  return widths.toSorted((a, b) => count(b) - count(a) || b - a)[0];
}

const hasValue = ({ cells }: TextRecord): boolean => cells.some(isValue);
const filled = ({ cells }: TextRecord): number => cells.filter((cell) => cell !== "").length;

/** The separator that gives most records one width. */
function chooseSeparator(lines: Line[], candidates: string[]): Head {
  const heads = candidates.map((separator) => parse(lines, separator));
  const scores = heads.map(({ separator, records }) => {
    const [first] = records;
    // Numbers in the first line leave no doubt, whatever is wrong with later ones.
    if (first?.cells.length > 1 && first.cells.every((cell) => isNumber(kindOf(cell)))) return Infinity;
    const width = usualWidth(records);
    const alike = records.filter(({ cells, fault }) => cells.length === width && !fault);
    // Spaces between words alone are those of a single column of text.
    if (width === 1 || (separator === SPACES && !alike.some(hasValue))) return 0;
    // Text that another separator divides may hold as many spaces in each line.
    return separator === SPACES ? alike.length / 2 : alike.length;
  });
  const best = Math.max(...scores);
  return heads[best > 0 ? scores.indexOf(best) : Math.max(0, candidates.indexOf(","))];
}

/** Whether a stream has shown a row, so that waiting for more would hold it back. */
function showsRow({ records }: Head, { header }: TableOptions): boolean {
  if (records.length >= (header ? 2 : 1) && (header !== undefined || records.some(hasValue))) return true;
  const [before, last] = records.slice(-2);
  return last !== undefined && before.cells.length === last.cells.length && !last.followsBlank;
}

export async function readHead(input: TextInput, options: TableOptions): Promise<Head> {
  let candidates = SEPARATORS.filter((separator) => !(options.decimalComma && separator === ","));
  const lines: Line[] = [];
  let [count, characters] = [0, 0];
  const head = (): Head => chooseSeparator(lines, options.separator ? [options.separator] : candidates);
  for await (const piece of input.peek()) {
    for (const line of piece) {
      if (line.text.includes("\0") && count === 0) {
        const problem =
          "is neither in the .npy format nor text. For UTF-16 without its mark, give --encoding utf-16le";
        throw new H5CoordError("INVALID_ARGUMENT", `${input.source} ${problem}`);
      }
      if (line.number <= (options.skip ?? 0)) continue;
      const named = count === 0 && /^"?sep=([^"\r\n])"?[\s,;]*$/i.exec(line.text);
      if (named) candidates = [named[1]];
      else if (count < (characters < HEAD_CHARACTERS ? HEAD_LINES : 2)) {
        lines.push(line);
        characters += line.text.length;
        if (!/^\s*(#|$)/.test(line.text)) count++;
      } else if (head().records.length > 0) return head();
      else lines.push(line);
    }
    if (input.isStream && count > 0 && showsRow(head(), options)) break;
  }
  const found = head();
  if (found.records.length > 0) return found;
  const [unclosed] = lines.filter(({ text }) => /^[^#]*"/.test(text));
  const problem = unclosed
    ? `Line ${unclosed.number} of ${input.source} opens a quote that is not closed`
    : `There are no rows in ${input.source}`;
  throw new H5CoordError("INVALID_ARGUMENT", problem);
}

function namesOf({ cells }: TextRecord): string[] {
  return cells.map(unguard);
}

function namesMatched(record: TextRecord, target: TableShape | undefined): number {
  const names = new Set(namesOf(record).map(looseName));
  return target?.columns.filter(({ name }) => names.has(looseName(name))).length ?? 0;
}

/** A date is no number, so a row of dates and text would otherwise pass for a header. */
function hasDateOf({ cells }: TextRecord, target: TableShape | undefined): boolean {
  if (target?.columns.length !== cells.length) return false;
  return target.columns.some(({ type }, i) => timeOf(type) !== undefined && isDateText(cells[i].trim()));
}

/** Dates may name columns, but not a column of dates. */
function startsColumnOfTimes([first, ...below]: TextRecord[]): boolean {
  const isTimes = (cells: string[]): boolean =>
    cells.some(looksLikeTime) && cells.every((cell) => looksLikeTime(cell) || isMissing(kindOf(cell)));
  return first.cells.some(
    (cell, i) => looksLikeTime(cell) && isTimes(below.map(({ cells }) => cells[i] ?? "")),
  );
}

/** The place of the header among the records, or -1. What stands above it must not look like rows of the table. */
function findHeader(records: TextRecord[], target: TableShape | undefined): number {
  const width = usualWidth(records);
  const rows = records.slice(-WIDTH_RECORDS).filter(({ cells }) => cells.length === width);
  const used = Array.from({ length: width }, (_, i) => rows.some(({ cells }) => cells[i] !== ""));
  const fullWidth = used.lastIndexOf(true) + 1;
  // pandas and R leave the first column, their index, without a name.
  const isFull = ({ cells }: TextRecord): boolean =>
    used.every((isUsed, i) => !isUsed || i === 0 || cells[i]);
  // It numbers columns that have no names.
  const isNumbered = records[0].cells.every((cell, i) => cell === (i === 0 ? "" : String(i - 1)));
  if (isNumbered && width > 1 && records[1]?.cells[0] === "0") return 0;
  let found = -1;
  for (const [i, record] of records.entries()) {
    if (namesMatched(record, target) === target?.columns.length && found < 0) return i;
    if (hasDateOf(record, target) || startsColumnOfTimes(records.slice(i))) return found;
    if (hasValue(record)) {
      const isRow = isValue(record.cells[0]) || filled(record) >= Math.min(3, fullWidth);
      if (isRow || found >= 0) break;
    } else if (isFull(record) && !record.fault) {
      const headsRows = record.followsBlank && i + 1 < records.length && hasValue(records[i + 1]);
      if (found < 0 || headsRows) found = i;
    }
  }
  const isMostlyNames = !hasValue(records[0]) && 2 * filled(records[0]) > records[0].cells.length;
  return found < 0 && isMostlyNames ? 0 : found;
}

/** For a first line that could be either, the dataset's types or the user must decide. */
function isHeader(record: TextRecord, isLikely: boolean, source: string, target?: TableShape): boolean {
  const { cells, line } = record;
  let doubt: string;
  if (!target) {
    // Dates and times start with a digit, and names seldom do.
    const name = cells.find((cell) => !isValue(cell) && /^\D/.test(cell));
    if (isLikely || name === undefined) return isLikely;
    doubt = `has ${shown(name)} beside ${hasValue(record) ? "values" : "too few other names"}`;
  } else {
    if (!isLikely) return false;
    if (namesMatched(record, target) === target.columns.length) return true;
    const takesWords = target.columns.map(({ type }) => isText(type) || type.class === "enum");
    if (takesWords.includes(false)) return cells.some((cell, i) => cell !== "" && !takesWords[i]);
    doubt = `does not have the names of the columns of ${target.path}`;
  }
  const way = "Give --header if it names the columns, --no-header if it is a row, or --skip for a title";
  throw new H5CoordError("INVALID_ARGUMENT", `Line ${line} of ${source} ${doubt}. ${way}.`);
}

/** NumPy's `savetxt` writes its header as a comment. That must count, or the columns could reach the wrong fields. */
function withCaptionAsHeader(head: Head, target: TableShape | undefined): Head {
  if (!target || !hasFields(target.base) || findHeader(head.records, target) >= 0) return head;
  const caption = head.captions.findLast((each) => namesMatched(each, target) === target.columns.length);
  return caption?.cells.length === target.columns.length
    ? { ...head, records: [caption, ...head.records] }
    : head;
}

export function findLayout(given: Head, source: string, options: TableOptions, target?: TableShape): Layout {
  const head = options.header === undefined ? withCaptionAsHeader(given, target) : given;
  const at = options.header === undefined ? findHeader(head.records, target) : 0;
  const isRow = at < 0 && startsColumnOfTimes(head.records);
  const hasHeader =
    options.header ?? (!isRow && isHeader(head.records[Math.max(0, at)], at >= 0, source, target));
  const records = head.records.slice(hasHeader ? at : 0);
  const [first] = records;
  // Separators at the end of every line make no columns.
  const least = hasHeader ? 1 : Math.min(first.cells.length, target?.columns.length ?? 1);
  const lengths = records.map(({ cells }) => cells.findLastIndex((cell) => cell !== "") + 1);
  const width = Math.min(first.cells.length, Math.max(least, ...lengths));
  const title = head.records.slice(0, hasHeader ? at : 0).map(({ line }) => line);
  const layout = { separator: head.separator, start: first.line, title, width };
  if (!hasHeader) return layout;
  const names = namesOf(first)
    .slice(0, width)
    .map((name, i) => name || `f${i}`);
  if (new Set(names).size === width) return { ...layout, names };
  const twice = names.find((name, i) => names.indexOf(name) < i)!;
  throw new H5CoordError(
    "INVALID_ARGUMENT",
    `Line ${first.line} of ${source} names two columns ${shown(twice)}`,
  );
}
