// Scripts that end without closing their files.
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { readTree } from "../support/libhdf5.ts";
import { startNode, startServe } from "../support/serve.ts";
import { scratchFile } from "./support.ts";

const ROWS = Array.from({ length: 20 }, (_, row) => row);

/** Its last listener renames the file, which so shows what is left when the job's other processes end with it. */
function script(ending) {
  return `
    const { open } = await import(${JSON.stringify(import.meta.resolve("../../dist/client/index.js"))});
    const fs = await import("node:fs");
    const path = process.env.FILE;
    const file = await open(path, "w");
    const rows = await file.createDataset("rows", { dtype: "int32", shape: [0], maxShape: [null] });
    for (let row = 0; row < ${ROWS.length - 1}; row++) await rows.append(row);
    process.on("exit", () => fs.existsSync(path) && fs.renameSync(path, path + ".moved"));
    const last = () => rows.append(${ROWS.length - 1});
    ${ending}`;
}

const run = (code, env) => startNode(["--input-type=module", "-e", code], { env }).exited;

async function expectFinished(path) {
  expect((await readTree(`${path}.moved`)).members.rows.value).toEqual(ROWS);
  expect(readdirSync(dirname(path))).toEqual(["run.h5.moved"]);
}

test.each([
  ["runs out", "await last()", 0],
  ["calls process.exit", "await last(); process.exit(3)", 3],
  ["throws", "await last(); throw new Error('its own')", 1],
  ["writes from a listener of beforeExit", "process.once('beforeExit', last)", 0],
  ["does not wait for its close", "await last(); file.close(); process.exit(0)", 0],
])("a script that %s has finished its file when it ends", async (_, ending, status) => {
  const path = scratchFile();
  const ended = await run(script(ending), { FILE: path });
  expect(ended).toMatchObject({ status, stderr: expect.not.stringContaining("h5coord:") });
  await expectFinished(path);
});

test("so has the client of a serve", async () => {
  const [path, server] = [scratchFile(), await startServe()];
  expect(await run(script("await last()"), { FILE: path, ...server.env })).toMatchObject({ stderr: "" });
  await expectFinished(path);
});

test("so has a worker thread", async () => {
  const path = scratchFile();
  const inWorker = `(async () => {${script("await last()")}})()`;
  const code = `new (await import("node:worker_threads")).Worker(${JSON.stringify(inWorker)}, { eval: true })`;
  expect(await run(code, { FILE: path })).toMatchObject({ status: 0, stderr: "" });
  await expectFinished(path);
});

test("a script that exits amid a write has dumped its commits, and its space is not given away", async () => {
  const path = scratchFile();
  const ending = `await last();
    const wrapStorage = (inner) => new Proxy(inner, {
      get: (_, name) => name === "write" ? () => new Promise(() => setImmediate(process.exit)) : inner[name].bind(inner),
    });
    await (await open(path, "a", { wrapStorage })).createDataset("large", { data: new Uint8Array(1 << 20) });`;
  expect(await run(script(ending), { FILE: path })).toMatchObject({ status: 0, stderr: "" });
  expect((await readTree(`${path}.moved`)).members.rows.value).toEqual(ROWS);
  expect(readdirSync(dirname(path))).toContain("run.h5.coord");
});

test("a script that has removed its file ends in silence", async () => {
  expect(await run(script("fs.rmSync(path)"), { FILE: scratchFile() })).toMatchObject({
    status: 0,
    stderr: "",
  });
});
