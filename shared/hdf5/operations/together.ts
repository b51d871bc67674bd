// Short calls that share a commit run as one step, which reads and writes a group's heap and indexes once for all.
import { H5CoordError, hasCode } from "../../errors.ts";
import type { FileStep } from "../objects/hdf5-file.ts";
import { holdingLinks } from "../structures/links.ts";
import type { HeapContext } from "../types/global-heap.ts";

/** Runs a step so that its failure undoes it alone. */
export type Isolate = <T>(step: FileStep<T>) => Promise<T>;

/** `earlier` has the outcomes of the steps before it. */
export type SharedStep<T> = (ctx: HeapContext, earlier: readonly (T | H5CoordError)[]) => Promise<T>;

function asOutcome(error: unknown): H5CoordError {
  if (error instanceof H5CoordError && !hasCode(error, "INTERNAL")) return error;
  throw error;
}

/** Gives for each step its result, or why it alone failed. */
export async function runTogether<T>(
  steps: readonly SharedStep<T>[],
  isolate: Isolate,
): Promise<(T | H5CoordError)[]> {
  const together = (ctx: HeapContext): Promise<T[]> =>
    holdingLinks(ctx, async () => {
      const results: T[] = [];
      for (const step of steps) results.push(await step(ctx, results));
      return results;
    });
  const shared = steps.length > 1 ? await isolate(together).catch(asOutcome) : undefined;
  if (Array.isArray(shared)) return shared;
  const outcomes: (T | H5CoordError)[] = [];
  for (const step of steps) outcomes.push(await isolate((ctx) => step(ctx, outcomes)).catch(asOutcome));
  return outcomes;
}
