// Writers on several hosts, each with its own local coordinator, race for a file on a file system whose locks hold on one host only.
import { openHdf5 } from "../../client/api/open.ts";
import { recoverFile } from "../../client/blocks/recover.ts";
import { type ErrorCode, hasCode } from "../../shared/errors.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { deploy } from "../deployment.ts";
import type { Scenario } from "../run.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";

const PATH = "/data/run.h5";
const ROWS = { dtype: "int32", shape: [0], maxShape: [null] } as const;
const HOSTS = ["host-1", "host-2", "host-3"];
const AFTER_FAULTS: ErrorCode[] = ["DISK_FULL", "IO_ERROR", "UNREACHABLE", "OUTCOME_UNKNOWN", "DUMP_BLOCKED"];
const STEPS_PER_VISIT = 120;
const WORK_MS = 900_000;

/** By value: whether its append was acknowledged. One that certainly failed is left out. */
type Appends = Map<number, boolean>;

async function visit(process: SimProcess, appends: Appends): Promise<void> {
  const { env, world } = process;
  const file = await openHdf5(env, PATH, "a");
  try {
    const rows = await file.requireDataset("rows", ROWS);
    for (let left = world.random.int(1, 4); left > 0; left--) {
      world.count("appends");
      const value = world.counts.appends;
      appends.set(value, false);
      await rows.append([value]).catch((error: unknown) => {
        if (!hasCode(error, "OUTCOME_UNKNOWN")) appends.delete(value);
        throw error;
      });
      appends.set(value, true);
      await process.sleep(world.random.scale(1, 1500));
    }
  } finally {
    await file.close();
  }
}

function startWriter(world: World, host: string, visits: number, appends: Appends): Promise<void> {
  const write = async (process: SimProcess): Promise<void> => {
    while (visits-- > 0) {
      await visit(process, appends).catch((error: unknown) => {
        if (hasCode(error, "OWNED_ELSEWHERE")) world.count("refusals");
        else if (!world.faults.seen() || !hasCode(error, ...AFTER_FAULTS)) throw error;
      });
      await process.sleep(world.random.scale(1, 3000));
    }
  };
  return world.supervise(`writer on ${host}`, { host }, write).done;
}

/** As an operator would, once nothing runs any more. */
async function readBack(process: SimProcess): Promise<number[]> {
  const { env } = process;
  const world: World = process.world;
  if (!world.files.exists(PATH)) return [];
  const { finished } = await recoverFile(env, PATH, hdf5Format, { force: true });
  world.check(finished, "The recovery did not finish the file");
  const file = await openHdf5(env, PATH, "a");
  const { data } = await (await file.requireDataset("rows", ROWS)).read();
  await file.close();
  return Array.from(data as Int32Array);
}

export const hostsScenario: Scenario = {
  name: "hosts",
  description:
    "The local coordinators of several hosts race for one file, and each host has locks of its own",
  weight: 0.5,
  async run(world: World) {
    const { random, files, faults } = world;
    files.traits = { ...files.traits, sharesLocks: false };
    deploy(world, "local");
    const appends: Appends = new Map();
    const hosts = [...HOSTS.slice(0, random.int(2, 3)), random.pick(HOSTS)];
    const visits = random.int(1, 3);
    const writers = hosts.map((host) => startWriter(world, host, visits, appends));
    faults.start({ count: random.int(0, 4), steps: hosts.length * visits * STEPS_PER_VISIT });
    await world.within(WORK_MS, "the writers' work", Promise.all(writers));
    faults.stop();
    for (const process of world.processes) process.kill();
    const rows = await world.within(
      WORK_MS,
      "the recovery",
      world.run("operator", readBack, { host: random.pick(HOSTS) }),
    );
    for (const [value, acknowledged] of appends)
      world.check(!acknowledged || rows.includes(value), `The acknowledged row ${value} is lost`);
    const isSound = new Set(rows).size === rows.length && rows.every((value) => appends.has(value));
    world.check(isSound, `A row is doubled, or is that of a failed append: ${rows.join(", ")}`);
  },
};
