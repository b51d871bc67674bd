// The strip below H5Web: who is writing, and how fast.
import { type ReactNode, useEffect, useRef, useState } from "react";
import { createPortal } from "react-dom";
import type { Activity, Writer } from "../../cli/view/messages.ts";
import { keepPolling } from "./polling.ts";
import { ask } from "./requests.ts";

const PAUSE_MS = 1000;
/** The growth of a dataset is a mean over so many pauses. */
const SAMPLES = 4;

function rate(perSecond: number): string {
  return perSecond.toLocaleString("en", { maximumFractionDigits: perSecond < 10 ? 1 : 0 });
}

function WriterItem({ program, place, changesPerSecond, connected }: Writer): ReactNode {
  return (
    <li>
      {program}{" "}
      <b>{connected ? changesPerSecond !== undefined && `${rate(changesPerSecond)}/s` : "not connected"}</b>
      <small>{place}</small>
    </li>
  );
}

function summaryOf({ writerCount, changesPerSecond }: Activity): string {
  if (writerCount === 0) return "No writers";
  const writers = writerCount === 1 ? "1 writer" : `${writerCount} writers`;
  return changesPerSecond === undefined ? writers : `${writers}, ${rate(changesPerSecond)} changes/s`;
}

export function Strip({ problem }: { problem?: string }): ReactNode {
  const [activity, setActivity] = useState<Activity>();
  const [ownProblem, setOwnProblem] = useState<string>();
  useEffect(
    () => keepPolling(PAUSE_MS, setOwnProblem, async () => setActivity(await ask<Activity>("activity"))),
    [],
  );
  const trouble = problem ?? (ownProblem && `The writers are not known: ${ownProblem}`);
  return (
    <footer className="strip">
      <span role="status" data-state={trouble ? "problem" : activity?.writerCount ? "live" : "quiet"}>
        {trouble ?? (activity && summaryOf(activity))}
      </span>
      {!trouble && (
        <ul aria-label="Writers">
          {activity?.writers.map((writer) => (
            <WriterItem key={writer.place} {...writer} />
          ))}
        </ul>
      )}
      <div id="growth" />
    </footer>
  );
}

/** Shows the length of the plotted dataset and its rate at the end of the strip, followed by `children`. */
export function Growth({ length, children }: { length: number; children: ReactNode }): ReactNode {
  const latest = useRef(length);
  latest.current = length;
  const [perSecond, setPerSecond] = useState(0);
  useEffect(() => {
    let samples = [{ length: latest.current, at: performance.now() }];
    const timer = setInterval(() => {
      const now = { length: latest.current, at: performance.now() };
      setPerSecond((1000 * (now.length - samples[0].length)) / (now.at - samples[0].at));
      samples = [...samples, now].slice(-SAMPLES);
    }, PAUSE_MS);
    return () => clearInterval(timer);
  }, []);
  return createPortal(
    <>
      <span aria-label="Length">
        {length.toLocaleString("en")} {length === 1 ? "row" : "rows"}
        {perSecond > 0 && `, +${rate(perSecond)}/s`}
      </span>
      {children}
    </>,
    document.getElementById("growth")!,
  );
}
