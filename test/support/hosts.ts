// A cluster of namespaces for one test. `host.as(user)` gives the options of `startNode`, `runCli` and `startJob`.
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { Cluster, CLUSTERS_FOLDER } from "../../simulations/chaos/cluster.ts";
import { quoted, run } from "../../simulations/chaos/namespaces.ts";

export { ALICE, BOB, PROJECT } from "../../simulations/chaos/cluster.ts";
export { ROOT } from "../../simulations/chaos/host.ts";
/** In nobody else's group. */
export const STRANGER = { uid: 61_009, gid: 61_009, groups: [] };

const MOUNTER_SOURCE = fileURLToPath(new URL("cached-mount.c", import.meta.url));

/**
 * Gives `hosts` and their shared `folder`. All of it goes when the current test ends.
 * With `cached`, each host has the folder through a FUSE mount of its own, with the faults that cached-mount.c lists.
 * `mount` gives another command with which each host covers the folder.
 */
export async function makeCluster(count, { cached = false, cacheSeconds = 1, mount = (_folder) => "" } = {}) {
  const cluster = new Cluster(mkdtempSync(join(CLUSTERS_FOLDER, "h5coord-hosts-")));
  const { root, folder, hosts } = cluster;
  onTestFinished(async () => {
    await cluster.end();
    rmSync(root, { recursive: true, force: true });
  });
  const mounter = join(root, "cached-mount");
  if (cached) await run(["cc", "-o", mounter, MOUNTER_SOURCE, "-lfuse3"]);
  await cluster.start(count, cached ? `${quoted(mounter)} ${quoted(folder)} ${cacheSeconds}` : mount(folder));
  return { folder, hosts };
}
