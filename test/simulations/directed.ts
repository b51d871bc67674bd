import { expect } from "vitest";
import { simulate } from "../../simulations/index.ts";

export const PATH = "/data/run.h5";

/** Runs a scene with no faults but those that it makes itself. */
export async function passes(run) {
  const { failure } = await simulate({ name: "directed", run }, { seed: 0, faults: [] });
  expect(failure?.message).toBeUndefined();
}

export const outcomeOf = (call) =>
  call.then(
    () => "done",
    (error) => error.code,
  );
