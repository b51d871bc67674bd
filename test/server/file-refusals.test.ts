// What the coordinator refuses about files.
import { closeSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { open } from "../../client/index.ts";
import { DumpPlan } from "../../coordinator/files/dump-plan.ts";
import { LIMITS } from "../../shared/limits.ts";
import { flock } from "../../shared/node/flock.ts";
import { clientOf, refusal, SLOW, startServer } from "../services/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServe } from "../support/serve.ts";
import { greetedClient } from "./raw-client.ts";

async function serverWithRoot() {
  const root = scratchFolder();
  const server = await startServer({ root });
  return { root, server, coordinator: await clientOf(server) };
}

test("the read-only token reads a live file, and opens none for writing", async () => {
  const { root, server, coordinator } = await serverWithRoot();
  const reader = { coordinator: await clientOf({ url: server.url, token: server.readToken }) };
  const path = join(root, "run.h5");
  await using file = await open(path, "a", { coordinator });
  await using seen = await open(path, "r", reader);
  await file.createGroup("new");
  expect(await seen.keys()).toEqual(["new"]);
  for (const [name, mode] of [
    ["run.h5", "r+"],
    ["run.h5", "a"],
    ["run.h5", "w"],
    ["other.h5", "x"],
  ]) {
    await expect(open(join(root, name), mode, reader), mode).rejects.toMatchObject(refusal("READ_ONLY"));
  }
  expect(readdirSync(root)).toEqual(["run.h5", "run.h5.coord"]);
});

test("a file has one dumper, and a file that nobody opened has none", async () => {
  const { root, server, coordinator } = await serverWithRoot();
  const [opened, other] = [join(root, "run.h5"), join(root, "notes.txt")];
  writeFileSync(other, "kept");
  await using file = await open(opened, "a", { coordinator });
  const { ask } = await greetedClient(server);
  expect(await ask({ type: "adopt", path: other, resume: false })).toMatchObject({ code: "NOT_FOUND" });
  expect(await ask({ type: "adopt", path: opened, resume: false })).toMatchObject({ code: "FILE_IN_USE" });
  for (const path of [opened, other]) {
    expect(await ask({ type: "confirmDump", path, exclusiveMs: 0 })).toMatchObject({ type: "error" });
  }
  await file.createGroup("g");
  expect(await file.close()).toEqual({ flushed: true });
  expect([readdirSync(root), readFileSync(other, "utf8")]).toEqual([["notes.txt", "run.h5"], "kept"]);
});

test("a dump that was not fetched to its end is not written, and the journal keeps its commits", async () => {
  const { root, coordinator } = await serverWithRoot();
  const path = join(root, "run.h5");
  const file = await open(path, "x", { coordinator });
  const page = Reflect.get(DumpPlan.prototype, "page");
  const firstPageOnly = vi.spyOn(DumpPlan.prototype, "page").mockImplementation(function (...args) {
    return { bytes: page.apply(this, args).bytes };
  });
  onTestFinished(() => firstPageOnly.mockRestore());
  const values = (index) => new Float64Array(1024).fill(index);
  const indices = [...Array(400).keys()];
  await file.transaction(async (tx) => {
    for (const index of indices) await tx.createDataset(`d${index}`, { data: values(index) });
  });
  await expect(file.flush()).rejects.toMatchObject({
    code: "PROTOCOL",
    message: expect.stringContaining("has fetched only"),
  });
  expect(readFileSync(path).includes(Buffer.from(values(1).buffer))).toBe(false);
  firstPageOnly.mockRestore();
  await file.close();
  await using again = await open(path, "r", { coordinator });
  for (const index of indices)
    expect((await (await again.dataset(`d${index}`)).read()).data).toEqual(values(index));
});

test("the dumper of an older package is told to upgrade", async () => {
  const path = join(scratchFolder(), "run.h5");
  const { ask } = await greetedClient(await startServer());
  expect(await ask({ type: "adopt", path, resume: true })).toMatchObject({ type: "ok" });
  expect(await ask({ type: "ready", path, inode: "1" })).toMatchObject({
    code: "UNSUPPORTED",
    message: expect.stringContaining("older than the coordinator"),
  });
});

test("the limit on dirty bytes refuses no commit while a stock reader has the file", async () => {
  const root = scratchFolder();
  const coordinator = await clientOf(await startServe({ args: ["--root", root] }));
  const path = join(root, "blocks.bin");
  const piece = LIMITS.commitBytes / 2;
  await using file = await coordinator.openBlocks(path, "a", { durability: "process" });
  const write = (value) =>
    file.transaction(async (tx) => {
      const address = await tx.allocate(piece);
      await tx.writeMetadata(address, new Uint8Array(piece).fill(value));
      return address;
    });
  const reader = openSync(path, "r");
  await expect.poll(() => flock(reader, "shared"), SLOW).toBe(true);
  const addresses = [];
  while (addresses.length <= LIMITS.dirtyBytes / piece) addresses.push(await write(addresses.length + 1));

  closeSync(reader);
  await file.flush();
  addresses.push(await write(addresses.length + 1));
  await file.close();
  const bytes = readFileSync(path);
  expect(addresses.map((address) => bytes[address + piece - 1])).toEqual(addresses.map((_, at) => at + 1));
});
