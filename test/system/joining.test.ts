// Joining through the folder, as users on hosts made of namespaces meet it. No variable is set.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ALICE, BOB, makeCluster, PROJECT, ROOT, STRANGER } from "../support/hosts.ts";
import { startJob } from "../support/jobs.ts";
import { startPythonJob } from "../support/python-job.ts";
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

test("a guest's copy of a part of another file shows a colleague's coordinator that part alone", async () => {
  const { path, folder, hosts } = await cluster(2);
  const alice = await startWriter(hosts[0], ALICE, path);
  const bob = startPythonJob(hosts[1].as(BOB));
  const [own, linked] = [join(folder, "own.h5"), join(folder, "linked.h5")];
  await bob(
    `import h5py; h = h5py.File("${linked}", "w"); h["values"] = [3, 4]; h.close(); h = h5py.File("${own}", "w"); h["private"] = [0]; h["a/part/x"] = [1, 2]; h["a/part/far"] = h5py.ExternalLink("${linked}", "values"); h["a/part"].attrs["to"] = h["a/part/x"].ref; None`,
  );
  // It notes the files that Alice's coordinator gets an answer about.
  await bob(
    `from h5coord._lending import Lender; shown = set(); answer = Lender.answer; f = h5coord.File("${path}", "a"); Lender.answer = lambda self, questions: (answer(self, questions), self._destination is f and shown.update(each.path for each in self._files.values()))[0]; None`,
  );
  await bob(`f.copy(h["a/part"], "copied", expand_external=True); f.close(); None`);
  expect(await bob("sorted(shown)")).toEqual([expect.stringMatching(/\/extract\.h5$/)]);
  await alice("await file.close()");
  const judge = `import h5py, sys; f = h5py.File(sys.argv[1]); g = f["copied"]
print(list(f), g["x"][:], g["far"][:], g["far"].file == f, f[g.attrs["to"]].name)`;
  expect(await runPython(hdf5Old, judge, path)).toBe("['copied', 'rows'] [1 2] [3 4] True /copied/x\n");
});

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
  await startPythonJob(two.as(BOB))(`h5coord.File("${path}", "a")["rows"].append([2])`);
  expect(await alice(READ_ROWS)).toEqual([1, 2]);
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
  const python = startPythonJob(two.as(STRANGER));
  expect(await python(`f = h5coord.File("${path}"); f["rows"][:].tolist()`)).toEqual([1]);
  expect(await listening(one)).toEqual([]);

  await appendFrom(two, BOB, path, 2);
  await python(`f = h5coord.File("${path}"); None`);
  const stranger = startJob(two.as(STRANGER));
  await stranger(`globalThis.file = await open("${path}", "r")`);
  for (const value of [3, 4]) {
    await alice(`await rows.append([${value}])`);
    expect((await stranger(READ_ROWS)).at(-1)).toBe(value);
    expect(await python(`int(f["rows"][-1])`)).toBe(value);
  }
  await expect(stranger(`await open("${path}", "r+")`)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  await expect(python(`h5coord.File("${path}", "a")`)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  await expect(python(`f.lock("a")`)).rejects.toMatchObject({ code: "READ_ONLY" });
  const readable = await stranger(`return fs.readdirSync("${path}.coord").filter((name) => {
    try { return name.startsWith("invitation") && fs.readFileSync("${path}.coord/" + name) } catch {} })`);
  expect(readable).toEqual([expect.stringMatching(/-read$/)]);
});

test("who may only read, and has read live, waits for a successor's invitation", async () => {
  const { path, hosts } = await cluster(2);
  const [one, two] = hosts;
  await startWriter(one, ALICE, path, { umask: "002" });
  const bob = await startWriter(two, BOB, path);
  const [node, python] = [startJob(two.as(STRANGER)), startPythonJob(two.as(STRANGER))];
  await node(`globalThis.file = await open("${path}", "r")`);
  await python(`f = h5coord.File("${path}"); None`);
  one.signal("SIGKILL");
  await bob(`await rows.append([1]); await file.flush()`);
  // A stock reader keeps the next row out of the file.
  await startPythonJob(two.as(BOB))(
    `import fcntl; stock = open("${path}"); fcntl.flock(stock, fcntl.LOCK_SH)`,
  );
  await bob(`await rows.append([2])`);
  const reads = Promise.all([node(READ_ROWS), python(`f["rows"][:].tolist()`)]);
  await Promise.race([reads, sleep(2000)]);
  await startWriter(two, ALICE, path);
  expect(await reads).toEqual([
    [1, 2],
    [1, 2],
  ]);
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
  await bob(`globalThis.file = await open("${path}", "r+")`);
  // Bob keeps his right through each of these, though the second ends his token.
  for (const mode of [0o666, 0o660]) {
    const secret = () => readdirSync(`${path}.coord`).find((name) => name.endsWith("-write"));
    chmodSync(path, mode);
    await expect
      .poll(() => statSync(`${path}.coord/${secret()}`).mode & 0o004, { timeout: 20_000 })
      .toBe(mode & 0o004);
    await bob(`await file.createDataset("${mode}", { data: new Float64Array(100_000) })`);
  }
  await bob(`await file.close()`);
  chmodSync(path, 0o640);
  await expect(bob(opening)).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
  await alice(`await file.close()`);
  expect(existsSync(`${path}.coord`)).toBe(false);
});

test("writers and f.lock go on when the owner's job is killed, with growing tokens", async () => {
  const { path, hosts } = await cluster(3);
  const [one, two, three] = hosts;
  const [first, second, third] = [one.as(ALICE), two.as(BOB), three.as(ALICE)].map(startPythonJob);
  const opening = `f = h5coord.File("${path}", "a"); None`;
  const locking = `held = f.lock("a", timeout=0, lease=60); held.token`;
  // The first owner counts from far ahead of the others' clocks.
  const marks = `/home/${ALICE.uid}/.local/state/h5coord-fencing`;
  await one.run(ALICE, "sh", "-c", `mkdir -p ${marks} && touch ${marks}/${2 * Date.now() * 1000}`);
  await first(opening);
  const [bob] = await Promise.all([startWriter(two, BOB, path), second(opening), third(opening)]);
  const tokens = [await first(locking)];
  await expect(second(locking)).rejects.toMatchObject({ code: "LOCK_BUSY" });
  // The name is this file's, so a guest neither takes nor sees the owner's own.
  await first(`held.release(); own = h5coord.lock("a", coordinator="local"); None`);
  tokens.push(await second(locking));
  await first(`f["rows"].append([1]); f.close()`);
  const { locks } = JSON.parse(await three.run(BOB, "h5coord", "status", "--json", path));
  expect(locks.locks).toMatchObject([{ name: `${path}//a`, holders: [{ token: tokens[1] }] }]);

  one.signal("SIGKILL");
  await Promise.all([bob(`await rows.append([2])`), second(`f["rows"].append([2])`)]);
  await expect(third(locking)).rejects.toMatchObject({ code: "LOCK_BUSY" });
  const waiting = third(`held = f.lock("a"); held.token`);
  expect(await second(`was = held.held; held.release(); f.close(); was`)).toBe(true);
  tokens.push(await waiting);
  await bob(`await file.close()`);
  await third(`f["rows"].append([3]); held.release(); f.close()`);
  expect([await rowsIn(path), existsSync(`${path}.coord`)]).toEqual([[1, 2, 2, 3], false]);

  // Readers of a file at rest have no owner in common, until one of them locks.
  const newcomer = startPythonJob(three.as(BOB));
  await Promise.all([newcomer, third].map((job) => job(`f = h5coord.File("${path}"); None`)));
  tokens.push(await newcomer(locking));
  await expect(third(locking)).rejects.toMatchObject({ code: "LOCK_BUSY" });
  expect(await two.run(ALICE, "h5coord", "break-lock", "--now", "a", path)).toMatch(/Took a from node3/);
  await expect.poll(() => existsSync(`${path}.coord`), { timeout: 20_000 }).toBe(false);
  expect(tokens).toEqual([...new Set(tokens)].toSorted((a, b) => a - b));
});

test("a firewall is named with both hosts, and H5COORD_PORTS is a way through", async () => {
  const { path, folder, hosts } = await cluster(2);
  const [one, two] = hosts;
  const rules =
    "type filter hook input priority 0; tcp dport 7000-7001 accept; iifname eth0 ip protocol tcp drop";
  await one.run(ROOT, "nft", `add table inet wall { chain input { ${rules}; }; }`);
  const alice = await startWriter(one, ALICE, path, { umask: "002" });
  await alice(`await rows.append([1]); await file.flush()`);
  const blocked = /open on node1.*port \d+.*node2 cannot connect.*10\.74\.55\.1.*firewall.*H5COORD_PORTS/;
  const [writer, reader] = [startPythonJob(two.as(BOB)), startPythonJob(two.as(BOB))];
  const refusals = Promise.all([
    appendFrom(two, BOB, path, 9),
    writer(`h5coord.File("${path}", "a")`).catch(({ code, message }) => ({ code, message })),
    runCli(["cat", `${path}:/rows`], two.as(BOB)),
    reader(`h5coord.File("${path}")`).catch(({ code, message }) => ({ code, message })),
    // Those who may only read are owed every commit too, once the owner has invited them.
    expect
      .poll(() => readdirSync(`${path}.coord`).join(), { timeout: 60_000 })
      .toMatch(/invitation-\w+-write(,|$)/)
      .then(() =>
        Promise.all([
          runCli(["cat", `${path}:/rows`], two.as(STRANGER)),
          startPythonJob(two.as(STRANGER))(`h5coord.File("${path}")`).catch(({ code }) => code),
        ]),
      ),
  ]);

  const appendWith = async (ports) => {
    const other = join(folder, `${ports}.h5`);
    const variables = ["env", `H5COORD_HOME=/tmp/${ports}`, `H5COORD_PORTS=${ports}`];
    await startJob({ prefix: [...one.as(ALICE).prefix, ...variables] })(
      `globalThis.file = await open("${other}", "a")`,
    );
    return appendFrom(two, BOB, other, 1);
  };
  expect(await appendWith("7000")).toMatchObject({ status: 0 });
  expect(await appendWith("7000-7001")).toMatchObject({ status: 0 });
  expect((await appendWith("7001")).stderr).toMatch(
    /node1.*cannot listen on any port that H5COORD_PORTS allows/,
  );
  expect((await appendWith("high")).stderr).toMatch(/H5COORD_PORTS must be a port or a range/);

  const said = expect.stringMatching(blocked);
  expect(await refusals).toMatchObject([
    { status: 1, stderr: said },
    { code: "UNREACHABLE", message: said },
    { status: 1, stdout: "", stderr: said },
    { code: "UNREACHABLE", message: said },
    [{ status: 1, stdout: "", stderr: expect.stringMatching(/node1.*UNREACHABLE/) }, "UNREACHABLE"],
  ]);
});

test("a folder that a stranger has put beside a file in a sticky folder is not trusted", async () => {
  const { path, folder, hosts } = await cluster(1);
  const [one] = hosts;
  execFileSync("chmod", ["g-s,o+wt", folder]);
  const [alice, stranger] = [startJob(one.as(ALICE)), startJob(one.as(STRANGER, { umask: "0" }))];
  await alice(`await (await open("${path}", "x")).close(); fs.chownSync("${path}", -1, ${PROJECT})`);
  await stranger(`fs.mkdirSync("${path}.coord")`);
  const refusal = { code: "PERMISSION_DENIED", message: expect.stringMatching(/is not trusted/) };
  await Promise.all([
    expect(alice(`await open("${path}", "a")`)).rejects.toMatchObject(refusal),
    expect(startPythonJob(one.as(ALICE))(`h5coord.File("${path}", "a")`)).rejects.toMatchObject(refusal),
  ]);
  expect(readdirSync(`${path}.coord`)).toEqual([]);
  await stranger(`fs.rmdirSync("${path}.coord")`);
  await startWriter(one, BOB, path);
  await startPythonJob(one.as(ALICE))(`h5coord.File("${path}", "a")["rows"].append([1])`);
});
