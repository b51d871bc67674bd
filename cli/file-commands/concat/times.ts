// Times as the CF conventions store them, such as "hours since 2024-02-01", counted again from another origin.
import type { FloatType, IntegerType } from "../../../shared/hdf5/types/datatype.ts";
import { decodeNumbers, encodeNumbers } from "../../../shared/hdf5/types/numbers.ts";

const SECOND = 1_000_000_000n;
const DAY = 86_400n * SECOND;
/** In nanoseconds. Months and years are left out, since programs disagree on their length. */
const STEPS: [RegExp, bigint, string][] = [
  [/^(weeks?)$/, 7n * DAY, "weeks"],
  [/^(days?|d)$/, DAY, "days"],
  [/^(hours?|hrs?|h)$/, 3600n * SECOND, "hours"],
  [/^(minutes?|mins?)$/, 60n * SECOND, "minutes"],
  [/^(seconds?|secs?|s)$/, SECOND, "seconds"],
  [/^(milliseconds?|millisecs?|msecs?|ms)$/, 1_000_000n, "milliseconds"],
  [/^(microseconds?|microsecs?|usecs?|us)$/, 1000n, "microseconds"],
  [/^(nanoseconds?|ns)$/, 1n, "nanoseconds"],
];
const UNITS =
  /^(\w+) +since +(\d{1,4})-(\d\d?)-(\d\d?)(?:[ t]+(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{0,9}))?)?)?)? *(?:z|utc|([+-])(\d\d?)(?::?(\d\d))?)?$/;
const ALIASES: Partial<Record<string, string>> = {
  gregorian: "standard",
  "365_day": "noleap",
  "366_day": "all_leap",
};
const MONTH_DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/** The days from 1 January of the year 1 to 15 October 1582, when the standard calendar turns Gregorian. */
const REFORM_DAY = 577_735;
/** How much of its own unit a float may lose to rounding. */
const TOLERANCE = 1e-6;

export interface TimeUnits {
  readonly calendar: string;
  /** In nanoseconds, as is the origin. */
  readonly step: bigint;
  readonly origin: bigint;
}

export function calendarName(calendar = "standard"): string {
  const name = calendar.trim().toLowerCase();
  return ALIASES[name] ?? name;
}

/** The leap days in the years from 1 to `year`. */
const LEAP_DAYS: Partial<Record<string, (year: number) => number>> = {
  proleptic_gregorian: (year) => Math.floor(year / 4) - Math.floor(year / 100) + Math.floor(year / 400),
  julian: (year) => Math.floor(year / 4),
  noleap: () => 0,
  all_leap: (year) => year,
  "360_day": () => 0,
};

/** Counted from the year 1. Undefined for a date that the calendar does not have. */
function dayNumber(calendar: string, year: number, month: number, day: number): number | undefined {
  if (calendar === "standard") {
    const gregorian = dayNumber("proleptic_gregorian", year, month, day);
    if (gregorian !== undefined && gregorian >= REFORM_DAY) return gregorian;
    // The Julian year 1 begins two days before the Gregorian one.
    const julian = (dayNumber("julian", year, month, day) ?? Infinity) - 2;
    return julian < REFORM_DAY ? julian : undefined;
  }
  const leapDays = LEAP_DAYS[calendar];
  if (!leapDays || year < 1 || month < 1 || month > 12) return undefined;
  const is360 = calendar === "360_day";
  const lengths = is360
    ? MONTH_DAYS.map(() => 30)
    : MONTH_DAYS.with(1, 28 + leapDays(year) - leapDays(year - 1));
  if (day < 1 || day > lengths[month - 1]) return undefined;
  const inYear = lengths.slice(0, month - 1).reduce((sum, length) => sum + length, day - 1);
  return (year - 1) * (is360 ? 360 : 365) + leapDays(year - 1) + inYear;
}

/** Undefined for units that are not those of a time, or that leave doubt. */
export function parseTimeUnits(units: string | undefined, calendarText?: string): TimeUnits | undefined {
  const match = UNITS.exec(units?.trim().toLowerCase() ?? "");
  if (!match) return undefined;
  const [, unit, year, month, day, hour = 0, minute = 0, second = 0, fraction = "", sign, ...zone] = match;
  const calendar = calendarName(calendarText);
  const step = STEPS.find(([names]) => names.test(unit))?.[1];
  const days = dayNumber(calendar, Number(year), Number(month), Number(day));
  if (step === undefined || days === undefined) return undefined;
  const ahead = (sign === "-" ? -1 : 1) * (Number(zone[0] ?? 0) * 60 + Number(zone[1] ?? 0));
  const seconds = (Number(hour) * 60 + Number(minute) - ahead) * 60 + Number(second);
  return {
    calendar,
    step,
    origin: BigInt(days) * DAY + BigInt(seconds) * SECOND + BigInt(fraction.padEnd(9, "0")),
  };
}

/** The two Gregorian calendars are the same from the reform on. */
export function shareCalendar(one: TimeUnits, other: TimeUnits): boolean {
  const isGregorian = ({ calendar, origin }: TimeUnits): boolean =>
    ["standard", "proleptic_gregorian"].includes(calendar) && origin >= BigInt(REFORM_DAY) * DAY;
  return one.calendar === other.calendar || (isGregorian(one) && isGregorian(other));
}

/** As a float, with no more error than its last bit. */
function quotient(dividend: bigint, divisor: bigint): number {
  return Number(dividend / divisor) + Number(dividend % divisor) / Number(divisor);
}

/**
 * Gives a function on stored elements, which fails where one cannot be stored as the same moment. `missing` has the
 * numbers that stand for no time, as text. They stay as they are. `fault` is told the unit that would do, where
 * an integer falls between two steps.
 */
export function timeConversion(
  type: IntegerType | FloatType,
  from: TimeUnits,
  to: TimeUnits,
  missing: ReadonlySet<string>,
  fault: (value: number | bigint, finerUnit?: string) => Error,
): (elements: Uint8Array) => Uint8Array {
  const shift = from.origin - to.origin;
  const offset = quotient(shift, to.step);
  const scaled = (value: number): number =>
    from.step >= to.step ? value * quotient(from.step, to.step) : value / quotient(to.step, from.step);
  const limit = type.class === "float" ? 0n : 1n << BigInt(type.precision - Number(type.signed));
  const converted = (value: number | bigint): number | bigint | undefined => {
    if (type.class === "float") {
      const exact = scaled(Number(value)) + offset;
      const stored = type.size === 4 ? Math.fround(exact) : exact;
      return Math.abs(stored - offset - scaled(Number(value))) <= scaled(TOLERANCE) ? stored : undefined;
    }
    const span = BigInt(value) * from.step + shift;
    const steps = span / to.step;
    if (span % to.step !== 0n)
      throw fault(value, STEPS.find(([, step]) => step < to.step && span % step === 0n)?.[2]);
    return steps < limit && steps >= (type.signed ? -limit : 0n) ? steps : undefined;
  };
  // NumPy's "not a time", which xarray stores with no attribute.
  const isMissing = (value: number | bigint): boolean =>
    missing.has(String(value)) || value === -(2n ** 63n) || !Number.isFinite(Number(value));
  return (elements) => {
    const values = Array.from<number | bigint, number | bigint>(
      decodeNumbers(type, elements),
      (value) => value,
    );
    for (const [index, value] of values.entries()) {
      if (isMissing(value)) continue;
      const result = converted(value);
      if (result === undefined || isMissing(result)) throw fault(value);
      values[index] = result;
    }
    return encodeNumbers(type, values);
  };
}
