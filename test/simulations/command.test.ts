import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/scratch.ts";
import { cliPath, runCli, startNode } from "../support/serve.ts";
import { saveGuideWorkloads } from "./workloads.ts";

const run = (args, cwd) => runCli(["simulate", ...args], { cwd });

/** A folder with no node_modules, and `own.mjs`. */
function folderWith(source) {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "own.mjs"), source);
  return cwd;
}

const workload = (body, head = "") =>
  `${head}\nexport default { name: "own", async run(world) { ${body} } };`;

test("another process prints the same trace, and the report draws it", async () => {
  const report = join(scratchFolder(), "out.html");
  const args = ["--scenario", "takeover", "--seed", "1", "--trace"];
  const [first, second] = await Promise.all([run(args), run([...args, "--report", report])]);
  const trace = ({ stdout }) => stdout.replace(/[\d.]+ ms of CPU/, "");
  expect(first).toMatchObject({ status: 0, stderr: "" });
  expect(trace(second)).toBe(trace(first));
  const page = readFileSync(report, "utf8");
  for (const kind of ["process", "commit", "lock", "dump", "fault"]) {
    expect(page).toMatch(new RegExp(`<title>[^<]* ${kind} `));
  }
});

test("a lost update is shown with its calls, and the printed command repeats it", async () => {
  const cwd = scratchFolder();
  saveGuideWorkloads(cwd);
  const lost = 'import { addOne, counter } from "./counter.mjs"; export default counter(addOne);';
  writeFileSync(join(cwd, "it's lost.mjs"), lost);
  writeFileSync(
    join(cwd, "counter.mjs"),
    readFileSync(join(cwd, "counter.mjs"), "utf8").replace('"kill", ', ""),
  );
  const { status, stdout } = await run(["it's lost.mjs", "--report", "out.html"], cwd);
  expect(status).toBe(1);
  expect(stdout).toMatch(/1 !== 2\n +at .*counter\.mjs:\d+/);
  const page = readFileSync(join(cwd, "out.html"), "utf8");
  for (const name of ["a", "b"]) {
    const calls = Array.from(stdout.matchAll(new RegExp(`\\d  ${name} +(.* → .*)`, "g")), ([, call]) => call);
    expect(calls).toEqual([
      "open('/data/run.h5', 'a') → file",
      "file.attrs.get('count') → undefined",
      "file.attrs.set('count', 1) → done",
      expect.stringMatching(/^file\.close\(\) → /),
    ]);
    for (const call of calls) expect(page).toContain(`<td class="call">${call}`);
  }

  const [, words] = /^Run it again: h5coord (.*)/m.exec(stdout);
  const prefix = ["sh", "-c", `exec "$0" "$1" ${words}`];
  const again = await startNode([cliPath], { cwd, prefix }).exited;
  const story = (text) => /from \(ms\)[^]*1 !== 2/.exec(text)[0];
  expect(story(again.stdout)).toBe(story(stdout));
});

test("a seed that fails is shown from any worker, and what the workload prints comes once", async () => {
  const cwd = folderWith(
    workload('console.log("ran", world.seed); world.check(world.seed !== 31, "Unlucky");'),
  );
  const { status, stdout } = await run(["own.mjs", "--seeds", "60", "--jobs", "2", "--failures", "5"], cwd);
  expect(status).toBe(1);
  expect(stdout).toContain("Seed 31 of own failed: Unlucky");
  expect(stdout).toContain("59 passed, 1 failed");
  expect(stdout.match(/^ran \d+$/gm)).toHaveLength(60);
});

test.each([
  [["missing.mjs"], /The workload missing.mjs does not exist/],
  [["--scenario", "nonesuch"], /"nonesuch" is not one of the scenarios blocks, hdf5/],
  [["own.mjs", "--report", "own.mjs"], /The report would replace own.mjs/],
  [["own.mjs", "--report", "nowhere/out.html"], /Cannot write the report/],
  [["own.mjs", "--seeds", "0"], /from 1 up/],
])("the arguments %j are refused", async (args, message) => {
  const cwd = folderWith(workload(""));
  expect(await run(args, cwd)).toMatchObject({
    status: 2,
    stdout: "",
    stderr: expect.stringMatching(message),
  });
  expect(readFileSync(join(cwd, "own.mjs"), "utf8")).toBe(workload(""));
});

test.each([
  ["exports nothing", "export const mine = {};", /own.mjs exports no workload/],
  ["throws as it loads", "\nthrow new Error('No luck');", /Cannot load own.mjs: No luck \(at .*own.mjs:2:/],
  ["never ends", workload("for (;;);"), /has stood still for 1 s/],
  ["exits", workload("process.exit(0);"), /Seed 0 of own ended the real process that ran it, with status 0/],
  [
    "reads the clock",
    workload("try { new Date(); } catch {}"),
    /calls new Date\(\) at .*own.mjs:2, .*world.now/,
  ],
  ["draws a real random number", workload("Math.random();"), /calls Math.random\(\) at .*world.random/],
  [
    "sets a real timer",
    workload("await setTimeout(5);", 'import { setTimeout } from "node:timers/promises";'),
    /calls setTimeout\(\) at .*process.sleep/,
  ],
  [
    "remembers earlier runs",
    workload('world.trace("note", `${runs++}`);', "let runs = 0;"),
    /went another way/,
  ],
])("a workload that %s is refused", async (what, source, message) => {
  const limit = what === "never ends" ? ["--timeout", "1"] : [];
  const { status, stderr } = await run(["own.mjs", ...limit], folderWith(source));
  expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
});

test.each([
  [
    "waits for ever",
    workload("await new Promise(() => {});"),
    /failed: Stuck[^]*a promise that nothing resolves/,
  ],
  [
    "waits for ever beside a coordinator",
    workload(
      'deploy(world, "serve"); await new Promise(() => {});',
      'import { deploy } from "h5coord/simulations";',
    ),
    /no process has made a call for \d+ simulated minutes/,
  ],
  [
    "opens a real file",
    workload('await open("real.h5", "a");', 'import { open } from "h5coord";'),
    /This open is the real one[^]*own.mjs:2/,
  ],
])("a workload that %s fails its seed", async (_, source, message) => {
  const cwd = folderWith(source);
  expect(await run(["own.mjs"], cwd)).toMatchObject({ status: 1, stdout: expect.stringMatching(message) });
  expect(readdirSync(cwd)).toEqual(["own.mjs"]);
});

test("the example passes", async () => {
  const example = fileURLToPath(new URL("../../examples/simulation.js", import.meta.url));
  expect((await run([example, "--seeds", "15"])).stdout).toMatch(/faults: .*kill \d+[^]*15 passed, 0 failed/);
});

test("a worker that outlives the command ends without a word", async () => {
  const busy = 'console.log("busy"); for (let step = 0; step < 1e9; step++);';
  const { child, exited } = startNode([cliPath, "simulate", "own.mjs"], {
    cwd: folderWith(workload("", busy)),
  });
  child.stdout.once("data", () => child.kill("SIGKILL"));
  expect(await exited).toMatchObject({ signal: "SIGKILL", stderr: "" });
});
