import type { Service, ServiceContext } from "../core/service.ts";
import type { FileService } from "../files/service.ts";
import { LockService } from "./locks.ts";
import { SpaceService } from "./spaces.ts";
import { TeamService } from "./teams.ts";

/** Named locks, spaces and teams: the services that need no file behind them. */
export function clusterServices(context: ServiceContext, files: FileService): Service[] {
  return [new LockService(context, files), new SpaceService(context), new TeamService(context)];
}
