// Clients on several hosts write one file with no set-up, while the owner's whole job is ended, paused or cut off.
import type { FileSystemTraits } from "../../shared/environment.ts";
import { deploy, type Deployment } from "../deployment.ts";
import { runBlocksWorkload } from "../blocks/workload.ts";
import { runHdf5Workload } from "../hdf5/workload.ts";
import type { Scenario } from "../run.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";

const HOSTS = ["host-1", "host-2", "host-3"];
const SHARED = { local: false, sharesLocks: true };

export const FILE_SYSTEMS = {
  lustre: {
    traits: { ...SHARED, name: "Lustre", coherent: true, bypassesCache: false },
    hasLocalFlock: false,
  },
  gpfs: { traits: { ...SHARED, name: "GPFS", coherent: true, bypassesCache: false }, hasLocalFlock: true },
  nfs: { traits: { ...SHARED, name: "NFS", coherent: false, bypassesCache: true }, hasLocalFlock: false },
  fuse: { traits: { ...SHARED, name: "FUSE", coherent: false, bypassesCache: true }, hasLocalFlock: true },
} satisfies Record<string, { traits: FileSystemTraits; hasLocalFlock: boolean }>;

export function deployOnHosts(world: World, fileSystem: keyof typeof FILE_SYSTEMS): Deployment {
  Object.assign(world.files, FILE_SYSTEMS[fileSystem]);
  world.files.hasHostCaches = !world.files.traits.coherent;
  world.network.hasGuests = true;
  world.trace("note", `file system: ${fileSystem}`);
  return { ...deploy(world, "local"), hosts: HOSTS };
}

function jobOn(world: World, host: string): SimProcess[] {
  return [...world.processes].filter((process) => process.host.name === host && !process.spared);
}

/** What can befall a whole host. `ms` is for how long, where it passes. */
export const BLOWS = {
  terminate(world: World, host: string): void {
    world.faults.count("kill");
    for (const process of jobOn(world, host)) process.terminate();
  },
  kill(world: World, host: string): void {
    world.faults.count("kill");
    for (const process of jobOn(world, host)) process.kill();
  },
  pause(world: World, host: string, ms: number): void {
    world.faults.count("pause");
    for (const process of jobOn(world, host)) process.freeze("paused", ms);
  },
  cutOff(world: World, host: string, ms: number): void {
    world.faults.count("partition");
    world.network.isolate(host, ms);
  },
};

/** The host that the record of any open file names. */
function ownerHost({ files }: World): string | undefined {
  const record = files
    .list("/data")
    .map((name) => `/data/${name}/owner.json`)
    .find((path) => files.exists(path));
  return record && /"host":\{"name":"([^"]+)"/.exec(files.readFile(record).toString())?.[1];
}

/** Blows are timed in frames, so that they come in the middle of work. */
function strikeOwners(world: World, clientsDone: Promise<unknown>): Promise<void> {
  const { random, network } = world;
  let [left, countdown, quietAt] = [random.int(1, 3), random.int(10, 120), 0];
  network.observers.push(() => {
    if (left === 0 || --countdown > 0) return;
    [left, countdown] = [left - 1, random.int(10, 150)];
    world.after(random.scale(0.01, 10), () => {
      const host = ownerHost(world);
      if (host === undefined || quietAt === Infinity) return;
      const blow = random.pick(["terminate", "kill", "pause", "pause", "cutOff", "cutOff"] as const);
      const ms = random.scale(6000, 40_000);
      world.count(`blows ${blow}`);
      BLOWS[blow](world, host, ms);
      if (blow === "cutOff") quietAt = Math.max(quietAt, world.now + ms);
    });
  });
  return clientsDone.then(() => {
    const restMs = Math.max(0, quietAt - world.now);
    quietAt = Infinity;
    return world.sleep(restMs);
  });
}

export const successionScenario: Scenario = {
  name: "succession",
  description: "Hosts join a file's owner, and take over when its job is ended, paused or cut off",
  weight: 1.5,
  run(world) {
    const { random } = world;
    const deployment = deployOnHosts(world, random.pick(["lustre", "gpfs", "nfs", "fuse"] as const));
    const plan = { ...deployment, meanwhile: (done: Promise<unknown>) => strikeOwners(world, done) };
    return random.chance(0.6)
      ? runBlocksWorkload(world, plan)
      : runHdf5Workload(world, { ...plan, pythonShare: 0 });
  },
};
