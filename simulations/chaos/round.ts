// One file, written through a series of kills and pauses, then recovered and judged.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import type { SeededRandom } from "../world/random.ts";
import { Backups } from "./backups.ts";
import { type Claims, judge } from "./judge.ts";
import { run } from "./namespaces.ts";
import { checkout, type CommandLine, nodeProgram, Program } from "./program.ts";
import { pythonWriter } from "./python.ts";
import { FILE_NAME, type Site, type Tally, type Victims, type Writer } from "./site.ts";
import type { WriterJob } from "./writer.ts";

export interface RoundPlan {
  site: Site;
  folder: string;
  kills: number;
  writers: number;
  /** The judge's. */
  python: string;
  writerPython: string | undefined;
  random: SeededRandom;
  signal: AbortSignal;
}

const STUCK_MS = 60_000;
const IDS_PER_WRITER = 2 ** 20;
/** The share of all harm. */
const WRITER_KILLS = 0.58;
/** Killed writers of other hosts count as present for a while, so it opens the file as they did. */
const REOPEN = `const { open } = await import("${pathToFileURL(join(checkout(), "dist/client/index.js")).href}");
const [, path, durability] = process.argv;
await (await open(path, "r+", { durability, timeoutMs: ${STUCK_MS} })).close();`;

export function killsOf({ kills }: Tally): number {
  return kills.writer + kills.coordinator + kills.dumper;
}

export class Round implements Victims {
  readonly random: SeededRandom;
  readonly tally: Tally;
  readonly writers = new Set<Writer>();
  private readonly plan: RoundPlan;
  private readonly job: Omit<WriterJob, "firstId">;
  private readonly backups: Backups;
  private readonly claims: Claims = { rowOfId: new Map(), sequences: [] };
  private readonly pythonWriter: CommandLine | undefined;
  private started = 0;
  private failure: Error | undefined;

  /** The round adds to `tally`. */
  constructor(plan: RoundPlan, tally: Tally) {
    const { random, folder, site } = plan;
    this.random = random;
    this.plan = plan;
    this.tally = tally;
    if (plan.writerPython !== undefined && site.takesPython)
      this.pythonWriter = pythonWriter(plan.writerPython, folder);
    this.job = {
      path: join(site.dataFolder, FILE_NAME),
      width: random.pick([16, 2048, 20_000]),
      compression: random.pick([undefined, "gzip"]),
      durability: random.pick(["power", "process"]),
    };
    this.backups = new Backups(
      {
        path: this.job.path,
        folder: join(folder, "backup"),
        python: plan.python,
        claims: this.claims,
        prefix: () => site.safePlace().prefix,
        hasStalledSince: (time) => site.hasStalledSince(time),
      },
      tally.backups,
    );
  }

  async run(): Promise<void> {
    const { plan, tally, job } = this;
    const goal = killsOf(tally) + plan.kills;
    try {
      await plan.site.start(this.onFailure);
      // The writers' last deaths count too.
      do await this.harm();
      while (killsOf(tally) + plan.writers < goal);
      this.backups.end();
      await this.letAllWrite();
      await this.until("the last backup", () => this.backups.hasEnded);
      await this.kill(this.writers);
      await run([
        ...plan.site.safePlace().prefix,
        process.execPath,
        "--input-type=module",
        "-e",
        REOPEN,
        job.path,
        job.durability,
      ]);
      await this.until("the removal of the .coord folder", () => !existsSync(ownerFolder(job.path)));
      tally.changes += await judge(plan.python, job.path, this.claims);
      tally.acknowledged += this.claims.rowOfId.size;
    } finally {
      await Promise.all(Array.from(this.writers, ({ program }) => program.kill()));
      await this.backups.kill();
      await plan.site.stop();
    }
  }

  async kill(writers: Iterable<Writer>): Promise<void> {
    const dying = [...writers];
    for (const writer of dying) {
      this.writers.delete(writer);
      this.tally.kills.writer++;
      if (writer.isPython) this.tally.pythonKills++;
    }
    await Promise.all(dying.map(({ program }) => program.kill()));
  }

  private readonly onFailure = (error: Error): void => void (this.failure ??= error);

  private async harm(): Promise<void> {
    const { random, site } = this.plan;
    this.startWriters();
    const writer = random.pick([...this.writers].filter(({ paused }) => !paused));
    const before = writer.acknowledged;
    await this.until("a writer's next commit", () => writer.acknowledged > before);
    this.backups.start(this.onFailure);
    await sleep(random.scale(1, 100));
    await (random.chance(WRITER_KILLS) ? this.kill([writer]) : site.harm(this, writer));
  }

  private startWriters(): void {
    while (this.writers.size < this.plan.writers) {
      const job: WriterJob = { ...this.job, firstId: ++this.started * IDS_PER_WRITER };
      // The two languages keep their shares, whoever is killed.
      const inPython = [...this.writers].filter(({ isPython }) => isPython).length;
      const python = inPython < this.plan.writers / 2 ? this.pythonWriter : undefined;
      if (python) this.claims.sequences.push({ first: job.firstId, end: job.firstId + IDS_PER_WRITER });
      const onLine = (text: string): void => {
        const [id, row] = text.split(" ").map(Number);
        this.claims.rowOfId.set(id, row);
        writer.acknowledged++;
      };
      const place = this.plan.site.placeForWriter(this.random);
      const line = { ...(python ?? nodeProgram("simulations/chaos/writer")), prefix: place.prefix };
      const program = new Program(line, [JSON.stringify(job)], {
        onLine,
        onFailure: this.onFailure,
      });
      const writer = { ...place, program, isPython: python !== undefined, acknowledged: 0, paused: false };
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

  private async until(what: string, condition: () => boolean): Promise<void> {
    for (const began = performance.now(); !this.failure && !condition(); await sleep(5)) {
      this.plan.signal.throwIfAborted();
      if (performance.now() - began > STUCK_MS)
        throw new Error(`Stuck: ${what} took over ${STUCK_MS / 1000} s`);
    }
    if (this.failure) throw this.failure;
  }
}
