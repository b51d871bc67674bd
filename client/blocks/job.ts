// One operation that a caller waits for.
import type { Cancel, Clock } from "../../shared/environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { onGiveUp } from "../../shared/wait.ts";
import type { Attempt } from "./attempt.ts";
import type { UpdateOptions } from "./interface.ts";

export class Job<T = unknown> {
  readonly operation: (attempt: Attempt) => Promise<T>;
  readonly done: Promise<T>;
  /** Whether its caller may give it up. */
  readonly cancellable: boolean;
  givenUp = false;
  /** Whether a commit of it is on its way. */
  inDoubt = false;
  /** Lets go of what it holds. */
  onGiveUp?: () => void;
  /** Of its latest run. */
  failed = false;
  outcome: unknown;
  private resolve!: (value: T) => void;
  private reject!: (error: unknown) => void;
  private readonly stopWaiting?: Cancel;

  constructor(clock: Clock, operation: (attempt: Attempt) => Promise<T>, options: UpdateOptions | undefined) {
    this.operation = operation;
    this.done = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    this.cancellable = options?.signal !== undefined || options?.timeoutMs !== undefined;
    if (options && this.cancellable)
      this.stopWaiting = onGiveUp(clock, options, "The call", (error) => this.giveUp(error));
  }

  /** Hands on the outcome of its latest run. */
  finish(): void {
    if (this.failed) return this.fail(this.outcome);
    this.stopWaiting?.();
    this.resolve(this.outcome as T);
  }

  fail(error: unknown): void {
    this.stopWaiting?.();
    this.reject(error);
  }

  private giveUp(error: H5CoordError): void {
    this.givenUp = true;
    this.onGiveUp?.();
    const doubt = `${error.message} after its commit was sent, so it happened once or not at all`;
    this.reject(this.inDoubt ? new H5CoordError("OUTCOME_UNKNOWN", doubt, { cause: error }) : error);
  }
}
