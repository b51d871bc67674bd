// An attribute's value as it is typed on the command line.
import type { Dtype } from "../../client/api/index.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { Data } from "../../shared/hdf5/types/encode-values.ts";
import { parseTimeDtype } from "../../shared/hdf5/types/times.ts";

type Kind = "integer" | "float" | "bool" | "text";
type Words = string | Words[];

const INTEGER = /^[+-]?\d+$/;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const NOT_FINITE = /^([+-]?)(?:(nan)|inf|infinity)$/i;
const BOOLEAN = /^(true|false)$/i;
const QUOTED = /^("(?:[^"\\]|\\.)*"|'[^']*')$/s;
const WORD = /"(?:[^"\\]|\\.)*"|'[^']*'|[^\s,[\]]+/gs;
/** HDF5's limit on axes. */
const MAX_DEPTH = 32;

function mismatch(message: string): H5CoordError {
  return new H5CoordError("TYPE_MISMATCH", message);
}

function kindOf(word: string): Kind {
  if (BOOLEAN.test(word)) return "bool";
  // The zeros of 007 mean something.
  if (/^[+-]?0\d/.test(word)) return "text";
  return INTEGER.test(word) ? "integer" : DECIMAL.test(word) || NOT_FINITE.test(word) ? "float" : "text";
}

function isText(dtype: Dtype | undefined): boolean {
  return typeof dtype === "string" && /^(string|\|?S\d+)$/.test(dtype);
}

function flat(words: Words): string[] {
  return [words as string].flat(MAX_DEPTH);
}

function notAList(text: string): H5CoordError {
  return new H5CoordError(
    "INVALID_ARGUMENT",
    `${text} is not a list such as [1, 2.5] or ["a", "b"]. If it is text, give --dtype string.`,
  );
}

/** Entries stay as they are typed, so that no integer is rounded. Undefined for what is no list. */
function splitList(text: string): Words[] | undefined {
  try {
    const list = JSON.parse(text.replace(WORD, (word) => JSON.stringify(word))) as Words[];
    const isValue = (word: Words): boolean =>
      typeof word === "string" && (QUOTED.test(word) || kindOf(word) !== "text");
    return flat(list).every(isValue) ? list : undefined;
  } catch {
    return undefined;
  }
}

/** Whether it is a list such as ["a", "b"], as opposed to text in brackets such as [m] or [1]. */
export function isListOfText(text: string): boolean {
  const words = text.trim().startsWith("[") ? flat(splitList(text) ?? []) : [];
  return words.length > 0 && words.every((word) => QUOTED.test(word));
}

function inferDtype(words: string[]): Dtype {
  const kinds = new Set(words.map(kindOf));
  if (kinds.has("float")) kinds.delete("integer");
  if (kinds.size > 1) throw mismatch("A list holds only numbers, only text, or only true and false");
  const [kind = "float"] = kinds;
  if (kind === "integer") return words.some((word) => BigInt(word) >= 2n ** 63n) ? "uint64" : "int64";
  return { float: "float64", bool: "bool", text: "string" }[kind] as Dtype;
}

function unquoted(word: string): string {
  if (!QUOTED.test(word)) return word;
  try {
    return word.startsWith("'") ? word.slice(1, -1) : (JSON.parse(word) as string);
  } catch {
    throw mismatch(`${word} is no text as JSON writes it. Write a backslash as \\\\`);
  }
}

function numberOf(word: string, dtype: Dtype): number | bigint | boolean {
  if (dtype === "bool") {
    if (BOOLEAN.test(word) || /^[01]$/.test(word)) return /^[t1]/i.test(word);
    throw mismatch(`${JSON.stringify(word)} is neither true nor false`);
  }
  if (typeof dtype === "object" && "enum" in dtype && Object.hasOwn(dtype.enum, word))
    return dtype.enum[word];
  // A bigint that the dtype would round is refused.
  if (INTEGER.test(word) && !/^-0+$/.test(word)) return BigInt(word);
  const [special, sign, nan] = NOT_FINITE.exec(word) ?? [];
  if (special) return nan ? NaN : sign === "-" ? -Infinity : Infinity;
  if (!DECIMAL.test(word)) throw mismatch(`${JSON.stringify(word)} is not a number`);
  if (Number.isFinite(Number(word))) return Number(word);
  throw mismatch(`${word} is too large for a number. If it is text, give --dtype string`);
}

/** Without a `dtype`, the spelling decides. With `isOneText`, a dtype for text takes even a list to the letter. */
export function parseAttributeText(
  text: string,
  given: Dtype | undefined,
  isOneText: boolean,
): { value: Data; dtype: Dtype } {
  if (given && isText(given) && isOneText) return { value: text, dtype: given };
  const trimmed = text.trim();
  const words = trimmed.startsWith("[") ? splitList(trimmed) : trimmed;
  if (words === undefined) throw notAList(text);
  const dtype = given ?? inferDtype(flat(words));
  if (isText(dtype) && !Array.isArray(words)) return { value: text, dtype };
  const isDate = typeof dtype === "string" && parseTimeDtype(dtype)?.kind === "M";
  const valueOf = (each: Words): unknown =>
    Array.isArray(each)
      ? each.map(valueOf)
      : isText(dtype) || isDate
        ? unquoted(each)
        : numberOf(unquoted(each), dtype);
  return { value: valueOf(words) as Data, dtype };
}
