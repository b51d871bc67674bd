// One file, written through a series of kills and pauses, then recovered and judged.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { open } from "../../client/index.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { ignore } from "../../shared/wait.ts";
import type { DeploymentKind } from "../deployment.ts";
import type { SeededRandom } from "../world/random.ts";
import { Backups, type BackupTally } from "./backups.ts";
import { RealCoordinator } from "./coordinator.ts";
import { type Claims, judge } from "./judge.ts";
import { type CommandLine, nodeProgram, Program, signal } from "./program.ts";
import { pythonWriter } from "./python.ts";
import type { WriterJob } from "./writer.ts";

export interface RoundPlan {
  kind: DeploymentKind;
  folder: string;
  kills: number;
  writers: number;
  /** The judge's. */
  python: string;
  writerPython: string | undefined;
  random: SeededRandom;
  signal: AbortSignal;
}

export interface Tally {
  kills: Record<"writer" | "coordinator" | "dumper", number>;
  /** Those of the killed writers that ran Python. */
  pythonKills: number;
  pauses: number;
  acknowledged: number;
  changes: number;
  backups: BackupTally;
}

interface WriterProcess {
  program: Program;
  isPython: boolean;
  acknowledged: number;
  paused: boolean;
}

const STUCK_MS = 60_000;
const IDS_PER_WRITER = 2 ** 20;
/** Some pauses outlast a lease, and the patience of a client with a silent coordinator. */
const PAUSE_MS = [10, 6000] as const;

export function killsOf({ kills }: Tally): number {
  return kills.writer + kills.coordinator + kills.dumper;
}

export class Round {
  private readonly plan: RoundPlan;
  private readonly tally: Tally;
  private readonly job: Omit<WriterJob, "firstId">;
  private readonly coordinator: RealCoordinator;
  private readonly backups: Backups;
  private readonly writers = new Set<WriterProcess>();
  private readonly claims: Claims = { rowOfId: new Map(), sequences: [] };
  private readonly pythonWriter: CommandLine | undefined;
  private started = 0;
  private failure: Error | undefined;

  /** The round adds to `tally`. */
  constructor(plan: RoundPlan, tally: Tally) {
    const { random, folder, kind } = plan;
    this.plan = plan;
    this.tally = tally;
    this.coordinator = new RealCoordinator(kind, folder, this.onFailure);
    mkdirSync(join(folder, "data"), { recursive: true });
    // Python needs a coordinator that reaches the file.
    if (plan.writerPython !== undefined && kind !== "serve")
      this.pythonWriter = pythonWriter(plan.writerPython, folder);
    this.job = {
      path: join(folder, "data", "run.h5"),
      width: random.pick([16, 2048, 20_000]),
      compression: random.pick([undefined, "gzip"]),
      durability: random.pick(["power", "process"]),
    };
    this.backups = new Backups(
      { path: this.job.path, folder: join(folder, "backup"), python: plan.python, claims: this.claims },
      tally.backups,
    );
  }

  async run(): Promise<void> {
    const { plan, tally, job } = this;
    const goal = killsOf(tally) + plan.kills;
    try {
      await this.coordinator.start();
      // The writers' last deaths count too.
      do await this.harm();
      while (killsOf(tally) + plan.writers < goal);
      this.backups.end();
      await this.letAllWrite();
      await this.until("the last backup", () => this.backups.hasEnded);
      await this.killWriters();
      await (await open(job.path, "r+", { durability: job.durability, timeoutMs: STUCK_MS })).close();
      await this.until("the removal of the .coord folder", () => !existsSync(ownerFolder(job.path)));
      tally.changes += await judge(plan.python, job.path, this.claims);
      tally.acknowledged += this.claims.rowOfId.size;
    } finally {
      await Promise.all(Array.from(this.writers, ({ program }) => program.kill()));
      await this.backups.kill();
      await this.coordinator.stop();
    }
  }

  private readonly onFailure = (error: Error): void => void (this.failure ??= error);

  private async harm(): Promise<void> {
    const { coordinator, tally } = this;
    const { random } = this.plan;
    this.startWriters();
    const writer = random.pick([...this.writers].filter(({ paused }) => !paused));
    const before = writer.acknowledged;
    await this.until("a writer's next commit", () => writer.acknowledged > before);
    this.backups.start(this.onFailure);
    await sleep(random.scale(1, 100));
    const choice = random.int(1, 100);
    if (choice <= 58) return this.killWriter(writer);
    if (choice <= 68) return this.pauseWriter(writer);
    const pids = await coordinator.pids();
    if (choice <= 72)
      return this.pause(random.chance(0.5) ? (pids.dumper ?? pids.coordinator) : pids.coordinator);
    const everything = choice > 94;
    const dumperDies = pids.dumper !== undefined && (everything || random.chance(0.4));
    if (dumperDies && signal(pids.dumper!, "SIGKILL")) tally.kills.dumper++;
    if (dumperDies && !everything) return;
    await Promise.all([coordinator.kill(pids), everything && this.killWriters()]);
    tally.kills.coordinator++;
    await coordinator.start();
  }

  private startWriters(): void {
    while (this.writers.size < this.plan.writers) {
      const job: WriterJob = { ...this.job, firstId: ++this.started * IDS_PER_WRITER };
      // The two languages keep their shares, whoever is killed.
      const inPython = [...this.writers].filter(({ isPython }) => isPython).length;
      const python = inPython < this.plan.writers / 2 ? this.pythonWriter : undefined;
      if (python) this.claims.sequences.push({ first: job.firstId, end: job.firstId + IDS_PER_WRITER });
      const onLine = (line: string): void => {
        const [id, row] = line.split(" ").map(Number);
        this.claims.rowOfId.set(id, row);
        writer.acknowledged++;
      };
      const program = new Program(python ?? nodeProgram("simulations/chaos/writer"), [JSON.stringify(job)], {
        onLine,
        onFailure: this.onFailure,
      });
      const writer = { program, isPython: python !== undefined, acknowledged: 0, paused: false };
      this.writers.add(writer);
    }
  }

  /** Each writer must get on by itself, those that were paused too. */
  private async letAllWrite(): Promise<void> {
    this.startWriters();
    await this.until("the end of the pauses", () => ![...this.writers].some(({ paused }) => paused));
    const before = Array.from(this.writers, (writer) => [writer, writer.acknowledged] as const);
    await this.until("a commit of every writer", () =>
      before.every(([{ acknowledged }, count]) => acknowledged > count),
    );
  }

  private async killWriter(writer: WriterProcess): Promise<void> {
    this.writers.delete(writer);
    this.tally.kills.writer++;
    if (writer.isPython) this.tally.pythonKills++;
    await writer.program.kill();
  }

  private async killWriters(): Promise<void> {
    await Promise.all(Array.from(this.writers, (writer) => this.killWriter(writer)));
  }

  /** The harm goes on meanwhile. One writer always runs. */
  private pauseWriter(writer: WriterProcess): void {
    if ([...this.writers].filter(({ paused }) => !paused).length < 2) return;
    const { pid } = writer.program;
    writer.paused = signal(pid, "SIGSTOP");
    this.tally.pauses++;
    sleep(this.plan.random.scale(...PAUSE_MS), undefined, { ref: false }).then(() => {
      writer.paused = false;
      if (this.writers.has(writer)) signal(pid, "SIGCONT");
    }, ignore);
  }

  private async pause(pid: number): Promise<void> {
    if (!signal(pid, "SIGSTOP")) return;
    this.tally.pauses++;
    await sleep(this.plan.random.scale(...PAUSE_MS));
    signal(pid, "SIGCONT");
  }

  private async until(what: string, condition: () => boolean): Promise<void> {
    for (const began = performance.now(); !this.failure && !condition(); await sleep(5)) {
      this.plan.signal.throwIfAborted();
      if (performance.now() - began > STUCK_MS)
        throw new Error(`Stuck: ${what} took over ${STUCK_MS / 1000} s`);
    }
    if (this.failure) throw this.failure;
  }
}
