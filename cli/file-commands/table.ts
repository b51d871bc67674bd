// Reads numbers in text, a row to a line, as `cat`, numpy.savetxt and spreadsheets write them.
import { H5CoordError } from "../../shared/errors.ts";
import { readRange } from "../../shared/storage/requests.ts";
import type { Storage } from "../../shared/storage/storage.ts";
import type { NpyHeader } from "./npy/header.ts";
import { scalar } from "./npy/npy-type.ts";
import { counted } from "./output.ts";

const PIECE_BYTES = 2 ** 20;
const MAX_LINE_CHARACTERS = 2 ** 26;
const MAX_SHOWN_CHARACTERS = 40;
/** The first of these in the first row separates all values. Without one, spaces do. */
const SEPARATORS = ["\t", ";", ","];
/** A spreadsheet's #N/A or #DIV/0! is no comment. */
const NO_ROW = /^([\s,;]*$|\s*#(?!N\/A|[A-Z/0]+[!?]))/;
const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
const INTEGER = /^[-+]?\d+$/;
const NOT_FINITE = /^[-+]?(nan|inf|infinity)$/i;

interface Line {
  number: number;
  cells: string[];
}

/** Gives the rows a piece of the text at a time. Empty lines and those that start with # are no rows. */
async function* rowsOf(text: Storage, source: string): AsyncGenerator<Line[]> {
  const decoder = new TextDecoder();
  let separator: string | RegExp | undefined;
  let endsWithSeparator: boolean | undefined;
  let rest = "";
  let number = 0;
  for (let address = 0, more = true; more; address += PIECE_BYTES) {
    const bytes = await readRange(text, address, PIECE_BYTES);
    more = bytes.length > 0;
    if (bytes.includes(0) || rest.length > MAX_LINE_CHARACTERS) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${source} is neither in the .npy format nor numbers in UTF-8 text`,
      );
    }
    const lines = (rest + decoder.decode(bytes, { stream: more })).split(/\r\n|\n|\r(?!$)/);
    if (more) rest = lines.pop()!;
    yield lines.flatMap((line) => {
      number++;
      if (NO_ROW.test(line)) return [];
      separator ??= SEPARATORS.find((character) => line.trim().includes(character)) ?? /\s+/;
      const cells = (separator === "\t" ? line : line.trim()).split(separator);
      endsWithSeparator ??= cells.at(-1) === "";
      if (endsWithSeparator && cells.at(-1) === "") cells.pop();
      return { number, cells: cells.map((cell) => cell.trim().replace(/^"(.*)"$/, "$1")) };
    });
  }
}

function notANumber(cell: string, place: string, isFirstRow: boolean): H5CoordError {
  if (cell === "")
    return new H5CoordError("INVALID_ARGUMENT", `${place} lacks a value. Write nan for a missing one.`);
  const way = /^[-+]?[\d.]*\d,\d/.test(cell)
    ? "Write numbers with a decimal point and no commas, and separate them the same way on every line"
    : isFirstRow
      ? "Start a heading with #, or save other kinds of value with numpy.save"
      : "Text can hold only numbers";
  const shown = JSON.stringify(cell.slice(0, MAX_SHOWN_CHARACTERS));
  return new H5CoordError("INVALID_ARGUMENT", `${place} has ${shown}, which is not a number. ${way}.`);
}

/** Checks every value. The type is float64, unless all values are integers and one needs 64 bits. */
async function survey(text: Storage, source: string): Promise<NpyHeader> {
  let [rows, columns, least, greatest] = [0, 0, 0n, 0n];
  let allIntegers = true;
  for await (const lines of rowsOf(text, source)) {
    for (const { number, cells } of lines) {
      const place = `Line ${number} of ${source}`;
      for (const cell of cells) {
        if (!NOT_FINITE.test(cell)) {
          if (!DECIMAL.test(cell)) throw notANumber(cell, place, rows === 0);
          if (!Number.isFinite(Number(cell))) {
            throw new H5CoordError("VALUE_OUT_OF_RANGE", `${place} has a number beyond the range of float64`);
          }
        }
        allIntegers &&= INTEGER.test(cell);
        if (!allIntegers || Number.isSafeInteger(Number(cell))) continue;
        if (BigInt(cell) < least) least = BigInt(cell);
        if (BigInt(cell) > greatest) greatest = BigInt(cell);
      }
      if (cells.some((cell) => cell.startsWith("-")) && least === 0n) least = -1n;
      if (rows++ === 0) columns = cells.length;
      if (cells.length === columns) continue;
      const problem = `has ${counted(cells.length, "value")}, and the rows before it have ${columns}`;
      throw new H5CoordError("SHAPE_MISMATCH", `${place} ${problem}`);
    }
  }
  const needsIntegers = allIntegers && (least < -1n || greatest > 0n);
  const isSigned = least >= -(2n ** 63n) && greatest < 2n ** 63n;
  const isUnsigned = least === 0n && greatest < 2n ** 64n;
  const kind = needsIntegers && isSigned ? "i" : needsIntegers && isUnsigned ? "u" : "f";
  return { type: scalar(kind, 8), shape: columns === 1 ? [rows] : [rows, columns], fortranOrder: false };
}

/** Stores the text's values as a .npy file would. Undefined when it has no rows. */
export async function parseTable(
  text: Storage,
  source: string,
  storageFor: (header: NpyHeader) => Promise<Storage>,
): Promise<(NpyHeader & { storage: Storage }) | undefined> {
  const header = await survey(text, source);
  if (header.shape[0] === 0) return undefined;
  const storage = await storageFor(header);
  let address = 0;
  for await (const lines of rowsOf(text, source)) {
    const cells = lines.flatMap((line) => line.cells);
    const bytes = Buffer.alloc(8 * cells.length);
    cells.forEach((cell, i) => {
      if (header.type.kind === "f")
        bytes.writeDoubleLE(Number(cell.replace(/inf(inity)?/i, "Infinity")), 8 * i);
      else bytes.writeBigInt64LE(BigInt.asIntN(64, BigInt(cell)), 8 * i);
    });
    await storage.write([{ address, bytes }]);
    address += bytes.length;
  }
  return { ...header, storage };
}
