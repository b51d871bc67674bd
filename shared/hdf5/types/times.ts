// NumPy's dates and durations. HDF5 has no type for them, so h5py stores each as an opaque 64-bit count of a unit,
// under a tag that spells the dtype. Dates count from 1970 in UTC.
import { isDate } from "node:util/types";
import { H5CoordError } from "../../errors.ts";
import { contains, type Datatype, type IntegerType, integerType, type OpaqueType } from "./datatype.ts";
import { decodeNumbers, encodeNumbers, mismatch, show } from "./numbers.ts";

/** The units that a `Date` holds exactly. */
export type DateUnit = "Y" | "M" | "W" | "D" | "h" | "m" | "s" | "ms";
export type TimeUnit = DateUnit | "us" | "ns" | "ps" | "fs" | "as";

export interface TimeType {
  /** NumPy's letters: `M` for dates, and `m` for durations. */
  readonly kind: "M" | "m";
  readonly unit: TimeUnit;
  readonly count: IntegerType;
}

/** NumPy's "not a time". */
const NAT = -(2n ** 63n);
const SECOND = 10n ** 18n;
const MILLISECOND = SECOND / 1000n;
/** In attoseconds, the finest unit. Years and months have no fixed length. */
const LENGTHS = {
  W: 604_800n * SECOND,
  D: 86_400n * SECOND,
  h: 3600n * SECOND,
  m: 60n * SECOND,
  s: SECOND,
  ms: MILLISECOND,
  us: 10n ** 12n,
  ns: 10n ** 9n,
  ps: 10n ** 6n,
  fs: 1000n,
  as: 1n,
};
/** The end of NumPy's text that a unit leaves out, in characters of "-01-01T00:00:00.000000000000000000". */
const UNSAID = {
  Y: 34,
  M: 31,
  W: 28,
  D: 28,
  h: 25,
  m: 22,
  s: 19,
  ms: 15,
  us: 12,
  ns: 9,
  ps: 6,
  fs: 3,
  as: 0,
};

const WOULD_ROUND = "it would be rounded; round it first, or use a finer unit";
const NUMPY_TAG = "NUMPY:";
const SPELLING = /^(?:([<>=|]?)([Mm])8|(datetime|timedelta)64)\[([YMWDhm]|[munpfa]?s)\]$/;
const ISO_8601 =
  /^(\d{4}|[+-]\d{6})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:\.(\d{1,18}))?)?)?(Z|[+-]\d\d:\d\d)?)?)?)?$/;

/** Reads `"datetime64[s]"`, `"<M8[s]"` and the like. */
export function parseTimeDtype(spelling: string): TimeType | undefined {
  const [, order, letter, name, unit] = SPELLING.exec(spelling) ?? [];
  if (!unit) return undefined;
  const kind = letter === "M" || name === "datetime" ? "M" : "m";
  return { kind, unit: unit as TimeUnit, count: integerType(8, true, order === ">") };
}

/** As NumPy's `dtype.str`. */
function numpySpelling({ kind, unit, count }: TimeType): string {
  return `${count.bigEndian ? ">" : "<"}${kind}8[${unit}]`;
}

export function timeDtypeName(time: TimeType): string {
  if (time.count.bigEndian) return numpySpelling(time);
  return `${time.kind === "M" ? "datetime" : "timedelta"}64[${time.unit}]`;
}

export function opaqueTypeFor(time: TimeType): OpaqueType {
  const text = NUMPY_TAG + numpySpelling(time);
  const tag = Buffer.alloc((text.length + 8) & ~7);
  tag.write(text);
  return { class: "opaque", size: 8, tag: new Uint8Array(tag) };
}

/** Undefined for any type but h5py's for dates and durations. */
export function timeOf(type: Datatype): TimeType | undefined {
  if (type.class !== "opaque" || type.size !== 8) return undefined;
  const [tag] = Buffer.from(type.tag).toString("latin1").split("\0");
  return tag.startsWith(NUMPY_TAG) ? parseTimeDtype(tag.slice(NUMPY_TAG.length)) : undefined;
}

export function holdsDates(type: Datatype): boolean {
  return contains(type, (part) => timeOf(part)?.kind === "M");
}

function isFixed(unit: TimeUnit): unit is keyof typeof LENGTHS {
  return unit in LENGTHS;
}

/** Durations, and dates in units that a `Date` would round, read as their counts. */
export function readsAsDates({ kind, unit }: TimeType): boolean {
  return kind === "M" && (!isFixed(unit) || LENGTHS[unit] >= MILLISECOND);
}

function unfit(time: TimeType, value: unknown, why: string): H5CoordError {
  return new H5CoordError("VALUE_OUT_OF_RANGE", `${show(value)} does not fit ${timeDtypeName(time)}: ${why}`);
}

/** A moment, as the `Date` at or before it and the attoseconds that remain. */
function momentOf(time: TimeType, count: bigint): { date: Date; rest: bigint } {
  const { unit } = time;
  const since1970 = isFixed(unit) ? count * LENGTHS[unit] : 0n;
  const rest = ((since1970 % MILLISECOND) + MILLISECOND) % MILLISECOND;
  const date = new Date(
    !isFixed(unit)
      ? Date.UTC(1970, Number(count) * (unit === "Y" ? 12 : 1))
      : Number((since1970 - rest) / MILLISECOND),
  );
  if (!Number.isNaN(date.getTime())) return { date, rest };
  throw new H5CoordError(
    "UNSUPPORTED",
    `The ${timeDtypeName(time)} value ${count} lies outside the 275,000 years around 1970 that a Date holds. Read it in Python.`,
  );
}

function divide(time: TimeType, value: unknown, attoseconds: bigint, unit: keyof typeof LENGTHS): bigint {
  if (attoseconds % LENGTHS[unit] !== 0n) throw unfit(time, value, WOULD_ROUND);
  const count = attoseconds / LENGTHS[unit];
  if (count > NAT && count < -NAT) return count;
  throw unfit(time, value, "its count of that unit would pass 64 bits; use a coarser unit");
}

function countOf(time: TimeType, value: unknown, date: Date, rest = 0n): bigint {
  const { unit } = time;
  if (isFixed(unit)) return divide(time, value, BigInt(date.getTime()) * MILLISECOND + rest, unit);
  const months = 12 * (date.getUTCFullYear() - 1970) + date.getUTCMonth();
  const step = unit === "Y" ? 12 : 1;
  const isWhole = months % step === 0 && rest === 0n && Date.UTC(1970, months) === date.getTime();
  if (isWhole) return BigInt(months / step);
  throw unfit(time, value, WOULD_ROUND);
}

export function isDateText(text: string): boolean {
  return text === "NaT" || ISO_8601.test(text);
}

/** Text without a zone is in UTC, as in NumPy. */
function parseDate(time: TimeType, text: string): bigint {
  const [
    ,
    year,
    month = "01",
    day = "01",
    hour = "00",
    minute = "00",
    second = "00",
    fraction = "",
    zone = "Z",
  ] = ISO_8601.exec(text) ?? [];
  const whole = `${year}-${month}-${day}T${hour}:${minute}:${second}`;
  const [inUtc, date] = [new Date(`${whole}Z`), new Date(whole + zone)];
  // `Date` takes 30 February for a day in March.
  if (!year || Number.isNaN(date.getTime()) || inUtc.getUTCDate() !== Number(day))
    throw mismatch(text, 'dates, which as text are like "2024-05-17" or "2024-05-17T09:30:00"');
  return countOf(time, text, date, BigInt(fraction.padEnd(18, "0")));
}

function toCount(time: TimeType, value: unknown): bigint {
  if (typeof value === "bigint") return value;
  if (value === "NaT") return NAT;
  if (time.kind === "m") {
    if (Number.isSafeInteger(value) || (typeof value === "string" && /^-?\d+$/.test(value)))
      return BigInt(value as number | string);
    throw mismatch(value, `durations, as whole numbers of the unit ${time.unit}`);
  }
  if (isDate(value)) return Number.isNaN(value.getTime()) ? NAT : countOf(time, value, value);
  if (typeof value === "string") return parseDate(time, value);
  throw mismatch(value, `Dates, or bigints that count the unit ${time.unit} from 1970`);
}

/** Checks that every item fits. */
export function encodeTimes(time: TimeType, items: ArrayLike<unknown>): Uint8Array {
  const counts = items instanceof BigInt64Array ? items : Array.from(items, (item) => toCount(time, item));
  return encodeNumbers(time.count, counts);
}

/** May change `bytes`, and give a view of them. "Not a time" is an invalid `Date`, or the least count. */
export function decodeTimes(time: TimeType, bytes: Uint8Array): Date[] | BigInt64Array {
  const counts = decodeNumbers(time.count, bytes) as BigInt64Array;
  if (!readsAsDates(time)) return counts;
  return Array.from(counts, (count) => (count === NAT ? new Date(NaN) : momentOf(time, count).date));
}

/** Stored counts in another unit, which must hold each exactly. May change `bytes`. */
export function convertCounts(from: TimeType, to: TimeType, bytes: Uint8Array): BigInt64Array {
  return (decodeNumbers(from.count, bytes) as BigInt64Array).map((count) => {
    if (count === NAT || from.unit === to.unit) return count;
    if (from.kind === "M") return parseDate(to, timeText(from, count));
    if (isFixed(from.unit) && isFixed(to.unit)) return divide(to, count, count * LENGTHS[from.unit], to.unit);
    throw unfit(to, count, "years and months have no fixed length");
  });
}

/** A value that was read, as text that can be written again: ISO 8601 down to the unit, or a duration's count. */
export function timeText(time: TimeType, value: unknown): string {
  const count = toCount(time, value);
  if (count === NAT) return "NaT";
  if (time.kind === "m") return String(count);
  const { date, rest } = momentOf(time, count);
  const text = date.toISOString().slice(0, -1) + String(rest).padStart(15, "0");
  return text.slice(0, text.length - UNSAID[time.unit]);
}
