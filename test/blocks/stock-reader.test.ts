// A stock reader holds up dumps, and nothing else.
import { readFileSync, statSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { open } from "../../client/index.ts";
import { HeldLease } from "../../shared/dumper/held-lease.ts";
import { LIMITS } from "../../shared/limits.ts";
import { systemEnvironment } from "../../shared/node/environment.ts";
import { blockDumps } from "../journal/stock-reader.ts";
import { checkedPath } from "../support/checked-file.ts";
import { readTree, withLibhdf5 } from "../support/libhdf5.ts";
import { startServe } from "../support/serve.ts";
import { bytesOf, code, folderGone, newClient, scratchFile } from "./support.ts";

const MIB = 2 ** 20;

test.each([
  ["beside the file", ["--root", "/"]],
  ["in the state folder", []],
])("commits go on past the limit on dirty bytes and a crash, with the journal %s", async (_, args) => {
  const path = scratchFile("a.bin");
  const server = await startServe({ args });
  const file = await (await newClient(server)).openBlocks(path, "w", { durability: "process" });
  await file.setEoa(4 * MIB);
  await file.flush();
  const stock = await blockDumps(path);
  const addresses = [];
  while (addresses.length * 4 * MIB < LIMITS.dirtyBytes + 16 * MIB) {
    const value = addresses.length + 1;
    const commit = async (tx) => {
      const address = await tx.allocate(4 * MIB);
      await tx.writeMetadata(address, bytesOf(4 * MIB, value));
      await tx.writeMetadata(value * 1000, bytesOf(1500, value));
      return address;
    };
    addresses.push(await file.transaction(commit));
  }
  await server.stop("SIGKILL");
  await startServe({ ...server, args, env: {} });
  await file.writeRaw(1000, bytesOf(1, 99));
  expect([...(await file.readRaw(1999, 2)), ...(await file.readRaw(999, 3))]).toEqual([1, 2, 0, 99, 1]);
  expect(
    readFileSync(path)
      .subarray(0, 4 * MIB)
      .equals(bytesOf(4 * MIB, 0)),
  ).toBe(true);
  await expect(file.flush({ timeoutMs: 500 })).rejects.toMatchObject(code("DUMP_BLOCKED"));
  await stock.close();
  await file.close();
  await folderGone(path);
  const bytes = readFileSync(path);
  for (const [at, address] of addresses.entries()) {
    expect(bytes.subarray(address, address + 4 * MIB).equals(bytesOf(4 * MIB, at + 1))).toBe(true);
    expect(bytes[(at + 1) * 1000 + 1]).toBe(at + 1);
  }
  expect(bytes[1000]).toBe(99);
});

test("writers close and come again under it, and the file is finished when it leaves", async () => {
  const path = scratchFile();
  await (await open(path, "w")).close();
  const stock = await blockDumps(path);
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  // The second needs more than the file is open with.
  for (const durability of ["process", "power", "process"]) {
    const file = await open(path, "a", { durability });
    await file.createGroup(`${durability} ${(await file.keys()).length}`);
    expect(await file.close()).toEqual({ flushed: false });
  }
  warn.mockRestore();
  expect((await readTree(path)).members).toEqual({});
  await stock.close();
  await folderGone(path);
  expect((await withLibhdf5(path, "a", (file) => file.keys())).result).toEqual([
    "power 1",
    "process 0",
    "process 2",
  ]);
  await checkedPath(path);
});

test("a dumper that has given way to a write-back does so again at once, until it has had the lock", async () => {
  let now = 0;
  const clock = { now: () => now, after: (ms, then) => void setImmediate(() => then((now += ms))) };
  const calls = () => async () => ({ giveWay: true });
  const lease = new HeldLease(
    { env: { ...systemEnvironment(), clock }, connected: true, calls },
    "/a.h5",
    [],
    {},
  );
  const describe = vi.fn(() => "a reader");
  const waited = async (isFree) => {
    const began = now;
    expect(await lease.until(() => isFree, describe, { canWriteBack: true })).toBe(isFree);
    return now - began;
  };
  expect(await waited(false)).toBeGreaterThanOrEqual(200);
  expect([await waited(false), await waited(false), describe.mock.calls.length]).toEqual([0, 0, 1]);
  await waited(true);
  expect(await waited(false)).toBeGreaterThanOrEqual(200);
});

test("space that it never saw is used again", async () => {
  const path = scratchFile();
  await using file = await open(path, "w", { durability: "process" });
  const dataset = await file.createDataset("x", { data: bytesOf(16 * MIB, 0) });
  await file.flush();
  const stock = await blockDumps(path);
  for (let round = 1; round <= 48; round++) {
    await dataset.write(null, round);
    // That takes a write-back, which would else come at its own pace.
    if (round % 4 === 0) await (await file.snapshot()).close();
  }
  expect(statSync(path).size).toBeLessThan(16 * 16 * MIB);
  await stock.close();
});
