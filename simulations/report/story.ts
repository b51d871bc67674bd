// What the text and the page both tell of a run.
import type { RunResult } from "../run.ts";
import { isOfStory, type TraceEvent } from "../world/trace.ts";

const OWN_CODE = new URL("../../", import.meta.url).href;

export function isCall({ kind }: TraceEvent): boolean {
  return kind === "call" || kind === "commit";
}

/** The calls, faults and notes, and the starts of processes, in the order in which they began. */
export function storyOf({ events }: RunResult): TraceEvent[] {
  return events.filter(isOfStory);
}

export function sentenceOf(event: TraceEvent): string {
  const { kind, text, time, until } = event;
  if (isCall(event)) return until === undefined ? `${text} → no answer` : text;
  if (kind === "failure") return "the run fails";
  return kind === "fault" && until !== undefined ? `${text} for ${(until - time).toFixed(0)} ms` : text;
}

/** Where the failure was thrown: in the workload, if the stack leads there. */
export function framesOf({ failure }: RunResult): string[] {
  const stack = failure?.cause instanceof Error ? (failure.cause.stack ?? "") : "";
  const frames = stack
    .split("\n")
    .filter((line) => /^ +at /.test(line) && /\/.*:\d/.test(line) && !/[ (]node:/.test(line));
  const ofWorkload = frames.filter((line) => !line.includes(OWN_CODE));
  return ofWorkload.length > 0 ? ofWorkload : frames;
}
