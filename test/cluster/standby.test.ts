// What operators and clients see of a group while its members, or etcd, fail.
import { readdirSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { connect, open } from "../../client/index.ts";
import { runCli } from "../support/serve.ts";
import { hdf5New, runPython } from "../support/tools.ts";
import { EtcdCluster } from "./etcd-cluster.ts";
import { eventually, startGroup } from "./group.ts";
import { activeOf, TOKEN } from "./serve-process.ts";

let etcd;
beforeAll(async () => {
  etcd = await EtcdCluster.start();
});
afterAll(() => etcd?.stop());

const ROWS = { dtype: "int32", shape: [0], maxShape: [null], chunks: [64] };

async function clientOf(url, options = {}) {
  const client = await connect(url, { token: TOKEN, ...options });
  onTestFinished(() => client.close());
  return client;
}

async function storedRows(path) {
  return JSON.parse(
    await runPython(hdf5New, 'import h5py, sys; print(h5py.File(sys.argv[1])["rows"][:].tolist())', path),
  );
}

async function expectRoles(active, standby) {
  for (const [member, role] of [
    [active, "active"],
    [standby, "standby"],
  ]) {
    await eventually(async () => (await member.get("/healthz")).json()).toMatchObject({
      status: "ok",
      role,
      active: { urls: [active.url] },
    });
    const metrics = (await (await member.get("/metrics")).text()).split("\n");
    expect(metrics).toContain(`h5coord_active ${Number(member === active)}`);
    expect(metrics).toContain(`h5coord_active_member{url="${active.url}"} 1`);
    const { stdout } = await runCli(["status", "--url", member.url], { env: { H5COORD_TOKEN: TOKEN } });
    expect(stdout).toMatch(new RegExp(`^${role}, pid ${member.pid}[^]*${active.url} +active`));
  }
  const env = { H5COORD_URL: `${standby.url},${active.url}`, H5COORD_TOKEN: TOKEN };
  expect(JSON.parse((await runCli(["status", "--json"], { env })).stdout).pid).toBe(active.pid);
}

test("status, /healthz and the metrics show who is active, before and after a graceful stop", async () => {
  const { active, standby, url } = await startGroup(etcd);
  await expectRoles(active, standby);
  const client = await clientOf(url, { leaseMs: 60_000 });
  const lock = await client.lock("kept");
  expect(await active.end("SIGTERM")).toBe(0);
  expect(await lock.isHeld()).toBe(true);
  await active.start();
  await expectRoles(standby, active);
  // A client that asks the standby first is no cause for a warning.
  await clientOf(`${active.url},${standby.url}`);
  await active.status();
  expect(active.log).not.toContain("before its handshake");
});

test("a file's folder names the group, so a client with no URL follows a failover", async () => {
  const { active, standby, url, data } = await startGroup(etcd);
  const path = `${data}/a.h5`;
  await eventually(async () => (await active.status()).group.members).toHaveLength(2);
  const file = await open(path, "a", { coordinator: await clientOf(url) });
  await (await file.createDataset("rows", ROWS)).append([1]);
  const record = readdirSync(`${path}.coord`)
    .map((name) => readFileSync(`${path}.coord/${name}`, "utf8"))
    .join();
  for (const part of [(await active.status()).group.name, active.url, standby.url])
    expect(record).toContain(part);
  await active.end();
  const copied = await runCli(["cp", `${path}:/rows`, `${path}:/copy`], { env: { H5COORD_TOKEN: TOKEN } });
  // The command says that it waits if the standby is slow to take over.
  expect(copied).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/^(h5coord: warning: Waiting up to 60 s .*\n)?$/),
  });
  expect([...(await (await file.dataset("copy")).read()).data]).toEqual([1]);
  await file.close();
});

test("a deposed coordinator that wakes acknowledges, shows and dumps nothing stale", async () => {
  const { active, standby, url, data } = await startGroup(etcd);
  const path = `${data}/a.h5`;
  const file = await open(path, "a", { coordinator: await clientOf(url) });
  const rows = await file.createDataset("rows", ROWS);
  // These know only the member that is going to be deposed.
  const stale = await clientOf(active.url, { reconnectTimeoutMs: 1000 });
  const staleFile = await open(path, "a", { coordinator: stale });
  const staleRows = await staleFile.dataset("rows");
  await (await stale.lock("first")).release();
  await rows.append([1]);
  await file.flush();
  await rows.write([0], [2]);

  active.signal("SIGSTOP");
  const late = Promise.allSettled([staleRows.append([99]), staleRows.read(), stale.tryLock("taken")]);
  await rows.write([0], [3]);
  expect(await rows.append([4])).toBe(1);
  const lock = await (await clientOf(standby.url, { leaseMs: 60_000 })).lock("taken");
  await eventually(async () => (await standby.status()).files[0].blocker).toContain(String(active.pid));

  active.signal("SIGCONT");
  expect((await late).map(({ status }) => status)).toEqual(["rejected", "rejected", "rejected"]);
  await eventually(async () => (await active.status()).group.role).toBe("standby");
  await file.flush();
  expect(await storedRows(path)).toEqual([3, 4]);
  expect(await lock.isHeld()).toBe(true);
  await staleFile.close().catch(() => {});
  await file.close();
  expect(await storedRows(path)).toEqual([3, 4]);
});

test("without a quorum commits wait, then fail with the cause, and resume when it is back", async () => {
  const { members, url, data } = await startGroup(etcd);
  const path = `${data}/a.h5`;
  const patient = await open(path, "a", {
    coordinator: await clientOf(url, { reconnectTimeoutMs: 100_000 }),
  });
  const hastyClient = await clientOf(url, { reconnectTimeoutMs: 5000 });
  const hasty = await open(path, "a", { coordinator: hastyClient });
  const rows = await patient.createDataset("rows", ROWS);
  const hastyRows = await hasty.dataset("rows");
  await rows.append([1]);

  await Promise.all([etcd.kill(0), etcd.kill(1)]);
  let settled = false;
  const waiting = rows.append([2]).finally(() => (settled = true));
  for (const member of members) {
    await eventually(async () => (await member.status()).group).toMatchObject({
      role: "standby",
      problem: expect.stringContaining("quorum"),
    });
    await eventually(async () => (await member.get("/healthz")).status).toBe(503);
  }
  // A change that went out on the old connection would have an unknown outcome.
  await eventually(async () => hastyClient.connection.connected).toBe(false);
  await expect(hastyRows.append([99])).rejects.toMatchObject({
    code: "UNREACHABLE",
    message: expect.stringContaining("has no quorum"),
  });
  expect(settled).toBe(false);

  await etcd.heal();
  expect(await waiting).toBe(1);
  await activeOf(members);
  expect(await hastyRows.append([3])).toBe(2);
  await Promise.all([patient.close(), hasty.close()]);
  expect(await storedRows(path)).toEqual([1, 2, 3]);
});
