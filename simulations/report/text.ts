import { printable, printableLines } from "../../shared/terminal.ts";
import type { RunResult } from "../run.ts";
import type { TraceEvent } from "../world/trace.ts";
import { framesOf, isCall, sentenceOf, storyOf } from "./story.ts";

const MAX_LINES = 300;

function table(events: TraceEvent[]): string[] {
  const width = Math.max("process".length, ...events.map(({ who }) => printable(who).length));
  const row = (began: string, ended: string, who: string, text: string): string =>
    `${began.padStart(10)} ${ended.padStart(10)}  ${printable(who).padEnd(width)}  ${printable(text)}`;
  return [
    row("from (ms)", "to (ms)", "process", "what happened"),
    ...events.map((event) => {
      const { time, until, who, kind } = event;
      const ended = isCall(event) && until !== undefined ? until.toFixed(2) : "";
      return row(time.toFixed(2), ended, who, `${kind === "fault" ? "FAULT: " : ""}${sentenceOf(event)}`);
    }),
  ];
}

/** Why a run failed, with its faults and each process's calls and results, in order. */
export function describeFailure(result: RunResult): string {
  const { scenario, seed, failure } = result;
  if (!failure) return `Seed ${seed} of ${printable(scenario)} passed.`;
  const story = storyOf(result);
  const earlierFaults = story.slice(0, -MAX_LINES).filter(({ kind }) => kind === "fault");
  const shown = [...earlierFaults.slice(-MAX_LINES), ...story.slice(-MAX_LINES)];
  const leftOut = story.length - shown.length;
  return [
    ...table(shown),
    ...(leftOut > 0 ? [`${leftOut} earlier lines are left out. The trace has them.`] : []),
    "",
    printableLines(`Seed ${seed} of ${scenario} failed: ${failure.message.trimEnd()}`),
    ...framesOf(result).map(printable),
  ].join("\n");
}
