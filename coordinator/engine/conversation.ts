// A client's transaction, which spans several requests. Whenever it has to run again, the request that waits
// is answered with `again`, and the client starts over.
import { H5CoordError } from "../../shared/errors.ts";
import { type Deferred, deferred } from "../../shared/wait.ts";

type PartResult = object;

/** Runs the body as a transaction, as often as it takes. */
export type Transact<Context> = (body: (context: Context) => Promise<void>) => Promise<PartResult>;

type TransactionPart<Context> = ((context: Context) => Promise<PartResult>) | "commit" | "abort";

interface QueuedPart<Context> extends Deferred<PartResult> {
  readonly step: TransactionPart<Context>;
}

export class Conversation<Context> {
  readonly number: number;
  over = false;
  private readonly finished: Promise<void>;
  /** The request that has not been taken up yet. */
  private waiting?: QueuedPart<Context>;
  /** The request that has, and is not answered yet. */
  private current?: QueuedPart<Context>;
  private wake?: () => void;
  private abandoned = false;
  /** Why it ended while the client was not asking. */
  private failure: unknown = new H5CoordError("IN_TRANSACTION", "The transaction is over");
  private readonly aborted = new H5CoordError("ABORTED", "The client gave its transaction up");

  constructor(number: number, transact: Transact<Context>) {
    this.number = number;
    this.finished = transact((context) => this.converse(context)).then(
      (answer) => this.finish((turn) => turn.resolve(answer)),
      (error: unknown) => {
        this.failure = error;
        this.finish((turn) => (error === this.aborted ? turn.resolve({}) : turn.reject(error)));
      },
    );
  }

  ask(step: TransactionPart<Context>): Promise<PartResult> {
    if (this.over) return Promise.reject(this.failure);
    if (this.waiting ?? this.current)
      return Promise.reject(
        new H5CoordError("PROTOCOL", "In a transaction, a request must wait for the last one's answer"),
      );
    this.waiting = { ...deferred<PartResult>(), step };
    this.wake?.();
    return this.waiting.promise;
  }

  /** Resolves when it has committed, or never will. */
  abandon(): Promise<void> {
    this.abandoned = true;
    this.wake?.();
    return this.finished;
  }

  private finish(answer: (turn: QueuedPart<Context>) => void): void {
    this.over = true;
    const turn = this.current ?? this.waiting;
    if (turn) answer(turn);
  }

  private async converse(context: Context): Promise<void> {
    this.current?.resolve({ again: true });
    for (;;) {
      this.current = undefined;
      while (!this.waiting && !this.abandoned) await new Promise<void>((wake) => (this.wake = wake));
      const turn = (this.current = this.waiting);
      this.waiting = undefined;
      if (!turn || this.abandoned || turn.step === "abort") throw this.aborted;
      if (turn.step === "commit") return;
      try {
        turn.resolve(await turn.step(context));
      } catch (error) {
        // Any other error is the way to end a stale attempt, or a sign that it read torn bytes.
        if (!(error instanceof H5CoordError)) throw error;
        turn.reject(error);
      }
    }
  }
}
