import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { connect } from "../../client/index.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNode } from "../support/serve.ts";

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

/** A file with "dumped" in it and "journaled" only in its journal, whose writer and coordinator were killed. */
export async function crashedFile(path = scratchFile()) {
  const script = `
    import { readFileSync } from "node:fs";
    import { open } from "${new URL("../../client/index.ts", import.meta.url)}";
    import { nodeEnvironment } from "${new URL("../../client/session/node-environment.ts", import.meta.url)}";
    const file = await open(process.argv[1], "a");
    await file.createDataset("dumped", { data: [1, 2, 3] });
    await file.flush();
    (await nodeEnvironment().disk.open(process.argv[1], "read")).tryLock("shared");
    await file.createDataset("journaled", { data: [4] });
    for (const pid of [readFileSync(process.env.H5COORD_HOME + "/pid", "utf8"), process.pid]) process.kill(Number(pid), "SIGKILL");`;
  const env = { H5COORD_HOME: scratchFolder() };
  expect(await startNode(["--input-type=module", "-e", script, path], { env }).exited).toMatchObject({
    signal: "SIGKILL",
  });
  expect(Object.keys((await readTree(path)).members)).toEqual(["dumped"]);
  return path;
}
