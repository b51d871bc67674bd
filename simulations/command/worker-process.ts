// The command runs no workload itself, so that it can tell of one that loops for ever or ends its process.
import { type ChildProcess, fork } from "node:child_process";
import { fromWireError, H5CoordError, type WireError } from "../../shared/errors.ts";
import { programPath } from "../../shared/node/programs.ts";
import { deferred, ignore } from "../../shared/wait.ts";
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
  private readonly broken = deferred<never>();
  private onAnswer: ((answer: unknown) => void) | undefined;
  private doing: string | undefined;
  private silentSeconds = 0;

  constructor(subject: Subject, timeoutSeconds: number) {
    this.subject = subject;
    this.broken.promise.catch(ignore);
    this.child = fork(programPath("simulations/command/worker"), {
      execArgv: [...process.execArgv, ROOMY_HEAP],
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    })
      .on("message", (news: News) => this.hear(news))
      .on("error", this.broken.reject)
      .on("close", (status, signal) => {
        this.giveUp(`ended the real process that ran it, with ${signal ?? `status ${status}`}`);
      });
    // Seconds are counted one by one, so that a command that was suspended does not blame its workers.
    this.watchdog = setInterval(() => {
      if (!this.onAnswer || this.doing === undefined || ++this.silentSeconds <= timeoutSeconds) return;
      this.giveUp(
        `has stood still for ${timeoutSeconds} s of real time. Look for a loop that never waits, or raise --timeout`,
      );
    }, 1000);
  }

  /** One job at a time. */
  ask<Job extends keyof Jobs>(job: Job, ...[argument]: Parameters<Jobs[Job]>): Promise<Answer<Job>> {
    const answered = new Promise((resolve) => (this.onAnswer = resolve));
    this.child.send({ subject: this.subject, job, argument } satisfies Request, ignore);
    return Promise.race([this.broken.promise, answered]) as Promise<Answer<Job>>;
  }

  /** An idle worker exits by itself, which lets Node write a profile. */
  end(): void {
    clearInterval(this.watchdog);
    if (this.onAnswer) this.child.kill("SIGKILL");
    else if (this.child.connected) this.child.disconnect();
  }

  private hear(news: News): void {
    this.silentSeconds = 0;
    if ("doing" in news) this.doing = news.doing;
    else if ("error" in news) this.broken.reject(fromWireError(news.error));
    else {
      this.onAnswer?.(news.answer);
      this.onAnswer = undefined;
    }
  }

  private giveUp(what: string): void {
    const code = this.subject.workload === undefined ? "INTERNAL" : "INVALID_ARGUMENT";
    this.broken.reject(new H5CoordError(code, `${this.doing ?? "The simulator"} ${what}`));
  }
}
