import type { Scenario } from "./run.ts";
import { SeededRandom } from "./world/random.ts";

/** The scenario that a seed runs when there is a choice. */
export function pickScenario(seed: number, among: readonly Scenario[]): Scenario {
  return new SeededRandom(-1 - seed).weighted(among, ({ weight = 1 }) => weight);
}
