// Which coordinator a file is opened through, and the connections that a process's files share.
import { readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { hasCode } from "../../shared/errors.ts";
import { Connection } from "../session/connection.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { configuredUrl, localRoute, type Route, routeTo } from "../session/route.ts";
import { LocalChoice, mainHome } from "./local-choice.ts";

export type CoordinatorChoice = string | { readonly connection: Connection };

/** The use of a connection. */
export interface ConnectionUse {
  readonly connection: Connection;
  release(): void;
  /** Has the next look find another coordinator, since this one cannot stand in for us. Absent where there is none. */
  moveOn?: () => void;
  /** Whether it is the running coordinator that the file's folder names. */
  isOwner?: boolean;
}

export interface Finder {
  /** Whether the user named the coordinator, so that looking again finds the same. */
  readonly fixed: boolean;
  find(): Promise<ConnectionUse>;
}

const shared = new WeakMap<ClientEnvironment, Map<string, { connection: Connection; users: number }>>();

function lineTo(env: ClientEnvironment, route: Route): ConnectionUse {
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

export interface OwnerRoute {
  route: Route;
  /** False for a local owner that is not running here. The route then leads to ours, which succeeds it. */
  isOwner: boolean;
}

/** Undefined if nobody owns the file. */
export async function routeToOwner(env: ClientEnvironment, path: string): Promise<OwnerRoute | undefined> {
  const owner = (await readOwnerRecord(env.disk, path))?.owner;
  if (!owner) return undefined;
  if (owner.kind === "serve")
    return { route: routeTo(env, owner.urls, { stateFolder: owner.stateFolder }), isOwner: true };
  const home = env.launcher.localHome();
  // Containers that share a home need not see each other's processes.
  const isInReach =
    owner.process.realm === env.processes.self.realm ||
    (mainHome(owner.home) === home && (await env.disk.status(owner.home)) !== undefined);
  const isOwner = isInReach && !env.processes.isDead(owner.process);
  return { route: localRoute(env, isOwner ? owner.home : home), isOwner };
}

/** The dumper reports a damaged record, or sets it aside. */
function ownerIfKnown(env: ClientEnvironment, path: string): Promise<OwnerRoute | undefined> {
  return routeToOwner(env, path).catch((error: unknown) => {
    if (!hasCode(error, "JOURNAL_DAMAGED")) throw error;
    return undefined;
  });
}

function borrowed(connection: Connection): ConnectionUse {
  return { connection, release() {} };
}

/** The named coordinator, else that of `H5COORD_URL`, else the file's owner, else the local one. */
export function finderFor(
  env: ClientEnvironment,
  path: string,
  choice = configuredUrl(env) as CoordinatorChoice | undefined,
): Finder {
  const given = typeof choice === "object" ? choice.connection : undefined;
  const named = typeof choice === "object" ? choice.connection.route : routeTo(env, choice ?? "local");
  const lineFor = (route: Route): ConnectionUse =>
    given && route.home === named.home ? borrowed(given) : lineTo(env, route);
  const { home } = named;
  if (home === undefined) return { fixed: true, find: async () => lineFor(named) };
  const local = new LocalChoice(env, home);
  return {
    get fixed() {
      return choice !== undefined && !local.hasMoved;
    },
    async find() {
      const owner = await ownerIfKnown(env, path);
      // The auxiliary coordinators count as parts of the local one.
      const ownersHome = owner?.route.home;
      const mayFollow = choice === undefined || (ownersHome !== undefined && mainHome(ownersHome) === home);
      const { route, moveOn } = local.next(mayFollow ? owner?.route : undefined);
      return { ...lineFor(route), moveOn, isOwner: owner?.isOwner && route.home === ownersHome };
    },
  };
}
