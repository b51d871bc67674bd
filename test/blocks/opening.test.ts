// Opening a file in odd places, and in the wake of others.
import { renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { openHdf5 } from "../../client/api/open.ts";
import { Membership } from "../../client/blocks/membership.ts";
import { sendCommit } from "../../client/blocks/send-commit.ts";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { DEFAULT_ALLOCATOR_SETTINGS } from "../../shared/allocation.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { readTree } from "../support/libhdf5.ts";
import { code, scratchFile } from "./support.ts";

async function openWithMember(path) {
  const file = await open(path, "a");
  await file.createGroup("old");
  await file.flush();
  return file;
}

test.each(["a", "x"])('mode "%s" makes a file anew that was removed a moment ago', async (mode) => {
  const path = scratchFile();
  const former = await openWithMember(path);
  rmSync(path);
  const file = await open(path, mode);
  await file.createGroup("new");
  await expect(former.createGroup("late")).rejects.toMatchObject(code("FILE_CHANGED"));
  await former.close().catch(() => {});
  await file.close();
  expect(Object.keys((await readTree(path)).members)).toEqual(["new"]);
});

test("a file whose name is too long to have a folder can be read", async () => {
  const path = scratchFile();
  await (await openWithMember(path)).close();
  const long = join(dirname(path), "n".repeat(255));
  renameSync(path, long);
  await using file = await open(long, "r");
  expect(await file.keys()).toEqual(["old"]);
});

test("a reader that may not look into the folder warns, and reads the last dump", async () => {
  const path = scratchFile();
  await using _writer = await openWithMember(path);
  const env = nodeEnvironment();
  const status = (name) =>
    name.includes(".coord/")
      ? Promise.reject(new H5CoordError("PERMISSION_DENIED", `Cannot examine ${name}`))
      : env.disk.status(name);
  const warn = vi.fn();
  await using file = await openHdf5({ ...env, warn, disk: { ...env.disk, status } }, path, "r");
  expect(await file.keys()).toEqual(["old"]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining("last dump")]]);
});

test("a commit is not sent again in a later open period, where the first answer to the open was lost", async () => {
  const openPeriods = ["first", "second"];
  const commit = vi.fn().mockResolvedValue({ status: "outdated" });
  commit.mockRejectedValueOnce(new H5CoordError("CONNECTION_LOST", "cut"));
  const answerOpen = async () => {
    const openPeriod = openPeriods.shift();
    const facts = {
      life: openPeriod,
      run: openPeriod,
      inode: "1",
      settings: DEFAULT_ALLOCATOR_SETTINGS,
      seq: 0,
      dumped: 0,
    };
    return { joined: true, resumed: openPeriod === "second", ...facts };
  };
  const calls = () => (type) => (type === "open" ? answerOpen() : commit());
  const connection = { connected: true, on: () => () => {}, calls };
  const finder = { fixed: true, find: async () => ({ connection, release() {} }) };
  const membership = new Membership(nodeEnvironment(), finder, { path: "/run.h5", mode: "a", settings: {} });
  const { reservation } = await membership.join();
  const fields = { run: "first", bytes: new Uint8Array(0) };
  await expect(sendCommit(membership, membership.nextNumber(), fields, reservation)).rejects.toMatchObject(
    code("OUTCOME_UNKNOWN"),
  );
  expect(commit).toHaveBeenCalledOnce();
});

test("a handle that is closed while it joins does not stay a member", async () => {
  const sent = [];
  const request = async (type) => {
    sent.push(type);
    membership.drop();
    return { joined: true };
  };
  const connection = { connected: true, on: () => () => {}, calls: () => request, request };
  const finder = { fixed: true, find: async () => ({ connection, release() {} }) };
  const membership = new Membership(nodeEnvironment(), finder, { path: "/run.h5", mode: "a", settings: {} });
  await expect(membership.join()).rejects.toMatchObject(code("CLOSED"));
  expect(sent).toEqual(["open", "close"]);
});
