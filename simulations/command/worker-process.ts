// The command runs no workload itself, so that it can tell of one that loops for ever or ends its process.
import { type ChildProcess, fork } from "node:child_process";
import { fromWireError, H5CoordError, type WireError } from "../../shared/errors.ts";
import { programPath } from "../../shared/node/programs.ts";
import type { Jobs, Subject } from "./jobs.ts";

export interface Request {
  subject: Subject;
  job: keyof Jobs;
  argument: unknown;
}

/** A worker says what it is `doing` whenever that changes, and again and again while a run makes progress. */
export type News = { doing: string } | { answer: unknown } | { error: WireError };

type Answer<Job extends keyof Jobs> = Awaited<ReturnType<Jobs[Job]>>;

/** Nearly all that a seed allocates dies with it, so fewer collections save time. */
const ROOMY_HEAP = "--max-semi-space-size=64";

export class WorkerProcess {
  private readonly child: ChildProcess;
  private readonly subject: Subject;
  private readonly watchdog: NodeJS.Timeout;
  private job: { resolve(answer: unknown): void; reject(error: Error): void } | undefined;
  private breakdown: Error | undefined;
  private doing: string | undefined;
  private silentSeconds = 0;

  constructor(subject: Subject, timeoutSeconds: number) {
    this.subject = subject;
    this.child = fork(programPath("simulations/command/worker"), {
      execArgv: [...process.execArgv, ROOMY_HEAP],
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    })
      .on("message", (news: News) => this.hear(news))
      .on("error", (error) => this.breakDown(error))
      .on("close", (status, signal) => {
        this.giveUp(`ended the real process that ran it, with ${signal ?? `status ${status}`}`);
      });
    // Seconds are counted one by one, so that a command that was suspended does not blame its workers.
    this.watchdog = setInterval(() => {
      if (!this.job || this.doing === undefined || ++this.silentSeconds <= timeoutSeconds) return;
      this.giveUp(
        `has stood still for ${timeoutSeconds} s of real time. Look for a loop that never waits, or raise --timeout`,
      );
    }, 1000);
  }

  /** One job at a time. */
  ask<Job extends keyof Jobs>(job: Job, ...[argument]: Parameters<Jobs[Job]>): Promise<Answer<Job>> {
    return new Promise((resolve, reject) => {
      if (this.breakdown) return reject(this.breakdown);
      this.job = { resolve, reject };
      this.child.send({ subject: this.subject, job, argument } satisfies Request);
    });
  }

  /** An idle worker exits by itself, which lets Node write a profile. */
  end(): void {
    clearInterval(this.watchdog);
    if (this.job) this.child.kill("SIGKILL");
    else if (this.child.connected) this.child.disconnect();
  }

  private hear(news: News): void {
    this.silentSeconds = 0;
    if ("doing" in news) this.doing = news.doing;
    else if ("error" in news) this.breakDown(fromWireError(news.error));
    else {
      this.job?.resolve(news.answer);
      this.job = undefined;
    }
  }

  private breakDown(error: Error): void {
    this.breakdown ??= error;
    this.job?.reject(error);
  }

  private giveUp(what: string): void {
    const code = this.subject.workload === undefined ? "INTERNAL" : "INVALID_ARGUMENT";
    this.breakDown(new H5CoordError(code, `${this.doing ?? "The simulator"} ${what}`));
  }
}
