// The processes that ship with h5coord, as the simulated world starts them: serve, the local coordinator, dumpers.
import type { Launcher } from "../client/session/environment.ts";
import { folderJournals } from "../coordinator/journal/local.ts";
import type { ListenForGuests } from "../coordinator/guests/service.ts";
import { type Assembly, runDumper, type Running, startCoordinator } from "../processes/assemble.ts";
import { H5CoordError, hasCode, messageOf } from "../shared/errors.ts";
import { deferred, ignore } from "../shared/wait.ts";
import { auditCoordinator } from "./check/audit.ts";
import { authorize, chooseSizes, die, environmentOf, serviceContext } from "./coordinator-parts.ts";
import { traceLocks } from "./report/locks.ts";
import type { SimProcess } from "./world/process.ts";
import type { Supervised, World } from "./world/world.ts";

/** Where the coordinator of {@link superviseServe} listens. */
export const SERVE_URL = "ws://head:7455";

const FILE_ACCESS = { confine: ignore, journalBesideFile: true };
const START_UP_MS = [5, 300] as const;
const IDLE_CHECK_MS = 250;
const IDLE_MS = 5000;

type CoordinatorRole = Pick<Assembly, "owner" | "authorize" | "files" | "build" | "subfiles" | "guests">;

async function start(process: SimProcess, state: string, role: CoordinatorRole): Promise<Running> {
  const { env, world } = process;
  world.files.makeFolders(state);
  const journals = folderJournals(env, state);
  const running = await startCoordinator({
    ...serviceContext(process),
    ...role,
    env: environmentOf(process),
    journals,
    ...chooseSizes(world),
  });
  auditCoordinator(process, running.coordinator);
  if (world.detailed) traceLocks(process, running.coordinator);
  return running;
}

/** Runs `h5coord serve` on the host "head", and starts it again whenever it dies. */
export function superviseServe(world: World, { reachesFiles = false } = {}): Supervised {
  const role: CoordinatorRole = {
    owner: () => ({ kind: "serve", name: "simulated", urls: [SERVE_URL] }),
    authorize,
    files: reachesFiles ? FILE_ACCESS : undefined,
  };
  return world.supervise("serve", { host: "head" }, async (process) => {
    try {
      const { coordinator } = await start(process, "/state", role);
      process.listen(SERVE_URL, (channel) => coordinator.accept(channel));
    } catch (error) {
      die(process, error);
    }
    await process.ended;
  });
}

/** Runs `h5coord serve --subfiles` on a host of its own, and starts it again whenever it dies. Gives its URL. */
export function superviseConcentrator(world: World, host: string): string {
  const [url, folder] = [`ws://${host}:7455`, `/${host}/subfiles`];
  world.files.makeFolders(folder);
  world.supervise(`concentrator on ${host}`, { host }, async (process) => {
    try {
      const { coordinator } = await start(process, `/${host}/state`, {
        owner: () => ({ kind: "serve", name: host, urls: [url] }),
        authorize,
        subfiles: { env: process.env, folder },
      });
      process.listen(url, (channel) => coordinator.accept(channel));
    } catch (error) {
      die(process, error);
    }
    await process.ended;
  });
  return url;
}

function localUrl(home: string): string {
  return `ws+unix:${home}/socket`;
}

/** Every listener has a port of its own, so any address will do. */
function guestListener(process: SimProcess): ListenForGuests {
  return async (reach, accept) => {
    process.world.count("guest listeners");
    const port = 1024 + process.world.counts["guest listeners"];
    const address = reach === "loopback" ? "127.0.0.1" : "10.0.0.1";
    const close = process.listen(`wss://${address}:${port}`, accept);
    return { port, certificate: "-----BEGIN CERTIFICATE-----", addresses: () => [address], close };
  };
}

async function runLocal(process: SimProcess, home: string, build: string, ready: () => void): Promise<void> {
  const { env, world } = process;
  await process.sleep(world.random.scale(...START_UP_MS));
  world.files.makeFolders(home);
  const lock = await env.disk.open(`${home}/lock`, "create");
  while (!lock.tryLock("exclusive")) {
    if (world.network.listenerAt(localUrl(home))) return ready();
    await process.sleep(IDLE_CHECK_MS);
  }
  const guests = env.network.id && { id: env.random.hex(8), network: env.network.id() };
  const running = await start(process, `${home}/journals`, {
    owner: () => ({ kind: "local", home, process: env.processes.self, guests }),
    guests: guests && { ownerId: guests.id, listen: guestListener(process) },
    build,
    authorize: () => "write",
    files: FILE_ACCESS,
  });
  let idleMs = 0;
  const stopListening = process.listen(localUrl(home), (channel) => {
    idleMs = 0;
    running.coordinator.accept(channel);
  });
  ready();
  await new Promise<void>((stop) => {
    process.onTerminate = stop;
    const watch = (): void => {
      idleMs = running.coordinator.idle() ? idleMs + IDLE_CHECK_MS : 0;
      if (idleMs >= IDLE_MS) stop();
      else env.clock.after(IDLE_CHECK_MS, watch);
    };
    env.clock.after(IDLE_CHECK_MS, watch);
  });
  stopListening();
  await running.stop({ graceful: true });
}

/** Processes take turns at the world's installations. */
function buildOf({ world, env }: SimProcess): string {
  return String(env.processes.self.pid % world.installations);
}

function startLocal(starter: SimProcess, home: string): Promise<void> {
  const { world, host } = starter;
  const { promise, resolve, reject } = deferred();
  const tell = (news: () => void): void => void starter.after(0, news, false);
  if (world.network.listenerAt(localUrl(home))) tell(resolve);
  else if (starter.alive) {
    const started = world.spawn("coordinator", { host: host.name }, (process) =>
      runLocal(process, home, buildOf(starter), () => tell(resolve)).catch((error: unknown) => {
        tell(() => reject(error));
        die(process, error);
      }),
    );
    started.onEnd(() => tell(() => reject(new H5CoordError("UNREACHABLE", "It ended as it started"))));
  }
  return promise;
}

export function launcherFor(starter: SimProcess): Launcher {
  const { world, host } = starter;
  return {
    auxiliaryName: (number) => `aux-${`${buildOf(starter)}${number}`.padStart(6, "0")}`,
    build: () => buildOf(starter),
    localHome: () => `/home/${host.name}`,
    localUrl,
    startLocal: (home) => startLocal(starter, home),
    startDumper(endpoint, path) {
      if (!starter.alive) return;
      world.spawn("dumper", { host: host.name }, async (process) => {
        await process.sleep(world.random.scale(...START_UP_MS));
        await runDumper(process.env, endpoint, path).catch((error: unknown) => {
          if (hasCode(error, "UNREACHABLE")) process.trace("note", `gives up: ${messageOf(error)}`);
          else die(process, error);
        });
      });
    },
    savedToken: () => undefined,
  };
}
