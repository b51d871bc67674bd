// A snapshot is the file as of one commit, whatever writers, dumps and coordinators do afterwards.
import { copyFileSync, readFileSync, statSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { open } from "../../client/index.ts";
import { Image } from "../../coordinator/files/snapshots.ts";
import { serve } from "../../processes/server.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { code, folderGone, newClient, scratchFile, SLOW } from "../blocks/support.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNode, startServe } from "../support/serve.ts";

const LENGTH = 30_000;
const filled = (value) => new Float64Array(LENGTH).fill(value);
const valuesOf = async (file, name) => [...new Set((await (await file.dataset(name)).read()).data)];

async function opened(path, mode, options = {}) {
  const file = await open(path, mode, { durability: "process", ...options });
  onTestFinished(() => file.close().catch(() => {}));
  return file;
}

async function populate(file) {
  await file.createDataset("block", { data: filled(1) });
  await file.createDataset("chunked", { data: filled(2), chunks: [5000], maxShape: [null] });
  await file.createDataset("doomed", { data: filled(3), attrs: { note: "here" } });
}

/** Overwrites, deletes, and makes what would fill the freed space, with dumps in between. */
async function upset(file, { flush = true } = {}) {
  await file.delete("doomed");
  for (let round = 10; round < 14; round++) {
    for (const name of ["block", "chunked"]) await (await file.dataset(name)).write(null, filled(round));
    if (flush) await file.flush();
    await file.createDataset(`later${round}`, { data: filled(-round) });
  }
}

async function expectAsPopulated(snapshot) {
  expect(await snapshot.keys()).toEqual(["block", "chunked", "doomed"]);
  for (const [at, name] of ["block", "chunked", "doomed"].entries())
    expect(await valuesOf(snapshot, name)).toEqual([at + 1]);
  expect(await (await snapshot.get("doomed")).attrs.get("note")).toBe("here");
}

async function imageOf(file) {
  const image = await file.binding.file.blocks.snapshot();
  const into = Buffer.alloc(await image.size());
  await image.read([{ address: 0, into }]);
  await image.close();
  return into;
}

describe.each([
  ["the local coordinator", async () => ({})],
  [
    "a coordinator that cannot reach the file",
    async () => ({ coordinator: await newClient(await startServe()) }),
  ],
])("with %s", (_, setUp) => {
  test("it keeps its moment through overwrites, deletes, dumps and the last writer's close", async () => {
    const [path, options] = [scratchFile(), await setUp()];
    const file = await opened(path, "w", options);
    await populate(file);
    const reader = await opened(path, "r", options);
    const snapshot = await reader.snapshot();
    await upset(file);
    expect(await file.close()).toEqual({ flushed: true });
    expect((await readTree(path)).members.block.value[0]).toBe(13);
    await expectAsPopulated(snapshot);
    expect(await valuesOf(reader, "block")).toEqual([13]);
    await snapshot.close();
    await folderGone(path);
    expect((await checkFile(new MemoryStorage(readFileSync(path)), path)).faults).toEqual([]);
  });

  test("it is taken beside a stock reader, of commits that the file lacks", async () => {
    const path = scratchFile();
    const file = await opened(path, "w", await setUp());
    await file.createGroup("doomed");
    await file.flush();
    const stock = await blockDumps(path);
    await file.delete("doomed");
    await populate(file);
    const snapshot = await file.snapshot();
    await upset(file, { flush: false });
    const later = await file.snapshot();
    expect((await readTree(path)).members).toEqual({ doomed: { attrs: {}, members: {} } });
    await stock.close();
    await file.flush();
    await expectAsPopulated(snapshot);
    expect(await valuesOf(later, "block")).toEqual([13]);
  });
});

test.each(["earliest", "narrow", "shared", "latest"])(
  "the image of %s.h5 is a plain file that libhdf5 edits",
  async (name) => {
    const path = scratchFile();
    copyFileSync(new URL(`../structures/fixtures/${name}.h5`, import.meta.url), path);
    // So that not even the guard is in the file yet.
    const stock = await blockDumps(path);
    const file = await opened(path, "a");
    await file.attrs.set("mine", 1);
    const images = [await imageOf(file)];
    await stock.close();
    await file.flush();
    images.push(await imageOf(file));
    for (const image of images) {
      const { result, bytes } = await withLibhdf5(
        image,
        "a",
        (h5) => (h5.create_group("stock"), h5.attrs.mine.value),
      );
      expect(result).toBe(1);
      for (const each of [image, bytes])
        expect((await checkFile(new MemoryStorage(each), path)).faults).toEqual([]);
    }
  },
);

test("it holds the calls made before it, cannot be written, and ends with its file", async () => {
  const file = await opened(scratchFile(), "w");
  const earlier = file.createDataset("early", { data: filled(5), chunks: [100], compression: "gzip" });
  const snapshot = await file.snapshot();
  await earlier;
  await file.delete("early");
  expect(snapshot.mode).toBe("r");
  expect(await (await snapshot.snapshot()).keys()).toEqual(["early"]);
  await expect(snapshot.createGroup("x")).rejects.toMatchObject(code("READ_ONLY"));
  await expect(file.transaction(() => file.snapshot())).rejects.toMatchObject(code("IN_TRANSACTION"));
  const reading = (await snapshot.dataset("early")).read();
  await file.close();
  expect((await reading).data).toEqual(filled(5));
  await expect(snapshot.keys()).rejects.toMatchObject(code("CLOSED"));
  await expect(file.snapshot()).rejects.toMatchObject(code("CLOSED"));
});

test("the space that it held is used again, and what it does not show is never held", async () => {
  const path = scratchFile();
  const file = await opened(path, "w");
  const dataset = await file.createDataset("x", { data: filled(0), chunks: [LENGTH] });
  const rewrite = async (times) => {
    for (let round = 0; round < times; round++)
      await dataset.write(null, filled(round)).then(() => file.flush());
  };
  for (let round = 0; round < 8; round++) {
    const snapshot = await file.snapshot();
    await rewrite(round === 0 ? 16 : 2);
    await snapshot.close();
  }
  expect(statSync(path).size).toBeLessThan(6 * 8 * LENGTH);
});

test("the end of one of many gives its space back, and does not ask every other about all that is held", async () => {
  const COUNT = 40;
  const server = await serve({ port: 0, state: scratchFolder(), root: "/", logLevel: "silent" });
  onTestFinished(() => server.close());
  const [path, coordinator] = [scratchFile(), await newClient(server)];
  const file = await opened(path, "w", { coordinator });
  const snapshots = [];
  for (let round = 0; round < COUNT; round++) {
    await file.createDataset("doomed", { data: filled(round) });
    await file.createDataset(`kept ${round}`, { data: filled(round) });
    snapshots.push(await file.snapshot());
    await file.delete("doomed");
  }
  await file.flush();
  const uses = vi.spyOn(Image.prototype, "uses");
  onTestFinished(() => uses.mockRestore());
  for (const [round, snapshot] of snapshots.entries()) {
    expect(await valuesOf(snapshot, "doomed")).toEqual([round]);
    await snapshot.close();
  }
  expect(uses.mock.calls.length).toBeLessThan(4 * COUNT ** 2);
  expect((await coordinator.status()).files[0].space.held).toBeLessThan(4096);
});

test("at rest it starts no coordinator, and writers who come later do not show in it", async () => {
  const path = scratchFile();
  const first = await opened(path, "w");
  await populate(first);
  await first.close();
  const snapshot = await (await opened(path, "r")).snapshot();
  expect(statSync(`${path}.coord`, { throwIfNoEntry: false })).toBeUndefined();
  const file = await opened(path, "a");
  await upset(file, { flush: false });
  await file.snapshot();
  await expectAsPopulated(snapshot);
  await snapshot.close();
  await file.flush();
  expect((await readTree(path)).members.block.value[0]).toBe(13);
});

test("a restart of the coordinator ends it, also for what it has cached", async () => {
  const path = scratchFile();
  const server = await startServe({ args: ["--root", "/"] });
  const file = await opened(path, "w", { coordinator: await newClient(server) });
  await populate(file);
  const snapshot = await file.snapshot();
  await expectAsPopulated(snapshot);
  await server.stop("SIGKILL");
  await startServe({ ...server, args: ["--root", "/"], env: {} });
  await upset(file);
  await expect(snapshot.keys()).rejects.toMatchObject(code("SNAPSHOT_ENDED", "Take a new one"));
  expect(await valuesOf(await file.snapshot(), "block")).toEqual([13]);
  await file.close();
});

test("one whose holder is killed ends by itself", async () => {
  const path = scratchFile();
  const file = await opened(path, "w");
  const script = `
    import { open } from "${new URL("../../dist/client/index.js", import.meta.url)}";
    await (await open(process.argv[1])).snapshot();
    console.log("taken");
    setInterval(() => {}, 1000);`;
  const { child, output } = startNode(["--input-type=module", "-e", script, path]);
  await vi.waitFor(() => expect(output.stdout).toContain("taken"), SLOW);
  await file.close();
  await expect(open(path, "w")).rejects.toMatchObject(code("FILE_IN_USE"));
  child.kill("SIGKILL");
  await folderGone(path);
});
