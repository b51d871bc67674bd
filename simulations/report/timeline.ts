// One run as a page: a track and a column for each process, with its calls, results and faults. It needs no script.
import type { RunResult } from "../run.ts";
import { formatEvent, isDetail, type TraceEvent, type TraceKind } from "../world/trace.ts";
import { framesOf, isCall, sentenceOf, storyOf } from "./story.ts";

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
const ROW = 15;
const MIN_LABELLED_BAR = 40;
/** A browser cannot lay out many more. */
const MAX_EVENTS = 50_000;
const TRACK_GAP = 12;
const PIXELS_PER_MOMENT = 5;
const MIN_WIDTH = 1000;
const PIXELS_PER_LABEL = 90;

const STYLE = `body { font: 14px system-ui, sans-serif; margin: 24px; color: #1c2128 }
figure { margin: 12px 0; overflow-x: auto } svg text { font-size: 11px } a:hover rect { stroke: #000 }
h2 { font-size: 16px; margin-top: 24px } table { border-collapse: collapse; font: 12px ui-monospace, monospace }
th, td { padding: 2px 10px; text-align: left; vertical-align: top; border-left: 1px solid #e4e7eb; max-width: 60ch; overflow-wrap: anywhere }
th { position: sticky; top: 0; background: #f0f2f5 } tr:hover { background: #f6f8fa } tr:target { background: #ffe9a8 }
td:first-child { white-space: nowrap; color: #6e7781 } td.process, td.note { color: #6e7781 } td.fault, td.failure { font-weight: bold }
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

function drawing(result: RunResult, told: Set<TraceEvent>): string {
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
      const isLabelled = length >= MIN_LABELLED_BAR && (isCall(event) || event.kind === "fault");
      const label = isLabelled
        ? `<svg ${box}><text x="2" y="${ROW - 5}" fill="${event.kind === "call" ? "#000" : "#fff"}">${escape(event.text)}</text></svg>`
        : "";
      const title = `<title>${escape(formatEvent(event).trim())}</title>`;
      parts.push(`<a href="#${told.has(event) ? "row" : "e"}${line}"><rect ${box}/>${label}${title}</a>`);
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

/** The processes that make calls have a column each, and all others share the last. */
function callTable({ events }: RunResult, told: Set<TraceEvent>): string {
  const callers = [...new Set(events.filter(isCall).map(({ who }) => who))];
  const rows = events.flatMap((event, line) => {
    if (!told.has(event)) return [];
    const { who, kind, time, until } = event;
    const column = callers.includes(who) ? callers.indexOf(who) : callers.length;
    const text = `${column === callers.length && who !== "world" ? `${who} ` : ""}${sentenceOf(event)}`;
    const cells = `${"<td>".repeat(column)}<td class="${escape(kind)}">${escape(text)}${"<td>".repeat(callers.length - column)}`;
    const span = `${time.toFixed(2)}${isCall(event) && until !== undefined ? ` – ${until.toFixed(2)}` : ""}`;
    return [`<tr id="row${line}"><td>${span}${cells}`];
  });
  const heads = ["time (ms)", ...callers, "elsewhere"].map((name) => `<th>${escape(name)}`);
  return `<table><tr>${heads.join("")}\n${rows.join("\n")}</table>`;
}

/** A run as a self-contained HTML page. The notes stand under its outcome. */
export function timelinePage(run: RunResult, notes: readonly string[] = []): string {
  const result = { ...run, events: run.events.slice(-MAX_EVENTS) };
  const cut = run.events.length > MAX_EVENTS ? [`Only the last ${MAX_EVENTS} events are shown.`] : [];
  const told = new Set(storyOf(result));
  const outcome = [result.failure?.message.trimEnd() ?? "Passed.", ...framesOf(result)].join("\n");
  const title = escape(`Seed ${result.seed} of ${result.scenario}`);
  const legend = Object.entries(COLOURS)
    .filter(([kind]) => result.events.some((event) => event.kind === kind))
    .map(
      ([kind, colour]) =>
        `<i style="background:${colour}"></i>${kind === "dump" ? "dump to the HDF5 file" : kind}`,
    );
  const lines = result.events.map(
    (event, line) =>
      `<span id="e${line}" class="${isDetail(event) ? "detail" : escape(event.kind)}">${escape(formatEvent(event))}</span>`,
  );
  return `<!doctype html>
<html lang="en"><meta charset="utf-8"><title>${title}</title><style>${STYLE}</style>
<h1>${title}</h1>
<pre${result.failure ? ' class="failure"' : ""}>${escape(outcome)}</pre>
${[...notes, ...cut].map((note) => `<p>${escape(note)}</p>`).join("")}
<h2>Timeline</h2>
<p>The axis is in order, not to scale. Point at a bar for its text; click it for its line below.${legend.join("")}</p>
<figure>${drawing(result, told)}</figure>
<h2>Calls and results</h2>
${callTable(result, told)}
<h2>The whole trace</h2>
<pre>${lines.join("\n")}</pre>
</html>
`;
}
