// Runs a command for as long as a lock is held, and no longer.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants, hostname } from "node:os";
import { basename } from "node:path";
import { type Client, connectClient, type ConnectOptions } from "../client/services/client.ts";
import type { Lock } from "../client/services/lock.ts";
import { nodeEnvironment } from "../client/session/node-environment.ts";
import { configuredUrl } from "../client/session/route.ts";
import { H5CoordError, hasCode, messageOf } from "../shared/errors.ts";
import { ignore } from "../shared/wait.ts";
import { STATUS_USAGE } from "./lock.ts";

const PASSED_ON = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGWINCH"] as const;
/** Longer than a client's own, so that a command that runs for hours outlasts a restart of `serve`. */
const LEASE_MS = 30_000;
/** EX_UNAVAILABLE and EX_TEMPFAIL. The other two are a shell's. */
const STATUS_FAILED = 69;
const STATUS_LOST = 75;
const STATUS_CANNOT_RUN = 126;
const STATUS_NOT_FOUND = 127;
/** The signal aborts with a tenth of the lease left, so the command is dead before the lock can pass on. */
const GRACE_PER_LEASE = 1 / 20;
/** How far past `-w` an attempt to connect may run. */
const LAST_DIAL_MS = 1000;

/** Times are in milliseconds. */
interface LockFlags {
  url?: string;
  shared?: boolean;
  nonblock?: boolean;
  timeout?: number;
  conflictExitCode: number;
  lease?: number;
  killAfter?: number;
}

/** The wait for a coordinator that is down counts as a part of the wait for the lock. */
async function connectWithin(options: ConnectOptions, flags: LockFlags): Promise<Client> {
  const env = nodeEnvironment();
  const { url = configuredUrl(env), timeout } = flags;
  if (flags.nonblock || timeout === 0) return connectClient(env, url, options, 0);
  if (timeout === undefined || url?.trim() === "local") return connectClient(env, url, options);
  return connectClient(env, url, { ...options, timeoutMs: timeout + LAST_DIAL_MS }, timeout);
}

async function take(client: Client, name: string, flags: LockFlags): Promise<Lock> {
  const wanted = { name, mode: flags.shared ? "read" : "write" } as const;
  try {
    const waits = !flags.nonblock && flags.timeout !== 0;
    const lock = await (waits ? client.lock(wanted, { timeoutMs: flags.timeout }) : client.tryLock(wanted));
    if (lock) return lock;
    throw new H5CoordError("LOCK_BUSY", `The lock ${JSON.stringify(name)} is not free`);
  } catch (error) {
    // A wait that ends while the coordinator is down says nothing of the lock.
    if (hasCode(error, "LOCK_BUSY") || (hasCode(error, "TIMEOUT") && client.connection.connected))
      process.exitCode = flags.conflictExitCode;
    throw error;
  }
}

/** Kills the process group that it is told to watch if this process is killed, since its lock then passes on. */
function startWatcher(): { watch(group: number): void; callOff(): void } {
  const script = 'read group && { read over || kill -s KILL -- "-$group"; }';
  const { stdin } = spawn("/bin/sh", ["-c", script], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
  stdin.on("error", ignore);
  let watching = false;
  return {
    watch(group) {
      watching = true;
      stdin.write(`${group}\n`);
    },
    callOff: () => void stdin.end(watching ? "\n" : ""),
  };
}

async function run(lock: Lock, [program, ...args]: string[], graceMs: number): Promise<number> {
  lock.signal.throwIfAborted();
  const signalGroup = (signal: NodeJS.Signals): void => {
    try {
      process.kill(-child.pid!, signal);
    } catch {
      // All its processes have ended.
    }
  };
  for (const signal of PASSED_ON) process.on(signal, () => signalGroup(signal));
  // Stopped by Ctrl-Z, we would lose the lock while the command runs on.
  process.on("SIGTSTP", ignore);
  // Before the command, which must not run unwatched while another process starts.
  const watcher = startWatcher();
  // In a group of its own, so that its children can be stopped with it.
  const env = { ...process.env, H5COORD_LOCK_TOKEN: String(lock.token) };
  const child = spawn(program, args, { env, stdio: "inherit", detached: true });
  if (child.pid === undefined) {
    watcher.callOff();
    const [error] = (await once(child, "error")) as [NodeJS.ErrnoException];
    const missing = error.code === "ENOENT";
    process.exitCode = missing ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    const why = missing ? "there is no such program" : messageOf(error);
    throw new H5CoordError(
      missing ? "NOT_FOUND" : "PERMISSION_DENIED",
      `Cannot run ${JSON.stringify(program)}: ${why}`,
    );
  }
  watcher.watch(child.pid);
  const stop = (): void => {
    signalGroup("SIGTERM");
    setTimeout(signalGroup, graceMs, "SIGKILL").unref();
  };
  lock.signal.addEventListener("abort", stop);
  const [status, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  const lost = lock.signal.aborted;
  lock.signal.removeEventListener("abort", stop);
  if (lost) signalGroup("SIGKILL");
  watcher.callOff();
  lock.signal.throwIfAborted();
  return status ?? 128 + constants.signals[signal];
}

async function runLocked(name: string, command: string[], flags: LockFlags): Promise<void> {
  if (command[0] === "") throw new H5CoordError("INVALID_ARGUMENT", "The command is empty");
  const leaseMs = flags.lease ?? LEASE_MS;
  const clientName = `${basename(command[0]).slice(0, 64)} on ${hostname()}:${process.pid}`;
  const began = performance.now();
  const client = await connectWithin({ name: clientName, leaseMs }, flags);
  // An ordinary connection is no part of the wait, or a short one would be over before the lock is asked for.
  const waitedMs = Math.max(0, performance.now() - began - LAST_DIAL_MS);
  const timeout = flags.timeout && Math.max(0, Math.round(flags.timeout - waitedMs));
  try {
    process.exitCode = await run(
      await take(client, name, { ...flags, timeout }),
      command,
      flags.killAfter ?? leaseMs * GRACE_PER_LEASE,
    );
  } finally {
    await client.close();
  }
}

export async function lockCommand(name: string, command: string[], flags: LockFlags): Promise<void> {
  try {
    await runLocked(name, command, flags);
  } catch (error) {
    if (hasCode(error, "LOCK_LOST")) process.exitCode = STATUS_LOST;
    process.exitCode ??= hasCode(error, "INVALID_ARGUMENT") ? STATUS_USAGE : STATUS_FAILED;
    throw error;
  }
}
