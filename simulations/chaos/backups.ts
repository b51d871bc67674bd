// `h5coord backup`, over and over while the round goes on. h5py judges each copy, and then edits it.
import { type ChildProcess, execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../shared/errors.ts";
import { programPath } from "../../shared/node/programs.ts";
import { type Claims, judge } from "./judge.ts";

export interface BackupTally {
  finished: number;
  killed: number;
  /** Those that met one restart of the coordinator after another, or an owner that stayed paused. */
  givenUp: number;
}

export interface BackupPlan {
  path: string;
  /** A folder to make for the copies. */
  folder: string;
  python: string;
  claims: Claims;
  /** A command that runs the backups elsewhere. */
  prefix(): string[];
  hasStalledSince(time: number): boolean;
}

const KILL_EVERY = 5;

export class Backups {
  private readonly plan: BackupPlan;
  private readonly tally: BackupTally;
  private child: ChildProcess | undefined;
  private running: Promise<void> | undefined;
  private state: "new" | "running" | "ending" | "ended" = "new";
  private lastMs = 0;

  /** It adds to `tally`. */
  constructor(plan: BackupPlan, tally: BackupTally) {
    this.plan = plan;
    this.tally = tally;
  }

  get hasEnded(): boolean {
    return this.state === "ended";
  }

  /** Does nothing once it has started. The file must have its datasets. */
  start(onFailure: (error: Error) => void): void {
    if (this.state !== "new") return;
    this.state = "running";
    this.running = this.repeat()
      .catch((error: unknown) => onFailure(new Error(`In a backup: ${messageOf(error)}`)))
      .finally(() => (this.state = "ended"));
  }

  /** Lets the backup that is under way be the last. */
  end(): void {
    if (this.state === "running") this.state = "ending";
  }

  async kill(): Promise<void> {
    this.end();
    this.child?.kill("SIGKILL");
    await this.running;
  }

  private async repeat(): Promise<void> {
    for (let count = 1; this.state === "running"; count++) {
      mkdirSync(this.plan.folder);
      await this.takeOne(count % KILL_EVERY === 0);
      rmSync(this.plan.folder, { recursive: true });
    }
  }

  private async takeOne(isToBeKilled: boolean): Promise<void> {
    const { path, folder, python, claims } = this.plan;
    const copy = join(folder, "copy.h5");
    const rowOfId = new Map(claims.rowOfId);
    // The first half of its time goes to starting Node.
    const timeout = isToBeKilled ? Math.ceil(this.lastMs * (0.5 + Math.random() / 2)) : 0;
    const began = performance.now();
    const [outcome, stderr] = await new Promise<[keyof BackupTally, string]>((resolve) => {
      const [program, ...args] = [
        ...this.plan.prefix(),
        process.execPath,
        programPath("cli/main"),
        "backup",
        path,
        copy,
      ];
      this.child = execFile(program, args, { timeout, killSignal: "SIGKILL" }, (error, _, text) =>
        resolve([error === null ? "finished" : error.killed ? "killed" : "givenUp", text]),
      );
    });
    if (outcome === "finished") this.lastMs = performance.now() - began;
    if (outcome === "givenUp" && !this.mayGiveUp(stderr, began)) throw new Error(`It failed: ${stderr}`);
    const left = readdirSync(folder).join();
    if (outcome !== "killed" && left !== (outcome === "finished" ? "copy.h5" : ""))
      throw new Error(`It ended with "${left}" in its folder. ${stderr}`);
    if (existsSync(copy)) await judge(python, copy, { rowOfId, sequences: claims.sequences });
    this.tally[outcome]++;
  }

  private mayGiveUp(stderr: string, began: number): boolean {
    if (stderr.includes("[SNAPSHOT_ENDED]")) return true;
    return (
      /No snapshot can be taken.*may be stopped \[TIMEOUT\]/.test(stderr) && this.plan.hasStalledSince(began)
    );
  }
}
