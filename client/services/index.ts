import { nodeEnvironment } from "../session/node-environment.ts";
import { type Client, connectClient, type ConnectOptions } from "./client.ts";

export { Client, type ConnectOptions, type CoordinatorStatus } from "./client.ts";
export type { Lock, LockName, LockNames, LockOptions } from "./lock.ts";
export type { Space, SpaceOptions } from "./space.ts";
export type { JoinOptions, Team } from "./team.ts";

/**
 * Connects to a coordinator. `url` is `ws://host:port`, `wss://host:port`, several of them for a group of
 * standbys, or `"local"`. It defaults to `H5COORD_URL`; with neither, the call fails.
 */
export function connect(url?: string | readonly string[], options?: ConnectOptions): Promise<Client> {
  return connectClient(nodeEnvironment(), url, options);
}
