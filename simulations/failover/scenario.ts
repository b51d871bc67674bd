import { runBlocksWorkload } from "../blocks/workload.ts";
import { runHdf5Workload } from "../hdf5/workload.ts";
import type { Scenario } from "../run.ts";
import type { World } from "../world/world.ts";
import { deployGroup } from "./group.ts";
import { startLockUsers } from "./lock-users.ts";

const SETTLE_MS = 300_000;
const QUIET_RUN_MS = 40_000;

/** Any write tells a member that it is deposed, so only where writes are few does one go on answering reads. */
async function leaveFilesAlone(world: World): Promise<void> {
  await world.sleep(QUIET_RUN_MS);
  world.faults.stop();
}

/** The file workloads and named locks, on a group of coordinators on etcd. */
export const failoverScenario: Scenario = {
  name: "failover",
  description: "Files and locks on standby coordinators, while members and etcd fail",
  weight: 0.5,
  async run(world) {
    const deployment = deployGroup(world);
    const finishLockUsers = startLockUsers(world, deployment);
    await world.random.pick([runHdf5Workload, runBlocksWorkload, leaveFilesAlone])(world, deployment);
    await world.within(SETTLE_MS, "The use of named locks", finishLockUsers());
  },
};
