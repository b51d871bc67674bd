// Lines to cells. Papa Parse does the parsing, and is fed by the line so that a pipe's rows never wait for later ones.
import Papa from "papaparse";
import type { Line } from "./lines.ts";

/** As a separator, this stands for any run of spaces and tabs. */
export const SPACES = " ";
const MAX_LINES_IN_RECORD = 1000;
/** A spreadsheet's #N/A or #DIV/0! is no comment. */
const COMMENT = /^\s*#(?!N\/A|[A-Z/0]+[!?])/;
const BLANK = /^[\s,;]*$/;
const UNCLOSED = "opens a quote that is not closed";

export interface TextRecord {
  /** Where it starts. */
  line: number;
  cells: string[];
  followsBlank: boolean;
  isComment?: boolean;
  /** Why the cells cannot be trusted. That does no harm in a title. */
  fault?: string;
}

export class RecordReader {
  readonly #separator: string;
  readonly #parser: Papa.Parser;
  /** The lines so far of a record with a line break in quotes. */
  #open: Line | undefined;
  #followsBlank = false;

  constructor(separator: string) {
    this.#separator = separator;
    this.#parser = new Papa.Parser({ delimiter: separator, newline: "\n" });
  }

  read(lines: readonly Line[]): TextRecord[] {
    const records: TextRecord[] = [];
    for (const line of lines) {
      const record = this.#take(line);
      if (record) records.push(record);
    }
    return records;
  }

  end(): TextRecord[] {
    return this.#open ? [{ line: this.#open.number, cells: [], followsBlank: false, fault: UNCLOSED }] : [];
  }

  #take(next: Line): TextRecord | undefined {
    const { number, text } = this.#open ? { ...this.#open, text: this.#open.text + next.text } : next;
    const followsBlank = this.#followsBlank;
    if (BLANK.test(text)) {
      this.#followsBlank = true;
      return undefined;
    }
    const { cells, fault } = this.#parse(text);
    if (COMMENT.test(text)) return { line: number, cells, followsBlank, isComment: true };
    const goesOn = fault === UNCLOSED && next.number - number < MAX_LINES_IN_RECORD;
    this.#open = goesOn ? { number, text } : undefined;
    if (goesOn) return undefined;
    this.#followsBlank = false;
    return { line: number, cells, followsBlank, fault };
  }

  #parse(line: string): Pick<TextRecord, "cells" | "fault"> {
    let text = this.#separator === "\t" ? line.replace(/\r?\n$|\r$/, "") : line.trim();
    if (this.#separator === SPACES) text = text.replace(/("[^"]*")|\s+/g, (_, quoted) => quoted ?? SPACES);
    let { data, errors } = this.#parser.parse(text, 0, false) as Papa.ParseResult<string[]>;
    if (!text.includes('"')) return { cells: data[0].map((cell) => cell.trim()) };
    // Papa Parse sees a quote only right after the separator.
    if (data[0].some((cell) => /^ +"/.test(cell))) {
      text = text.replace(/("[^"]*")|(?<! ) +(?=")/g, "$1");
      ({ data, errors } = this.#parser.parse(text, 0, false) as Papa.ParseResult<string[]>);
    }
    const wasQuoted = (cell: string): boolean => text.includes(`"${cell.replaceAll('"', '""')}"`);
    const cells = data[0].map((cell) => (cell === cell.trim() || wasQuoted(cell) ? cell : cell.trim()));
    if (errors.length === 0) return { cells };
    const isStray = errors[0].code === "InvalidQuotes";
    return {
      cells,
      fault: isStray ? 'has text after a closing quote. Within quotes, write " as ""' : UNCLOSED,
    };
  }
}
