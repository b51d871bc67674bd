// What the caller and the environment variables of HDF5's Subfiling driver ask of a striped file.
import { resolve } from "node:path";
import type { Environment } from "../../environment.ts";
import { H5CoordError } from "../../errors.ts";
import type { Stripes } from "../storage.ts";

export type StorageEnvironment = Pick<
  Environment,
  "disk" | "random" | "variable" | "subfileHosts" | "subfileDisk"
>;

export const MAX_STRIPES: Stripes = { count: 16_384, size: 2 ** 40 };
/** The size is HDF5's default. */
const DEFAULT_STRIPES: Stripes = { count: 4, size: 32 * 2 ** 20 };

const SIZE_VARIABLE = "H5FD_SUBFILING_STRIPE_SIZE";
export const SUBFILE_FOLDER_VARIABLE = "H5FD_SUBFILING_SUBFILE_PREFIX";
export const CONFIG_FOLDER_VARIABLE = "H5FD_SUBFILING_CONFIG_FILE_PREFIX";

/** This process's variables, for another one to open or create the file with. Undefined when none is set. */
export function subfilingVariables(env: StorageEnvironment): Record<string, string> | undefined {
  const entries = [SIZE_VARIABLE, SUBFILE_FOLDER_VARIABLE, CONFIG_FOLDER_VARIABLE].flatMap((name) => {
    const value = env.variable(name);
    return value ? [[name, name === SIZE_VARIABLE ? value : resolve(value)]] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function isWithin(value: number, max: number): boolean {
  return Number.isInteger(value) && value >= 1 && value <= max;
}

function outOfRange(name: string, given: unknown, max: number): H5CoordError {
  const shown = typeof given === "string" ? `"${given}"` : String(given);
  return new H5CoordError(
    "INVALID_ARGUMENT",
    `${name} must be a whole number from 1 to ${max}, not ${shown}`,
  );
}

/** Fails unless this is a valid `stripes` option. */
export function checkStripes(stripes: Partial<Stripes> | undefined): void {
  if (stripes === undefined) return;
  if (
    typeof stripes !== "object" ||
    stripes === null ||
    Object.keys(stripes).some((key) => !(key in MAX_STRIPES))
  ) {
    throw new H5CoordError(
      "INVALID_ARGUMENT",
      "stripes takes a count and a size, as in { count: 4, size: 1048576 }",
    );
  }
  for (const key of ["count", "size"] as const) {
    const value = stripes[key];
    if (value !== undefined && !isWithin(value, MAX_STRIPES[key])) {
      throw outOfRange(`The stripe ${key}`, value, MAX_STRIPES[key]);
    }
  }
}

/** As in HDF5, the variable overrides the program's stripe size. */
export function stripesOfNewSet(env: StorageEnvironment, asked: Partial<Stripes>): Stripes {
  const forced = env.variable(SIZE_VARIABLE);
  if (forced && !isWithin(Number(forced), MAX_STRIPES.size))
    throw outOfRange(SIZE_VARIABLE, forced, MAX_STRIPES.size);
  return {
    count: asked.count ?? env.subfileHosts?.urls.length ?? DEFAULT_STRIPES.count,
    size: forced ? Number(forced) : (asked.size ?? DEFAULT_STRIPES.size),
  };
}

export function assertStripesAgree(
  env: StorageEnvironment,
  path: string,
  asked: Partial<Stripes> | undefined,
  stored: Stripes | undefined,
): void {
  if (asked === undefined) return;
  if (stored === undefined) {
    throw new H5CoordError(
      "SETTINGS_CONFLICT",
      `${path} is not striped. Open it without the stripes option, or convert it with "h5coord stripe".`,
    );
  }
  const { count = stored.count, size = stored.size } = asked;
  // The call that created the set must be able to open it, although the variable overrode its size.
  if (count === stored.count && [size, Number(env.variable(SIZE_VARIABLE))].includes(stored.size)) return;
  throw new H5CoordError(
    "SETTINGS_CONFLICT",
    `${path} has ${stored.count} subfiles and stripes of ${stored.size} bytes, not ${count} and ${size}. ` +
      "Open it without the stripes option.",
  );
}

/** The real path of the folder that a variable names for a new set, if it names one. */
export async function folderOfNewSet(env: StorageEnvironment, variable: string): Promise<string | undefined> {
  const folder = env.variable(variable);
  if (!folder) return undefined;
  if ((await env.disk.status(folder))?.kind === "folder") return env.disk.realPath(folder);
  throw new H5CoordError("NOT_FOUND", `${variable} names ${folder}, which is not a folder. Make it first.`);
}
