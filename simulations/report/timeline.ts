// One run as a page: a track for each process, with its calls, locks, dumps and faults. It needs no script.
import type { RunResult } from "../run.ts";
import { formatEvent, isDetail, type TraceEvent, type TraceKind } from "../world/trace.ts";

const COLOURS: Partial<Record<TraceKind, string>> = {
  process: "#c9ced6",
  call: "#56b4e9",
  commit: "#009e73",
  lock: "#e69f00",
  dump: "#7b52c7",
  fault: "#d5321c",
  failure: "#000000",
};
const LEFT = 110;
const TOP = 26;
const ROW = 11;
const TRACK_GAP = 12;
const PIXELS_PER_MOMENT = 5;
const MIN_WIDTH = 1000;
const PIXELS_PER_LABEL = 90;

const STYLE = `body { font: 14px system-ui, sans-serif; margin: 24px; color: #1c2128 }
figure { margin: 12px 0; overflow-x: auto } svg text { font-size: 11px } a:hover rect { stroke: #000 }
i { display: inline-block; width: 12px; height: 12px; margin: 0 4px -1px 12px }
pre { font-size: 12px } pre :target { background: #ffe9a8 } .fault, .failure { color: #d5321c } .detail { color: #6e7781 }`;

function escape(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Calls that never ended go on until their process does. */
function endOf(event: TraceEvent, { events, virtualMs }: RunResult): number {
  if (event.until !== undefined || event.kind === "fault" || event.kind === "failure")
    return event.until ?? event.time;
  const lifetime = events.findLast(
    ({ kind, who, time }) => kind === "process" && who === event.who && time <= event.time,
  );
  return lifetime?.until ?? virtualMs;
}

function drawing(result: RunResult): string {
  const bars = result.events
    .map((event, line) => ({ event, line }))
    .filter(({ event }) => COLOURS[event.kind])
    .map((bar) => ({ ...bar, end: endOf(bar.event, result) }));
  // Moments are spaced evenly, or a pause of a minute would squeeze all the work into a pixel.
  const moments = [...new Set(bars.flatMap(({ event, end }) => [event.time, end]))].sort((a, b) => a - b);
  const step = Math.max(PIXELS_PER_MOMENT, Math.floor(MIN_WIDTH / moments.length));
  const xOf = new Map(moments.map((time, index) => [time, LEFT + index * step]));
  const width = LEFT + moments.length * step + PIXELS_PER_LABEL;
  const parts: string[] = [];
  let top = TOP;
  for (const who of [...new Set(bars.map(({ event }) => event.who))].sort()) {
    const rowEnds: number[] = [];
    const own = bars.filter(({ event }) => event.who === who);
    for (const { event, line, end } of own) {
      const x = xOf.get(event.time)!;
      const length = Math.max(xOf.get(end)! - x - 1, 3);
      let row = rowEnds.findIndex((taken) => taken <= x);
      if (row < 0) row = rowEnds.length;
      rowEnds[row] = x + length;
      const box = `x="${x}" y="${top + row * ROW}" width="${length}" height="${ROW - 2}" fill="${COLOURS[event.kind]}"`;
      parts.push(`<a href="#e${line}"><rect ${box}/><title>${escape(formatEvent(event).trim())}</title></a>`);
    }
    parts.push(`<text x="0" y="${top + ROW - 2}">${escape(who)}</text>`);
    top += rowEnds.length * ROW + TRACK_GAP;
    parts.push(`<path d="M0 ${top - TRACK_GAP / 2}H${width}" stroke="#e4e7eb"/>`);
  }
  const axis = moments
    .filter((_, index) => index % Math.ceil(PIXELS_PER_LABEL / step) === 0)
    .map((time) => {
      const x = xOf.get(time)!;
      return `<path d="M${x} 0V${top}" stroke="#e4e7eb"/><text x="${x + 3}" y="12">${time.toFixed(1)} ms</text>`;
    });
  return `<svg width="${width}" height="${top}" role="img" aria-label="Timeline">${axis.join("")}${parts.join("\n")}</svg>`;
}

/** A run as a self-contained HTML page. */
export function timelinePage(result: RunResult): string {
  const title = escape(`Seed ${result.seed} of ${result.scenario}`);
  const legend = Object.entries(COLOURS).map(
    ([kind, colour]) => `<i style="background:${colour}"></i>${kind}`,
  );
  const lines = result.events.map(
    (event, line) =>
      `<span id="e${line}" class="${isDetail(event) ? "detail" : event.kind}">${escape(formatEvent(event))}</span>`,
  );
  return `<!doctype html>
<html lang="en"><meta charset="utf-8"><title>${title}</title><style>${STYLE}</style>
<h1>${title}</h1>
<p${result.failure ? ' class="failure"' : ""}>${escape(result.failure?.message ?? "Passed.")}</p>
<p>The axis is in order, not to scale. Point at a bar for its text; click it for its place in the trace.${legend.join("")}</p>
<figure>${drawing(result)}</figure>
<pre>${lines.join("\n")}</pre>
</html>
`;
}
