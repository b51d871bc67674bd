// Clients append, overwrite, create, move and delete in one HDF5 file. libhdf5 reads every dump.
import { openHdf5 } from "../../client/api/open.ts";
import { checkFile } from "../../shared/hdf5/check/check-file.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { type Plan, runFileWorkload } from "../files/run-workload.ts";
import { withRandomWeights } from "../files/workload.ts";
import { openAsPython } from "../python/file.ts";
import type { World } from "../world/world.ts";
import { type Append, hdf5Actions, type OpenHdf5File, readEverything } from "./actions.ts";
import type { WorkloadFile, WorkloadSnapshot } from "./api.ts";
import { Batches } from "./batches.ts";
import { readWithLibhdf5 } from "./libhdf5.ts";
import { appended, chooseLayout, lengthName, rowName, withDefaultChunks } from "./model.ts";
import { choosePlot, plotActions } from "./plot.ts";
import { overwriteActions } from "./overwrites.ts";
import { snapshotAction } from "./snapshots.ts";

const PATH = "/data/run.h5";
/** The single changes, which share commits in the engine. */
const RUSHED = ["append", "create", "overwrite rows"];

async function openAsNode(...args: Parameters<typeof openHdf5>): Promise<WorkloadFile> {
  const file = await openHdf5(...args);
  const takeSnapshot = async (): Promise<WorkloadSnapshot> => {
    const root = await file.snapshot();
    const image = await root.binding.file.blocks.snapshot();
    return {
      root,
      isAtRest: image.seq === undefined,
      size: await image.size(),
      read: (address, into) => image.read([{ address, into }]),
      close: () => root.close(),
    };
  };
  return Object.assign(file, { takeSnapshot });
}

export function runHdf5Workload(
  world: World,
  plan: Plan & { pythonShare?: number; plots?: boolean; copiesIn?: boolean },
): Promise<void> {
  const usual = chooseLayout(world.random, plan.rush);
  const layout = plan.plots ? { ...withDefaultChunks(usual), plot: choosePlot(world.random) } : usual;
  const unanswered = new Set<Append>();
  const actions = hdf5Actions(world.random, layout, unanswered).map((action) =>
    plan.rush && RUSHED.includes(action.name) ? { ...action, weight: 15 * action.weight } : action,
  );
  actions.push(snapshotAction(layout, plan.viewers ? 10 : 1));
  if (world.random.chance(plan.viewers ? 0.7 : 0.3)) actions.push(...overwriteActions(world.random));
  if (layout.plot) actions.push(...plotActions<OpenHdf5File>(world.random, layout.plot));
  const batches = new Batches(world);
  const pythonShare = plan.hasEngine ? (plan.pythonShare ?? world.random.pick([0, 0.5])) : 0;
  if (pythonShare > 0) actions.push(batches.action);
  return runFileWorkload<OpenHdf5File>(world, plan, {
    path: PATH,
    marksHalfDumps: true,
    actions: withRandomWeights(world.random, actions),
    async open({ env }, mode, options) {
      // Python cannot ask for stripes, nor for a way to allocate that the others would agree with.
      const { durability: _, stripes, ...allocation } = options as typeof options & { stripes?: unknown };
      const mayOpen = Object.keys(allocation).length === 0 && (!stripes || world.files.exists(PATH));
      const isPython = mayOpen && world.random.chance(pythonShare);
      if (isPython) world.count("Python opens");
      const root = await (isPython
        ? openAsPython(env, PATH, mode, options, plan.copiesIn)
        : openAsNode(env, PATH, mode, options));
      return { root, handles: new Map(), flush: () => root.flush(), close: () => root.close() };
    },
    readAll: (file, call) => readEverything(file, layout, call).then(() => undefined),
    readBytes: (bytes, call) => readWithLibhdf5(bytes, layout, call),
    async conclude(bytes, { reads }) {
      for (const { call, table, id, count } of unanswered) {
        const rows = Array.from({ length: reads.get(lengthName(table))! }, (_, row) =>
          reads.get(rowName(table, row)),
        );
        if (rows.includes(id)) appended(call, table, id, rows.indexOf(id), count);
      }
      batches.check(bytes);
      const { faults } = await checkFile(new MemoryStorage(bytes), PATH);
      world.check(faults.length === 0, `The finished file fails its check: ${faults.join(" ")}`);
    },
  });
}
