import { inspect } from "node:util";
import type { AllocatorSettings } from "../../shared/allocation.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { checkStripes } from "../../shared/storage/striped/settings.ts";
import type { CoordinatorChoice } from "./discovery.ts";
import type { FileOptions, OpenMode } from "./open-options.ts";

const MODES: readonly OpenMode[] = ["r", "r+", "a", "w", "x"];
const MIN_SETTINGS: AllocatorSettings = {
  metaBlockSize: 0,
  smallDataBlockSize: 0,
  alignment: 1,
  threshold: 1,
  maxAddress: 1,
};

export function invalid(expected: string, value: unknown): H5CoordError {
  return new H5CoordError(
    "INVALID_ARGUMENT",
    `${expected}, not ${inspect(value, { depth: 0, maxStringLength: 100 })}`,
  );
}

/** Gives the allocator's settings that are among the options. */
export function checkOpening(
  path: string,
  mode: OpenMode,
  options: FileOptions & { coordinator?: CoordinatorChoice },
): Partial<AllocatorSettings> {
  const { durability, coordinator } = options;
  if (typeof path !== "string" || path === "" || path.includes("\0"))
    throw invalid("A path must be a file's name", path);
  if (!MODES.includes(mode)) throw invalid('The mode must be "r", "r+", "a", "w" or "x"', mode);
  if (durability !== undefined && durability !== "power" && durability !== "process") {
    throw invalid('durability must be "power" or "process"', durability);
  }
  if (coordinator !== undefined && typeof coordinator !== "string" && !coordinator?.connection) {
    throw invalid("coordinator must be a URL, or a client from connect()", coordinator);
  }
  checkStripes(options.stripes);
  const settings: Partial<AllocatorSettings> = {};
  for (const [name, least] of Object.entries(MIN_SETTINGS) as [keyof AllocatorSettings, number][]) {
    const value = options[name];
    if (value === undefined) continue;
    if (!Number.isSafeInteger(value) || value < least)
      throw invalid(`${name} must be a whole number from ${least} up`, value);
    settings[name] = value;
  }
  return settings;
}
