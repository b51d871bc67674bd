import type { Launcher } from "../../client/session/environment.ts";
import type { Cancel } from "../../shared/environment.ts";
import { H5CoordError, messageOf } from "../../shared/errors.ts";
import { deferred } from "../../shared/wait.ts";
import { watchAsyncStores } from "./async-stores.ts";
import type { Fault } from "./fault-list.ts";
import { type FaultKind, Faults } from "./faults.ts";
import { FileSystem } from "./file-system.ts";
import { HostCache } from "./host-cache.ts";
import { SimNetwork } from "./network.ts";
import { type Main, type ProcessOptions, SimProcess } from "./process.ts";
import { SeededRandom } from "./random.ts";
import { Scheduler } from "./scheduler.ts";
import { isOfStory, type TraceEvent, type TraceKind } from "./trace.ts";

/** A machine. Processes on one host can prove each other's death, unless `provesDeath` is false. */
export interface SimHost {
  readonly name: string;
  /** Changes when the host starts again. */
  realm: string;
  /** @internal */
  bootedAt: number;
  provesDeath: boolean;
  readonly clockErrorMs: number;
  /** @internal */
  cache: HostCache;
}

/** The typical times of one run, in virtual milliseconds. A scenario may change them. */
export interface Pace {
  networkMs: number;
  diskMs: number;
  syncMs: number;
  /** The share of disk calls that return within the turn, as small ones really do. */
  instantDiskCalls: number;
}

/** Why a run failed. */
export interface Failure {
  message: string;
  cause?: unknown;
}

/** @internal */
export interface WorldOptions {
  seed: number;
  detailed?: boolean;
  faults?: readonly FaultKind[];
  list?: readonly Fault[];
  maxIdleSteps?: number;
  launcherFor: (process: SimProcess) => Launcher;
}

/** A program that is started again whenever it is killed. */
export interface Supervised {
  /** Its latest process. */
  readonly process: SimProcess;
  /** Resolves when it has exited by itself. */
  readonly done: Promise<void>;
}

const START_OF_TIME = Date.UTC(2030, 0, 1);
const DELAYED_SHARE = 0.01;
/** No scenario needs nearly as many tasks, so a run that has them goes round in circles. */
const MAX_STEPS = 3_000_000;

/** Hosts, processes, a network and a file system on virtual time. All that happens follows from the seed. */
export class World {
  readonly seed: number;
  readonly random: SeededRandom;
  /** @internal */
  readonly files = new FileSystem();
  /** @internal */
  readonly network = new SimNetwork(this);
  readonly faults: Faults;
  /** @internal */
  readonly pace: Pace;
  /** Those that are alive. */
  readonly processes = new Set<SimProcess>();
  /** Whether the trace has every message and disk call. It changes nothing else. */
  readonly detailed: boolean;
  readonly events: TraceEvent[] = [];
  /** What the scenario has counted, to show that its checks had something to judge. */
  readonly counts: Record<string, number> = {};
  /** @internal */
  readonly scheduler = new Scheduler();
  /** @internal Each coordinator picks one. Undefined is the one that ships. */
  dirtyThresholds: readonly (number | undefined)[] = [0, 4096, undefined];
  /** @internal How many builds of h5coord its processes run. */
  installations = 1;
  /** @internal The URLs of the concentrators that coordinators put subfiles at. */
  concentrators: readonly string[] = [];
  /** @internal Each is called whenever a process is killed, by a power cut too. */
  readonly crashObservers: (() => void)[] = [];
  /** @internal Each is called with the disk as a power cut has left it. */
  readonly powerCutObservers: (() => void)[] = [];
  /** @internal */
  readonly launcherFor: WorldOptions["launcherFor"];
  private readonly hosts = new Map<string, SimHost>();
  private failure: Failure | undefined;
  private nextPid = 100;
  private readonly maxIdleSteps: number;
  /** When the last call began, or the last process, fault or note came. */
  private lastActivity = { step: 0, time: 0 };

  /** @internal */
  constructor({ seed, detailed = false, faults, list, maxIdleSteps = Infinity, launcherFor }: WorldOptions) {
    this.maxIdleSteps = maxIdleSteps;
    this.seed = seed;
    this.detailed = detailed;
    this.launcherFor = launcherFor;
    const random = (this.random = new SeededRandom(seed));
    this.faults = new Faults(this, faults, list);
    this.pace = {
      networkMs: random.scale(0.05, 3),
      diskMs: random.scale(0.01, 1),
      syncMs: random.scale(0.1, 20),
      instantDiskCalls: random.pick([0.3, 0.8, 0.95]),
    };
  }

  /** Virtual milliseconds since the run began. */
  get now(): number {
    return this.scheduler.now;
  }

  /** The true time of day, in milliseconds since 1970. */
  get wall(): number {
    return START_OF_TIME + this.now;
  }

  /** @internal The host of that name. */
  host(name: string): SimHost {
    let host = this.hosts.get(name);
    if (!host) {
      const provesDeath = !(this.faults.has("hiddenDeath") && this.random.chance(0.5));
      const clockErrorMs = this.faults.has("drift") ? this.random.int(-5000, 5000) : 0;
      this.hosts.set(
        name,
        (host = { name, realm: name, bootedAt: 0, provesDeath, clockErrorMs, cache: new HostCache() }),
      );
    }
    return host;
  }

  /** Starts a process. The run fails if `main` throws. */
  spawn(name: string, options: ProcessOptions, main: Main): SimProcess {
    const process = new SimProcess(this, name, this.nextPid++, options, main);
    this.processes.add(process);
    process.onEnd((ending) => {
      this.processes.delete(process);
      if (ending === "killed") for (const observe of this.crashObservers) observe();
    });
    return process;
  }

  /** Starts a process, and starts it again a moment after each kill or power cut. */
  supervise(name: string, options: ProcessOptions, main: Main): Supervised {
    const done = deferred();
    const start = (): SimProcess => {
      const process = this.spawn(name, options, main);
      process.onEnd((ending) => {
        if (ending === "exited") done.resolve();
        else this.after(this.random.scale(5, 3000), () => (supervised.process = start()));
      });
      return process;
    };
    const supervised = { process: start(), done: done.promise };
    return supervised;
  }

  /** Runs `main` in a process that faults spare, and gives its result. */
  run<T>(name: string, main: (process: SimProcess) => Promise<T>, options: ProcessOptions = {}): Promise<T> {
    let result: T;
    const { done } = this.supervise(name, { spared: true, ...options }, async (process) => {
      result = await main(process);
    });
    return done.then(() => result);
  }

  /** Kills every process, and takes the file system back to a state that its disk could be in. */
  cutPower(): void {
    this.faults.count("powerCut");
    this.trace("fault", "the power is cut");
    for (const process of this.processes) process.end("killed");
    for (const host of this.hosts.values()) {
      host.realm += "+";
      host.bootedAt = this.wall;
      host.cache = new HostCache();
    }
    this.files.losePower(this.random);
    for (const observe of this.powerCutObservers) observe();
  }

  /** A timer outside all processes, which no fault touches. */
  after(ms: number, callback: () => void): Cancel {
    const task = this.scheduler.after(ms, callback);
    return () => void (task.run = undefined);
  }

  /** Waits outside all processes. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Waits for `work`, and fails the run if that takes over `ms`. */
  within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
    const giveUp = (): void => {
      const last = this.events.findLast(({ kind, until }) => kind === "call" && until === undefined);
      const hint = last ? `; the last unanswered call is ${last.who}'s "${last.text}"` : "";
      this.fail(`Stuck: ${what} took over ${ms / 1000} s${hint}`);
    };
    return work.finally(this.after(ms, giveUp));
  }

  /** Ends the run as failed. Only the first failure counts. */
  fail(message: string, cause?: unknown): void {
    if (this.failure) return;
    const code = cause instanceof H5CoordError ? `${cause.code}: ` : "";
    this.failure = {
      message: cause === undefined ? message : `${message}: ${code}${messageOf(cause)}`,
      cause,
    };
    this.trace("failure", this.failure.message);
  }

  /** Fails the run, and throws, unless the condition holds. */
  check(condition: unknown, message: string | (() => string)): asserts condition {
    if (condition) return;
    const text = typeof message === "string" ? message : message();
    this.fail(text);
    throw new Error(text);
  }

  /** Adds to one of the run's `counts`. */
  count(what: string, amount = 1): void {
    this.counts[what] = (this.counts[what] ?? 0) + amount;
  }

  /** Adds a line to the trace. Set its `until` to make it a span. */
  trace(kind: TraceKind, text: string, who = "world"): TraceEvent {
    const event: TraceEvent = { time: this.now, until: undefined, who, kind, text };
    this.events.push(event);
    if (isOfStory(event)) this.lastActivity = { step: this.scheduler.steps, time: this.now };
    return event;
  }

  /** @internal How long something takes this time. */
  delay(typicalMs: number, actor: SimProcess): number {
    const delayed = !actor.spared && this.faults.has("delay") && this.random.chance(DELAYED_SHARE);
    return Math.min(typicalMs * (delayed ? this.random.scale(3, 1000) : 0.5 + this.random.fraction()), 5000);
  }

  /** @internal */
  isRunning(pid: number): boolean {
    for (const process of this.processes) if (process.env.processes.self.pid === pid) return true;
    return false;
  }

  /** @internal Runs the world until the script has finished or something has failed. */
  async play(script: (world: World) => Promise<void>): Promise<Failure | undefined> {
    let finished = false;
    const onRejection = (error: unknown): void =>
      this.fail("A promise was rejected and nobody handled it", error);
    process.on("unhandledRejection", onRejection);
    const disableStores = watchAsyncStores();
    this.after(0, () => {
      // A script that is not async may throw at once, or give no promise.
      new Promise((resolve) => resolve(script(this))).then(
        () => (finished = true),
        (error: unknown) => this.fail("The scenario failed", error),
      );
    });
    const isIdle = (): boolean => this.scheduler.steps - this.lastActivity.step >= this.maxIdleSteps;
    await this.scheduler.run(
      () => finished || this.failure !== undefined || this.scheduler.steps >= MAX_STEPS || isIdle(),
      (error) => this.fail("An exception was not caught", error),
    );
    process.off("unhandledRejection", onRejection);
    disableStores();
    if (this.scheduler.steps >= MAX_STEPS) this.fail(`Stuck: the run has not ended after ${MAX_STEPS} steps`);
    else if (!finished && isIdle()) {
      const minutes = Math.round((this.now - this.lastActivity.time) / 60_000);
      this.fail(`Stuck: the scenario waits, and no process has made a call for ${minutes} simulated minutes`);
    } else if (!finished) this.fail("Stuck: the scenario waits, and nothing is left that could happen");
    return this.failure;
  }
}
