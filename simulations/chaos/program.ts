import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { type ProgramName, programPath } from "../../shared/node/programs.ts";

export interface CommandLine {
  program: string;
  script: string;
  /** Beside this process's own. */
  env?: Record<string, string>;
  /** A command that runs it elsewhere. */
  prefix?: string[];
}

export function checkout(): string {
  return dirname(createRequire(import.meta.url).resolve("h5coord/package.json"));
}

export function nodeProgram(name: ProgramName): CommandLine {
  return { program: process.execPath, script: programPath(name) };
}

/** A child process that must run until we kill it. */
export class Program {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly closed: Promise<unknown>;
  private killed = false;

  constructor(
    { program, script, env, prefix = [] }: CommandLine,
    args: string[],
    listener: { onLine(line: string): void; onFailure(error: Error): void },
  ) {
    const [first, ...rest] = [...prefix, program, script, ...args];
    this.child = spawn(first, rest, { env: { ...process.env, ...env } });
    let errors = "";
    this.child.stderr
      .setEncoding("utf8")
      .on("data", (text: string) => (errors = (errors + text).slice(-4000)));
    createInterface(this.child.stdout).on("line", (line) => listener.onLine(line));
    this.closed = once(this.child, "close").then(([status]) => {
      if (!this.killed)
        listener.onFailure(new Error(`${script} ended by itself with status ${status}:\n${errors}`));
    });
  }

  get pid(): number {
    return this.child.pid!;
  }

  /** Resolves when all that it printed has been heard. */
  async kill(): Promise<void> {
    this.expectEnd();
    this.child.kill("SIGKILL");
    await this.closed;
  }

  expectEnd(): void {
    this.killed = true;
  }
}

/** Whether the process was there to be signalled. */
export function signal(pid: number, name: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, name);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return false;
    throw error;
  }
}
