// The simulator's scenarios of locks, spaces and teams pass, and fail when a bug is planted.
import { expect, onTestFinished, test, vi } from "vitest";
import { Lease } from "../../client/services/lease.ts";
import { LockTable } from "../../coordinator/core/lock-table.ts";
import { Ledger } from "../../coordinator/services/ledger.ts";
import { LockService } from "../../coordinator/services/locks.ts";
import { SpaceState } from "../../coordinator/services/space-state.ts";
import { TeamState } from "../../coordinator/services/team-state.ts";
import { TeamService } from "../../coordinator/services/teams.ts";
import { simulate } from "../../simulations/run.ts";
import { serviceScenarios } from "../../simulations/services/scenarios.ts";

const scenario = (name) => serviceScenarios.find((each) => each.name === name);

test.each([
  ["locks", ["lock grants", "deadlocks"]],
  ["spaces", ["ranges allocated", "ranges freed", "unknown outcomes in spaces"]],
  ["teams", ["collective calls", "hangs explained", "teams broken by faults"]],
])("%s keep their promises under faults", async (name, judged) => {
  const counts = {};
  for (let seed = 0; seed < 60; seed++) {
    const result = await simulate(scenario(name), { seed });
    expect(result.failure?.message, `seed ${seed}`).toBeUndefined();
    Object.assign(counts, result.counts);
  }
  expect(Object.keys(counts)).toEqual(expect.arrayContaining(judged));
});

/** `body` gets the original method first. */
function replace(type, method, body) {
  const original = type.prototype[method];
  vi.spyOn(type.prototype, method).mockImplementation(function (...args) {
    return body.call(this, original.bind(this), ...args);
  });
}

const answerEarly = () => replace(Ledger, "hold", (_hold, answer) => answer.proceed());

test.each([
  [
    "locks",
    "a grant is answered before it is durable",
    answerEarly,
    /at once|one token|not above|lost a lock/,
  ],
  [
    "locks",
    "held locks are forgotten at a restart",
    () => replace(LockService, "revive", () => ({})),
    /at once|lost a lock/,
  ],
  [
    "locks",
    "a client trusts its lease for ever",
    () => vi.spyOn(Lease.prototype, "leftMs", "get").mockReturnValue(1e6),
    /at once|trusts/,
  ],
  ["locks", "no deadlock is detected", () => replace(LockService, "breakDeadlocks", () => {}), /Stuck/],
  [
    "locks",
    "requests pass those that wait",
    () =>
      replace(LockTable, "blockers", function* (blockers, group) {
        for (const blocker of blockers(group)) if (this.held.has(blocker)) yield blocker;
      }),
    /overtook/,
    [],
  ],
  [
    "spaces",
    "a range is answered before it is durable",
    answerEarly,
    /both given|is lost|to nobody|INVALID_EXTENT/,
  ],
  [
    "spaces",
    "only the last outcome of a client is remembered",
    () =>
      replace(SpaceState, "remember", (remember, change) => {
        remember({ ...change, floor: Infinity });
      }),
    /to nobody|INVALID_EXTENT|both given/,
  ],
  ["teams", "a member's death goes unnoticed", () => replace(TeamService, "checkAlive", () => {}), /Stuck/],
  [
    "teams",
    "a split ignores its keys",
    () => {
      replace(TeamState, "split", (split, team, callers) => {
        for (const { call } of callers) call.key = 0;
        split(team, callers);
      });
    },
    /split gave/,
  ],
])("in %s, it is caught when %s", async (name, _bug, plant, symptom, faults) => {
  onTestFinished(() => void vi.restoreAllMocks());
  plant();
  let failure;
  for (let seed = 0; seed < 1000 && !failure; seed++)
    ({ failure } = await simulate(scenario(name), { seed, faults }));
  expect(failure?.message).toMatch(symptom);
});
