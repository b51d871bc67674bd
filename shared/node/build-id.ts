import { readFileSync } from "node:fs";
import { join } from "node:path";
import { programPath } from "./programs.ts";

/** The build writes a digest of its code to this file in `dist/`. A version would not tell two commits apart. */
export const BUILD_ID_FILE = "build-id.json";

/**
 * That of the programs which this process would start, or undefined for source that is not compiled.
 * It is read each time, since the package may be upgraded under a running process.
 */
export function buildId(): string | undefined {
  try {
    return JSON.parse(readFileSync(join(programPath("cli/main"), "../..", BUILD_ID_FILE), "utf8")) as string;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}
