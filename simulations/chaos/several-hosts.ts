// Two users on hosts made of namespaces, with no variable set. Whole hosts come to harm, most often the owner's.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BLOCKED_PATIENCE_MS } from "../../coordinator/files/dumps.ts";
import { readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import type { SeededRandom } from "../world/random.ts";
import { ALICE, BOB, Cluster } from "./cluster.ts";
import { type Host, type HostProcess, ROOT } from "./host.ts";
import { FILE_NAME, type Place, type Site, type Victims } from "./site.ts";

/** Some absences outlast a take-over. */
const ABSENCE_MS = [10, 20_000] as const;
/** An owner that wakes must notice its successor before it lets go of its locks. */
const WAKING_MS = 1000;
/** A scheduler's time between SIGTERM and SIGKILL. */
const GRACE_MS = [1, 2000] as const;

const isCoordinator = ({ command }: HostProcess): boolean => command.includes("local-coordinator");

export class SeveralHosts implements Site {
  readonly name: string;
  readonly dataFolder: string;
  readonly takesPython = true;
  private readonly count: number;
  private readonly cluster: Cluster;
  /** The part of the latest long pause that is beyond a snapshot's patience. */
  private stall = { from: Infinity, to: Infinity };

  constructor(count: number, folder: string) {
    this.name = `${count} hosts`;
    this.count = count;
    this.cluster = new Cluster(folder);
    this.dataFolder = this.cluster.folder;
  }

  /** The last host is the safe place. */
  start(): Promise<void> {
    return this.cluster.start(this.count + 1);
  }

  placeForWriter(random: SeededRandom): Place {
    const host = this.cluster.hosts[random.int(0, this.count - 1)];
    return { host: host.name, ...host.as(random.pick([ALICE, BOB])) };
  }

  safePlace(): Place {
    return this.cluster.hosts[this.count].as(ROOT);
  }

  async harm(victims: Victims): Promise<void> {
    const { random, tally } = victims;
    const { hosts } = this.cluster;
    const owner = (await readOwnerRecord(nodeDisk, join(this.dataFolder, FILE_NAME)))?.owner;
    const owners = hosts.filter(({ name }) => owner?.kind === "local" && name === owner.process.host);
    const host = (random.chance(0.7) ? owners.at(0) : undefined) ?? random.pick(hosts);
    const choice = random.int(1, 100);
    if (choice <= 60 || host === hosts[this.count]) {
      tally.kills.coordinator += host.signal("SIGKILL", isCoordinator).length;
    } else if (choice <= 80) {
      tally.hosts.jobsEnded++;
      await endAll(victims, host, async () => {
        host.signal("SIGTERM");
        await sleep(random.scale(...GRACE_MS));
        host.signal("SIGKILL");
      });
    } else if (choice <= 88) {
      tally.hosts.killed++;
      await endAll(victims, host, () => host.kill());
      await host.boot();
    } else if (choice <= 94) {
      tally.pauses++;
      host.pause();
      const [now, ms] = [performance.now(), random.scale(...ABSENCE_MS)];
      if (ms > BLOCKED_PATIENCE_MS)
        this.stall = { from: now + BLOCKED_PATIENCE_MS, to: now + ms + WAKING_MS };
      await sleep(ms);
      host.resume();
    } else {
      tally.hosts.cutOff++;
      await host.cutOff();
      await sleep(random.scale(...ABSENCE_MS));
      await host.rejoin();
    }
  }

  hasStalledSince(time: number): boolean {
    return this.stall.from <= performance.now() && time <= this.stall.to;
  }

  stop(): Promise<void> {
    return this.cluster.end();
  }
}

async function endAll(victims: Victims, host: Host, end: () => Promise<void>): Promise<void> {
  const writers = [...victims.writers].filter((writer) => writer.host === host.name);
  for (const { program } of writers) program.expectEnd();
  victims.tally.kills.coordinator += host.processes().filter(isCoordinator).length;
  await end();
  await victims.kill(writers);
}
