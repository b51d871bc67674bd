import { extname } from "node:path";
import { fileURLToPath } from "node:url";

/** The modules that run as processes or threads of their own. The build gives each a file at this path. */
export const PROGRAMS = [
  "cli/main",
  "processes/local-coordinator",
  "processes/dumper",
  "processes/closer",
  "processes/codec-thread",
  "cli/file-commands/merge-worker",
  "simulations/command/worker",
  "simulations/command/resolve-hook",
  "simulations/chaos/main",
  "simulations/chaos/writer",
] as const;

export type ProgramName = (typeof PROGRAMS)[number];

/** In the source or in the build, which keeps shared code as deep as this file. */
export function programPath(name: ProgramName): string {
  return fileURLToPath(new URL(`../../${name}${extname(import.meta.url)}`, import.meta.url));
}
