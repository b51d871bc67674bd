// Checks of what callers pass in, made before anything is sent.
import { H5CoordError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";

function shown(value: unknown): string {
  if (typeof value === "bigint") return `the bigint ${value}`;
  return typeof value === "string" ? JSON.stringify(value.slice(0, 80)) : String(value);
}

export function invalid(what: string, expected: string, value: unknown): H5CoordError {
  return new H5CoordError("INVALID_ARGUMENT", `${what} must be ${expected}, not ${shown(value)}`);
}

export function checkName(what: string, name: unknown): string {
  if (typeof name !== "string" || name === "") throw invalid(what, "a string that is not empty", name);
  if (name.length > LIMITS.nameLength) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `${what} may have ${LIMITS.nameLength} characters, not ${name.length}`,
    );
  }
  return name;
}

export function checkWhole(
  what: string,
  value: number,
  least: number,
  most = Number.MAX_SAFE_INTEGER,
): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw invalid(what, `a whole number from ${least} to ${most}`, value);
}
