// Which coordinator a file is opened through, and the connections that a process's files share.
import { type OwnerRecord, readOwnerRecord } from "../../shared/dumper/owner-record.ts";
import { hasCode } from "../../shared/errors.ts";
import { hostOf } from "../../shared/hosts.ts";
import type { Owner } from "../../shared/protocol/owner.ts";
import { ignore } from "../../shared/wait.ts";
import { Connection } from "../session/connection.ts";
import type { ClientEnvironment } from "../session/environment.ts";
import { configuredUrl, localRoute, type Route, routeTo } from "../session/route.ts";
import { LocalChoice, mainHome } from "./local-choice.ts";
import { Visit } from "./visit.ts";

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
  /** Present where an owner of another host, user or container is joined. */
  readonly visit?: Visit;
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

/** Whether a local owner is one of this user's on this host, as far as its record tells. */
async function seemsOurs(env: ClientEnvironment, owner: Owner): Promise<boolean> {
  if (owner.kind !== "local") return false;
  const { disk, processes, launcher } = env;
  // Containers that share a home need not see each other's processes.
  const isInReach =
    owner.process.realm === processes.self.realm ||
    (mainHome(owner.home) === launcher.localHome() &&
      (!owner.guests || hostOf(owner.process).boot === hostOf(processes.self).boot) &&
      (await disk.status(owner.home)) !== undefined);
  if (!isInReach || !disk.permissions) return isInReach;
  return (await disk.permissions.of(owner.home).catch(ignore))?.uid === processes.account?.().uid;
}

export interface OwnerRoute {
  route: Route;
  /** False for a local owner that is not running here. The route then leads to ours, which succeeds it. */
  isOwner: boolean;
}

async function routeFor(env: ClientEnvironment, owner: Owner): Promise<OwnerRoute> {
  if (owner.kind === "serve")
    return {
      route: routeTo(env, owner.urls, { stateFolder: owner.stateFolder, isHearsay: true }),
      isOwner: true,
    };
  const isOwner = (await seemsOurs(env, owner)) && !env.processes.isDead(owner.process);
  return { route: localRoute(env, isOwner ? owner.home : env.launcher.localHome()), isOwner };
}

/** Undefined if nobody owns the file. */
export async function routeToOwner(env: ClientEnvironment, path: string): Promise<OwnerRoute | undefined> {
  const owner = (await readOwnerRecord(env.disk, path))?.owner;
  // Whoever may write the file can forge its record, and must not choose where the token of a named `serve` goes.
  const named = owner?.kind === "serve" && env.variable("H5COORD_TOKEN") ? namedServe(env) : undefined;
  return named ? { route: named, isOwner: true } : owner && routeFor(env, owner);
}

/** For a command that starts no coordinator: asks an owner of another host or user. Undefined where it is none. */
export async function visitOwner<T>(
  env: ClientEnvironment,
  path: string,
  ask: (route: Route) => Promise<T>,
): Promise<T | undefined> {
  const record = await readOwnerRecord(env.disk, path);
  if (record?.owner.kind !== "local" || env.processes.isDead(record.owner.process)) return undefined;
  return (await seemsOurs(env, record.owner))
    ? undefined
    : new Visit(env, path).only(record, record.owner.process.host, ask);
}

/** The dumper reports a damaged record, or sets it aside. */
function recordIfKnown(env: ClientEnvironment, path: string): Promise<OwnerRecord | undefined> {
  return readOwnerRecord(env.disk, path).catch((error: unknown) => {
    if (!hasCode(error, "JOURNAL_DAMAGED")) throw error;
    return undefined;
  });
}

function borrowed(connection: Connection): ConnectionUse {
  return { connection, release() {} };
}

/** The `serve` that the user has named, if any. */
export function namedServe(
  env: ClientEnvironment,
  choice = configuredUrl(env) as CoordinatorChoice | undefined,
): Route | undefined {
  const route = typeof choice === "object" ? choice.connection.route : routeTo(env, choice ?? "local");
  return route.home === undefined ? route : undefined;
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
  const visit = choice === undefined && env.network.id ? new Visit(env, path) : undefined;
  return {
    visit,
    get fixed() {
      return choice !== undefined && !local.hasMoved;
    },
    async find() {
      const record = await recordIfKnown(env, path);
      const invited = await visit?.next(record, record !== undefined && (await seemsOurs(env, record.owner)));
      if (invited) return { ...lineTo(env, invited), isOwner: true };
      const owner = record && (await routeFor(env, record.owner));
      // The auxiliary coordinators count as parts of the local one.
      const ownersHome = owner?.route.home;
      const mayFollow = choice === undefined || (ownersHome !== undefined && mainHome(ownersHome) === home);
      const { route, moveOn } = local.next(mayFollow ? owner?.route : undefined);
      return { ...lineFor(route), moveOn, isOwner: owner?.isOwner && route.home === ownersHome };
    },
  };
}
