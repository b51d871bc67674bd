// Making Linux's namespaces, and acting on the processes in them from outside.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

export interface Namespaces {
  pid: number;
  end(): Promise<unknown>;
}

export async function run([program, ...args]: readonly string[]): Promise<string> {
  return (await promisify(execFile)(program, args)).stdout;
}

/** In the network of that process. */
export function ip(pid: number, command: string): Promise<string> {
  return run(["nsenter", `--target=${pid}`, "--net", "ip", ...command.split(" ")]);
}

export function quoted(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** Runs a script in new namespaces, which last until `end` or until this process closes the pipe by ending. */
export async function holdNamespaces(flags: string[], script: string): Promise<Namespaces> {
  // The shell stays, since as a host's first process it must reap orphans.
  const child = spawn("unshare", [...flags, "bash", "-ec", `${script}\necho ready\nread -r _ || true`]);
  let stderr = "";
  child.stderr.on("data", (text: Buffer) => (stderr += String(text)));
  const ended = once(child, "close");
  const [ready]: unknown[] = await Promise.race([
    once(createInterface(child.stdout), "line"),
    ended.then(() => []),
  ]);
  if (!ready) throw new Error(`Could not make namespaces: ${stderr}`);
  return { pid: child.pid!, end: () => (child.stdin.destroy(), ended) };
}

/** Gives undefined for a process that has ended meanwhile. */
export function unlessGone<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

export function wake(pids: number[]): void {
  for (const pid of pids) unlessGone(() => process.kill(pid, "SIGCONT"));
}

/** The nsenter that started a process stops itself when that stops, and has to be woken too. */
export function wrappersOf(processes: { parent: number }[]): number[] {
  return processes
    .map(({ parent }) => parent)
    .filter((pid) => unlessGone(() => fs.readFileSync(`/proc/${pid}/comm`, "utf8")) === "nsenter\n");
}
