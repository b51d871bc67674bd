import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname, uptime } from "node:os";
import type { Processes } from "../environment.ts";
import { hardLimits, ownAccount } from "./account.ts";
import { describeProcess } from "./description.ts";

interface ProcStat {
  /** A zombie with other threads has only lost its first one. */
  ended: boolean;
  started: string;
}

/** Undefined where /proc does not show the process, which proves nothing: it may hide other users' processes. */
function procStat(pid: number | "self"): ProcStat | undefined {
  let text: string;
  try {
    text = readFileSync(`/proc/${pid}/stat`, "latin1");
  } catch {
    return undefined;
  }
  // The fields of proc_pid_stat(5) from the third on. The second is a name that can hold anything.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  return { ended: "ZX".includes(fields[0]) && Number(fields[17]) <= 1, started: fields[19] };
}

export function pidExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

function linuxRealm(): string {
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
  // A time namespace shifts the start times that /proc shows.
  const namespaces = ["pid", "time"].map((kind) => `/proc/self/ns/${kind}`).filter(existsSync);
  return [boot, ...namespaces.map((path) => readlinkSync(path))].join(" ");
}

export function nodeProcesses(): Processes {
  const host = hostname() || "localhost";
  const own = procStat("self");
  // After `unshare --pid` with no new mount, /proc numbers the processes of another namespace.
  const procIsOurs = own !== undefined && readlinkSync("/proc/self") === String(process.pid);
  const realm = own ? linuxRealm() : `${process.platform} ${host}`;
  return {
    self: { host, realm, pid: process.pid, started: procIsOurs ? own.started : "unknown" },
    get bootedAt() {
      return Date.now() - 1000 * uptime();
    },
    account: ownAccount,
    limits: hardLimits,
    describe: describeProcess,
    isDead(other) {
      if (other.realm !== realm || other.pid < 1) return false;
      if (!pidExists(other.pid)) return true;
      const now = procIsOurs ? procStat(other.pid) : undefined;
      return (
        now !== undefined && (now.ended || (other.started !== "unknown" && now.started !== other.started))
      );
    },
  };
}
