// Joining through the folder, as users on hosts made of namespaces meet it. No variable is set.
import { chmodSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ALICE, BOB, makeCluster, ROOT, STRANGER } from "../support/hosts.ts";
import { startJob } from "../support/jobs.ts";
import { runCli } from "../support/serve.ts";
import { hdf5Old, runPython } from "../support/tools.ts";

const ROWS = `{ dtype: "int32", shape: [0], maxShape: [null] }`;
const READ_ROWS = `return Array.from((await (await file.dataset("rows")).read()).data)`;

async function startWriter(host, user, path, options) {
  const job = startJob(host.as(user, options));
  await job(`globalThis.file = await open("${path}", "a");
    globalThis.rows = await file.requireDataset("rows", ${ROWS});`);
  return job;
}

async function cluster(count) {
  const { folder, hosts } = await makeCluster(count);
  return { path: join(folder, "run.h5"), folder, hosts };
}

const rowsIn = async (path) =>
  JSON.parse(
    await runPython(hdf5Old, "import h5py, sys; print(h5py.File(sys.argv[1])['rows'][:].tolist())", path),
  );
const listening = async (host) =>
  (await host.run(ROOT, "ss", "-Hltn")).split("\n").flatMap((line) => line.split(/\s+/)[3] ?? []);
const appendFrom = (host, user, path, value) =>
  runCli(["append", `${path}:/rows`], { ...host.as(user), input: `${value}\n` });

test("a port opens only when somebody asks, no wider than needed, and closes with the file", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  const alice = await startWriter(one, ALICE, path);
  await alice(`await rows.append([1]); globalThis.client = await connect("local")`);
  expect(await listening(one)).toEqual([]);
  expect(await appendFrom(one, BOB, path, 2)).toMatchObject({ status: 0, stderr: "" });
  expect(await listening(one)).toEqual([expect.stringMatching(/^127\.0\.0\.1:/)]);

  const bob = await startWriter(two, BOB, path);
  await bob(`await rows.append([3])`);
  expect(await listening(one)).toHaveLength(2);
  expect(await alice(READ_ROWS)).toEqual([1, 2, 3]);
  await alice(`await file.close()`);
  await bob(`await rows.append([4]); await file.close()`);
  expect([await rowsIn(path), existsSync(`${path}.coord`)]).toEqual([[1, 2, 3, 4], false]);
  await expect.poll(() => listening(one), { timeout: 10_000 }).toEqual([]);
});

test("a guest finds the owner among addresses that are silent, or lead elsewhere", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  await one.ip(`address del ${one.address}/24 dev eth0`);
  // Nobody answers for the first, the guest has the second itself, and it has no route to the third.
  await one.ip("link add spare0 up type veth peer name spare1");
  await one.ip("link set spare1 up");
  await one.ip("address add 10.74.56.1/24 dev spare0");
  await one.ip("address add 172.17.0.1/16 dev spare0");
  await one.ip("address add 10.74.57.1/24 dev spare0");
  await two.ip("address add 10.74.56.2/24 dev eth0");
  await two.ip("neighbour add 10.74.56.1 lladdr 02:00:00:00:01:01 dev eth0");
  await two.ip("address add 172.17.0.1/16 dev lo");
  await one.ip("address add fd74::1/64 dev eth0 nodad");
  await two.ip("address add fd74::2/64 dev eth0 nodad");
  const alice = await startWriter(one, ALICE, path);
  expect(await appendFrom(two, BOB, path, 1)).toMatchObject({ status: 0, stderr: "" });
  expect(await alice(READ_ROWS)).toEqual([1]);
});

test("who may only read cannot make the owner listen, and reads live once it does", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  const alice = await startWriter(one, ALICE, path, { umask: "002" });
  await alice(`await rows.append([1]); await file.flush()`);
  expect(await runCli(["cat", `${path}:/rows`], two.as(STRANGER))).toMatchObject({
    stdout: "1\n",
    stderr: expect.stringMatching(/as of its last dump/),
  });
  expect(await listening(one)).toEqual([]);

  await appendFrom(two, BOB, path, 2);
  const stranger = startJob(two.as(STRANGER));
  await stranger(`globalThis.file = await open("${path}", "r")`);
  for (const value of [3, 4]) {
    await alice(`await rows.append([${value}])`);
    expect((await stranger(READ_ROWS)).at(-1)).toBe(value);
  }
  await expect(stranger(`await open("${path}", "r+")`)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  const readable = await stranger(`return fs.readdirSync("${path}.coord").filter((name) => {
    try { return name.startsWith("invitation") && fs.readFileSync("${path}.coord/" + name) } catch {} })`);
  expect(readable).toEqual([expect.stringMatching(/-read$/)]);
});

test("a third user gets nothing, by the folder or by the port", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  const alice = await startWriter(one, ALICE, path);
  await appendFrom(two, BOB, path, 1);
  const port = (await listening(one))[0].split(":").at(-1);
  const stranger = startJob(two.as(STRANGER));
  for (const mode of ["r", "r+", "a", "w"])
    await expect(stranger(`await open("${path}", "${mode}")`)).rejects.toMatchObject({
      code: "PERMISSION_DENIED",
    });
  for (const name of readdirSync(`${path}.coord`))
    await expect(stranger(`fs.readFileSync("${path}.coord/${name}")`)).rejects.toMatchObject({
      code: "EACCES",
    });
  await stranger(`process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0"`);
  for (const token of [undefined, "0".repeat(64)]) {
    const connecting = `await connect("wss://${one.address}:${port}", ${JSON.stringify({ token })})`;
    await expect(stranger(connecting)).rejects.toMatchObject({ code: "UNAUTHORIZED" });
  }
  const page = `const https = await import("node:https");
    return new Promise((done) => https.get("https://${one.address}:${port}/status", (got) => done(got.statusCode)))`;
  expect(await stranger(page)).toBe(426);
  expect(await alice(READ_ROWS)).toEqual([1]);
});

test("a chmod lets a colleague in at once, and later keeps new opens out", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  const alice = await startWriter(one, ALICE, path, { umask: "077" });
  const bob = startJob(two.as(BOB));
  const opening = `await (await open("${path}", "r+")).close()`;
  await expect(bob(opening)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  chmodSync(path, 0o660);
  await bob(`globalThis.file = await open("${path}", "r+"); await file.close()`);
  chmodSync(path, 0o640);
  await expect(bob(opening)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  await alice(`await file.close()`);
  expect(existsSync(`${path}.coord`)).toBe(false);
});

test("a guest goes on when the owner's job is killed, and the former owner's user joins it", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  const alice = await startWriter(one, ALICE, path);
  const bob = await startWriter(two, BOB, path);
  await alice(`await rows.append([1]); await file.close()`);
  one.signal("SIGKILL");
  await bob(`await rows.append([2])`);
  expect(await appendFrom(one, ALICE, path, 3)).toMatchObject({ status: 0, stderr: "" });
  await bob(`await file.close()`);
  expect([await rowsIn(path), existsSync(`${path}.coord`)]).toEqual([[1, 2, 3], false]);
});
