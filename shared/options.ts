// Refuses options that a call does not know. A misspelled one would otherwise be dropped without a word.
import { inspect } from "node:util";
import { H5CoordError } from "./errors.ts";
import { checkWait, type WaitOptions } from "./wait.ts";

type OptionType = "boolean" | "function" | "any";

/** Each option's name, and its type where that is all there is to check. */
export type OptionTypes<T> = Record<Exclude<keyof T, keyof WaitOptions>, OptionType>;

const TYPE_NAMES = { boolean: "true or false", function: "a function" };
const WAIT_NAMES: readonly string[] = ["signal", "timeoutMs"] satisfies (keyof WaitOptions)[];

function invalid(expected: string, value: unknown): H5CoordError {
  const shown = inspect(value, { depth: 0, maxArrayLength: 4, maxStringLength: 40, breakLength: Infinity });
  return new H5CoordError("INVALID_ARGUMENT", `${expected}, not ${shown}`);
}

/** For a call that takes no `signal` and no `timeoutMs`. The names in `others` are left to the caller. */
export function checkSettings<T extends object>(
  call: string,
  options: T | undefined,
  types: OptionTypes<T>,
  others: readonly string[] = [],
): void {
  if (options === undefined) return;
  // A signal in the place of the options has no keys, and would pass for none.
  const isOther = (value: object): boolean => Symbol.iterator in value || value instanceof AbortSignal;
  if (typeof options !== "object" || options === null || isOther(options)) {
    throw invalid(`The options of ${call} must be an object`, options);
  }
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || others.includes(name)) continue;
    if (!Object.hasOwn(types, name)) {
      const known = [...Object.keys(types), ...others].join(", ");
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        `${inspect(name)} is not an option of ${call}. The options are ${known}.`,
      );
    }
    const type: OptionType = types[name as keyof typeof types];
    if (type !== "any" && typeof value !== type) throw invalid(`${name} must be ${TYPE_NAMES[type]}`, value);
  }
}

/** For a call that takes `signal` and `timeoutMs` besides. */
export function checkOptions<T extends WaitOptions>(
  call: string,
  options: T | undefined,
  types: OptionTypes<T>,
): void {
  checkSettings(call, options, types, WAIT_NAMES);
  if (options) checkWait(options);
}

/** For a call that takes `signal` and `timeoutMs` alone. */
export function checkWaitOptions(options: WaitOptions | undefined): void {
  checkOptions("this call", options, {});
}
