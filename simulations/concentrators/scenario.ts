// The file workloads, where no client touches the file: all bulk bytes go through concentrators.
import { REMOTE_VARIABLE } from "../../client/concentrator/remote-files.ts";
import { runBlocksWorkload } from "../blocks/workload.ts";
import { superviseConcentrator } from "../coordinators.ts";
import { deploy } from "../deployment.ts";
import { deployGroup } from "../failover/group.ts";
import { runHdf5Workload } from "../hdf5/workload.ts";
import type { Scenario } from "../run.ts";

const FUSE = { name: "FUSE", local: false, coherent: false };

export const concentratorsScenario: Scenario = {
  name: "concentrators",
  description: "Bulk bytes go through the concentrator of one coordinator, of standbys, or of each subfile",
  weight: 2,
  run(world) {
    const { random, files } = world;
    const why = random.pick(["no file system", "file system", "subfiles"] as const);
    world.trace("note", `concentrators because of: ${why}`);
    if (why === "file system") files.traits = { ...files.traits, ...FUSE };
    if (why === "subfiles")
      world.concentrators = ["io-1", "io-2"].map((host) => superviseConcentrator(world, host));
    // No standby on another host could take a file over on such a file system.
    const hasStandbys = why !== "file system" && random.chance(0.5);
    const deployment = hasStandbys ? deployGroup(world, true) : deploy(world, "serve --root");
    if (why === "no file system") deployment.variables[REMOTE_VARIABLE] = "1";
    // The other workload's file is made by a process that has no coordinator, and so no concentrators.
    if (why !== "subfiles" && random.chance(0.4)) return runBlocksWorkload(world, deployment);
    return runHdf5Workload(world, { ...deployment, viewers: random.chance(0.25) });
  },
};
