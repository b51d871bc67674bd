// Clients that never touch the file, with real coordinators and concentrators.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
  copyFileSync,
  renameSync,
} from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { connect, open } from "../../client/index.ts";
import { IO_LIMITS } from "../../shared/limits.ts";
import { greetedClient } from "../server/raw-client.ts";
import { withLibhdf5 } from "../support/libhdf5.ts";
import { scratchFolder } from "../support/scratch.ts";
import { runCli, startServe } from "../support/serve.ts";

const FRAME = 300_000;
const FRAMES = { dtype: "int32", shape: [0, FRAME], maxShape: [null, FRAME], chunks: [1, FRAME] };
const TOKEN = "a-token-for-all-of-them";
const SOON = { timeout: 60_000 };

afterEach(() => vi.unstubAllEnvs());

const frame = (id) => Int32Array.from({ length: FRAME }, (_, at) => id * FRAME + at);
const isFrame = (values, id) =>
  values.length === FRAME && values.every((value, at) => value === id * FRAME + at);
const codeOf = (call) =>
  call.then(
    () => "done",
    ({ code }) => code,
  );

/** The ids of the frames as libhdf5 reads them, with -1 for one that is damaged. */
async function framesIn(path) {
  const read = (file) => {
    const { value, shape } = file.get("frames");
    return Array.from({ length: shape[0] }, (_, row) => {
      const values = value.subarray(row * FRAME, (row + 1) * FRAME);
      return isFrame(values, values[0] / FRAME) ? values[0] / FRAME : -1;
    });
  };
  return (await withLibhdf5(path, "r", read)).result;
}

/** A `serve --root` that this process, and the commands that it starts, use. */
async function served({ args = [], remote = true } = {}) {
  const root = scratchFolder();
  const options = { args: ["--root", root, ...args], token: TOKEN };
  const server = await startServe(options);
  for (const [name, value] of Object.entries(server.env)) vi.stubEnv(name, value);
  if (remote) vi.stubEnv("H5COORD_REMOTE_FILES", "1");
  return { root, path: join(root, "run.h5"), server: restartable(server, options) };
}

function restartable(first, options) {
  let current = first;
  return {
    ...first,
    signal: (name) => process.kill(current.pid, name),
    async restart() {
      await current.stop("SIGKILL");
      current = await startServe({ ...options, state: first.state, port: first.port });
    },
  };
}

async function statusOf({ url, token }) {
  const client = await connect(url, { token });
  return client.status().finally(() => client.close());
}

/** Keeps four appends in flight, and calls `disturb` in the middle. Gives each id at the row that it was told. */
async function appendThrough(file, count, disturb) {
  const frames = await file.requireDataset("frames", FRAMES);
  const rows = [];
  let [next, disturbing] = [0, Promise.resolve()];
  const append = async () => {
    for (let id; (id = next++) < count;) {
      const appending = frames.append(frame(id));
      if (id === count / 2) disturbing = disturb();
      rows[await appending] = id;
    }
  };
  await Promise.all(Array.from({ length: 4 }, append));
  await disturbing;
  return rows;
}

test("a client that does not have the file writes it, and reads it live, at rest and in snapshots", async () => {
  const { path, server } = await served();
  const file = await open(path, "x");
  const frames = await file.createDataset("frames", FRAMES);
  await frames.append(frame(0));
  await file.transaction(async (tx) => (await tx.dataset("frames")).append(frame(1)));
  const reader = await open(path, "r");
  const row = async (from, at) => (await (await from.dataset("frames")).read([at])).data;
  expect(isFrame(await row(reader, 1), 1)).toBe(true);

  const { files, concentrator, engine } = await statusOf(server);
  const data = { way: "concentrator", why: "it does not have the file" };
  expect(files[0].members).toMatchObject([{ data }, { data }]);
  expect(concentrator.writtenBytes).toBe(8 * FRAME);
  expect(concentrator.readBytes).toBeGreaterThanOrEqual(4 * FRAME);
  expect(engine.receivedBytes).toBeLessThan(1000);
  expect((await runCli(["status"])).stdout).toMatch(/run\.h5 .* 2 +concentrator +it does not have the file/);
  await file.close();

  const snapshot = await reader.snapshot();
  const later = await open(path, "a");
  await (await later.dataset("frames")).write([0], frame(7));
  expect([isFrame(await row(snapshot, 0), 0), isFrame(await row(reader, 0), 7)]).toEqual([true, true]);
  await snapshot.close();
  await later.close();
  expect(isFrame(await row(reader, 1), 1)).toBe(true);
  await reader.close();
  await expect.poll(() => existsSync(`${path}.coord`), SOON).toBe(false);
  expect(await framesIn(path)).toEqual([7, 1]);
});

test("it loses nothing when the concentrator is killed under its writes, and a snapshot at rest then ends", async () => {
  const { path, server } = await served();
  const file = await open(path, "a");
  const rows = await appendThrough(file, 24, server.restart);
  await file.close();
  expect(await framesIn(path)).toEqual(rows);
  expect(rows.toSorted((a, b) => a - b)).toEqual([...Array(24).keys()]);

  const reader = await open(path, "r");
  const snapshot = await reader.snapshot();
  const frozen = await snapshot.dataset("frames");
  await server.restart();
  expect(await codeOf(frozen.read([3]))).toBe("SNAPSHOT_ENDED");
  expect(isFrame((await (await reader.dataset("frames")).read([3])).data, rows[3])).toBe(true);
  await reader.close();
});

test("external links and the commands reach the coordinator's files", async () => {
  const { root, path } = await served();
  expect(await runCli(["append", `${root}/part.h5:/rows`], { input: "4\n5\n" })).toMatchObject({ status: 0 });
  expect(await runCli(["cp", `${root}/part.h5:/rows`, `${path}:/copied`])).toMatchObject({ status: 0 });
  await withLibhdf5(path, "a", (file) => file.create_external_link("part.h5", "/rows", "linked")).then(
    ({ bytes }) => writeFileSync(path, bytes),
  );
  for (const name of ["copied", "linked"])
    expect(await runCli(["cat", `${path}:/${name}`])).toMatchObject({ status: 0, stdout: "4\n5\n" });
  const copy = join(scratchFolder(), "copy.h5");
  expect(await runCli(["backup", path, copy])).toMatchObject({ status: 0 });
  expect(readFileSync(copy).equals(readFileSync(path))).toBe(true);
});

test("it reaches nothing outside the root, and the read-only token only HDF5 files", async () => {
  const { root, path, server } = await served();
  const outside = join(scratchFolder(), "secret.h5");
  writeFileSync(outside, (await withLibhdf5(undefined, "w", () => {})).bytes);
  symlinkSync(outside, join(root, "link.h5"));
  for (const [name, mode] of [
    [outside, "r"],
    [outside, "a"],
    [join(root, "link.h5"), "r"],
  ])
    expect(await codeOf(open(name, mode))).toBe("PERMISSION_DENIED");
  expect(await codeOf(open(path, "r"))).toBe("NOT_FOUND");
  expect(await codeOf(open(join(root, "missing", "run.h5"), "a"))).toBe("NOT_FOUND");

  const file = await open(path, "a");
  writeFileSync(join(root, "notes.txt"), "private ".repeat(100));
  const token = readFileSync(join(server.state, "read-token"), "utf8").trim();
  const [reader, writer] = [await greetedClient({ ...server, token }), await greetedClient(server)];
  const opening = async (client, name, writes = false) =>
    (await client.ask({ type: "io.open", path: name, member: "12345678", writes })).code;
  expect((await reader.ask({ type: "io.read", ranges: [[0, 8]] })).code).toBe("CONNECTION_LOST");
  expect(await opening(reader, join(root, "notes.txt"))).toBe("NOT_HDF5");
  expect(await opening(reader, path, true)).toBe("READ_ONLY");
  for (const name of [
    outside,
    join(root, "link.h5"),
    `${path}.coord/owner.json`,
    join(server.state, "token"),
  ])
    expect(await opening(writer, name)).toBe("PERMISSION_DENIED");
  expect(await opening(reader, path)).toBeUndefined();
  expect(Buffer.from((await reader.ask({ type: "io.read", ranges: [[1, 3]] })).bytes).toString()).toBe("HDF");
  await file.close();
});

test("a member writes only to what it has reserved, in pieces, and only while it is there", async () => {
  const { path, server } = await served();
  const [main, bulk] = [await greetedClient(server), await greetedClient(server)];
  const [member, other] = ["aaaaaaaa", "bbbbbbbb"];
  const joining = { type: "open", path, mode: "a", format: "hdf5", settings: {}, relays: true };
  const reserve = async (id, size) =>
    (await main.ask({ type: "reserve", member: id, kind: "raw", size })).address;
  const { run } = await main.ask({ ...joining, member });
  await main.ask({ ...joining, member: other });
  const [ours, theirs] = [await reserve(member, 2 * IO_LIMITS.pieceBytes), await reserve(other, 100_000)];
  const write = async (address, size, fields) =>
    (
      await bulk.ask({
        type: "io.write",
        run,
        ranges: [[address, size]],
        bytes: Buffer.alloc(size, 7),
        ...fields,
      })
    ).code;

  await bulk.ask({ type: "io.open", path, member, writes: false });
  expect(await write(ours, 8)).toBe("READ_ONLY");
  await bulk.ask({ type: "io.open", path, member, writes: true });
  expect(await write(ours, 8)).toBeUndefined();
  for (const address of [0, theirs, ours + 2 * IO_LIMITS.pieceBytes - 4, 2 ** 40])
    expect(await write(address, 8)).toBe("INVALID_EXTENT");
  expect(await write(ours, 8, { run: "00000000" })).toBe("CONNECTION_LOST");
  expect(await write(ours, 8, { bytes: Buffer.alloc(9) })).toBe("PROTOCOL");
  expect(await write(ours, IO_LIMITS.pieceBytes + 1)).toBe("LIMIT_EXCEEDED");
  expect((await bulk.ask({ type: "io.truncate", size: 0 })).code).toBe("PROTOCOL");
  const bytes = readFileSync(path);
  expect([bytes.toString("latin1", 1, 4), bytes[ours], bytes[theirs] ?? 0]).toEqual(["HDF", 7, 0]);
  await main.ask({ type: "close", member });
  expect(await write(ours, 8)).toBe("CONNECTION_LOST");
});

test("a serve with no root says what a client without the folder lacks", async () => {
  const { env } = await startServe();
  const { stderr } = await runCli(["ls", join(scratchFolder(), "missing", "run.h5")], { env });
  expect(stderr).toMatch(/does not exist here, and the coordinator has no --root/);
});

async function withConcentrators() {
  const start = async () => {
    const folder = scratchFolder();
    const options = { args: ["--subfiles", folder], token: TOKEN };
    return { folder, ...restartable(await startServe(options), options) };
  };
  const hosts = await Promise.all([start(), start()]);
  const urls = hosts.map(({ url }) => url).join();
  const subfiles = () =>
    hosts.map(({ folder }) =>
      readdirSync(folder, { recursive: true }).filter((name) => name.includes("_of_")),
    );
  return { hosts, urls, subfiles, ...(await served({ args: ["--concentrators", urls], remote: false })) };
}

test("each subfile lies at its own concentrator, whose death loses nothing", async () => {
  const { hosts, urls, subfiles, root, path, server } = await withConcentrators();
  const file = await open(path, "a", { stripes: { size: 2 ** 18 } });
  const rows = await appendThrough(file, 16, hosts[1].restart);
  const { files, concentrator } = await statusOf(server);
  expect(files[0].members[0].data).toEqual({ way: "concentrator", why: "its subfiles lie on other hosts" });
  expect(concentrator.writtenBytes).toBe(0);
  expect((await statusOf(hosts[0])).concentrator.writtenBytes).toBeGreaterThan(16 * FRAME);
  await file.close();
  expect(subfiles()).toEqual([[expect.stringMatching(/_1_of_2$/)], [expect.stringMatching(/_2_of_2$/)]]);
  expect(readdirSync(root).sort()).toEqual(["run.h5", expect.stringMatching(/config$/)]);

  const reader = await open(path, "r");
  expect(isFrame((await (await reader.dataset("frames")).read([5])).data, rows[5])).toBe(true);
  await reader.close();
  const out = scratchFolder();
  expect(await runCli(["backup", path, `${out}/backup.h5`])).toMatchObject({ status: 0 });
  expect(await framesIn(`${out}/backup.h5`)).toEqual(rows);

  expect((await runCli(["fuse", path, `${out}/fused.h5`])).stderr).toMatch(/H5COORD_CONCENTRATORS/);
  const env = { H5COORD_CONCENTRATORS: urls };
  const moved = join(root, "moved.h5");
  renameSync(path, moved);
  expect(await runCli(["fuse", moved, `${out}/fused.h5`], { env })).toMatchObject({ status: 0 });
  expect(await framesIn(`${out}/fused.h5`)).toEqual(rows);
  expect(await runCli(["rm", moved], { env })).toMatchObject({ status: 0 });
  expect([subfiles(), readdirSync(root)]).toEqual([[[], []], []]);
});

test("a copied stub never reaches the original's subfiles, and a config cannot name another concentrator", async () => {
  const { hosts, subfiles, root, path } = await withConcentrators();
  const create = async (mode) => {
    const file = await open(path, mode, { stripes: { size: 2 ** 18 } });
    await (await file.createDataset("frames", FRAMES)).append(frame(3));
    await file.close();
  };
  await create("x");
  await create("w");
  expect(subfiles().flat()).toHaveLength(2);

  const copies = join(root, "copies");
  const config = readdirSync(root).find((name) => name.endsWith(".config"));
  mkdirSync(copies);
  for (const name of ["run.h5", config]) copyFileSync(join(root, name), join(copies, name));
  expect(await codeOf(open(join(copies, "run.h5"), "r+"))).toBe("NOT_FOUND");
  for (const [index, [name]] of subfiles().entries())
    copyFileSync(join(hosts[index].folder, name), join(copies, name.split("/")[1]));
  expect(await runCli(["fuse", join(copies, "run.h5"), join(copies, "plain.h5")])).toMatchObject({
    status: 0,
  });
  expect(await framesIn(join(copies, "plain.h5"))).toEqual([3]);

  const stranger = await startServe({ token: TOKEN });
  writeFileSync(
    join(root, config),
    readFileSync(join(root, config), "utf8").replace(hosts[0].url, stranger.url),
  );
  expect(await codeOf(open(path, "r"))).toBe("UNSUPPORTED");
  expect(stranger.log()).not.toMatch(/client connected/);
  const client = await greetedClient(hosts[0]);
  for (const subfile of ["../state", `${"0".repeat(16)}/../../x.subfile_1_1_of_1`])
    expect((await client.ask({ type: "io.openSubfile", subfile, flag: "replace" })).code).toBe("PROTOCOL");
});
