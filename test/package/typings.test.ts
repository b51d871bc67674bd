import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compile } from "./compiler.ts";
import { project } from "./declarations.ts";

test("types follow from dtypes, mistakes do not compile, and programs without types still do", async () => {
  const folder = join(project, "test/package/typings");
  const files = readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8")]);
  const misspelt = 'import type { File } from "h5coord";\ndeclare const file: File;\n';
  const output = await compile({
    ...Object.fromEntries(files),
    "misspelt.mts": `${misspelt}await file.createDataset("a", { dtype: "unit16", shape: [1] });`,
  });
  expect(output.match(/^\S.*/gm)).toEqual([expect.stringMatching(/^misspelt\.mts\(3,/)]);
  expect(output).toContain(`Did you mean '"uint16"'?`);
});
