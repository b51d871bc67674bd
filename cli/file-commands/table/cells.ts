// What the text of one cell means.

/**
 * `point` and `comma` are numbers by their decimal mark. `unclear` is 1,234, whose comma may also group thousands.
 * `dressed` is a number in a form that is not read, or a spreadsheet's error in place of one.
 */
export type CellKind =
  | "empty"
  | "missing"
  | "integer"
  | "point"
  | "comma"
  | "unclear"
  | "exponent"
  | "boolean"
  | "dressed"
  | "word";

const KINDS: [CellKind, RegExp][] = [
  ["integer", /^[-+−]?\d+$/],
  ["point", /^[-+−]?(\d+\.\d*|\.\d+)(e[-+−]?\d+)?$/i],
  // Fortran writes the exponent of a double with a D.
  ["point", /^[-+−]?\d*\.\d+d[-+]\d+$/i],
  ["empty", /^$/],
  ["unclear", /^[-+−]?[1-9]\d{0,2},\d{3}$/],
  ["comma", /^[-+−]?\d+,\d+(e[-+−]?\d+)?$/i],
  ["exponent", /^[-+−]?(\d+e[-+−]?\d+|nan|inf|infinity)$/i],
  ["missing", /^(NA|#?N\/A|n\/a|NULL|null|None)$/],
  ["boolean", /^(true|false)$/i],
  ["dressed", /^[-+−]?\d{1,3}([.,'’\s])\d{3}(\1\d{3})*([.,]\d+)?$/],
  ["dressed", /^(\(\d[\d.,]*\)|\d[\d.,]*-|\d+ +[-+]?\d+|[-+]?[０-９][０-９.．]*|#[A-Z/0]+[!?])$/],
];

export function kindOf(cell: string): CellKind {
  const text = cell.trim();
  for (const [kind, pattern] of KINDS) if (pattern.test(text)) return kind;
  return "word";
}

export function isNumber(kind: CellKind): boolean {
  return (
    kind === "integer" || kind === "point" || kind === "comma" || kind === "exponent" || kind === "unclear"
  );
}

export function isMissing(kind: CellKind): boolean {
  return kind === "empty" || kind === "missing";
}

/** Whether the cell is something that a column would not be named. */
export function isValue(cell: string): boolean {
  const kind = kindOf(cell);
  return (kind !== "word" && kind !== "empty") || complexParts(cell) !== undefined;
}

/** Of a cell whose kind is a number. */
export function toNumber(cell: string): number {
  const plain = Number(cell);
  if (!Number.isNaN(plain)) return plain;
  return Number(
    cell
      .replaceAll("−", "-")
      .replace(",", ".")
      .replace(/d/i, "e")
      .replace(/inf(inity)?/i, "Infinity"),
  );
}

/** Of a cell whose kind is `integer`. */
export function toBigInt(cell: string): bigint {
  return BigInt(cell.replace("−", "-"));
}

/** Whether float64 would change an integer. The digits that `cat` prints for a large float mean that float. */
export function wouldBeRounded(cell: string): boolean {
  const near = toNumber(cell);
  if (Number.isSafeInteger(near) || !Number.isFinite(near)) return false;
  return BigInt(near) !== toBigInt(cell) && String(near) !== String(toBigInt(cell));
}

/** The two parts of 1.5-2j, as `cat` and Python print it. */
export function complexParts(cell: string): string[] | undefined {
  if (!/j\)?$/.test(cell)) return undefined;
  const parts = cell.replace(/^\(|j\)?$/g, "").split(/(?<=[^e])(?=[-+])/i);
  return parts.length === 2 && parts.every((part) => isNumber(kindOf(part))) ? parts : undefined;
}

/** Whether it starts as a date or a time of day does, in any order of day, month and year. */
export function looksLikeTime(cell: string): boolean {
  return /^(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d\d?:\d\d)(?!\d)/.test(cell);
}

export function labelsTotal(cell: string): boolean {
  return /^((grand |sub)?totals?|sum):?$/i.test(cell);
}

/** Whether a spreadsheet would run the text, or `append` would take it for something else. */
function needsGuard(text: string): boolean {
  const bare = text.replace(/^'+/, "");
  return /^([\t\r]|\s*[-=+@]|\s+$|sep=)/i.test(bare) || isValue(bare) || labelsTotal(bare);
}

/** Puts an apostrophe first, which is the spreadsheets' own mark of text. */
export function guard(text: string): string {
  return needsGuard(text) ? `'${text}` : text;
}

export function unguard(cell: string): string {
  return cell.startsWith("'") && needsGuard(cell) ? cell.slice(1) : cell;
}
