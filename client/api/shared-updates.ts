// Small creations in flight together in one queue run as one operation, which reads and writes their group's
// heap and indexes once for all of them.
import { H5CoordError } from "../../shared/errors.ts";
import type { FileStep } from "../../shared/hdf5/objects/hdf5-file.ts";
import { type Isolate, runTogether } from "../../shared/hdf5/operations/together.ts";
import { type ObjectId } from "../../shared/transactions/transaction.ts";
import { SHARED_WAIT_MS } from "../blocks/interface.ts";

/** Runs an operation in a queue. */
export type Submit = <T>(queue: ObjectId, operation: (isolate: Isolate) => Promise<T>) => Promise<T>;

/** For each step, its result or why it alone failed. */
type Outcomes = unknown[];

interface SharedUpdate {
  readonly steps: FileStep<unknown>[];
  readonly since: number;
  readonly outcomes: Promise<Outcomes>;
}

/** Below this weight nothing is staged, and a full batch stays far from the limit on one commit. */
export const MAX_SHARED_WEIGHT = 8 * 1024;
const MAX_STEPS = 128;

export class SharedUpdates {
  private readonly now: () => number;
  private readonly submit: Submit;
  /** Each queue's latest batch, until it starts or something else follows it. */
  private readonly open = new Map<ObjectId, SharedUpdate>();

  constructor(now: () => number, submit: Submit) {
    this.now = now;
    this.submit = submit;
  }

  async run<T>(queue: ObjectId, step: FileStep<T>): Promise<T> {
    const open = this.open.get(queue);
    const batch = open && this.now() - open.since <= SHARED_WAIT_MS ? open : this.start(queue);
    const place = batch.steps.push(step) - 1;
    if (batch.steps.length === MAX_STEPS) this.close(queue);
    const outcome = (await batch.outcomes)[place];
    if (outcome instanceof H5CoordError) throw outcome;
    return outcome as T;
  }

  /** Keeps later steps behind an operation that is about to join the queue. */
  close(queue: ObjectId): void {
    this.open.delete(queue);
  }

  private start(queue: ObjectId): SharedUpdate {
    const steps: FileStep<unknown>[] = [];
    const close = (): void => {
      if (this.open.get(queue)?.steps === steps) this.close(queue);
    };
    const operation = async (isolate: Isolate): Promise<Outcomes> => {
      // The queue may start the operation before `run` has added the first step.
      await Promise.resolve();
      close();
      return runTogether(steps, isolate);
    };
    const batch = { steps, since: this.now(), outcomes: this.submit(queue, operation).finally(close) };
    this.open.set(queue, batch);
    return batch;
  }
}
