import type { ClientEnvironment } from "../../client/session/environment.ts";
import type { Cancel, Channel, Clock, ProcessId } from "../../shared/environment.ts";
import { deferred, ignore } from "../../shared/wait.ts";
import { SimDisk } from "./disk.ts";
import type { Task } from "./scheduler.ts";
import type { TraceEvent, TraceKind } from "./trace.ts";
import type { SimHost, World } from "./world.ts";

/** The program of a simulated process. It must take time, chance, network and disk from `process.env`. */
export type Main = (process: SimProcess) => Promise<void>;

/** How a process is started. */
export interface ProcessOptions {
  /** Default "host-1". A host comes into being when it is first named. */
  host?: string;
  /** Environment variables. */
  variables?: Record<string, string>;
  /** Random faults leave it, its connections and its disk calls alone. A power cut still ends it. */
  spared?: boolean;
  /**
   * Ends as a Node program does, when nothing keeps its event loop alive, and the run fails if `main` is
   * still waiting then. By default a process ends when `main` returns.
   */
  endsWhenIdle?: boolean;
}

/** How a process ended. */
export type Ending = "exited" | "killed";

/** `paused` is SIGSTOP: the disk calls under way land late too. Those of a `blocked` event loop go on. */
export type Freeze = "paused" | "blocked";

/** The most by which a drifting clock runs fast or slow. */
const MAX_DRIFT = 0.05;

/** One simulated operating-system process. */
export class SimProcess {
  readonly world: World;
  readonly name: string;
  /** @internal */
  readonly host: SimHost;
  readonly spared: boolean;
  /** @internal All that h5coord takes from the outside, simulated. */
  readonly env: ClientEnvironment;
  /** @internal */
  readonly disk: SimDisk;
  readonly ended: Promise<Ending>;
  alive = true;
  frozen: Freeze | undefined;
  /** @internal What it does on SIGTERM, in place of ending at once. */
  onTerminate?: () => void;
  /** @internal How many timers, calls and sockets keep the event loop alive. */
  holds = 0;
  private readonly endsWhenIdle: boolean;
  private readonly endListeners = new Set<(ending: Ending) => void>();
  private readonly lifetime: TraceEvent;
  private backlog: Task[] = [];
  private freezing: TraceEvent | undefined;
  private returned = false;

  /** @internal */
  constructor(world: World, name: string, pid: number, options: ProcessOptions, main: Main) {
    this.world = world;
    this.name = name;
    this.host = world.host(options.host ?? "host-1");
    this.spared = options.spared ?? false;
    this.endsWhenIdle = options.endsWhenIdle ?? false;
    this.disk = new SimDisk(this);
    const self: ProcessId = { host: this.host.name, realm: this.host.realm, pid, started: String(pid) };
    this.env = {
      clock: this.makeClock(),
      random: world.random,
      network: {
        connect: (url, { timeoutMs }) => world.network.connect(this, url, timeoutMs),
        id: world.network.hasGuests ? () => this.host.realm : undefined,
      },
      disk: this.disk,
      processes: { self, bootedAt: this.host.bootedAt, isDead: (other) => this.canProveDead(other) },
      variable: (variable) => options.variables?.[variable],
      warn: (message) => void this.trace("note", `warning: ${message}`),
      launcher: world.launcherFor(this),
      threads: false,
    };
    const end = deferred<Ending>();
    this.ended = end.promise;
    this.onEnd(end.resolve);
    this.lifetime = this.trace("process", `runs as pid ${pid} on ${this.host.name}`);
    this.after(0, () => void this.runMain(main));
  }

  /** Adds a line to the run's trace. Set its `until` to make it a span. */
  trace(kind: TraceKind, text: string): TraceEvent {
    return this.world.trace(kind, text, this.name);
  }

  /** Waits for this long on the process's own clock. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.env.clock.after(ms, resolve));
  }

  /** @internal Accepts connections to `url` until the process ends or the result is called. */
  listen(url: string, accept: (channel: Channel) => void): Cancel {
    return this.world.network.listen(this, url, accept);
  }

  /** Calls the listener when the process ends. */
  onEnd(listener: (ending: Ending) => void): Cancel {
    this.endListeners.add(listener);
    return () => void this.endListeners.delete(listener);
  }

  /** `kill -9`. */
  kill(): void {
    if (this.alive) this.trace("fault", "is killed");
    this.end("killed");
  }

  /** @internal SIGTERM. */
  terminate(): void {
    if (this.onTerminate) this.after(0, this.onTerminate);
    else this.kill();
  }

  /** `process.exit()`. */
  exit(): void {
    this.end("exited");
  }

  /** Runs nothing for `ms`, or until `wake`. */
  freeze(how: Freeze, ms = Infinity): void {
    if (!this.alive || this.frozen) return;
    this.frozen = how;
    const freezing = (this.freezing = this.trace("fault", `is ${how}`));
    if (how === "blocked") this.disk.landAll();
    if (ms < Infinity) this.world.after(ms, () => this.freezing === freezing && this.wake());
  }

  /** Ends a `freeze`. */
  wake(): void {
    if (!this.freezing) return;
    this.freezing.until = this.world.now;
    this.frozen = this.freezing = undefined;
    for (const task of this.backlog) this.world.scheduler.after(0, () => task.run?.(), this);
    this.backlog = [];
  }

  /** @internal A task of this process, `ms` of the world's time from now. */
  after(ms: number, run: () => void, holds = true): Cancel {
    if (!this.alive) return ignore;
    const finish = (): void => {
      if (task.run && holds) this.holds--;
      task.run = undefined;
    };
    const task = this.world.scheduler.after(
      ms,
      () => {
        finish();
        run();
      },
      this,
    );
    if (holds) this.holds++;
    return finish;
  }

  /** @internal */
  admit(task: Task): boolean {
    if (this.frozen) this.backlog.push(task);
    return this.alive && !this.frozen;
  }

  /** @internal */
  turnEnded(): void {
    if (this.holds > 0 || !this.endsWhenIdle || !this.alive) return;
    // In a task, so that those who wait for the end hear of it before time moves on.
    if (this.returned) return void this.world.after(0, () => this.exit());
    this.world.fail(
      `${this.name} would exit in the middle of its work: it waits, but no timer, socket or disk call of its own is pending`,
    );
  }

  /** @internal */
  end(ending: Ending): void {
    if (!this.alive) return;
    this.alive = false;
    this.backlog = [];
    this.wake();
    this.lifetime.until = this.world.now;
    this.disk.release();
    for (const listener of this.endListeners) listener(ending);
  }

  private async runMain(main: Main): Promise<void> {
    try {
      await main(this);
      this.returned = true;
      if (!this.endsWhenIdle) this.exit();
    } catch (error) {
      if (this.alive) this.world.fail(`${this.name} failed`, error);
    }
  }

  private canProveDead({ realm, pid }: ProcessId): boolean {
    return realm === this.host.realm && this.host.provesDeath && !this.world.isRunning(pid);
  }

  private makeClock(): Clock {
    const { world } = this;
    const drifts = !this.spared && world.faults.has("drift");
    const rate = drifts ? 1 + MAX_DRIFT * (2 * world.random.fraction() - 1) : 1;
    const born = world.now;
    return {
      now: () => (world.now - born) * rate,
      wall: () => Math.floor(world.wall + this.host.clockErrorMs),
      // Like Node's, a timer takes a millisecond at least, and is a little late.
      after: (ms, callback, background) =>
        this.after(Math.max(ms, 1) / rate + world.random.fraction() / 2, callback, !background),
      soon: (callback) => void this.after(0, callback),
    };
  }
}
