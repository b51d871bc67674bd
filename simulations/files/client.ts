// One client of a file workload: it opens the file, makes calls from several tasks, closes, and starts over.
import type { FileOptions } from "../../client/blocks/open-options.ts";
import { H5CoordError } from "../../shared/errors.ts";
import type { Call, History } from "../check/history.ts";
import type { FaultKind } from "../world/faults.ts";
import type { SimProcess } from "../world/process.ts";
import type { StockReaders } from "./stock-readers.ts";
import type { StockViews } from "./stock-views.ts";
import { type Action, ChangeOfMind, type Workload, type WorkloadHandle } from "./workload.ts";

/** What all clients of one run share. */
export interface Stage<File extends WorkloadHandle> {
  readonly workload: Workload<File>;
  readonly options: FileOptions;
  readonly history: History;
  readonly views: StockViews;
  readonly readers: StockReaders;
  nextId: number;
  /** Writes in place that have begun and not succeeded. */
  pins: number;
}

/** It outlives the client's processes. */
export interface Habits {
  callsLeft: number;
  readonly tasks: number;
  readonly readOnly: boolean;
  /** How long it waits before each open, so that the file is at rest now and then. */
  readonly lateMs: number;
  /** About how long a task rests between calls. */
  readonly restMs: number;
  /** The share of calls with a time-out. */
  readonly cancellation: number;
  /** The longest that a call may take. */
  readonly promptMs?: number;
}

const STOPPAGES: readonly FaultKind[] = ["pause", "block", "partition", "stall", "halfOpen"];
/** No call gives a coordinator up sooner, once it has reached it. */
const MIN_WAIT_MS = 10_000;
/** A close waits for a stock reader no longer. */
const CLOSE_MS = 1000;
const LINGER_MS = 2000;
const FLUSH_CHANCE = 0.08;
const REOPEN_CHANCE = 0.05;
const WALK_AWAY_CHANCE = 0.15;

export class FileClient<File extends WorkloadHandle> {
  private readonly stage: Stage<File>;
  private readonly process: SimProcess;
  private readonly habits: Habits;
  /** Those that no flush has covered yet. */
  private commits: Call[] = [];
  private leaving = false;

  constructor(stage: Stage<File>, process: SimProcess, habits: Habits) {
    this.stage = stage;
    this.process = process;
    this.habits = habits;
  }

  async run(): Promise<void> {
    const { habits, process } = this;
    while (habits.callsLeft > 0) {
      if (habits.lateMs > 0) await process.sleep(habits.lateMs);
      const file = await this.open();
      if (!file) continue;
      this.leaving = false;
      this.commits = [];
      await Promise.all(Array.from({ length: habits.tasks }, () => this.work(file)));
      if (habits.callsLeft <= 0 && process.world.random.chance(WALK_AWAY_CHANCE)) return;
      await this.close(file);
    }
  }

  private async open(): Promise<File | undefined> {
    const { stage, process, habits } = this;
    const { workload, options } = stage;
    const missing = !process.world.files.exists(workload.path);
    const mode = habits.readOnly && !missing ? "r" : "a";
    const hasRivals = process.world.network.hasGuests || process.world.installations > 1;
    const held = hasRivals ? ["FILE_IN_USE", "OWNED_ELSEWHERE"] : ["FILE_IN_USE"];
    // A dumper also stands still while it waits for the concentrator of a subfile.
    const stoppages: readonly FaultKind[] =
      process.world.concentrators.length > 0 ? STOPPAGES : ["pause", "block"];
    // Until someone has used the file, a power cut may take its name away.
    const excused = (code: string): boolean =>
      code === "UNREACHABLE" ||
      // Only a journal that is being served can be taken from a stopped dumper. One that claims or finishes the file holds up opens.
      (held.includes(code) && process.world.faults.seen(...stoppages)) ||
      (code === "NOT_FOUND" && mode === "r" && !process.world.files.exists(workload.path));
    let file: File | undefined;
    await this.attempt(stage.history.begin(process, `open ${mode}`), excused, async () => {
      file = await workload.open(process, mode, options);
    });
    return file;
  }

  private async work(file: File): Promise<void> {
    const { habits, process } = this;
    const { random } = process.world;
    const actions = this.stage.workload.actions.filter(({ readOnly }) => readOnly || !habits.readOnly);
    while (habits.callsLeft > 0 && !this.leaving) {
      habits.callsLeft--;
      // Only what succeeds counts, so that a handle that never recovers leaves the run stuck.
      if (
        !(await this.act(
          file,
          random.weighted(actions, ({ weight }) => weight),
        ))
      )
        habits.callsLeft++;
      if (!habits.readOnly && random.chance(FLUSH_CHANCE)) await this.flush(file);
      if (random.chance(REOPEN_CHANCE)) this.leaving = true;
      // Those who watch a lone victim slow down, so that they still use locks and space late in its absence.
      const lingers = habits.promptMs !== undefined && process.world.faults.seen();
      if (random.chance(0.5))
        await process.sleep(random.scale(0.1, 3) * (lingers ? LINGER_MS : habits.restMs));
    }
  }

  private async act(file: File, action: Action<File>): Promise<boolean> {
    const { stage, process, habits } = this;
    const { world } = process;
    const { history, readers } = stage;
    const id = stage.nextId++;
    const call = history.begin(process, `${action.name} #${id}`);
    const cancellable = world.random.chance(habits.cancellation);
    const wait = cancellable ? { timeoutMs: world.random.scale(1, 100) } : {};
    const excused = (code: string): boolean =>
      (cancellable && (code === "TIMEOUT" || code === "OUTCOME_UNKNOWN")) ||
      // A snapshot needs a write-back, which a stopped dumper holds up.
      (code === "TIMEOUT" && action.needsDumper === true && world.faults.seen(...STOPPAGES));
    const began = world.now;
    if (action.pins) stage.pins++;
    await this.attempt(call, excused, () =>
      action.run({ file, process, call, id, wait, history, readers }).catch((error: unknown) => {
        if (!(error instanceof ChangeOfMind)) throw error;
        call.writes.clear();
      }),
    );
    if (action.pins && call.outcome === "done") stage.pins--;
    const tookMs = Math.round(world.now - began);
    if (tookMs > (habits.promptMs ?? Infinity)) world.fail(`${call.label} was held up for ${tookMs} ms`);
    if (call.outcome === "done" && call.writes.size > 0) this.commits.push(call);
    return call.outcome === "done";
  }

  private flush(file: File): Promise<void> {
    const { faults, now: began } = this.process.world;
    const excused = (code: string): boolean =>
      code === "DUMP_BLOCKED" && (faults.seen() || this.stage.readers.wereInSince(began));
    return this.dumpCommits("flush", excused, () => file.flush().then(() => true));
  }

  private close(file: File): Promise<void> {
    const { world } = this.process;
    const began = world.now;
    return this.dumpCommits(
      "close",
      () => false,
      async () => {
        const { flushed } = await file.close();
        const tookMs = Math.round(world.now - began);
        const isUndisturbed = !world.faults.seen() && !world.faults.has("delay");
        if (tookMs > CLOSE_MS && isUndisturbed && this.stage.readers.stayedSince(began))
          world.fail(`${this.process.name}'s close waited ${tookMs} ms for a stock reader`);
        return flushed;
      },
    );
  }

  /** `dump` gives whether the commits so far are in the file. */
  private async dumpCommits(
    name: string,
    excused: (code: string) => boolean,
    dump: () => Promise<boolean>,
  ): Promise<void> {
    const { history, views } = this.stage;
    const commits = [...this.commits];
    await this.attempt(history.begin(this.process, name), excused, async () => {
      if (!(await dump())) return;
      views.noteFlush(commits);
      this.commits = this.commits.filter((call) => !commits.includes(call));
    });
  }

  /** Fails the run on any error that neither `excused` nor a fault accounts for. */
  private async attempt(
    call: Call,
    excused: (code: string) => boolean,
    work: () => Promise<void>,
  ): Promise<void> {
    const { process } = this;
    const { world } = process;
    const began = world.now;
    try {
      await work();
      call.finish("done");
    } catch (error) {
      if (
        !(error instanceof H5CoordError) ||
        !(excused(error.code) || this.followsFromFaults(error, world.now - began))
      ) {
        world.fail(`${call.label} failed`, error);
        throw error;
      }
      world.count(`errors ${error.code}`);
      call.finish(error.code === "OUTCOME_UNKNOWN" ? "unknown" : "failed", error.code);
      await process.sleep(world.random.scale(1, 2000));
    }
  }

  private followsFromFaults({ code, message }: H5CoordError, waitedMs: number): boolean {
    const { faults } = this.process.world;
    if (code === "DISK_FULL") return faults.seen("diskFull");
    // A concentrator that stands still for over a minute is given up.
    if (message.includes("Cannot reach the subfile")) return faults.seen("pause", "block");
    if (code === "IO_ERROR") return faults.seen("ioError", "failedSync");
    if (code === "OUTCOME_UNKNOWN" && faults.seen("diskFull", "ioError", "failedSync")) return true;
    return (code === "UNREACHABLE" || code === "OUTCOME_UNKNOWN") && waitedMs >= MIN_WAIT_MS && faults.seen();
  }
}
