// A few hundred seeds of the file scenarios, and every seed that once failed.
import { expect, test } from "vitest";
import { simulate } from "../../simulations/run.ts";
import { scenarios } from "../../simulations/scenarios.ts";

const scenario = (name) => scenarios.find((each) => each.name === name);

async function runSeeds(name, seeds) {
  const results = [];
  for (const seed of seeds) results.push(await simulate(scenario(name), { seed }));
  expect(
    results.filter(({ failure }) => failure).map(({ seed, failure }) => [seed, failure.message]),
  ).toEqual([]);
  return results;
}

test("clients of three installations share a file", { timeout: 600_000 }, async () => {
  const results = await runSeeds("installations", Array(12).keys());
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toContain("audits");
});

test.each([
  ["blocks", 160, ["audits", "stock views", "leak checks", "calls unknown"]],
  ["hdf5", 60, ["audits", "stock views", "calls unknown"]],
  ["rush", 40, ["engine operations"]],
  ["python", 60, ["engine operations", "Python opens", "batches", "terms"]],
  [
    "snapshots",
    40,
    ["snapshot images", "snapshots at rest", "snapshots ended", "long stock reads", "stock views refused"],
  ],
  ["chunks", 20, ["audits", "engine operations"]],
  ["takeover", 40, ["calls done"]],
])("%s passes %i seeds", { timeout: 600_000 }, async (name, count, judged) => {
  const results = await runSeeds(name, Array(count).keys());
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toEqual(expect.arrayContaining(judged));
  const notes = results.flatMap(({ events }) =>
    events.filter(({ kind }) => kind === "note").map(({ text }) => text),
  );
  const kinds = [
    "coordinator: local",
    "coordinator: serve --root",
    ...(name === "rush" || name === "python" ? [] : ["coordinator: serve"]),
  ];
  expect(notes).toEqual(expect.arrayContaining([...kinds, expect.stringContaining("stripes")]));
});

test("stock-writer passes 60 seeds", { timeout: 600_000 }, async () => {
  const results = await runSeeds("stock-writer", Array(60).keys());
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toEqual(
    expect.arrayContaining(["stock writes", "stock writes refused", "power cuts near dumps"]),
  );
});

test("reopening passes 30 seeds", { timeout: 600_000 }, async () => {
  const results = await runSeeds("reopening", Array(30).keys());
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toEqual(
    expect.arrayContaining(["stock writes", "files with free space", "leak checks", "power cuts near dumps"]),
  );
});

test("hosts passes 60 seeds", { timeout: 600_000 }, async () => {
  const results = await runSeeds("hosts", Array(60).keys());
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toEqual(
    expect.arrayContaining(["appends", "refusals"]),
  );
});

test("succession passes 30 seeds", { timeout: 600_000 }, async () => {
  const results = await runSeeds("succession", Array(30).keys());
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toEqual(
    expect.arrayContaining(["blows terminate", "blows kill", "blows pause", "blows cutOff"]),
  );
});

test("concentrators passes 15 seeds", { timeout: 600_000 }, async () => {
  const results = await runSeeds("concentrators", Array(15).keys());
  const reasons = ["no file system", "file system", "subfiles"].map(
    (why) => `concentrators because of: ${why}`,
  );
  expect(results.flatMap(({ events }) => events.map(({ text }) => text))).toEqual(
    expect.arrayContaining(reasons),
  );
  expect(results.flatMap(({ counts }) => Object.keys(counts))).toEqual(
    expect.arrayContaining(["audits", "stock views"]),
  );
});

// A seed's run changes with the code, so found-bugs.test.ts also makes each of their faults happen on purpose.
test.each([
  [
    "blocks",
    [
      30, 41, 63, 72, 96, 99, 114, 140, 157, 174, 196, 210, 219, 249, 263, 283, 346, 368, 378, 387, 392, 394,
      436, 437, 487, 540, 559, 50157, 50484, 51679, 43117, 47757, 62817, 10432, 23070,
    ],
  ],
  ["hdf5", [35, 3127, 4429, 13623, 50717]],
  ["python", [1710, 2643, 2823, 5526]],
  ["snapshots", [36, 390, 825, 1169, 1589, 2556, 2899, 12484, 14049]],
  ["reopening", [581, 11078, 68638, 100536]],
  ["installations", [24876]],
  ["chunks", [4536, 13378]],
  ["takeover", [3514, 4261, 46783]],
  ["failover", [32125, 45205]],
  ["spaces", [23860]],
  ["teams", [75530]],
  ["rush", [75660]],
  ["succession", [33801, 200783]],
])("the seeds of %s that once failed pass", async (name, seeds) => {
  await runSeeds(name, seeds);
});

test.each(scenarios.map(({ name }) => name))("a seed of %s always gives the same trace", async (name) => {
  const trace = async (seed) => (await simulate(scenario(name), { seed, detailed: true })).events;
  const [first, other, again] = [await trace(5), await trace(6), await trace(5)];
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
});

test("a detailed trace is of the same run", async () => {
  const run = async (detailed) => {
    const { events, steps, virtualMs, counts } = await simulate(scenario("hdf5"), { seed: 3, detailed });
    return { steps, virtualMs, counts, commits: events.filter(({ kind }) => kind === "commit") };
  };
  expect(await run(true)).toEqual(await run(false));
});
