import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { judge } from "../../simulations/chaos/judge.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNode } from "../support/serve.ts";
import { hdf5New, runPython } from "../support/tools.ts";

const chaos = fileURLToPath(new URL("../../dist/simulations/chaos/main.js", import.meta.url));

async function runChaos(...options) {
  const folder = scratchFolder();
  const args = [...options, "--writers", "2", "--python", hdf5New.python, "--folder", folder];
  const { status, stdout, stderr } = await startNode([chaos, ...args]).exited;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(stdout).toMatch(/\(local\).*\(serve --root\).*\(serve\)/s);
  expect(stdout).toMatch(/[1-9]\d* backups finished/);
  expect(readdirSync(folder)).toEqual([]);
  return stdout;
}

test("a short chaos run, on each kind of coordinator, loses nothing", { timeout: 600_000 }, async () => {
  expect(await runChaos("--kills", "30", "--writer-python", hdf5New.python)).toMatch(
    /[1-9]\d* of Node writers, [1-9]\d* of Python writers, [1-9]\d* of coordinators/,
  );
});

test("so does one on several hosts", { timeout: 600_000 }, async () => {
  // The first blow of this seed kills the owner's coordinator.
  const pythons = ["--python", hdf5New.python, "--writer-python", hdf5New.python];
  const args = ["--hosts", "2", "--kills", "12", "--seed", "2", ...pythons];
  const { status, stdout, stderr } = await startNode([chaos, ...args]).exited;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(stdout).toMatch(/\(2 hosts\) is sound.*[1-9]\d* of coordinators/s);
});

test("it runs without Python writers", { timeout: 600_000 }, async () => {
  expect(await runChaos("--kills", "9")).toContain(" 0 of Python writers");
});

/** One writer's changes 5 to 9, of which 7 was acknowledged in a batch and the last two not at all. */
async function judged(damage) {
  const path = join(scratchFolder(), "run.h5");
  const code = `import h5py, sys
frames, times, singles, made = [[5, 6], [6, 7]], [5, 6], [[7, 8], [8, 9]], {9: 9}
${damage}
with h5py.File(sys.argv[1], "w") as f:
    f["frames"], f["times"], f["singles"] = frames, [[id, 0.0] for id in times], singles
    for id, attribute in made.items(): f.create_dataset(f"made/{id}", data=[id]).attrs["id"] = attribute`;
  await runPython(hdf5New, code, path);
  const rowOfId = new Map([5, 6].map((id, row) => [id, row])).set(7, undefined);
  return judge(hdf5New.python, path, { rowOfId, sequences: [{ first: 5, end: 20 }] });
}

test("its judge passes a sound file, and a shorter prefix", async () => {
  expect([await judged(""), await judged("singles.pop(); made.clear()")]).toEqual([5, 3]);
});

test.each([
  ["Lost", "frames.pop(); times.pop()"],
  ["Lost", "frames.reverse(); times.reverse()"],
  ["Lost", "singles.pop(0)"],
  ["Doubled", "frames.append([6, 7]); times.append(6)"],
  ["Doubled", "singles.append([8, 9])"],
  ["Torn", "frames[1][1] = 0"],
  ["Torn", "frames.append([10, 11])"],
  ["Torn", "singles[1][1] = 0"],
  ["Torn", "made[9] = 0"],
  ["No prefix", "singles.pop()"],
  ["Out of order", "singles.reverse()"],
])("its judge says %s after %s", async (verdict, damage) => {
  await expect(judged(damage)).rejects.toThrow(verdict);
});
