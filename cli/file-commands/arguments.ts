// What the definitions of several commands share.
import { InvalidArgumentError } from "commander";

const MAX_JOBS = 256;

export function wholeNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 1 up.");
}

export function jobCount(text: string): number {
  if (wholeNumber(text) <= MAX_JOBS) return Number(text);
  throw new InvalidArgumentError(`Give at most ${MAX_JOBS}.`);
}

export function oneMore(text: string, before: string[] = []): string[] {
  return [...before, text];
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}
