// What the benchmarks share.
import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { connect } from "h5coord";

export function inProject(path: string): string {
  return fileURLToPath(new URL(`../${path}`, import.meta.url));
}

export const PYTHON = inProject(".tools/hdf5-2/bin/python3");

/** Runs a program of `.ci/tools`, and gives what it printed. */
export async function runTool(program: string, ...args: (string | number)[]): Promise<string> {
  if (!existsSync(program)) throw new Error(`${program} is missing. Run .ci/tools to install it.`);
  return (await promisify(execFile)(program, args.map(String))).stdout;
}

/** Runs `bench/peers.py`. */
export function peers(...args: (string | number)[]): Promise<string> {
  return runTool(PYTHON, inProject("bench/peers.py"), ...args);
}

export function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(share * values.length))];
}

export function median(values: readonly number[]): number {
  return quantile(values, 0.5);
}

export async function inScratchFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "h5coord-bench-"));
  try {
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** A scratch folder, with the command that the Python package needs on the PATH. */
export function withPythonPackage(use: (folder: string) => Promise<void>): Promise<void> {
  return inScratchFolder(async (folder) => {
    const command = `#!/bin/sh\nexec "${process.execPath}" "${inProject("dist/cli/main.js")}" "$@"\n`;
    writeFileSync(join(folder, "h5coord"), command, { mode: 0o755 });
    process.env.PATH = folder + delimiter + process.env.PATH;
    // A coordinator of its own, which stops when this folder goes.
    process.env.H5COORD_HOME = join(folder, "home");
    process.env.H5COORD_URL = "local";
    // Keeps it for all rounds. Or it would depend on the peer's speed whether it has gone idle and left.
    await using _client = await connect("local");
    await use(folder);
  });
}
