// What copies and commands give while their source changes, and when its coordinator restarts.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { withSnapshot } from "../../cli/file-commands/files.ts";
import { open } from "../../client/index.ts";
import { fails } from "../api/support.ts";
import { newClient } from "../blocks/support.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { freshHome } from "../support/jobs.ts";
import { readTree } from "../support/libhdf5.ts";
import { cliPath, runCli, startNode, startServe } from "../support/serve.ts";
import { makeFile, output, workspace } from "./support.ts";

const create = (path) => open(path, "a", { durability: "process" });
const coordinatorPid = () => Number(readFileSync(join(process.env.H5COORD_HOME, "pid"), "utf8"));
const killCoordinator = () => process.kill(coordinatorPid(), "SIGKILL");

/** Runs `between` before each commit that the file's client makes itself. */
function beforeCommits(file, between) {
  const { blocks } = file.binding.file;
  const update = blocks.update.bind(blocks);
  blocks.update = async (...args) => {
    await between();
    return update(...args);
  };
}

/** A copy takes several commits to get from "frames" to "times". */
async function runOf(path) {
  const file = await create(path);
  for (const name of ["frames", "times"])
    await file.createDataset(`run/${name}`, { data: [0], maxShape: [null] });
  for (let i = 0; i < 3; i++)
    await file.createGroup(`run/pad ${i}`, { attrs: { pad: new Uint8Array(9 << 20) } });
  return file;
}

const appendBoth = (file) =>
  file.transaction(async (tx) => {
    for (const name of ["frames", "times"]) await (await tx.dataset(`run/${name}`)).append([1]);
  });

const lengths = (file, group) =>
  Promise.all(
    ["frames", "times"].map(async (name) => (await (await file.dataset(`${group}/${name}`)).shape())[0]),
  );

describe("copy", () => {
  test.each(["another file", "the same file"])(
    "of several commits to %s splits no transaction",
    async (to) => {
      const at = workspace();
      await using writer = await runOf(at("a.h5"));
      await using target = await create(at(to === "another file" ? "b.h5" : "a.h5"));
      await using source = to === "another file" ? await open(at("a.h5")) : undefined;
      beforeCommits(target, () => appendBoth(writer));
      await target.copy(await (source ?? target).group("run"), "copy");
      expect(await lengths(target, "copy")).toEqual([1, 1]);
      expect((await lengths(writer, "run"))[0]).toBeGreaterThan(3);
    },
  );

  test("goes on when its source is deleted, follows one that has moved, and refuses one that is gone", async () => {
    const at = workspace();
    await using source = await create(at("a.h5"));
    await using target = await create(at("b.h5"));
    const group = await source.createGroup("old");
    await group.createDataset("x", { data: [1, 2] });
    await source.move("old", "new");
    beforeCommits(target, async () => (await source.has("new")) && source.delete("new"));
    await target.copy(group, "copy");
    expect([...(await (await target.dataset("copy/x")).read()).data]).toEqual([1, 2]);
    await fails(target.copy(group, "again"), "NOT_FOUND", "deleted");
  });

  test("is waited for by the close of either file", async () => {
    const at = workspace();
    const [source, target] = [await create(at("a.h5")), await create(at("b.h5"))];
    const group = await source.createGroup("g");
    await Promise.all([target.copy(group, "a"), source.copy(group, "b"), source.close(), target.close()]);
    const names = async (name) => Object.keys((await readTree(at(name))).members);
    expect([await names("a.h5"), await names("b.h5")]).toEqual([["b", "g"], ["a"]]);
  });

  test("takes a snapshot's handles, and those of transactions with their changes", async () => {
    const at = workspace();
    await using source = await create(at("a.h5"));
    await using target = await create(at("b.h5"));
    await source.createGroup("one");
    await using earlier = await source.snapshot();
    await source.createGroup("two");
    await target.transaction((tx) => tx.copy(earlier, "earlier"));
    await source.transaction(async (tx) => {
      await tx.createGroup("three");
      await target.copy(tx, "inside");
    });
    const keys = async (name) => (await target.group(name)).keys();
    expect([await earlier.keys(), await keys("earlier")]).toEqual([["one"], ["one"]]);
    expect(await keys("inside")).toEqual(["one", "three", "two"]);
  });

  test("starts again when the coordinator restarts", async () => {
    const at = workspace();
    await using writer = await runOf(at("a.h5"));
    await using target = await create(at("b.h5"));
    let commits = 0;
    beforeCommits(target, async () => {
      if (++commits !== 2) return;
      killCoordinator();
      await appendBoth(writer);
    });
    await target.copy(await writer.group("run"), "copy");
    expect(await lengths(target, "copy")).toEqual([2, 2]);
    expect(await output("check", at("b.h5"))).toMatch(/is sound: 7 objects/);
  });
});

test("backup and check take a new snapshot after a restart, and give up at the fifth", async () => {
  const at = workspace();
  await using file = await create(at("a.h5"));
  let tries = 0;
  const use = async (snapshot) => {
    tries++;
    killCoordinator();
    await file.createGroup(`${tries}`);
    await snapshot.read([{ address: 0, into: Buffer.alloc(8) }]);
  };
  await fails(withSnapshot(at("a.h5"), use, {}), "SNAPSHOT_ENDED");
  expect(tries).toBe(5);
});

test("Ctrl-C does not wait for a stopped coordinator to end the snapshot", async () => {
  const at = workspace();
  await using _file = await create(at("a.h5"));
  const interrupt = new AbortController();
  const use = async () => {
    process.kill(coordinatorPid(), "SIGSTOP");
    interrupt.abort();
    return "given up";
  };
  const resume = () => process.kill(coordinatorPid(), "SIGCONT");
  onTestFinished(resume);
  expect(await withSnapshot(at("a.h5"), use, { signal: interrupt.signal })).toBe("given up");
  resume();
});

test("check takes a snapshot where the journal is not beside the file", async () => {
  const [at, server] = [workspace(), await startServe()];
  await using file = await open(at("a.h5"), "w", { coordinator: await newClient(server) });
  const stock = await blockDumps(at("a.h5"));
  await file.createGroup("not dumped");
  const { stdout } = await runCli(["check", at("a.h5")], { env: server.env });
  await stock.close();
  expect(stdout).toMatch(/A snapshot of it was checked.*is sound: 2 objects/s);
});

describe("cat", () => {
  const ROWS = 17 * 2 ** 20;

  /** Resolves while the command is held up in the first of its two blocks. */
  async function stalledCat(location) {
    const { child, exited } = startNode([cliPath, "cat", location, "--npy"]);
    await once(child.stdout, "data");
    child.stdout.pause();
    return () => (child.stdout.resume(), exited);
  }

  test.each(["a.h5:/x", "links.h5:/x"])("of %s gives one moment to a slow reader", async (location) => {
    const at = workspace();
    await using file = await create(at("a.h5"));
    await using links = await create(at("links.h5"));
    await links.link("x", { file: "a.h5", path: "/x" });
    const rows = await file.createDataset("x", { data: new Uint8Array(ROWS).fill(65) });
    const finish = await stalledCat(at(location));
    await rows.write([ROWS - 1], 66);
    await file.flush();
    const { status, stdout } = await finish();
    expect([status, stdout.length > ROWS, stdout.at(-1)]).toEqual([0, true, "A"]);
  });

  test("fails when its snapshot ends", async () => {
    const at = workspace();
    await using file = await create(at("a.h5"));
    await file.createDataset("x", { data: new Uint8Array(ROWS) });
    const finish = await stalledCat(at("a.h5:/x"));
    killCoordinator();
    await file.createGroup("later");
    expect(await finish()).toMatchObject({ status: 1, stderr: expect.stringContaining("[SNAPSHOT_ENDED]") });
  });
});

test("cat and check start no coordinator for a file at rest", async () => {
  const [at, env] = [workspace(), freshHome()];
  await makeFile(at("a.h5"), { x: { data: [1] } });
  expect((await runCli(["cat", at("a.h5:/x")], { env })).stdout).toBe("1\n");
  expect((await runCli(["check", at("a.h5")], { env })).status).toBe(0);
  expect([readdirSync(env.H5COORD_HOME), readdirSync(at())]).toEqual([[], ["a.h5"]]);
});
