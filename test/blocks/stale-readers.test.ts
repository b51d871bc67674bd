// A reader gives what is current, or fails.
import { copyFileSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { openHdf5 } from "../../client/api/open.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { makeFile } from "../commands/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServe } from "../support/serve.ts";
import { code, crashedFile, newClient, scratchFile } from "./support.ts";

test.each([
  ["has been closed", (file) => file.close()],
  ["is still open", () => {}],
])('a reader fails once its file is replaced by mode "w", and the new one %s', async (_, then) => {
  const path = await makeFile(scratchFile(), { old: { data: [1] } });
  await using reader = await open(path, "r");
  const old = await reader.dataset("old");
  await using writer = await open(path, "w");
  await writer.createGroup("new");
  await then(writer);
  await expect(reader.keys()).rejects.toMatchObject(code("FILE_CHANGED", "Open it again"));
  await expect(old.read()).rejects.toMatchObject(code("FILE_CHANGED"));
  await using again = await open(path, "r");
  expect(await again.keys()).toEqual(["new"]);
});

test("a reader that follows a dataset is told that the file was replaced", async () => {
  const path = await makeFile(scratchFile(), { rows: { data: [1], maxShape: [null] } });
  await using reader = await open(path, "r");
  const rows = (await reader.dataset("rows")).follow({ timeoutMs: 20_000 });
  await rows.next();
  await makeFile(path, {});
  await expect(rows.next()).rejects.toMatchObject(code("FILE_CHANGED"));
});

test("a reader keeps a file that is removed, until another takes its name", async () => {
  const path = await makeFile(scratchFile(), { old: { data: [1] } });
  await using reader = await open(path, "r");
  rmSync(path);
  expect(await reader.keys()).toEqual(["old"]);
  await makeFile(path, {});
  await expect(reader.keys()).rejects.toMatchObject(code("FILE_CHANGED"));
});

/** A reader for which the system refuses those names. Its coordinator, if any, is refused nothing. */
function openDenied(path, denied, warn = vi.fn()) {
  const env = nodeEnvironment();
  const status = (name) =>
    denied(name)
      ? Promise.reject(new H5CoordError("PERMISSION_DENIED", `Cannot examine ${name}`))
      : env.disk.status(name);
  return openHdf5({ ...env, warn, disk: { ...env.disk, status } }, path, "r");
}

const inFolder = (name) => name.includes(".coord/");

test("a reader that may not look into the folder refuses a crashed file, and reads a copy of it", async () => {
  const path = await crashedFile();
  await expect(openDenied(path, inFolder)).rejects.toMatchObject(code("NEEDS_RECOVERY", "h5coord recover"));
  copyFileSync(path, `${path}.copy`);
  await using copy = await open(`${path}.copy`, "r");
  expect(await copy.keys()).toEqual(["dumped"]);
});

test("a reader with a token for reading refuses a crashed file, and goes on once that is recovered", async () => {
  const [path, server] = [await makeFile(scratchFile(), {}), await startServe()];
  const token = readFileSync(`${server.state}/read-token`, "utf8").trim();
  await using reader = await open(path, "r", { coordinator: await newClient({ url: server.url, token }) });
  await crashedFile(path);
  await expect(reader.keys()).rejects.toMatchObject(code("NEEDS_RECOVERY", "token"));
  await (await open(path, "r+")).close();
  expect(await reader.keys()).toEqual(["dumped", "journaled"]);
});

test("a reader refuses a crashed file whose journal is for another inode", async () => {
  const path = await crashedFile();
  copyFileSync(path, `${path}.copy`);
  renameSync(`${path}.copy`, path);
  await expect(open(path, "r")).rejects.toMatchObject(code("NEEDS_RECOVERY", "replaced"));
});

test("a reader takes a finished file that stands beside the journal of another", async () => {
  const path = await crashedFile();
  writeFileSync(path, readFileSync(await makeFile(scratchFile(), { other: { data: [1] } })));
  await using reader = await open(path, "r");
  expect(await reader.keys()).toEqual(["other"]);
});

test("a reader that cannot join reads dumps while they are made, and not after a crash", async () => {
  const server = await startServe({ args: ["--root", "/"], state: scratchFolder() });
  const path = scratchFile();
  const client = await newClient(server);
  const writer = await open(path, "a", { coordinator: client });
  await writer.createGroup("dumped");
  await writer.flush();
  const warn = vi.fn();
  await using reader = await openHdf5({ ...nodeEnvironment(), warn }, path, "r", { coordinator: "local" });
  expect(await reader.keys()).toEqual(["dumped"]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("last dump")]]);
  await server.stop("SIGKILL");
  await expect(reader.keys()).rejects.toMatchObject(code("NEEDS_RECOVERY"));
  await client.close().catch(() => {});
});
