import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { check } from "../structures/support.ts";
import { sampleFolder } from "../support/tools.ts";

const corpus = sampleFolder("corpus");

test.runIf(corpus)("check finds no fault in any file of other programs", async () => {
  const names = readdirSync(corpus, { recursive: true }).filter((name) => /\/(?!LICENSE)/.test(name));
  expect(names.length).toBeGreaterThan(0);
  for (const name of names) {
    const { faults, notes } = await check(readFileSync(`${corpus}/${name}`));
    expect.soft([...faults, ...notes], name).toEqual([]);
  }
});
