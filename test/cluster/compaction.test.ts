// Whose history in etcd is compacted, and by whom.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { etcdGateway } from "../../coordinator/journal/etcd/gateway.ts";
import { bytes } from "../journal/contract.ts";
import { startMember, until } from "../journal/members.ts";
import { EtcdCluster } from "./etcd-cluster.ts";

const real = nodeEnvironment();
/** The seconds between compactions pass in a hundredth of the time. */
const after = (ms, callback, background) => real.clock.after(ms === 5000 ? 50 : ms, callback, background);
const env = { ...real, clock: { ...real.clock, after } };
const SLOW = { timeout: 30_000, interval: 100 };

async function startEtcd(...flags) {
  const cluster = await EtcdCluster.start({ size: 1, flags: ["--bcrypt-cost=4", ...flags] });
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** Gives a member that has deleted an entry, and a look at the revision that still had it. */
async function leaveGarbage(cluster, options = {}, login = {}) {
  const etcd = etcdGateway({ urls: cluster.urls[0], ...login });
  const member = await startMember(etcd, { env, leaseSeconds: 30, ...options });
  const journal = await (await until(() => member.journals)).create("j", bytes("a"), true);
  const { revision } = await etcd.transact({ conditions: [], success: [], failure: [] }, 5000);
  await journal.replace(bytes("b"), true);
  const root = login.user ? ["--user=root:secret"] : [];
  return {
    member,
    history: () => cluster.control(...root, "get", "theirs", `--rev=${revision}`).catch(String),
  };
}

test.each(["/another/key", "theirs", "/h5coord-not/format"])(
  "an etcd that has the key %s of another program keeps its history",
  async (key) => {
    const cluster = await startEtcd();
    await cluster.control("put", key, "1");
    const { member, history } = await leaveGarbage(cluster);
    await expect.poll(async () => `${member.warnings.join()} ${await history()}`, SLOW).toMatch(/compact/);
    await cluster.control("del", key);
    await sleep(300);
    expect(await history()).not.toMatch(/has been compacted/);
    expect(member.warnings).toEqual([expect.stringMatching(/auto-compaction-retention.*other programs/)]);
  },
);

test("an etcd that only groups of coordinators use is compacted", async () => {
  const cluster = await startEtcd();
  for (const prefix of ["/a", "/h5coord/inner", "z"]) await leaveGarbage(cluster, { prefix, compact: false });
  const { member, history } = await leaveGarbage(cluster);
  await expect.poll(history, SLOW).toMatch(/has been compacted/);
  expect(member.warnings).toEqual([]);
});

test("a shared etcd is compacted on request", async () => {
  const cluster = await startEtcd();
  await cluster.control("put", "theirs", "1");
  await expect
    .poll((await leaveGarbage(cluster, { compact: true })).history, SLOW)
    .toMatch(/has been compacted/);
});

test.each([
  ["the root role", "root", [], []],
  ["its prefix alone", "h5coord", ["--auto-compaction-retention=1s"], [expect.stringMatching(/root role/)]],
])("etcd does not fill up where the user has %s, as documented", async (_, role, flags, warnings) => {
  const cluster = await startEtcd(...flags);
  for (const command of [
    "role add root",
    "user add root:secret",
    "user grant-role root root",
    "role add h5coord",
    "role grant-permission h5coord --prefix readwrite /h5coord/",
    "user add coordinator:secret",
    `user grant-role coordinator ${role}`,
    "auth enable",
  ])
    await cluster.control(...command.split(" "));
  const { member, history } = await leaveGarbage(cluster, {}, { user: "coordinator", password: "secret" });
  await expect.poll(history, SLOW).toMatch(/has been compacted/);
  expect(member.warnings).toEqual(warnings);
});
