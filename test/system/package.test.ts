// The package as users get it: installed outside the checkout, with no loader for TypeScript.
import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { saveGuideWorkloads } from "../simulations/workloads.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startView } from "../support/view.ts";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(NODE_(OPTIONS|PATH|ENV)|npm_(package|lifecycle)|npm_config_local_prefix|GIT_)/.test(name),
  ),
);

async function run(cwd, program, ...args) {
  try {
    return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 1 << 26 })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

const WRITER = `
import { open } from "h5coord";
const file = await open("run.h5", "a");
const rows = await file.requireDataset("rows", { dtype: "int32", shape: [0], maxShape: [null], compression: "gzip" });
for (let row = 0; row < 25; row++) await rows.append([25 * Number(process.argv[2]) + row]);
// These load their code from other packages.
for (const compression of ["bitshuffle", "blosc", "blosc2", "bzip2", "lz4", "lzf", "szip", "zfp", "zstd"]) {
  const packed = await file.createDataset(compression + process.argv[2], { data: new Int32Array(999).fill(7), compression });
  if ((await packed.read()).data[998] !== 7) throw new Error(compression);
  await file.delete(compression + process.argv[2]);
}
await file.close();
`;

// Its coordinator cannot reach the file, so a dumper process is started too.
const SERVER = `
import { connect, open } from "h5coord";
import { serve } from "h5coord/server";
const server = await serve({ port: 0, state: "state" });
const coordinator = await connect(server.url, { token: server.token });
const file = await open("served.h5", "a", { coordinator });
await file.attrs.set("by", "serve");
await file.close();
await coordinator.close();
const page = server.url.replace("ws", "http");
for (const path of ["/", "/page.js", "/page.css"]) console.log((await fetch(page + path)).status);
await server.close();
`;

const TYPED = `
import { type Dataset, H5CoordError, open } from "h5coord";
import { serve, type Server } from "h5coord/server";
import type { Scenario } from "h5coord/simulations";
export const scenario: Scenario = { name: "mine", run: (world) => world.sleep(1) };
await using file = await open("run.h5", "r");
const rows: Dataset = await file.dataset("rows");
export const index: number = await rows.append([1]);
export const server: Server = await serve({ port: 0 });
export const failed = (error: unknown): boolean => error instanceof H5CoordError && error.code === "EXISTS";
// @ts-expect-error: no such mode
await open("run.h5", "q");
// @ts-expect-error: no such option
await serve({ prot: 0 });
`;

/** The files that a commit of the working tree would have, with nothing built or installed. */
async function freshCopy() {
  const copy = scratchFolder();
  const paths = (
    await run(checkout, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
  ).split("\0");
  for (const path of paths)
    if (path && existsSync(join(checkout, path))) cpSync(join(checkout, path), join(copy, path));
  return copy;
}

const sources = {
  "npm pack's tarball": async () => {
    // Packing builds anew, which would take dist/ away from the tests that run meanwhile.
    const [copy, folder] = [await freshCopy(), scratchFolder()];
    symlinkSync(join(checkout, "node_modules"), join(copy, "node_modules"));
    cpSync(join(checkout, "viewer/dist"), join(copy, "viewer/dist"), { recursive: true });
    await run(copy, "npm", "pack", "--pack-destination", folder);
    return join(folder, readdirSync(folder)[0]);
  },
  "a git+file:// URL": async () => {
    const copy = await freshCopy();
    const identity = [
      "-c",
      "user.name=test",
      "-c",
      "user.email=test@example.invalid",
      "-c",
      "commit.gpgsign=false",
    ];
    for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "Test"]])
      await run(copy, "git", ...args);
    return `git+file://${copy}`;
  },
};

test.each(Object.keys(sources))(
  "the main job runs when installed from %s",
  { timeout: 600_000 },
  async (name) => {
    const project = scratchFolder();
    const files = {
      "package.json": '{ "type": "module" }',
      "writer.js": WRITER,
      "server.js": SERVER,
      "typed.ts": TYPED,
    };
    for (const [file, text] of Object.entries(files)) writeFileSync(join(project, file), text);
    await run(
      project,
      "npm",
      "install",
      "--prefer-offline",
      "--no-audit",
      "--no-fund",
      await sources[name](),
      "@types/node@20",
    );

    await Promise.all(["0", "1", "2", "3"].map((rank) => run(project, process.execPath, "writer.js", rank)));
    expect(await run(project, process.execPath, "server.js")).toBe("200\n200\n200\n");
    await run(
      project,
      join(project, "node_modules/.bin/h5coord"),
      "merge",
      "all.h5",
      "run.h5",
      "served.h5",
      "--jobs",
      "2",
    );
    const { members } = await readTree(join(project, "all.h5"));
    expect(members.run.members.rows.value.toSorted((a, b) => a - b)).toEqual(
      Array.from({ length: 100 }, (_, row) => row),
    );
    expect(members.served.attrs).toEqual({ by: "serve" });
    expect(readdirSync(project).filter((entry) => entry.endsWith(".coord"))).toEqual([]);

    saveGuideWorkloads(project);
    const simulate = (...args) =>
      run(project, join(project, "node_modules/.bin/h5coord"), "simulate", ...args);
    await expect(simulate("counter.mjs")).rejects.toThrow(/attrs\.set\('count', 1\) → [^]*Run it again/);
    expect(await simulate("mended.mjs", "--seeds", "4", "--jobs", "2")).toContain("4 passed, 0 failed");
    expect(await simulate("--scenario", "hdf5", "--seed", "0")).toContain("1 passed, 0 failed");

    const { url } = await startView(["all.h5"], { cwd: project, cli: "node_modules/.bin/h5coord" });
    expect(await (await fetch(`${url}licenses.txt`)).text()).toContain("==== @h5web/app ");

    // The declarations are checked too, so each package that they import must come with its types.
    const flags =
      "--noEmit --strict --module nodenext --target es2022 --lib es2023,esnext.disposable --types node --skipLibCheck false";
    cpSync(join(checkout, "test/package/typings"), project, { recursive: true });
    const programs = ["typed.ts", "typed.mts", "untyped.mts"];
    await run(project, join(checkout, "node_modules/.bin/tsc"), ...flags.split(" "), ...programs);
  },
);
