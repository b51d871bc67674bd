// The examples in the pages are run by client/python/tests/manual.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNode } from "../support/serve.ts";
import { project } from "./declarations.ts";
import { pages } from "./pages.ts";

test("the quick start writes one file from four processes", async () => {
  const path = join(scratchFolder(), "run.h5");
  const { status, stdout, stderr } = await startNode([join(project, "examples/quick-start.js"), path], {
    env: { NODE_OPTIONS: "" },
  }).exited;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  expect(stdout).toContain(`1000 x 3 values. The file is ${path}`);
  const { readings, writers } = (await readTree(path)).members;
  const rows = Array.from({ length: readings.shape[0] }, (_, row) =>
    readings.value.slice(3 * row, 3 * row + 2).join(),
  );
  expect(new Set(rows).size).toBe(1000);
  expect(new Set(Object.values(writers.members).map(({ value }) => value[0])).size).toBe(4);
});

test("each link between pages leads somewhere", () => {
  const anchorsOf = (text) =>
    Array.from(text.matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const links = pages.flatMap(({ path, text }) =>
    Array.from(
      text.replace(/```[^]*?```|`[^`]+`/g, "").matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
      ([, file, anchor]) => ({
        from: path,
        to: file ? join(dirname(path), file) : path,
        anchor,
      }),
    ),
  );
  const leadsOn = ({ to, anchor }) =>
    existsSync(join(project, to)) &&
    (!anchor || anchorsOf(pages.find(({ path }) => path === to).text).includes(anchor));
  expect(links.length).toBeGreaterThan(20);
  expect(links.filter((link) => !leadsOn(link))).toEqual([]);
});

test("the README lists every page", () => {
  const [readme, ...others] = pages;
  const listed = readme.text.slice(readme.text.indexOf("\n## Docs\n"));
  expect(others.map(({ path }) => path).filter((path) => !listed.includes(`(${path})`))).toEqual([]);
});
