import { readFileSync } from "node:fs";
import { diskError } from "./disk.ts";

/** The text of a file that a flag names. */
export function readSetting(path: string, flag: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw diskError(error, `read ${flag}`, path);
  }
}
