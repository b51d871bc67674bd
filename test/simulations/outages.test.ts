// How long calls wait for a coordinator that does not answer, on virtual time.
import { expect, test } from "vitest";
import { deploy, open } from "../../simulations/index.ts";
import { outcomeOf, passes, PATH } from "./directed.ts";

function blockServe(world, ms) {
  for (const process of world.processes) if (process.name === "serve") process.freeze("blocked", ms);
}

test("a call made just before a long outage ends does not share the failure of earlier calls", async () => {
  const earlier = [];
  for (let outageMs = 60_000; outageMs <= 160_000; outageMs += 5000) {
    await passes(async (world) => {
      const where = deploy(world, "serve --root");
      await world.sleep(100);
      const write = async (process) => {
        const file = await open(process, PATH, "a", { durability: "process" });
        blockServe(world, outageMs);
        // The first waits outside its queue, and the second within it.
        const first = [
          file.createDataset("first", { data: new Float64Array(2100) }),
          file.attrs.set("first", "text"),
        ].map(outcomeOf);
        await process.sleep(outageMs - 3000);
        const late = await Promise.all(
          [file.createDataset("late", { data: [1] }), file.attrs.set("late", 1)].map(outcomeOf),
        );
        earlier.push(...(await Promise.all(first)));
        return late;
      };
      expect(await world.run("writer", write, where), `${outageMs} ms`).toEqual(["done", "done"]);
    });
  }
  expect(earlier).toEqual(expect.arrayContaining(["done", "UNREACHABLE"]));
});

const CALLS = [
  ["appends", (file, rows, at) => rows.append([at])],
  ["small creations", (file, rows, at) => file.createDataset(`d${at}`, { data: [at] })],
  ["large creations", (file, rows, at) => file.createDataset(`d${at}`, { data: new Float64Array(1100) })],
  ["groups", (file, rows, at) => file.createGroup(`g${at}`)],
  ["attributes", (file, rows, at) => file.attrs.set(`a${at}`, "text")],
  ["resizes", (file, rows, at) => rows.resize([at + 2])],
];

/** Runs a writer whose coordinator is blocked for `outageMs` once its file is open. */
async function inOutage(world, outageMs, write, options) {
  const where = deploy(world, "serve --root");
  await world.sleep(100);
  const main = async (process) => {
    const file = await open(process, PATH, "a");
    const rows = await file.createDataset("rows", { data: [0], maxShape: [null] });
    blockServe(world, outageMs);
    return write(process, file, rows);
  };
  return world.run("writer", main, { ...where, ...options });
}

test.each(CALLS)("of two %s, the later has a wait of its own", (_, call) =>
  passes(async (world) => {
    const outcomes = await inOutage(world, 100_000, async (process, file, rows) => {
      await process.sleep(20_000);
      const first = outcomeOf(call(file, rows, 0));
      await process.sleep(52_000);
      return Promise.all([first, outcomeOf(call(file, rows, 1))]);
    });
    expect(outcomes).toEqual(["UNREACHABLE", "done"]);
  }),
);

test("a call that was given up gets no wait of its own, which would keep the process alive", () =>
  passes(async (world) => {
    const write = async (process, file) => {
      await process.sleep(10_000);
      const options = { timeoutMs: 2000 };
      expect(await outcomeOf(file.attrs.set("answer", 42, options))).toBe("TIMEOUT");
      expect(await outcomeOf(file.attrs.get("answer", options))).toBe("TIMEOUT");
    };
    await world.within(90_000, "the exit", inOutage(world, 36_000_000, write, { endsWhenIdle: true }));
  }));

test.each(CALLS)("500 %s in flight wait out a lost coordinator together, not in turn", (_, call) =>
  passes(async (world) => {
    const write = (process, file, rows) =>
      Promise.all(Array.from({ length: 500 }, (_, at) => outcomeOf(call(file, rows, at))));
    const outcomes = await world.within(180_000, "the calls' failure", inOutage(world, 36_000_000, write));
    expect(outcomes.filter((code) => code !== "UNREACHABLE" && code !== "OUTCOME_UNKNOWN")).toEqual([]);
  }),
);
