// What every simulated coordinator needs, however it is put together.
import { subfileHosts } from "../client/concentrator/subfile-hosts.ts";
import type { ClientEnvironment } from "../client/session/environment.ts";
import type { ServiceContext } from "../coordinator/core/service.ts";
import type { Assembly } from "../processes/assemble.ts";
import { hasCode, messageOf } from "../shared/errors.ts";
import type { Access } from "../shared/protocol/session.ts";
import type { SimProcess } from "./world/process.ts";
import type { World } from "./world/world.ts";

/** The token of a simulated `serve`. */
export const TOKEN = "simulated-token";

export function authorize(token: string | undefined): Access | undefined {
  return token === TOKEN ? "write" : undefined;
}

/** A coordinator or a dumper may die of its disk. Any other fatal error fails the run. */
export function die(process: SimProcess, error: unknown): void {
  if (!process.alive) return;
  if (!hasCode(error, "IO_ERROR", "DISK_FULL")) return process.world.fail(`${process.name} crashed`, error);
  process.trace("note", `gives up: ${messageOf(error)}`);
  process.end("killed");
}

/** No run is long enough for the usual sizes, so without these no journal would be cut back, and little written back. */
export function chooseSizes({
  random,
  dirtyThresholds,
}: World): Pick<Assembly, "smallJournalBytes" | "dirtyThreshold"> {
  return {
    smallJournalBytes: random.pick([0, 0, undefined]),
    dirtyThreshold: random.pick(dirtyThresholds),
  };
}

/** That of a coordinator, which knows the world's concentrators for subfiles if there are any. */
export function environmentOf({ env, world }: SimProcess): ClientEnvironment {
  if (world.concentrators.length === 0) return env;
  return { ...env, subfileHosts: subfileHosts(env, world.concentrators, { token: TOKEN }) };
}

/** The coordinator that has last had a file. */
const holders = new WeakMap<World, SimProcess>();

/** A successor may have been running for long, so the count of coordinators does not show that it has come. */
function countChangesOfOwner(process: SimProcess, message: string): void {
  if (message !== "file opened" && message !== "journal replayed") return;
  const { world } = process;
  if ((holders.get(world) ?? process) !== process) world.count("changes of owner");
  holders.set(world, process);
}

export function serviceContext(process: SimProcess): Omit<ServiceContext, "journals"> {
  const log = (fields: object, message: string): void => {
    countChangesOfOwner(process, message);
    if (process.world.detailed) process.trace("log", `${message} ${JSON.stringify(fields)}`);
  };
  return { env: process.env, log: { info: log, warn: log }, onFatal: (error) => die(process, error) };
}
