// Turns a table's records into the values that a dataset takes.
import { H5CoordError } from "../../../shared/errors.ts";
import { product } from "../../../shared/hdf5/datasets/selection.ts";
import { complexPart, type Datatype, isBoolean } from "../../../shared/hdf5/types/datatype.ts";
import { timeOf } from "../../../shared/hdf5/types/times.ts";
import { innermost } from "../npy/convert.ts";
import { counted } from "../output.ts";
import { repeatsHeader } from "./body.ts";
import {
  type CellKind,
  complexParts,
  isMissing,
  isNumber,
  kindOf,
  toBigInt,
  toNumber,
  unguard,
  wouldBeRounded,
} from "./cells.ts";
import { hasFields, isText, looseName, type TableShape } from "./columns.ts";
import { type Layout, shown, type TableOptions } from "./layout.ts";
import type { TextRecord } from "./records.ts";
import { type DecimalMark, decimalMark, type Survey } from "./survey.ts";

const MAX_SHOWN_NAMES = 8;

function listed(names: string[]): string {
  return (
    names.slice(0, MAX_SHOWN_NAMES).map(shown).join(", ") +
    (names.length > MAX_SHOWN_NAMES ? " and more" : "")
  );
}

/** For each column of the dataset, the place of its cell in a record. */
function matchColumns({ names, width }: Layout, target: TableShape, source: string): number[] {
  const { columns, path, base, linesPerRow } = target;
  if (!names || !hasFields(base)) {
    if (width === columns.length) return columns.map((_, i) => i);
    const due = `${counted(linesPerRow, "line")} of ${counted(columns.length, "value")}`;
    throw new H5CoordError(
      "SHAPE_MISMATCH",
      `A row of ${path} takes ${due}, and the lines of ${source} have ${width}`,
    );
  }
  const free = new Map(names.map((name, i) => [name, i]));
  const claim = (name: string | undefined): number | undefined => {
    if (name === undefined) return undefined;
    const place = free.get(name);
    free.delete(name);
    return place;
  };
  const exact = columns.map(({ name }) => claim(name));
  const loose = new Map([...free.keys()].map((name) => [looseName(name), name]));
  const places = columns.map(({ name }, i) => exact[i] ?? claim(loose.get(looseName(name))));
  const lacking = columns.filter((_, i) => places[i] === undefined).map(({ name }) => name);
  const problems = [
    ...(lacking.length > 0 ? [`${source} has no column for ${listed(lacking)}`] : []),
    ...(free.size > 0 ? [`${path} has no field for ${listed([...free.keys()])}`] : []),
  ];
  if (problems.length === 0) return places as number[];
  throw new H5CoordError("TYPE_MISMATCH", `The header does not match the table: ${problems.join(", and ")}`);
}

/** One value of the type, from as many cells as it has columns. */
function assemble(type: Datatype, next: () => unknown): unknown {
  if (hasFields(type)) {
    // With no prototype, a field may have any name.
    const row = Object.create(null) as Record<string, unknown>;
    for (const field of type.members) row[field.name] = assemble(field.type, next);
    return row;
  }
  if (type.class !== "array") return next();
  const { base, shape } = innermost(type);
  return Array.from({ length: product(shape) }, () => assemble(base, next)).flat();
}

function unfit(why: string, code: H5CoordError["code"] = "VALUE_OUT_OF_RANGE"): H5CoordError {
  return new H5CoordError(code, why);
}

export class ValueReader {
  /** A table has one decimal mark. In a stream, the first number that has one sets it. */
  #mark: DecimalMark | undefined;
  readonly #layout: Layout;
  readonly #target: TableShape;
  readonly #source: string;
  readonly #places: number[];
  readonly #readers: ((cell: string) => unknown)[];
  readonly #startsWithText: boolean;
  readonly #isAllText: boolean;
  /** Whether integers will be rounded, which only a text without a header allows. */
  readonly rounds: boolean;

  constructor(layout: Layout, target: TableShape, survey: Survey, source: string, options: TableOptions) {
    [this.#layout, this.#target, this.#source] = [layout, target, source];
    const { columns, base } = target;
    const places = (this.#places = matchColumns(layout, target, source));
    const numeric = places.filter((_, i) => !isText(columns[i].type)).map((place) => survey.columns[place]);
    this.#mark = options.decimalComma ? "," : decimalMark(numeric);
    this.#isAllText = numeric.length === 0;
    this.#startsWithText = isText(columns[places.indexOf(0)].type);
    // All columns of an array share one type, so its long integers must go with the fractions beside them.
    const mayRound =
      !layout.names && base.class === "float" && !numeric.every((seen) => seen.hasOnly("integer"));
    const rounded = places.map((place) => mayRound && survey.columns[place].hasRoundedInteger);
    this.rounds = rounded.includes(true);
    this.#readers = columns.map(({ type }, i) => this.#readerFor(type, rounded[i]));
  }

  /** The flat values of a record, or undefined if it is no row. Whether each is in its type's range is not checked. */
  read(record: TextRecord): unknown[] | undefined {
    const { cells, line } = record;
    if (record.isComment) {
      if (!this.#startsWithText || cells.length !== this.#layout.width || !/^#[^\s#]/.test(cells[0]))
        return undefined;
      const way =
        "Put quotes around its first cell if it is a row, or a space after the # if it is a comment";
      throw new H5CoordError("INVALID_ARGUMENT", `Line ${line} of ${this.#source} starts with #. ${way}.`);
    }
    if (!this.#isAllText && repeatsHeader(record, this.#layout)) return undefined;
    const values: unknown[] = [];
    try {
      for (const place of this.#places) values.push(this.#readers[values.length](cells[place]));
    } catch (error) {
      if (!(error instanceof H5CoordError)) throw error;
      const place = this.#places[values.length];
      const name = this.#layout.names?.[place];
      const where = name === undefined ? `column ${place + 1}` : `the column ${shown(name)}`;
      const what = cells[place] === "" ? "nothing" : shown(cells[place]);
      throw new H5CoordError(
        error.code,
        `Line ${line} of ${this.#source} has ${what} in ${where}: ${error.message}`,
      );
    }
    const { base } = this.#target;
    if (!hasFields(base)) return complexPart(base) ? values.flat() : values;
    let at = 0;
    return [assemble(base, () => values[at++])];
  }

  #readerFor(type: Datatype, mayRound: boolean): (cell: string) => unknown {
    if (isText(type)) return unguard;
    if (timeOf(type)) return (cell) => (isMissing(kindOf(cell)) ? "NaT" : cell.trim());
    if (type.class === "float") return (cell) => this.#float(cell, mayRound);
    if (complexPart(type)) {
      return (cell) =>
        complexParts(cell)?.map((part) => this.#float(part, false)) ?? [this.#float(cell, false), 0];
    }
    if (isBoolean(type))
      return (cell) => (kindOf(cell) === "boolean" ? /t/i.test(cell) : this.#integer(cell));
    if (type.class === "enum")
      return (cell) => (isNumber(kindOf(cell)) ? this.#integer(cell) : unguard(cell));
    return (cell) => this.#integer(cell);
  }

  #number(cell: string, kind: CellKind): number {
    if (!isNumber(kind)) {
      const way =
        kind === "dressed" ? ". Write it plainly, with no mark between thousands and the sign first" : "";
      throw unfit(`that is not a number, and the column holds numbers${way}`, "INVALID_ARGUMENT");
    }
    if (kind === "unclear" && this.#mark !== ",") {
      const way = "Give --decimal-comma if it is the decimal mark, or else remove it";
      throw unfit(`its comma may separate thousands. ${way}`, "INVALID_ARGUMENT");
    }
    if (kind === "point" || kind === "comma") {
      const mark = kind === "point" ? "." : ",";
      if ((this.#mark ??= mark) !== mark) {
        const other = `the table's numbers have a decimal ${kind === "point" ? "comma" : "point"}`;
        throw unfit(`${other}. Use one decimal mark, and none between thousands`, "INVALID_ARGUMENT");
      }
    }
    const value = toNumber(cell);
    if (Number.isFinite(value) || /n/i.test(cell)) return value;
    throw unfit("that is beyond the range of float64");
  }

  #float(cell: string, mayRound: boolean): number {
    const kind = kindOf(cell);
    if (isMissing(kind)) return NaN;
    if (kind === "integer" && !mayRound && wouldBeRounded(cell))
      throw unfit("the column holds floats, and would round it. End it with .0 if that is meant");
    return this.#number(cell, kind);
  }

  #integer(cell: string): number | bigint {
    const kind = kindOf(cell);
    if (isMissing(kind)) throw unfit("the column's type has no NaN for a missing value");
    const value = this.#number(cell, kind);
    const [, digits, fraction] = /^([^.,de]*\d)(?:[.,](\d*))?$/i.exec(cell.trim()) ?? [];
    if (!Number.isInteger(value) || /[1-9]/.test(fraction ?? ""))
      throw unfit("the column holds integers, and that is not a whole number");
    return Number.isSafeInteger(value) || digits === undefined ? value : toBigInt(digits);
  }
}
