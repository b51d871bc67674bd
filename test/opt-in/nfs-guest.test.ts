// Runs inside the guest that nfs.sh starts. Each host mounts the folder from Linux's NFS server, with a cache of its own.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { ALICE, makeCluster } from "../support/hosts.ts";
import { writeThroughFailures } from "../system/host-failures.ts";

const LONG = { timeout: 3_000_000 };
/** The processor is emulated. */
const SLOWNESS = 10;

function makeNfsCluster(count, options) {
  // The mount is made in the server's network, so a host that is cut off from the others still has the folder.
  // Mounts of one address are one client to the server, which would not recall a delegation from one for another.
  const address = "127.0.0.$(tr -dc 0-9 </proc/sys/kernel/hostname)";
  const mount = (folder) => {
    execFileSync("exportfs", ["-o", "rw,sync,no_subtree_check,no_root_squash", `127.0.0.1:${folder}`]);
    return `nsenter --net=/run/server-network mount -t nfs -o nosharecache,${options} ${address}:${folder} ${folder}`;
  };
  return makeCluster(count, { mount });
}

test.each([
  ["vers=4.2", true],
  ["vers=3", true],
  ["vers=3,nolock", false],
])("doctor finds on NFS with %s what the mount's options say", LONG, async (options, sharesLocks) => {
  const { folder, hosts } = await makeNfsCluster(2, options);
  const doctor = async (host, wait) =>
    JSON.parse(await host.run(ALICE, "h5coord", "doctor", "--json", `--wait=${wait}`, folder));
  const reach = sharesLocks ? "hosts" : "host";
  const known = {
    fileSystem: "NFS",
    locks: { flock: reach, fcntl: reach },
    cache: { is: "bypassed" },
    takeOver: sharesLocks,
  };
  expect(await doctor(hosts[0], 0)).toMatchObject(known);
  const pair = { flock: sharesLocks, fcntl: sharesLocks, coherent: false, bypassed: true };
  for (const report of await Promise.all(hosts.map((host) => doctor(host, 300))))
    expect(report).toMatchObject({ ...known, pair });
});

test.each(["vers=4.2", "vers=3"])(
  "whole hosts fail on NFS with %s, and no row is lost",
  LONG,
  async (options) => {
    console.log(await writeThroughFailures(await makeNfsCluster(4, options), SLOWNESS));
  },
);
