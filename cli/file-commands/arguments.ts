// What the definitions of several commands share.
import { InvalidArgumentError } from "commander";
import { numberFrom } from "../number-option.ts";

const MAX_JOBS = 256;

export function jobCount(text: string): number {
  const count = numberFrom(1)(text);
  if (count <= MAX_JOBS) return count;
  throw new InvalidArgumentError(`Give at most ${MAX_JOBS}.`);
}

export function oneMore(text: string, before: string[] = []): string[] {
  return [...before, text];
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}
