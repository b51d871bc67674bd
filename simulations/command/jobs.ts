// What the command asks of its workers.
import { Console } from "node:console";
import { Writable } from "node:stream";
import { H5CoordError } from "../../shared/errors.ts";
import { printable } from "../../shared/terminal.ts";
import { describeFailure } from "../report/text.ts";
import { timelinePage } from "../report/timeline.ts";
import { type RunResult, type Scenario, simulate } from "../run.ts";
import { pickScenario } from "../pick-scenario.ts";
import { shrink } from "../shrink.ts";
import { parseFaults } from "../world/fault-list.ts";
import { formatEvent, isDetail } from "../world/trace.ts";
import { shellWord } from "./shell-word.ts";
import { addCounts, noTotals, type Totals } from "./totals.ts";

/** What is simulated: a user's module, one of h5coord's scenarios, or by default the one that each seed picks. */
export interface Subject {
  workload: string | undefined;
  scenario: string | undefined;
  faultList: string | undefined;
}

export interface Batch {
  first: number;
  count: number;
  /** It ends early once this many seeds have failed. */
  failures: number;
}

export interface Showing {
  seed: number;
  hasFailed: boolean;
  shrinks: boolean;
  wantsTrace: boolean;
  wantsPage: boolean;
  /** The command line that runs this seed, without `--faults`. */
  command: string;
}

/** The detailed trace of a longer run would fill the memory. */
const MAX_DETAILED_STEPS = 500_000;
const STUCK_HINT =
  "Look for a call with no answer, a promise that nothing resolves, or a wait for a real file, socket or program, which a simulation does not wait for.";

/** What a workload prints is wanted once, and not from each repetition. */
async function quietly<T>(work: () => Promise<T>): Promise<T> {
  const loud = console;
  globalThis.console = new Console(new Writable({ write: (_chunk, _encoding, done) => done() }));
  return work().finally(() => (globalThis.console = loud));
}

function isSameRun(first: RunResult, second: RunResult): boolean {
  const traceOf = ({ events }: RunResult): string =>
    events
      .filter((event) => !isDetail(event) && event.kind !== "lock")
      .map(formatEvent)
      .join("\n");
  return traceOf(first) === traceOf(second);
}

function describeShrinking(found: RunResult, shrunk: RunResult): string {
  const [before, after] = [found, shrunk].map(({ faultList }) => parseFaults(faultList).length);
  const outcome = after === 0 ? "It fails without any injected fault." : `Its faults: ${shrunk.faultList}`;
  return after < before
    ? `Shrunk from ${before} ${before === 1 ? "fault" : "faults"} to ${after}. ${outcome}`
    : outcome;
}

export class Jobs {
  private readonly subject: Subject;
  private readonly scenarios: readonly Scenario[];
  private readonly announce: (doing: string) => void;
  private isKnownToRepeat: boolean;

  constructor(subject: Subject, scenarios: readonly Scenario[], announce: (doing: string) => void) {
    this.subject = subject;
    this.scenarios = scenarios;
    this.announce = announce;
    this.isKnownToRepeat = subject.workload === undefined;
  }

  list(): string[] {
    return this.scenarios.map(({ name, description = "" }) => printable(`${name.padEnd(14)} ${description}`));
  }

  async runBatch({ first, count, failures }: Batch): Promise<Totals> {
    const totals = noTotals();
    const began = process.cpuUsage();
    // Stacks are a good part of the cost, and a seed that fails is run again to show it.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    for (let seed = first; seed < first + count && totals.failed.length < failures; seed++) {
      const result = await this.run(seed);
      const { scenario, failure, faults, counts, virtualMs } = result;
      if (!this.isKnownToRepeat && !failure) {
        if (!isSameRun(result, await quietly(() => this.run(seed)))) throw this.doesNotRepeat(seed);
        this.isKnownToRepeat = true;
      }
      addCounts(totals.seeds, { [scenario]: 1 });
      addCounts(totals.faults, faults);
      addCounts(totals.counts, counts);
      totals.time.virtualMs += virtualMs;
      if (failure) totals.failed.push({ scenario, seed, message: failure.message });
    }
    Error.stackTraceLimit = stackTraceLimit;
    const { user, system } = process.cpuUsage(began);
    totals.time.cpuMs = (user + system) / 1000;
    return totals;
  }

  /** Runs a seed again, to tell of it. */
  show({
    seed,
    hasFailed,
    shrinks,
    wantsTrace,
    wantsPage,
    command,
  }: Showing): Promise<{ text: string; page?: string }> {
    return quietly(async () => {
      const found = await this.run(seed);
      if (hasFailed !== (found.failure !== undefined)) throw this.doesNotRepeat(seed);
      let result = shrinks ? await shrink(pickScenario(seed, this.scenarios), found) : found;
      const faultList = result === found ? this.subject.faultList : result.faultList;
      const again = faultList === undefined ? command : `${command} --faults ${shellWord(faultList)}`;
      const notes = hasFailed ? [describeShrinking(found, result), `Run it again: ${again}`] : [];
      if (found.failure?.message.startsWith("Stuck") && this.subject.workload !== undefined)
        notes.unshift(STUCK_HINT);
      if (result.steps <= MAX_DETAILED_STEPS) {
        const detailed = await this.run(seed, faultList, true);
        if (!isSameRun(result, detailed) && this.subject.workload !== undefined)
          throw this.doesNotRepeat(seed);
        result = detailed;
      }
      const lines = [
        ...(wantsTrace ? result.events.map((event) => printable(formatEvent(event))) : []),
        ...(hasFailed ? ["", describeFailure(result), "", ...notes.map(printable), ""] : []),
      ];
      return { text: lines.join("\n"), page: wantsPage ? timelinePage(result, notes) : undefined };
    });
  }

  private run(seed: number, faultList = this.subject.faultList, detailed = false): Promise<RunResult> {
    const scenario = pickScenario(seed, this.scenarios);
    this.announce(`Seed ${seed} of ${scenario.name}`);
    return simulate(scenario, { seed, faultList, detailed });
  }

  private doesNotRepeat(seed: number): H5CoordError {
    const problem = `Seed ${seed} went another way when it was run again`;
    if (this.subject.workload === undefined) return new H5CoordError("INTERNAL", problem);
    const causes =
      "a variable outside run(), or a real file, clock or random number, also in a package that it uses";
    return new H5CoordError("INVALID_ARGUMENT", `${problem}. Look in ${this.subject.workload} for ${causes}`);
  }
}
