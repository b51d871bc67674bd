import assert from "node:assert/strict";
import { expect, test } from "vitest";
import {
  connect,
  deploy,
  describeFailure,
  open,
  shrink,
  simulate,
  timelinePage,
} from "../../simulations/index.ts";
import { formatFaults, parseFaults } from "../../simulations/world/fault-list.ts";

/** A worker that is killed after its append starts again, and appends twice. */
const appendsOnce = {
  name: "once",
  async run(world) {
    const { variables } = deploy(world, "local");
    const withRows = (use) => async (process) => {
      const file = await open(process, "/data/run.h5", "a");
      const rows = await file.requireDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });
      return use(rows).finally(() => file.close());
    };
    const worker = world.supervise(
      "the worker",
      { variables },
      withRows((rows) => rows.append([7])),
    );
    world.faults.start({ count: 5, steps: 400, only: ["kill", "pause", "cut", "stall", "delay", "shortIo"] });
    await worker.done;
    world.faults.stop();
    assert.equal(
      (
        await world.run(
          "checker",
          withRows((rows) => rows.shape()),
        )
      )[0],
      1,
    );
  },
};

async function callsOf(main) {
  const run = (world) => world.run("user", main, deploy(world, "serve --root"));
  const result = await simulate({ name: "calls", run }, { seed: 0, faultList: "none" });
  expect(result.failure).toBeUndefined();
  return result.events.filter(({ kind }) => kind === "call").map(({ text }) => text);
}

test("a failure is shrunk to the one fault that it needs, and its list repeats it", async () => {
  let found;
  for (let seed = 0; !found?.failure || parseFaults(found.faultList).length < 4; seed++) {
    expect(seed).toBeLessThan(200);
    found = await simulate(appendsOnce, { seed });
  }
  const smallest = await shrink(appendsOnce, found);
  const { seed, faultList } = smallest;
  expect(faultList).toMatch(/^kill@\d+:the%20worker$/);
  expect(smallest.faults).toEqual({ kill: 1 });
  expect(describeFailure(smallest)).toMatch(
    /append\(\[ 7 \]\)[^]*FAULT: is killed[^]*append\(\[ 7 \]\)[^]*2 !== 1/,
  );
  expect((await simulate(appendsOnce, { seed, faultList })).events).toEqual(smallest.events);
});

test("shrinking does not trade a failure for another", async () => {
  const scenario = {
    name: "two ways",
    async run(world) {
      world.check(!world.faults.has("drift"), "It drifts");
      world.fail("It is steady");
    },
  };
  const found = await simulate(scenario, { seed: 0, faultList: "drift" });
  expect(await shrink(scenario, found)).toMatchObject({
    faultList: "drift",
    failure: { message: "It drifts" },
  });
});

test("a list of faults is read as it is written, and a wrong one is refused", () => {
  const faults = [
    { kind: "delay" },
    { kind: "kill", step: 5, victim: "a, b:@%" },
    { kind: "powerCut", step: 9 },
  ];
  expect(parseFaults(formatFaults(faults))).toEqual(faults);
  for (const text of ["", "kill", "delay@3", "fire@3", "kill@0", "kill@3:%", "toString"]) {
    expect(() => parseFaults(text)).toThrow(/is not a fault/);
  }
});

test("the trace has the workload's calls on files, and none of h5coord's own", async () => {
  const calls = await callsOf(async (process) => {
    const file = await open(process, "/data/run.h5", "a");
    const rows = await file.createDataset("rows", { data: [1, 2] });
    await file.link("again", { hard: rows });
    await file.transaction(async (tx) => (await tx.dataset("rows")).attrs.set("unit", "m"));
    await file.dataset("nonesuch").catch(() => {});
    for await (const _ of file.walk()) break;
    const snapshot = await file.snapshot();
    await snapshot.keys();
    await file[Symbol.asyncDispose]();
  });
  expect(calls).toEqual([
    "open('/data/run.h5', 'a') → file",
    "file.createDataset('rows', { data: [ 1, 2 ] }) → file['/rows']",
    expect.stringMatching(/^file\.link\('again', \{ hard: Dataset '\/rows' .* → done$/),
    "file.transaction(…) → done",
    "tx.dataset('rows') → tx['/rows']",
    "tx['/rows'].attrs.set('unit', 'm') → done",
    expect.stringMatching(/^file\.dataset\('nonesuch'\) → throws NOT_FOUND: /),
    "file.walk() → walk",
    expect.stringMatching(/^walk\.next\(\) → .*again/),
    expect.stringMatching(/^walk\.return\(\)/),
    "file.snapshot() → snapshot",
    "snapshot.keys() → [ 'again', 'rows' ]",
    "file[Symbol.asyncDispose]() → done",
  ]);
});

test("the trace has the calls on clients, locks and spaces", async () => {
  const calls = await callsOf(async (process) => {
    const client = await connect(process);
    const own = { mine: true };
    expect(await client.withLock("motor", async (lock) => (await lock.isHeld()) && own)).toBe(own);
    await (await client.space("ids")).allocate(4);
    await (await open(process, "/data/run.h5", "a", { coordinator: client })).close();
    await client.close();
  });
  expect(calls.slice(0, 5)).toEqual([
    "connect() → client",
    "client.withLock('motor', …) → { mine: true }",
    "lock.isHeld() → true",
    "client.space('ids') → space",
    "space.allocate(4) → 0",
  ]);
});

test("users' text stays text in the page and on the terminal", async () => {
  const name = '<script>alert("x")</script>\u001b[2J';
  const main = async (process) => {
    const file = await open(process, "/data/run.h5", "a");
    await file.attrs.set(name, name);
    process.trace(name, name);
    throw new Error(name);
  };
  const result = await simulate({ name, run: (world) => world.run(name, main, deploy(world)) }, { seed: 0 });
  expect(timelinePage(result, [name])).not.toContain("<script");
  expect(describeFailure(result)).toContain("file.attrs.set('<script>");
  expect(describeFailure(result)).not.toContain("\u001b");
});
