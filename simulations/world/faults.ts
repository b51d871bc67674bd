// Chooses what goes wrong, and when. Faults are timed in disk calls and frames, not in milliseconds, so that
// they strike in the middle of work and not while everyone waits.
import { H5CoordError } from "../../shared/errors.ts";
import { type Fault, type FaultKind, FAULTS, STRIKES } from "./fault-list.ts";
import type { SimChannel } from "./network.ts";
import type { Freeze, SimProcess } from "./process.ts";
import type { World } from "./world.ts";

export type { FaultKind };

const CONNECTION_FAULTS: readonly FaultKind[] = ["cut", "halfOpen", "loseReply", "stall"];
const LONE_OUTAGE_MS = 6000;
/** @internal */
export const DELICATE_STEPS = 12;

/** How many faults strike, and how far apart. */
export interface FaultPlan {
  /** At most this many. */
  count: number;
  /** About how many disk calls and frames the work takes, or the victim's part of it. The faults are spread over them. */
  steps: number;
  /** Kinds that this run cannot bear. */
  except?: readonly FaultKind[];
  /** Replaces the kinds that the seed picked. */
  only?: readonly FaultKind[];
  /** The one process that is killed, frozen or cut off. By default it is any that is not spared. */
  victim?: string;
}

/** The faults of one run. */
export class Faults {
  /** How often each kind has struck. */
  readonly struck: Partial<Record<FaultKind, number>> = {};
  private readonly world: World;
  private enabled: ReadonlySet<FaultKind>;
  private victim: string | undefined;
  private kinds: FaultKind[] = [];
  private left = 0;
  private meanGap = 0;
  private countdown = Infinity;
  private stopped = false;
  private steps = 0;
  private stepsAtStart = 0;
  /** The strikes of a list that are still to come. They draw on chance as random ones do, so that a run's own list repeats it. */
  private readonly listedStrikes: Fault[] | undefined;
  private readonly listedConditions: FaultKind[] | undefined;
  private readonly metConditions = new Set<FaultKind>();
  private readonly strikes: Fault[] = [];

  /** @internal */
  constructor(world: World, only?: readonly FaultKind[], list?: readonly Fault[]) {
    this.world = world;
    this.listedStrikes = list?.filter(({ kind }) => STRIKES[kind]);
    this.listedConditions = list?.filter(({ kind }) => !STRIKES[kind]).map(({ kind }) => kind);
    const share = world.random.pick([0.25, 0.5, 0.8]);
    const chosen = (Object.keys(FAULTS) as FaultKind[]).filter(() => world.random.chance(share));
    this.enabled = new Set(
      [...(only ?? chosen), ...(this.listedConditions ?? [])].filter((kind) => this.allows(kind)),
    );
  }

  /** @internal The conditions that the run has met and the strikes of `start`. It lacks those that a scenario aims itself. */
  get list(): Fault[] {
    return [...Array.from(this.metConditions, (kind) => ({ kind })), ...this.strikes];
  }

  /** Whether this run has the kind, and the faults have not been stopped. */
  has(kind: FaultKind): boolean {
    if (this.stopped || !this.enabled.has(kind)) return false;
    if (!STRIKES[kind]) this.metConditions.add(kind);
    return true;
  }

  /** Whether any of these kinds has struck so far; with none named, whether any fault has. */
  seen(...kinds: FaultKind[]): boolean {
    if (kinds.length === 0) return Object.keys(this.struck).length > 0;
    return kinds.some((kind) => this.struck[kind] !== undefined);
  }

  /** Lets faults of this run's kinds strike. */
  start({ count, steps, except = [], only, victim }: FaultPlan): void {
    if (!(count >= 0 && steps >= 0)) {
      throw new H5CoordError(
        "INVALID_ARGUMENT",
        "faults.start takes numbers, as in { count: 3, steps: 200 }",
      );
    }
    const unknown = [...except, ...(only ?? [])].find((kind) => !Object.hasOwn(FAULTS, kind));
    if (unknown !== undefined) {
      const known = Object.keys(FAULTS).join(", ");
      throw new H5CoordError("INVALID_ARGUMENT", `"${unknown}" is not a fault: the kinds are ${known}`);
    }
    const kinds = (only ?? [...this.enabled]).filter((kind) => !except.includes(kind) && this.allows(kind));
    this.enabled = new Set(kinds);
    this.victim = victim;
    this.stepsAtStart = this.steps;
    this.kinds = kinds.filter((kind) => STRIKES[kind]);
    this.left = this.kinds.length > 0 ? count : 0;
    this.meanGap = steps / (count + 1);
    this.world.trace(
      "note",
      this.listedStrikes ? "the faults start" : `the faults start: ${kinds.join(", ")}`,
    );
    this.rewind();
  }

  /** No fault begins from now on. Pauses and partitions run their course. */
  stop(): void {
    this.stopped = true;
    this.countdown = Infinity;
    this.world.files.full = false;
    for (const { disk } of this.world.processes) disk.failingCalls = disk.failingSyncs = 0;
    this.world.trace("note", `the faults stop after ${this.steps - this.stepsAtStart} steps`);
  }

  /** @internal Says that the process is at a rare and delicate point, which then draws as many faults as many steps would. */
  tempt(actor: SimProcess): void {
    this.step(actor, undefined, DELICATE_STEPS);
  }

  /** @internal Counts a disk call or a frame, and tells whether a fault follows it at once. */
  step(actor: SimProcess, channel?: SimChannel, weight = 1): boolean {
    if (actor.name !== (this.victim ?? actor.name)) return false;
    const step = ++this.steps;
    if ((this.countdown -= this.listedStrikes ? 1 : weight) > 0) return false;
    const listed = this.listedStrikes?.shift();
    this.countdown = Infinity;
    this.world.after(0, () => {
      if (this.stopped) return;
      const drawn = this.world.random.weighted(this.kinds, (each) => STRIKES[each]!);
      const fault: Fault = { kind: drawn, ...listed, step };
      if (this.strike(fault, actor, channel)) this.strikes.push(fault);
      this.left--;
      this.rewind();
    });
    return true;
  }

  /** @internal */
  count(kind: FaultKind): void {
    this.struck[kind] = (this.struck[kind] ?? 0) + 1;
  }

  private allows(kind: FaultKind): boolean {
    return STRIKES[kind] !== undefined || (this.listedConditions?.includes(kind) ?? true);
  }

  private rewind(): void {
    const { random } = this.world;
    // Some faults come in bursts, to strike the recovery from the one before.
    const gap = random.chance(0.25) ? random.int(1, 60) : 2 * this.meanGap * random.fraction();
    if (this.listedStrikes) this.countdown = (this.listedStrikes.at(0)?.step ?? Infinity) - this.steps;
    else if (this.left > 0) this.countdown = gap;
  }

  /** Tells whether it found something to strike, and notes the victim in the fault. */
  private strike(fault: Fault, actor: SimProcess, used?: SimChannel): boolean {
    const { world } = this;
    const { random } = world;
    const { kind } = fault;
    if (kind === "powerCut") {
      world.cutPower();
      return true;
    }
    if (kind === "diskFull") this.fillDisk();
    else {
      const victim = this.pickVictim(actor, fault.victim);
      if (!victim) return false;
      if (CONNECTION_FAULTS.includes(kind)) {
        if (!this.harmConnection(kind, used)) return false;
      } else fault.victim = victim.name;
      if (kind === "kill") victim.kill();
      else if (kind === "pause") this.freeze(victim, "paused");
      else if (kind === "block") this.freeze(victim, "blocked");
      else if (kind === "partition") world.network.isolate(victim.host.name, this.outageMs(20, 20_000));
      else if (kind === "ioError") victim.disk.failingCalls = random.pick([1, 1, 1, 2, 5]);
      else if (kind === "failedSync") victim.disk.failingSyncs = random.pick([1, 1, 2]);
    }
    this.count(kind);
    return true;
  }

  private pickVictim(actor: SimProcess, listed?: string): SimProcess | undefined {
    const { processes, random } = this.world;
    const victims = [...processes].filter(({ name, spared }) => !spared && name === (this.victim ?? name));
    const drawn: SimProcess | undefined =
      victims.includes(actor) && random.chance(0.6) ? actor : random.pick(victims);
    return listed === undefined || drawn?.name === listed
      ? drawn
      : victims.find(({ name }) => name === listed);
  }

  private freeze(victim: SimProcess, how: Freeze): void {
    const { random } = this.world;
    victim.freeze(how, random.chance(0.03) ? random.int(60_000, 90_000) : this.outageMs(50, 12_000));
  }

  /** A lone victim stays away for longer than the others may wait. */
  private outageMs(shortest: number, longest: number): number {
    return this.world.random.scale(this.victim === undefined ? shortest : LONE_OUTAGE_MS, longest);
  }

  private fillDisk(): void {
    const { world } = this;
    const ms = world.random.scale(1, 5000);
    world.files.full = true;
    world.trace("fault", "the disk is full").until = world.now + ms;
    world.after(ms, () => (world.files.full = false));
  }

  private harmConnection(kind: FaultKind, used?: SimChannel): boolean {
    const { world } = this;
    const { random } = world;
    const ends = [...world.network.channels].filter((end) => !end.process.spared && !end.peer.process.spared);
    const end = used && ends.includes(used) ? used : random.pick(ends);
    if (!end) return false;
    const { peer } = end;
    const event = end.process.trace("fault", `${kind} on its connection to ${peer.process.name}`);
    const resetBoth = (): void => [end, peer].forEach((each) => each.reset());
    if (kind === "cut") resetBoth();
    else if (kind === "stall") {
      const ms = random.scale(10, 10_000);
      random.pick([end, peer]).stall(ms);
      event.until = world.now + ms;
    } else if (kind === "loseReply") {
      end.deaf = true;
      world.after(random.scale(1, 200), resetBoth);
    } else {
      end.deaf = peer.deaf = true;
      if (random.chance(0.6)) random.pick([end, peer]).reset();
    }
    return true;
  }
}
