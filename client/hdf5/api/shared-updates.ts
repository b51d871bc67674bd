// Small creations in flight together in one lane run as one operation, which reads and writes their group's
// heap and indexes once for all of them.
import { H5CoordError } from "../../../shared/errors.ts";
import { type ObjectId, SHARED_WAIT_MS } from "../../blocks/interface.ts";
import { holdingLinks } from "../structures/links.ts";
import type { HeapContext } from "../types/global-heap.ts";

type Step<T> = (ctx: HeapContext) => Promise<T>;
/** Runs a step so that its failure undoes it alone. */
export type Isolate = <T>(step: Step<T>) => Promise<T>;
/** Runs an operation in a lane. */
export type Submit = <T>(lane: ObjectId, operation: (isolate: Isolate) => Promise<T>) => Promise<T>;

/** For each step, its result or why it alone failed. */
type Outcomes = unknown[];

interface Batch {
  readonly steps: Step<unknown>[];
  readonly since: number;
  readonly outcomes: Promise<Outcomes>;
}

/** Below this weight nothing is staged, and a full batch stays far from the limit on one commit. */
export const MAX_SHARED_WEIGHT = 8 * 1024;
const MAX_STEPS = 128;

function asOutcome(error: unknown): H5CoordError {
  if (error instanceof H5CoordError) return error;
  throw error;
}

async function runAll(steps: readonly Step<unknown>[], isolate: Isolate): Promise<Outcomes> {
  const together = (ctx: HeapContext): Promise<Outcomes> =>
    holdingLinks(ctx, async () => {
      const results: Outcomes = [];
      for (const step of steps) results.push(await step(ctx));
      return results;
    });
  const shared = await isolate(together).catch(asOutcome);
  if (Array.isArray(shared)) return shared;
  if (steps.length === 1) throw shared;
  const outcomes: Outcomes = [];
  for (const step of steps) outcomes.push(await isolate(step).catch(asOutcome));
  return outcomes;
}

export class SharedUpdates {
  private readonly now: () => number;
  private readonly submit: Submit;
  /** Each lane's latest batch, until it starts or something else follows it. */
  private readonly open = new Map<ObjectId, Batch>();

  constructor(now: () => number, submit: Submit) {
    this.now = now;
    this.submit = submit;
  }

  async run<T>(lane: ObjectId, step: Step<T>): Promise<T> {
    const open = this.open.get(lane);
    const batch = open && this.now() - open.since <= SHARED_WAIT_MS ? open : this.start(lane);
    const place = batch.steps.push(step) - 1;
    if (batch.steps.length === MAX_STEPS) this.close(lane);
    const outcome = (await batch.outcomes)[place];
    if (outcome instanceof H5CoordError) throw outcome;
    return outcome as T;
  }

  /** Keeps later steps behind an operation that is about to join the lane. */
  close(lane: ObjectId): void {
    this.open.delete(lane);
  }

  private start(lane: ObjectId): Batch {
    const steps: Step<unknown>[] = [];
    const close = (): void => {
      if (this.open.get(lane)?.steps === steps) this.close(lane);
    };
    const operation = async (isolate: Isolate): Promise<Outcomes> => {
      // The lane may start the operation before `run` has added the first step.
      await Promise.resolve();
      close();
      return runAll(steps, isolate);
    };
    const batch = { steps, since: this.now(), outcomes: this.submit(lane, operation).finally(close) };
    this.open.set(lane, batch);
    return batch;
  }
}
