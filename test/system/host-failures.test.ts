import { test } from "vitest";
import { ALICE, makeCluster } from "../support/hosts.ts";
import { writeThroughFailures } from "./host-failures.ts";

const LONG = { timeout: 300_000 };

test("whole hosts fail, and h5py finds every acknowledged row once", LONG, async () => {
  await writeThroughFailures(await makeCluster(4));
});

test("the same where each host has its own cache and flock, once two have run doctor", LONG, async () => {
  const cluster = await makeCluster(4, { cached: true });
  const tested = cluster.hosts.slice(0, 2);
  await Promise.all(tested.map((host) => host.run(ALICE, "h5coord", "doctor", "--wait=60", cluster.folder)));
  await writeThroughFailures(cluster);
});
