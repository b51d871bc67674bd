// The local coordinator's process, which the first client starts. Its argument is its home.
// A first `open` waits for it, so it loads nothing that only `serve` needs.
import { closeSync, mkdirSync, rmSync, statSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import type { Log } from "../coordinator/core/service.ts";
import { Gateway, HTTP_OPTIONS } from "../coordinator/server/gateway.ts";
import { type DiskFile, sleep } from "../shared/environment.ts";
import { H5CoordError, toWireError } from "../shared/errors.ts";
import { liftSoftLimits, networkId } from "../shared/node/account.ts";
import { diskError } from "../shared/node/disk.ts";
import { inHome, isListening, READY, REPORT_FD } from "../shared/node/local-home.ts";
import { PRIVATE_FOLDER, writePrivateFile } from "../shared/node/own-folder.ts";
import { fileMarks, reserveTokens } from "../shared/node/token-marks.ts";
import { ignore } from "../shared/wait.ts";
import { startCoordinator } from "./assemble.ts";
import { closeInheritedDescriptors, writeLog } from "./detached.ts";
import { localJournals } from "./local-journals.ts";

const IDLE_MS = 5000;
const CHECK_MS = 250;
/** How long a predecessor gets to finish stopping. */
const LOCK_WAIT_MS = 5000;
/** What is not dumped by then stays in its journal, for the next coordinator. */
const STOP_MS = 30_000;

const home = process.argv[2];
const env = nodeEnvironment();
const log: Log = {
  info: (fields, message) => writeLog(home, "info", fields, message),
  warn: (fields, message) => writeLog(home, "warn", fields, message),
};

function report(text: string): void {
  try {
    writeSync(REPORT_FD, text);
    closeSync(REPORT_FD);
  } catch {
    // The starter is gone. Others may be waiting.
  }
}

function onFatal(error: unknown): never {
  writeLog(home, "fatal", { error: error instanceof Error ? error.stack : error }, "failed");
  process.exit(1);
}

/** Undefined when another coordinator serves this home. */
async function lockHome(): Promise<DiskFile | undefined> {
  const lock = await env.disk.open(inHome(home, "lock"), "create");
  for (const began = env.clock.now(); !lock.tryLock("exclusive"); await sleep(env.clock, 20)) {
    if (await isListening(home)) return undefined;
    if (env.clock.now() - began < LOCK_WAIT_MS) continue;
    const holder = (await lock.lockHolders()).join(", ") || "a process, perhaps of another host,";
    throw new H5CoordError(
      "UNREACHABLE",
      `${holder} holds its lock and does not listen; hosts cannot share H5COORD_HOME`,
    );
  }
  return lock;
}

async function listen(gateway: Gateway): Promise<void> {
  const path = inHome(home, "socket");
  rmSync(path, { force: true });
  // The socket is private from its first moment.
  const mask = process.umask(0o177);
  const listening = gateway.listen({ path }, (error) => log.warn({ error: error.message }, "cannot accept"));
  process.umask(mask);
  await listening.catch((error: unknown) => Promise.reject(diskError(error, "listen on", path)));
}

async function run(): Promise<void> {
  const lock = await lockHome();
  if (!lock) return;
  const { inode } = await lock.status();
  const homeIsOurs = (): boolean =>
    String(statSync(inHome(home, "lock"), { bigint: true, throwIfNoEntry: false })?.ino) === inode;
  writePrivateFile(inHome(home, "pid"), `${process.pid}\n`, { sync: false });
  mkdirSync(inHome(home, "journals"), { recursive: true, mode: PRIVATE_FOLDER });
  const guests = { id: env.random.hex(8), network: networkId() };
  const running = await startCoordinator({
    env,
    owner: () => ({ kind: "local", home, process: env.processes.self, guests }),
    guests: {
      ownerId: guests.id,
      listen: async (reach, accept) =>
        (await import("../coordinator/guests/listener.ts")).listenForGuests(reach, accept, log),
    },
    build: env.launcher.build(),
    journals: localJournals(env, home, log),
    reserveTokens,
    fileMarks,
    // Only this user can reach the socket.
    authorize: () => "write",
    log,
    onFatal,
    files: { confine: ignore, journalBesideFile: true },
  });

  let idleMs = 0;
  const server = createServer(HTTP_OPTIONS, (_request, response) => response.writeHead(426).end());
  const gateway = new Gateway(server, (channel) => {
    idleMs = 0;
    running.coordinator.accept(channel);
  });
  await listen(gateway);
  rmSync(inHome(home, "starting"), { force: true });

  const stop = async (reason: string): Promise<void> => {
    clearInterval(watch);
    log.info({ reason }, "stopping");
    setTimeout(() => onFatal("it could not stop in time"), STOP_MS);
    // Closing removes the socket by its name, which in a new home is a successor's.
    if (homeIsOurs()) gateway.close();
    await running.stop({ graceful: true });
    if (homeIsOurs())
      for (const entry of ["pid", "socket"] as const) rmSync(inHome(home, entry), { force: true });
    process.exit(0);
  };
  let stopping: Promise<void> | undefined;
  const stopOnce = (reason: string): void => void (stopping ??= stop(reason).catch(onFatal));
  const watch = setInterval(() => {
    idleMs = running.coordinator.idle() ? idleMs + CHECK_MS : 0;
    if (idleMs >= IDLE_MS) stopOnce("idle");
    else if (!homeIsOurs() || !statSync(inHome(home, "socket"), { throwIfNoEntry: false }))
      stopOnce("home removed");
  }, CHECK_MS);
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stopOnce(signal));
  log.info({ home }, "listening");
}

closeInheritedDescriptors();
liftSoftLimits();
try {
  await run();
  report(READY);
} catch (error) {
  report(JSON.stringify(toWireError(error)));
  onFatal(error);
}
