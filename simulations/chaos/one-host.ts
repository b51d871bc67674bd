// All processes on this machine, with one kind of coordinator.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../shared/wait.ts";
import type { DeploymentKind } from "../deployment.ts";
import { RealCoordinator } from "./coordinator.ts";
import { signal } from "./program.ts";
import type { Place, Site, Victims, Writer } from "./site.ts";

/** Some pauses outlast a lease, and the patience of a client with a silent coordinator. */
const PAUSE_MS = [10, 6000] as const;

export class OneHost implements Site {
  readonly name: DeploymentKind;
  readonly dataFolder: string;
  readonly takesPython: boolean;
  private readonly coordinator: RealCoordinator;
  private onFailure: (error: Error) => void = ignore;

  constructor(kind: DeploymentKind, folder: string) {
    this.name = kind;
    this.dataFolder = join(folder, "data");
    this.takesPython = kind !== "serve";
    this.coordinator = new RealCoordinator(kind, folder, (error) => this.onFailure(error));
    mkdirSync(this.dataFolder);
  }

  start(onFailure: (error: Error) => void): Promise<void> {
    this.onFailure = onFailure;
    return this.coordinator.start();
  }

  placeForWriter(): Place {
    return this.safePlace();
  }

  safePlace(): Place {
    return { prefix: [] };
  }

  async harm(victims: Victims, writer: Writer): Promise<void> {
    const { coordinator } = this;
    const { random, tally } = victims;
    const choice = random.int(1, 42);
    if (choice <= 10) return pauseWriter(victims, writer);
    const pids = await coordinator.pids();
    if (choice <= 14)
      return pause(victims, random.chance(0.5) ? (pids.dumper ?? pids.coordinator) : pids.coordinator);
    const everything = choice > 36;
    const dumperDies = pids.dumper !== undefined && (everything || random.chance(0.4));
    if (dumperDies && signal(pids.dumper!, "SIGKILL")) tally.kills.dumper++;
    if (dumperDies && !everything) return;
    await Promise.all([coordinator.kill(pids), everything && victims.kill(victims.writers)]);
    tally.kills.coordinator++;
    await coordinator.start();
  }

  /** Its pauses are too short. */
  hasStalledSince(): boolean {
    return false;
  }

  stop(): Promise<void> {
    return this.coordinator.stop();
  }
}

/** The harm goes on meanwhile. One writer always runs. */
function pauseWriter({ writers, tally, random }: Victims, writer: Writer): void {
  if ([...writers].filter(({ paused }) => !paused).length < 2) return;
  const { pid } = writer.program;
  writer.paused = signal(pid, "SIGSTOP");
  tally.pauses++;
  sleep(random.scale(...PAUSE_MS), undefined, { ref: false }).then(() => {
    writer.paused = false;
    if (writers.has(writer)) signal(pid, "SIGCONT");
  }, ignore);
}

async function pause({ tally, random }: Victims, pid: number): Promise<void> {
  if (!signal(pid, "SIGSTOP")) return;
  tally.pauses++;
  await sleep(random.scale(...PAUSE_MS));
  signal(pid, "SIGCONT");
}
