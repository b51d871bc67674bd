// Chooses what goes wrong, and when. Faults are timed in disk calls and frames, not in milliseconds, so that
// they strike in the middle of work and not while everyone waits.
import type { SimChannel } from "./network.ts";
import type { Freeze, SimProcess } from "./process.ts";
import type { World } from "./world.ts";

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

/** The faults that strike at one moment, and how often each is chosen. The others are conditions. */
const STRIKES: Partial<Record<FaultKind, number>> = {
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

  /** @internal */
  constructor(world: World, only?: readonly FaultKind[]) {
    this.world = world;
    const share = world.random.pick([0.25, 0.5, 0.8]);
    const chosen = (Object.keys(FAULTS) as FaultKind[]).filter(() => world.random.chance(share));
    this.enabled = new Set(only ?? chosen);
  }

  /** Whether this run has the kind, and the faults have not been stopped. */
  has(kind: FaultKind): boolean {
    return !this.stopped && this.enabled.has(kind);
  }

  /** Whether any of these kinds has struck so far; with none named, whether any fault has. */
  seen(...kinds: FaultKind[]): boolean {
    if (kinds.length === 0) return Object.keys(this.struck).length > 0;
    return kinds.some((kind) => this.struck[kind] !== undefined);
  }

  /** Lets faults of this run's kinds strike. */
  start({ count, steps, except = [], only, victim }: FaultPlan): void {
    const kinds = (only ?? [...this.enabled]).filter((kind) => !except.includes(kind));
    this.enabled = new Set(kinds);
    this.victim = victim;
    this.kinds = kinds.filter((kind) => STRIKES[kind]);
    this.left = this.kinds.length > 0 ? count : 0;
    this.meanGap = steps / (count + 1);
    this.world.trace("note", `faults: ${kinds.join(", ")}`);
    this.rewind();
  }

  /** No fault begins from now on. Pauses and partitions run their course. */
  stop(): void {
    this.stopped = true;
    this.countdown = Infinity;
    this.world.files.full = false;
    for (const { disk } of this.world.processes) disk.failingCalls = disk.failingSyncs = 0;
    this.world.trace("note", "the faults stop");
  }

  /** @internal Says that the process is at a rare and delicate point, which then draws as many faults as many steps would. */
  tempt(actor: SimProcess): void {
    this.step(actor, undefined, DELICATE_STEPS);
  }

  /** @internal Counts a disk call or a frame, and tells whether a fault follows it at once. */
  step(actor: SimProcess, channel?: SimChannel, weight = 1): boolean {
    if (actor.name !== (this.victim ?? actor.name) || (this.countdown -= weight) > 0) return false;
    this.countdown = Infinity;
    this.world.after(0, () => {
      if (this.stopped) return;
      const kind = this.world.random.weighted(this.kinds, (each) => STRIKES[each]!);
      if (kind === "powerCut") this.world.cutPower();
      else if (this.strike(kind, actor, channel)) this.count(kind);
      this.left--;
      this.rewind();
    });
    return true;
  }

  /** @internal */
  count(kind: FaultKind): void {
    this.struck[kind] = (this.struck[kind] ?? 0) + 1;
  }

  private rewind(): void {
    const { random } = this.world;
    // Some faults come in bursts, to strike the recovery from the one before.
    const gap = random.chance(0.25) ? random.int(1, 60) : 2 * this.meanGap * random.fraction();
    if (this.left > 0) this.countdown = gap;
  }

  private strike(kind: FaultKind, actor: SimProcess, used?: SimChannel): boolean {
    const { world } = this;
    const { random } = world;
    if (kind === "diskFull") this.fillDisk();
    else {
      const victims = [...world.processes].filter(
        ({ name, spared }) => !spared && name === (this.victim ?? name),
      );
      const victim = victims.includes(actor) && random.chance(0.6) ? actor : random.pick(victims);
      if (!victim) return false;
      if (kind === "kill") victim.kill();
      else if (kind === "pause") this.freeze(victim, "paused");
      else if (kind === "block") this.freeze(victim, "blocked");
      else if (kind === "partition") world.network.isolate(victim.host.name, this.outageMs(20, 20_000));
      else if (kind === "ioError") victim.disk.failingCalls = random.pick([1, 1, 1, 2, 5]);
      else if (kind === "failedSync") victim.disk.failingSyncs = random.pick([1, 1, 2]);
      else return this.harmConnection(kind, used);
    }
    return true;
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
