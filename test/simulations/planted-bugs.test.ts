import { expect, onTestFinished, test } from "vitest";
import { simulate } from "../../simulations/run.ts";
import { scenarios } from "../../simulations/scenarios.ts";
import { plant, plantedBugs } from "./planted-bugs.ts";

const MAX_SEEDS = 600;

test.each(plantedBugs)("it is caught when $bug", { timeout: 600_000 }, async (planted) => {
  const { scenario: name = "blocks", faults, verdict } = planted;
  const scenario = scenarios.find((each) => each.name === name);
  const remove = plant(planted);
  onTestFinished(remove);
  let seed = 0;
  while (!verdict.test((await simulate(scenario, { seed, faults })).failure?.message ?? "")) {
    expect(++seed).toBeLessThan(MAX_SEEDS);
  }
  remove();
  expect((await simulate(scenario, { seed, faults })).failure).toBeUndefined();
});
