import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNode } from "../support/serve.ts";
import { project } from "./declarations.ts";

const WRITER = `
import { open } from "h5coord";
console.log("started");
open("run.h5", "a").then(async (file) => {
  await file.createDataset("counts", { data: [1, 2, 3], dtype: "uint16", compression: "gzip" });
  await file.close();
});
`;

async function bundleAndRun(contents, options) {
  const cwd = scratchFolder();
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(project, join(cwd, "node_modules/h5coord"));
  const outfile = join(cwd, options.format === "esm" ? "out/main.mjs" : "out/main.cjs");
  const stdin = { contents, resolveDir: cwd };
  await build({ stdin, outfile, bundle: true, platform: "node", logLevel: "silent", ...options });
  return { cwd, ...(await startNode([outfile], { cwd, env: { NODE_OPTIONS: "" } }).exited) };
}

describe.each(["esm", "cjs"])("a program that esbuild bundles as %s", (format) => {
  test.each([
    ["h5coord", WRITER],
    ["h5coord/server", 'import { serve } from "h5coord/server"; console.log(serve);'],
    ["h5coord/simulations", 'import { simulate } from "h5coord/simulations"; console.log(simulate);'],
  ])("with %s in it fails before it starts, and names the flag", async (_, program) => {
    const { cwd, status, stdout, stderr } = await bundleAndRun(program, { format });
    expect({ status, stdout }).toEqual({ status: 1, stdout: "" });
    expect(stderr).toMatch(/^\w*Error.*: h5coord cannot be bundled.* --external:h5coord /m);
    expect(readdirSync(cwd).sort()).toEqual(["node_modules", "out"]);
  });

  test("works with that flag", async () => {
    const { cwd, status } = await bundleAndRun(WRITER, { format, external: ["h5coord"], minify: true });
    expect(status).toBe(0);
    expect((await readTree(join(cwd, "run.h5"))).members.counts.value).toEqual([1, 2, 3]);
  });
});
