// A group of `serve --etcd` in the simulated world, and the faults that only a group can suffer.
import { Coordinator } from "../../coordinator/core/coordinator.ts";
import { joinGroup } from "../../coordinator/journal/etcd/group.ts";
import { startCoordinator } from "../../processes/assemble.ts";
import { hasCode } from "../../shared/errors.ts";
import { ignore } from "../../shared/wait.ts";
import { auditCoordinator } from "../check/audit.ts";
import { authorize, chooseSizes, environmentOf, serviceContext, TOKEN } from "../coordinator-parts.ts";
import type { Deployment } from "../deployment.ts";
import type { FaultKind } from "../world/faults.ts";
import type { SimProcess } from "../world/process.ts";
import type { World } from "../world/world.ts";
import { SimEtcd } from "./sim-etcd.ts";

const MAX_STRIKES = 4;
const MAX_STRIKE_MS = 8000;
const TAKEOVER_MS = 3000;

async function runMember(
  process: SimProcess,
  etcd: SimEtcd,
  url: string,
  reachesFiles: boolean,
  onActive: () => void,
): Promise<void> {
  const context = { ...serviceContext(process), env: environmentOf(process), authorize };
  const group = await joinGroup({ ...context, etcd: etcd.connect(process), urls: [url] });
  const standby = new Coordinator({ ...context, services: [], standby: () => group.whyNotActive() });
  await standby.start();
  let serving = standby;
  process.listen(url, (channel) => serving.accept(channel));
  group.campaign({
    onFatal: context.onFatal,
    async activate(term) {
      process.trace("note", "becomes active");
      process.world.count("terms");
      const running = await startCoordinator({
        ...context,
        ...chooseSizes(process.world),
        ...term,
        owner: () => ({ kind: "serve", name: group.name, urls: group.urls() }),
        files: reachesFiles ? { confine: ignore, journalBesideFile: false } : undefined,
      });
      auditCoordinator(process, running.coordinator);
      serving = running.coordinator;
      onActive();
      return {
        stop(how) {
          process.trace("note", "is deposed");
          serving = standby;
          return running.stop(how);
        },
      };
    },
  });
  await process.ended;
}

/**
 * They strike the active member in the middle of a write, and only in runs that have their kind. The result gives
 * the time at which the last has ended.
 */
function aimFaults(world: World, etcd: SimEtcd): () => number {
  const { random, faults } = world;
  const strikes: [FaultKind, (active: SimProcess, ms: number) => void][] = [
    ["kill", (active) => active.kill()],
    ["pause", (active, ms) => active.freeze("paused", ms)],
    ["partition", (active, ms) => etcd.cutOff(active, ms)],
    ["stall", (_active, ms) => etcd.loseQuorum(ms)],
    ["drift", (active, ms) => etcd.expireLeases(active, ms)],
  ];
  let left = random.int(1, MAX_STRIKES);
  let until = 0;
  etcd.onWrite = (active) => {
    etcd.mishaps = faults.has("loseReply") ? 0.02 : 0;
    faults.step(active);
    const [kind, strike] = random.pick(strikes);
    if (left === 0 || !faults.has(kind) || !random.chance(0.05)) return;
    left--;
    faults.struck[kind] = (faults.struck[kind] ?? 0) + 1;
    world.after(random.scale(0.01, 20), () => {
      if (!faults.has(kind)) return;
      const ms = random.scale(500, MAX_STRIKE_MS);
      until = Math.max(until, world.now + ms + TAKEOVER_MS);
      strike(active, ms);
    });
  };
  return () => until;
}

export interface GroupDeployment extends Deployment {
  /** Told whenever a member has become active, with variables that lead to that one first. */
  onActive: (variables: Deployment["variables"]) => void;
}

/** Starts etcd and two or three members, which are started again whenever they die, and makes the folder `/data`. */
export function deployGroup(world: World, reachesFiles = world.random.chance(0.5)): GroupDeployment {
  const etcd = new SimEtcd(world);
  world.files.makeFolders("/data");
  world.trace("note", `coordinator: serve --etcd${reachesFiles ? " --root" : ""}`);
  const letters = ["a", "b", "c"].slice(0, world.random.int(2, 3));
  const urls = letters.map((letter) => `ws://head-${letter}:7455`);
  const variables = (first: string): Deployment["variables"] => ({
    H5COORD_URL: [...new Set([first, ...urls])].join(),
    H5COORD_TOKEN: TOKEN,
  });
  const group: GroupDeployment = {
    variables: variables(urls[0]),
    hosts: ["host-1", "host-2"],
    hasEngine: reachesFiles,
    onActive: ignore,
  };
  letters.forEach((letter, index) => {
    const url = urls[index];
    world.supervise(`serve-${letter}`, { host: `head-${letter}` }, (process) =>
      runMember(process, etcd, url, reachesFiles, () => group.onActive(variables(url))).catch(
        (error: unknown) => {
          // Like the real one, it does not start without etcd.
          if (!hasCode(error, "UNREACHABLE")) throw error;
          process.kill();
        },
      ),
    );
  });
  group.disturbedUntil = aimFaults(world, etcd);
  return group;
}
