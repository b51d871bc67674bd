// CONTRIBUTING.md has the rules for examples. `client/python/tests/manual` runs them.
import { expect, test } from "vitest";
import { compile } from "./compiler.ts";
import { pages } from "./pages.ts";

const EXAMPLE = /^( *)```(js|ts)\n([^]*?)^\1```/gm;
const FILE_NAME = /^(?:#!.*\n)? *\/\/ ([\w-]+\.\w+)\n/;
const PROGRAM_START = /^(?: *\/\/.*\n|\n)* *import /;

/** The programs lie in a folder that is named after their page, and their lines have the page's numbers. */
function programsOf({ path, text }) {
  const programs = [];
  for (const { 2: language, 3: code, index } of text.matchAll(EXAMPLE)) {
    const line = text.slice(0, index).split("\n").length;
    const name = FILE_NAME.exec(code)?.[1];
    if (name || PROGRAM_START.test(code) || programs.length === 0)
      programs.push({ name: `${path}/${name ?? `line-${line}.m${language}`}`, lines: [] });
    const { lines } = programs.at(-1);
    lines.length = line;
    lines.push(...code.replace(/^#!.*/, "").split("\n"));
  }
  return programs.map(({ name, lines }) => [name, lines.join("\n")]);
}

test("every example in JavaScript or TypeScript compiles under strict tsc, as it is printed", async () => {
  const programs = pages.flatMap(programsOf);
  expect(programs.length).toBeGreaterThan(15);
  // One mistake among them shows that JavaScript is checked against our declarations.
  const mistake = 'import { open } from "h5coord";\nawait open("run.h5", "q");\n';
  const output = await compile({ ...Object.fromEntries(programs), "mistake.mjs": mistake });
  expect(output.trimEnd().split("\n")).toEqual([expect.stringMatching(/^mistake\.mjs\(2,.*"q"/)]);
});
