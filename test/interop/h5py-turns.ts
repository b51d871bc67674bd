// An h5py process that takes turns with a test at editing one file.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

/** Runs a script of this folder. Gives a function that has it make edits, and gives what it reads afterwards. */
export function startH5py(judge, script, path, libver) {
  const child = spawn(judge.python, [fileURLToPath(new URL(script, import.meta.url)), path, libver]);
  onTestFinished(() => void child.kill());
  const errors = text(child.stderr);
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return async (edits) => {
    child.stdin.write(`${JSON.stringify(edits)}\n`);
    const { value, done } = await answers.next();
    if (done) throw new Error(`h5py ended: ${await errors}`);
    return JSON.parse(value);
  };
}
