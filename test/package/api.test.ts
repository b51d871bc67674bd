import { expect, test } from "vitest";
import { ERROR_CODES } from "../../shared/errors.ts";
import { bare, publicNames, referredTo } from "./declarations.ts";
import { pages } from "./pages.ts";

const names = publicNames();

// After adding to the API, update the snapshot with `npx vitest run test/package -u`. Nothing may leave it.
test("the public API is that of the snapshot", async () => {
  const lines = names.map(({ entry, text }) => `// ${entry}\n${bare(text)}\n`);
  lines.push(...referredTo(names).map((text) => `// referred to\n${bare(text)}\n`));
  await expect(lines.join("")).toMatchFileSnapshot("api.txt");
});

test("each public name has a doc comment", () => {
  expect(names.length).toBeGreaterThan(50);
  expect(names.filter(({ doc }) => !doc).map(({ name }) => name)).toEqual([]);
});

test("each public name has a place in the docs", () => {
  const inCode = pages.flatMap(({ text }) => text.match(/```[^]*?```|`[^`]+`/g) ?? []).join(" ");
  expect(names.map(({ name }) => name).filter((name) => !new RegExp(`\\b${name}\\b`).test(inCode))).toEqual(
    [],
  );
});

test("the page of errors has each code with its meaning", () => {
  const { text } = pages.find(({ path }) => path === "docs/reference/errors.md");
  const rows = [...text.matchAll(/^\| `(\w+)` +\| (.*?) +\|$/gm)].map(([, code, meaning]) => [code, meaning]);
  expect(rows).toEqual(Object.entries(ERROR_CODES));
});
