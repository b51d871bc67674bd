// Which coordinator a file is opened through, and the connections that a process's files share.
import { hasCode } from "../../shared/errors.ts";
import { Connection } from "../connection.ts";
import type { ClientEnvironment } from "../environment.ts";
import { configuredUrl, localRoute, type Route, routeTo } from "../route.ts";
import { readOwnerRecord } from "./owner-record.ts";

export type CoordinatorChoice = string | { readonly connection: Connection };

/** The use of a connection. */
export interface Line {
  readonly connection: Connection;
  release(): void;
}

export interface Finder {
  /** Whether the user named the coordinator, so that looking again finds the same. */
  readonly fixed: boolean;
  find(): Promise<Line>;
}

const shared = new WeakMap<ClientEnvironment, Map<string, { connection: Connection; users: number }>>();

function lineTo(env: ClientEnvironment, route: Route): Line {
  const connections = shared.get(env) ?? new Map<string, { connection: Connection; users: number }>();
  shared.set(env, connections);
  const key = JSON.stringify(route.endpoint());
  const entry = connections.get(key) ?? { connection: new Connection(env, route), users: 0 };
  connections.set(key, entry);
  entry.users++;
  return {
    connection: entry.connection,
    release() {
      if (--entry.users > 0) return;
      connections.delete(key);
      entry.connection.close();
    },
  };
}

/** Undefined if nobody owns the file. A local owner that is not running here is succeeded by our own. */
export async function routeToOwner(env: ClientEnvironment, path: string): Promise<Route | undefined> {
  const owner = (await readOwnerRecord(env.disk, path))?.owner;
  if (!owner) return undefined;
  if (owner.kind === "serve") return routeTo(env, owner.urls, { stateFolder: owner.stateFolder });
  const isRunningHere =
    owner.process.realm === env.processes.self.realm && !env.processes.isDead(owner.process);
  return localRoute(env, isRunningHere ? owner.home : env.launcher.localHome());
}

/** The named coordinator, else that of `H5COORD_URL`, else the file's owner, else the local one. */
export function finderFor(
  env: ClientEnvironment,
  path: string,
  choice = configuredUrl(env) as CoordinatorChoice | undefined,
): Finder {
  if (typeof choice === "object") {
    return { fixed: true, find: async () => ({ connection: choice.connection, release() {} }) };
  }
  if (choice !== undefined) {
    const route = routeTo(env, choice);
    return { fixed: true, find: async () => lineTo(env, route) };
  }
  return {
    fixed: false,
    async find() {
      // The dumper reports a damaged record, or sets it aside.
      const owner = await routeToOwner(env, path).catch((error: unknown) => {
        if (!hasCode(error, "JOURNAL_DAMAGED")) throw error;
      });
      return lineTo(env, owner ?? routeTo(env, "local"));
    },
  };
}
