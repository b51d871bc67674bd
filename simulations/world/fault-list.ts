// The kinds of fault, and the text that names the faults of one run.
import { H5CoordError } from "../../shared/errors.ts";

/** Every kind of fault, with what it does. */
export const FAULTS = {
  kill: "kill -9 of a process. Its write under way lands, lands in part, or does not.",
  pause: "SIGSTOP for up to 90 s. The process's disk calls land when it wakes.",
  block: "The event loop is blocked for up to 90 s. Disk calls under way go on.",
  cut: "A connection is reset, and the frames on their way are lost.",
  halfOpen: "One end of a connection goes, or both go deaf, and nobody is told.",
  loseReply: "A request arrives, and the connection is reset before its answer does.",
  stall: "One direction of a connection stands still for up to 10 s.",
  partition: "A host is cut off from the others for up to 20 s.",
  diskFull: "There is no room for up to 5 s.",
  ioError: "A process's next few disk calls fail.",
  failedSync: "A sync fails, and some of its sectors are never written.",
  powerCut: "All processes die, and unsynced sectors and names are lost, kept or mixed.",
  delay: "Now and then a frame or a disk call takes up to a thousand times as long.",
  drift: "Clocks run up to 5% fast or slow, and hosts disagree about the time of day.",
  shortIo: "Reads and writes transfer less than was asked.",
  hiddenDeath: "On some hosts, nobody can prove that a process has died.",
} as const;

/** A key of {@link FAULTS}. */
export type FaultKind = keyof typeof FAULTS;

/** @internal The faults that strike at one moment, and how often each is chosen. The others are conditions. */
export const STRIKES: Partial<Record<FaultKind, number>> = {
  kill: 5,
  pause: 3,
  block: 1,
  cut: 2,
  halfOpen: 1,
  loseReply: 2,
  stall: 1,
  partition: 1,
  diskFull: 1,
  ioError: 2,
  failedSync: 1,
  powerCut: 2,
};

/** @internal A condition that holds in a run, or a strike. */
export interface Fault {
  kind: FaultKind;
  /** A strike follows this disk call or frame, counted from 1. */
  step?: number;
  /** The name of the process that it strikes. By default the seed picks one. */
  victim?: string;
}

/** @internal Such as `delay,kill@57:writer-1,powerCut@90`, or `none`. */
export function formatFaults(faults: readonly Fault[]): string {
  const format = ({ kind, step, victim }: Fault): string =>
    `${kind}${step === undefined ? "" : `@${step}`}${victim === undefined ? "" : `:${encodeURIComponent(victim)}`}`;
  return faults.map(format).join() || "none";
}

function parseFault(text: string): Fault {
  const refuse = (why: string): never => {
    throw new H5CoordError("INVALID_ARGUMENT", `"${text}" is not a fault: ${why}`);
  };
  const parts = /^(\w+)(?:@([1-9]\d*)(?::(.*))?)?$/.exec(text);
  if (!parts) return refuse("give none, or a list such as delay,kill@57:writer-1,powerCut@90");
  const [kind, step, victim] = parts.slice(1) as [FaultKind, string?, string?];
  if (!Object.hasOwn(FAULTS, kind)) return refuse(`the kinds are ${Object.keys(FAULTS).join(", ")}`);
  if (!STRIKES[kind]) return step ? refuse(`${kind} holds for the whole run, so it takes no step`) : { kind };
  if (!step) return refuse(`say at which step it strikes, as in ${kind}@57`);
  try {
    return { kind, step: Number(step), victim: victim && decodeURIComponent(victim) };
  } catch {
    return refuse("write a % in a name as %25");
  }
}

/** @internal The conditions come first, and then the strikes in order. */
export function parseFaults(text: string): Fault[] {
  if (text === "none") return [];
  return text
    .split(",")
    .map(parseFault)
    .sort((first, second) => (first.step ?? 0) - (second.step ?? 0));
}
