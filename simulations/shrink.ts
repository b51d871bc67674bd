// Looks for the fewest faults with which a seed still fails in the same way.
import { H5CoordError } from "../shared/errors.ts";
import { type RunResult, type Scenario, simulate } from "./run.ts";
import { type Fault, formatFaults, parseFaults } from "./world/fault-list.ts";
import type { Failure } from "./world/world.ts";

/** The search is bounded in runs and in steps, not in time, so that it always finds the same. */
const MAX_RUNS = 500;
const MAX_STEPS = 1_000_000;

/** Fewer faults give other numbers and times, so two failures are the same if their words and their place are. */
function symptomOf({ message, cause }: Failure): string {
  const isThrownByScenario = cause instanceof Error && !(cause instanceof H5CoordError);
  const place = isThrownByScenario ? /^ +at .*/m.exec(cause.stack ?? "")?.[0] : "";
  return `${message.split(/[\n;]/)[0].replace(/-?\d[\d.]*/g, "#")} ${place}`;
}

function moved(faults: Fault[], steps: number): Fault[] {
  return faults.map((fault) => (fault.step ? { ...fault, step: Math.max(1, fault.step + steps) } : fault));
}

/** Without the other faults a strike meets another moment of the work, so what is left is also tried earlier and later. */
function* smallerLists(faults: Fault[]): Generator<Fault[]> {
  const singles = faults.map((fault) => [fault]);
  const pairs = faults.flatMap((first, index) => faults.slice(index + 1).map((second) => [first, second]));
  const withoutOne = faults.map((_, index) => faults.toSpliced(index, 1)).reverse();
  const smaller = (lists: Fault[][]): Fault[][] => lists.filter(({ length }) => length < faults.length);
  yield* smaller([[], ...singles, ...withoutOne, ...pairs]);
  const lastStep = faults.at(-1)?.step ?? 0;
  for (let distance = 1; distance < lastStep; distance++) {
    for (const list of smaller([...singles, ...withoutOne]))
      yield* [moved(list, -distance), moved(list, distance)];
  }
}

/**
 * Runs the seed of a failed result again with fewer and fewer faults. Gives the run with the fewest that fails in the
 * same way, or the result itself if there is none.
 */
export async function shrink(scenario: Scenario, result: RunResult): Promise<RunResult> {
  if (!result.failure) return result;
  const symptom = symptomOf(result.failure);
  const tried = new Set<string>();
  let steps = result.steps;

  async function findSmaller(than: RunResult): Promise<RunResult | undefined> {
    for (const list of smallerLists(parseFaults(than.faultList))) {
      if (tried.size >= MAX_RUNS || steps >= MAX_STEPS) break;
      const faultList = formatFaults(list);
      if (tried.has(faultList)) continue;
      tried.add(faultList);
      const run = await simulate(scenario, { seed: result.seed, faultList });
      steps += run.steps;
      // A strike that found no victim is missing from the run's own list, which then may not repeat it.
      if (run.failure && symptomOf(run.failure) === symptom) return { ...run, faultList };
    }
    return undefined;
  }

  for (let best = result; ;) {
    const smaller = await findSmaller(best);
    if (!smaller) return best;
    best = smaller;
  }
}
