import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { writeFully } from "../../shared/disk-io.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import { scratchFolder } from "../support/scratch.ts";
import { LOADER } from "../support/serve.ts";
import { opened } from "./support.ts";

const diskModule = JSON.stringify(new URL("../../shared/node/disk.ts", import.meta.url).href);
const failure = (code, text) => ({ name: "H5CoordError", code, message: expect.stringContaining(text) });

async function openFile(path, flag = "create") {
  const file = await nodeDisk.open(path, flag);
  onTestFinished(() => file.close());
  return file;
}

test("errors have a code, and name the path and the cause", async () => {
  const folder = scratchFolder();
  const missing = join(folder, "no/a.h5");
  await expect(nodeDisk.open(missing, "read")).rejects.toMatchObject(
    failure("NOT_FOUND", `${missing}: no such file`),
  );
  await expect(nodeDisk.realPath(missing)).rejects.toMatchObject(
    failure("NOT_FOUND", `${folder}/no does not exist`),
  );
  await expect(nodeDisk.open("a\0b", "read")).rejects.toMatchObject(
    failure("INVALID_ARGUMENT", "null bytes"),
  );
  for (const writable of [true, false]) {
    await expect(opened(folder, { writable })).rejects.toMatchObject(
      failure("INVALID_ARGUMENT", "is a folder"),
    );
  }
  execFileSync("mkfifo", [join(folder, "pipe")]);
  await expect(opened(join(folder, "pipe"), { writable: false })).rejects.toThrow("a pipe");
});

test.runIf(process.platform === "linux")("a full disk is DISK_FULL, for small and large writes", async () => {
  const full = await openFile("/dev/full", "write");
  for (const length of [10, 2 ** 20]) {
    await expect(full.write([Buffer.alloc(length)], 0)).rejects.toMatchObject(
      failure("DISK_FULL", "no space left"),
    );
  }
});

test("real paths follow links that lead nowhere yet, and stop at a loop", async () => {
  const folder = scratchFolder();
  fs.mkdirSync(join(folder, "a/b"), { recursive: true });
  fs.symlinkSync("a/b", join(folder, "short"));
  fs.symlinkSync("short/../new.h5", join(folder, "link"));
  fs.symlinkSync("loop", join(folder, "loop"));
  expect(await nodeDisk.realPath(join(folder, "link"))).toBe(join(folder, "a/new.h5"));
  await expect(nodeDisk.realPath(join(folder, "loop"))).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("shared locks go together, an exclusive one with none, and closing releases", async () => {
  const path = join(scratchFolder(), "file");
  const [a, b] = [await openFile(path), await openFile(path, "read")];
  expect([a.tryLock("shared"), b.tryLock("shared"), a.tryLock("exclusive")]).toEqual([true, true, false]);
  b.unlock();
  expect([a.tryLock("exclusive"), b.tryLock("shared")]).toEqual([true, false]);
  await a.close();
  expect(b.tryLock("exclusive")).toBe(true);
});

test.runIf(process.platform === "linux")(
  "another process's lock is seen, named, and dies with it",
  async () => {
    const path = join(scratchFolder(), "file");
    const file = await openFile(path);
    const code = `const { nodeDisk } = await import(${diskModule});
    console.log((await nodeDisk.open(process.argv[1], "read")).tryLock("shared")); process.stdin.resume();`;
    const child = spawn(process.execPath, [...LOADER, "--input-type=module", "-e", code, path]);
    onTestFinished(() => void child.kill());
    await once(child.stdout, "data");
    expect([file.tryLock("exclusive"), file.tryLock("shared")]).toEqual([false, true]);
    expect(await file.lockHolders()).toEqual([expect.stringContaining(`pid ${child.pid} (`)]);
    child.kill("SIGKILL");
    await once(child, "exit");
    expect(file.tryLock("exclusive")).toBe(true);
  },
);

test("worker threads lock on their own account", async () => {
  const path = join(scratchFolder(), "file");
  const file = await openFile(path);
  file.tryLock("shared");
  const code = `const { parentPort, workerData } = require("node:worker_threads");
    import("tsx/esm/api").then(async ({ register }) => {
      register();
      const file = await (await import(${diskModule})).nodeDisk.open(workerData, "read");
      parentPort.postMessage([file.tryLock("exclusive"), file.tryLock("shared")]);
    });`;
  const results = [1, 2, 3].map(async () => {
    const worker = new Worker(code, { eval: true, workerData: path });
    return (await Promise.all([once(worker, "message"), once(worker, "exit")]))[0][0];
  });
  expect(await Promise.all(results)).toEqual(Array(3).fill([false, true]));
  expect(file.tryLock("exclusive")).toBe(true);
});

test("close waits for the writes in flight", async () => {
  const path = join(scratchFolder(), "file");
  const file = await openFile(path);
  const bytes = Buffer.alloc(2 ** 20, 1);
  const writes = Array.from({ length: 24 }, (_, i) => file.write([bytes], i * bytes.length));
  await file.close();
  expect(fs.readFileSync(path).equals(Buffer.alloc(24 * bytes.length, 1))).toBe(true);
  expect(await Promise.all(writes)).toEqual(Array(24).fill(bytes.length));
});

test("a write of which the disk takes no more bytes fails", async () => {
  const counts = [3, 0];
  const file = { write: async () => counts.shift() };
  await expect(writeFully(file, [Buffer.alloc(8)], 100)).rejects.toMatchObject(failure("IO_ERROR", "at 103"));
});
