// Running Python: the judge, and the writers, which use this checkout's package and command.
import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { programPath } from "../../shared/node/programs.ts";
import { checkout, type CommandLine } from "./program.ts";

export async function runPython(python: string, code: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(python, ["-c", code, ...args], { maxBuffer: 1 << 28 })).stdout;
  } catch (error) {
    const { stderr, message } = error as Error & { stderr?: string };
    throw new Error(stderr?.trim().split("\n").at(-1) || message, { cause: error });
  }
}

export async function assertCanWrite(python: string): Promise<void> {
  await runPython(python, "import numpy, msgpack, websockets").catch((error: Error) => {
    throw new Error(`${python} cannot write (${error.message}). It needs numpy, msgpack and websockets.`);
  });
}

/** Python starts the local coordinator by the `h5coord` on its PATH, so this puts one in `folder`. */
export function pythonWriter(python: string, folder: string): CommandLine {
  const bin = join(folder, "python-bin");
  mkdirSync(bin, { recursive: true });
  const script = '#!/bin/sh\nexec "$CHAOS_NODE" "$CHAOS_COMMAND" "$@"\n';
  writeFileSync(join(bin, "h5coord"), script, { mode: 0o755 });
  const env = {
    PATH: `${bin}${delimiter}${process.env.PATH}`,
    PYTHONPATH: join(checkout(), "client/python"),
    CHAOS_NODE: process.execPath,
    CHAOS_COMMAND: programPath("cli/main"),
  };
  return { program: python, script: join(checkout(), "simulations/chaos/writer.py"), env };
}
