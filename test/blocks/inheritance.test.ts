// What a local coordinator has from its starter must not show in the files of later clients.
import { chmodSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { open } from "../../client/index.ts";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { companionDisk, permissionFollower } from "../../shared/companions.ts";
import { HostPin } from "../../shared/dumper/host-pin.ts";
import { OwnerFolder } from "../../shared/dumper/owner-folder.ts";
import { after, freshHome, startJob } from "../support/jobs.ts";
import { readTree } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startServe } from "../support/serve.ts";
import { code, scratchFile } from "./support.ts";

const modeOf = (path) => (statSync(path).mode & 0o777).toString(8);
const modesIn = (folder) => [...new Set(readdirSync(folder).map((name) => modeOf(join(folder, name))))];
const folderModes = (path) => [modeOf(`${path}.coord`), ...modesIn(`${path}.coord`)];

/** The variables of a coordinator that was started after those shell commands, and stays. */
const COORDINATORS = {
  async local(commands) {
    const env = freshHome();
    await startJob({ env, prefix: after(commands) })(`globalThis.client = await connect("local")`);
    return env;
  },
  "serve --root": async (commands, root) =>
    (await startServe({ args: ["--root", root], prefix: after(commands) })).env,
  serve: async (commands) => (await startServe({ prefix: after(commands) })).env,
};

test.each(Object.keys(COORDINATORS))("new files have the client's umask, with %s", async (kind) => {
  const folder = scratchFolder();
  const job = startJob({ env: await COORDINATORS[kind]("umask 027", folder) });
  for (const [umask, file, companions] of [
    ["077", "600", "700"],
    ["002", "664", "775"],
  ]) {
    const path = join(folder, `${umask}.h5`);
    await job(`process.umask(0o${umask}); globalThis.file = await open("${path}", "x")`);
    expect([modeOf(path), ...folderModes(path)]).toEqual([file, companions, file]);
    await job("await file.close()");
  }
});

test("all parts of a striped file have the client's umask", async () => {
  const path = scratchFile();
  const job = startJob({ env: await COORDINATORS.local("umask 0"), prefix: after("umask 077") });
  await job(`await (await open("${path}", "w", { stripes: { count: 2 } })).close()`);
  expect([readdirSync(dirname(path)).length, modesIn(dirname(path))]).toEqual([4, ["600"]]);
});

test.each(["r+", "w"])('in mode "%s" the folder is as open as the file, and follows it', async (mode) => {
  const path = scratchFile();
  await (await open(path, "x")).close();
  chmodSync(path, 0o600);
  await using file = await open(path, mode);
  expect([modeOf(path), ...folderModes(path)]).toEqual(["600", "700", "600"]);
  chmodSync(path, 0o660);
  // Enough for the journal to be written anew.
  for (let index = 0; index < 20; index++) await file.attrs.set("a", new Float64Array(7000).fill(index));
  await file.flush();
  await vi.waitFor(() => expect(folderModes(path)).toEqual(["770", "660"]), 30_000);
});

test("the entry that keeps a file to one host is as open as the file", async () => {
  const path = scratchFile();
  await (await open(path, "x")).close();
  chmodSync(path, 0o660);
  const env = nodeEnvironment();
  const fileSystem = async () => ({ name: "NFS", local: false, coherent: false, sharesLocks: false });
  const disk = companionDisk({ ...env.disk, fileSystem }, path);
  const folder = new OwnerFolder(disk, path, new HostPin({ ...env, disk }, path, false));
  onTestFinished(() => folder.unlock());
  await folder.tryLock();
  const pin = `${path}.coord/host`;
  expect([modeOf(pin), ...modesIn(pin)]).toEqual(["770", "660"]);
  chmodSync(path, 0o600);
  await permissionFollower(disk, path, (await disk.status(path)).inode, "")();
  expect(modeOf(pin)).toBe("700");
});

test.each([
  ["soft", "ulimit -S -f 256", undefined],
  ["hard", "ulimit -f 256", undefined],
  ["hard", "ulimit -f 256", "local"],
])("a starter's %s limit on file sizes binds no later client (%s, H5COORD_URL=%s)", async (_, limit, url) => {
  const path = scratchFile();
  const env = { ...(await COORDINATORS.local(limit)), H5COORD_URL: url };
  const [first, second] = [startJob({ env }), startJob({ env })];
  await first(`globalThis.file = await open("${path}", "w");
    await file.createDataset("first", { data: new Float64Array(100_000).fill(1) });
    await file.flush()`);
  await second(
    `const file = await open("${path}", "a"); await file.createGroup("second"); await file.close()`,
  );
  await first("await file.close()");
  expect(Object.keys((await readTree(path)).members)).toEqual(["first", "second"]);
});

const REMOVED = ["a", "w", "x"].flatMap((mode) => ["local", "serve"].map((kind) => [mode, kind]));

test.each(REMOVED)(
  'mode "%s" works in a folder made anew while an old handle lives (%s)',
  async (mode, kind) => {
    const folder = join(scratchFolder(), "d");
    const path = join(folder, "run.h5");
    const server = kind === "serve" ? await startServe() : undefined;
    if (server) vi.stubEnv("H5COORD_TOKEN", server.token);
    onTestFinished(() => void vi.unstubAllEnvs());
    const options = { coordinator: server?.url };
    mkdirSync(folder);
    const former = await open(path, "a", options);
    await former.createGroup("old");
    await former.flush();
    rmSync(folder, { recursive: true });
    mkdirSync(folder);
    const file = await open(path, mode, options);
    await file.createGroup("new");
    await expect(former.createGroup("late")).rejects.toMatchObject(code("FILE_CHANGED"));
    await former.close().catch(() => {});
    await file.close();
    expect(Object.keys((await readTree(path)).members)).toEqual(["new"]);
  },
);
