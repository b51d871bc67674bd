import { runBlocksWorkload } from "./blocks/workload.ts";
import { concentratorsScenario } from "./concentrators/scenario.ts";
import { deploy } from "./deployment.ts";
import { deployGroup } from "./failover/group.ts";
import { failoverScenario } from "./failover/scenario.ts";
import { runReopening } from "./hdf5/reopening.ts";
import { runStockWriter } from "./hdf5/stock-writer.ts";
import { runHdf5Workload } from "./hdf5/workload.ts";
import { hostsScenario } from "./hosts/scenario.ts";
import { successionScenario } from "./hosts/succession.ts";
import type { Scenario } from "./run.ts";
import { serviceScenarios } from "./services/scenarios.ts";

/** The scenarios that ship. */
export const scenarios: readonly Scenario[] = [
  {
    name: "blocks",
    description:
      "Transactions on the bytes of a file of no format: allocating, freeing, staging, writing in place",
    weight: 5,
    run: (world) => runBlocksWorkload(world, deploy(world)),
  },
  {
    name: "hdf5",
    description: "Appends, overwrites, creations, moves and deletions in an HDF5 file that libhdf5 reads",
    weight: 1.5,
    run: (world) => runHdf5Workload(world, deploy(world)),
  },
  {
    name: "rush",
    description:
      "Clients compete for one dataset and one group, so that their changes share the engine's commits",
    run: (world) =>
      runHdf5Workload(world, { ...deploy(world, world.random.pick(["local", "serve --root"])), rush: true }),
  },
  {
    name: "python",
    description: "Most clients send what Python does, batches too, to one coordinator or to standbys",
    weight: 2,
    run(world) {
      const kind = world.random.pick(["local", "serve --root", "etcd"] as const);
      const deployment = kind === "etcd" ? deployGroup(world, true) : deploy(world, kind);
      return runHdf5Workload(world, {
        ...deployment,
        rush: world.random.chance(0.3),
        pythonShare: 0.8,
        copiesIn: true,
      });
    },
  },
  {
    name: "installations",
    description: "Clients of three installations share a file, and each would start a coordinator of its own",
    run(world) {
      world.installations = 3;
      // The copy of Python's logic does not follow a file to its owner.
      return runHdf5Workload(world, { ...deploy(world, "local"), pythonShare: 0 });
    },
  },
  {
    name: "snapshots",
    description: "Snapshots and stock readers stay open over deletions, large overwrites, dumps and closes",
    weight: 2,
    run(world) {
      const deployment = world.random.chance(0.2) ? deployGroup(world) : deploy(world);
      return runHdf5Workload(world, { ...deployment, viewers: true });
    },
  },
  {
    name: "chunks",
    description:
      "Rows and columns are written to default chunks and to gzip chunks, and each last close tidies up",
    run: (world) => runHdf5Workload(world, { ...deploy(world), plots: true }),
  },
  {
    name: "takeover",
    description: "One client is killed, paused or cut off, and the others go on within 5 s",
    run: (world) => runBlocksWorkload(world, { ...deploy(world), oneVictim: true }),
  },
  {
    name: "stock-writer",
    description: "A file is opened and closed through crashes, and after each libhdf5 tries to write it",
    run: runStockWriter,
  },
  {
    name: "reopening",
    description:
      "Open periods and libhdf5 take turns at a file, paged or not, and use the space that was freed before",
    run: runReopening,
  },
  hostsScenario,
  concentratorsScenario,
  successionScenario,
  failoverScenario,
  ...serviceScenarios,
];
