/** What a line of the trace is about. `message`, `disk` and `log` are kept in detailed runs only. */
export type TraceKind =
  | "process"
  | "call"
  | "commit"
  | "lock"
  | "dump"
  | "fault"
  | "note"
  | "failure"
  | "message"
  | "disk"
  | "log";

/** One thing that happened. */
export interface TraceEvent {
  /** Virtual milliseconds since the run began. */
  time: number;
  /** When it ended, if it lasted. */
  until?: number;
  /** A process's name, or "world". */
  who: string;
  kind: TraceKind;
  text: string;
}

/** One line of text for an event. */
export function formatEvent({ time, until, who, kind, text }: TraceEvent): string {
  const span = until === undefined ? "" : ` [until ${until.toFixed(2)}]`;
  return `${time.toFixed(2).padStart(10)}  ${who.padEnd(14)} ${kind.padEnd(8)} ${text}${span}`;
}

/** Whether only detailed runs have the event. */
export function isDetail({ kind }: TraceEvent): boolean {
  return kind === "message" || kind === "disk" || kind === "log";
}

/** Whether a report tells of the event: a call, a fault, a note or the start of a process. */
export function isOfStory(event: TraceEvent): boolean {
  return !isDetail(event) && event.kind !== "dump" && event.kind !== "lock";
}
