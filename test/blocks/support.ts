import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { connect } from "../../client/index.ts";
import { nodeDisk } from "../../shared/node/disk.ts";
import { freshHome, startJob } from "../support/jobs.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";

export const SLOW = { timeout: 60_000, interval: 50 };
export const code = (name, text = "") => ({ code: name, message: expect.stringContaining(text) });
export const scratchFile = (name = "run.h5") => join(scratchFolder(), name);
export const bytesOf = (length, value) => new Uint8Array(length).fill(value);

/** Without a server, of the local coordinator. */
export async function newClient(server = { url: "local", token: undefined }) {
  const client = await connect(server.url, { token: server.token });
  onTestFinished(() => client.close().catch(() => {}));
  return client;
}

export function folderGone(path) {
  return vi.waitFor(() => expect(existsSync(`${path}.coord`)).toBe(false), SLOW);
}

/** Runs `dumped` and then `journaled` on `file`, which a reader keeps out of it, and kills the writer and its coordinator. */
export async function writeAndCrash(path, dumped, journaled) {
  const env = freshHome();
  const job = startJob({ env });
  await job(`globalThis.file = await open(${JSON.stringify(path)}, "a"); ${dumped}; await file.flush()`);
  const reader = await nodeDisk.open(path, "read");
  await vi.waitFor(() => expect(reader.tryLock("shared")).toBe(true), SLOW);
  await job(journaled);
  await job.killWithCoordinator();
  await reader.close();
}

/** A file with "dumped" in it and "journaled" only in its journal, whose writer and coordinator were killed. */
export async function crashedFile(path = scratchFile()) {
  await writeAndCrash(
    path,
    `await file.createDataset("dumped", { data: [1, 2, 3] })`,
    `await file.createDataset("journaled", { data: [4] })`,
  );
  expect(Object.keys((await readTree(path)).members)).toEqual(["dumped"]);
  return path;
}
