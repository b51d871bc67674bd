// When stock readers see a commit, and when a stock writer's mark keeps us out, on simulated time.
import { expect, test } from "vitest";
import { useLibhdf5 } from "../../simulations/hdf5/libhdf5.ts";
import { deploy, open } from "../../simulations/index.ts";
import { outcomeOf, passes, PATH } from "./directed.ts";

function stockReads(world) {
  let value;
  useLibhdf5(world.files.readFile(PATH), "r", (file) => (value = file.attrs.count?.value));
  return value;
}

test("commits are dumped as soon as writers pause, and else about once a second", () =>
  passes(async (world) => {
    Object.assign(world.pace, { networkMs: 0.05, diskMs: 0.01, syncMs: 0.2 });
    world.dirtyThresholds = [undefined];
    const { variables } = deploy(world, "local");
    let dumps = 0;
    world.files.dumpObservers.push(() => dumps++);
    const write = async (process) => {
      const file = await open(process, PATH, "w");
      for (let count = 0; count < 5; count++) {
        await file.attrs.set("count", count);
        await process.sleep(300);
        expect(stockReads(world)).toBe(count);
      }
      dumps = 0;
      for (const began = world.now; world.now - began < 5500; await process.sleep(20))
        await file.attrs.set("count", world.now);
      expect(dumps).toBe(5);
      await file.close();
    };
    await world.run("writer", write, { variables });
  }));

test.each([
  ["a local disk", true, ["done", "done"]],
  ["a shared file system", false, ["FILE_IN_USE", "done"]],
])("on %s, a mark that has no writer on this host is heeded as it must be", (_, local, outcomes) =>
  passes(async (world) => {
    const { variables } = deploy(world, "local");
    world.files.traits = { ...world.files.traits, local };
    const { bytes } = useLibhdf5(Buffer.alloc(0), "w", () => {}, { libver: ["earliest", "latest"] });
    const edit = async (process) => (await open(process, PATH, "a")).close();
    for (const [at, hours] of [23, 25].entries()) {
      world.files.writeFile(PATH, Buffer.from(bytes).fill(1, 20, 21));
      world.files.find(PATH).changedAt = world.wall - hours * 3_600_000;
      const outcome = await world.run("editor", (process) => outcomeOf(edit(process)), { variables });
      expect(outcome).toBe(outcomes[at]);
    }
  }),
);

test("libhdf5 stays a sound judge after thousands of refusals", () => {
  const { bytes } = useLibhdf5(Buffer.alloc(0), "w", (file) => file.create_attribute("count", 7));
  for (let i = 0; i < 4000; i++)
    expect(useLibhdf5(bytes.subarray(0, -5), "r", () => {}).refusal).toContain("truncated file");
  let value;
  useLibhdf5(bytes, "r", (file) => (value = file.attrs.count.value));
  expect(value).toBe(7);
});
