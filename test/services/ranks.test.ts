import { join } from "node:path";
import { expect, test } from "vitest";
import { runExample } from "../storage/run-example.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

async function runRanks(...args) {
  const path = join(scratchFolder(), "ranks.h5");
  const lines = (await runExample("ranks.js", "--file", path, ...args)).trimEnd().split("\n");
  const { shape, value } = (await readTree(path)).members.ranks;
  return { lines, shape, values: Array.from(value) };
}

const rowsOf = (...values) => values.flatMap((value) => Array(4).fill(value));

test.each([
  [1, [0]],
  [2, [0]],
  [5, [0, 2, 4]],
])("of %i ranks, the even ones each write a row", async (count, even) => {
  const { lines, shape, values } = await runRanks("--ranks", String(count));
  expect({ shape, values }).toEqual({ shape: [even.length, 4], values: rowsOf(...even) });
  expect(lines.filter((line) => line.endsWith("did no I/O"))).toHaveLength(count - even.length);
});

test("an odd rank may open the file and an even one may skip its write, with no hang", async () => {
  const { lines, values } = await runRanks("--ranks", "3", "--peek", "1", "--skip", "0");
  expect(lines).toEqual([
    "rank 0 skipped row 0, and verified all 2",
    "rank 1 opened the file on its own, and saw 2 rows",
    "rank 2 wrote row 1, and verified all 2",
  ]);
  expect(values).toEqual(rowsOf(-1, 2));
});
