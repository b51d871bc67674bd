// What `h5coord doctor` has found, as data and as text.
import { type DataWay, dataWay } from "../../shared/data-way.ts";
import type { Host } from "../../shared/hosts.ts";
import type { Kind, LockReach } from "../../shared/node/file-system-kinds.ts";
import { examineFileSystem } from "../../shared/node/file-system.ts";
import type { MountEntry } from "../../shared/node/mounts.ts";
import { printable } from "../../shared/terminal.ts";
import { type LockKind, NO_EFFECT } from "./locks.ts";
import type { PairFindings } from "./two-hosts.ts";

/** What failed on this host alone, and how. */
export type Faults = Partial<Record<LockKind | "sync", string>>;

export interface Report extends Pick<Kind, "locks" | "cache"> {
  folder: string;
  host: string;
  fileSystem: string;
  mount?: MountEntry;
  faults: Faults;
  /** For a client on this host, when another host has the file's owner. */
  data: DataWay;
  /** Whether another host takes a file over when its owner's host is gone. */
  takeOver: boolean;
  pair?: PairFindings;
  ignoredRecord?: string;
  problems: string[];
}

export function reportOn(folder: string, host: Host, faults: Faults, pair?: PairFindings): Report {
  const facts = examineFileSystem(folder);
  const { name, locks, cache, mount, coherent, local, bypassesCache, hostTest } = facts;
  const here = { host, fileSystem: name, coherent, local, bypassesCache };
  const problems = [...(pair?.problems ?? [])];
  if (faults.flock) problems.push("No file can be written here, since flock does not work.");
  else if (faults.fcntl && faults.fcntl !== NO_EFFECT)
    problems.push("No file can be written here, since fcntl locks fail.");
  if (faults.sync) problems.push("No file can be written here, since syncs fail.");
  return {
    folder,
    host: host.name,
    fileSystem: name,
    mount,
    locks,
    cache,
    faults,
    data: dataWay(here, { ...here, host: { name: "", boot: "" } }, true),
    takeOver: facts.sharesLocks && (coherent || bypassesCache),
    pair,
    ignoredRecord: hostTest?.ignored && `${hostTest.path} does not count: ${hostTest.ignored}.`,
    problems,
  };
}

const REACH: Record<LockReach, string> = {
  hosts: "works, and keeps out all hosts",
  host: "works, but on this host only",
  unknown: "works on this host, and perhaps on no other",
  none: "is not supported",
};
const CACHE: Record<Kind["cache"]["is"], string> = {
  coherent: "coherent",
  bypassed: "not coherent, so h5coord goes past it",
  stale: "not coherent, and there is no way past it",
  unknown: "not known to be coherent",
};
const WAYS: Record<DataWay["way"], string> = {
  direct: "goes straight to the file",
  concentrator: "goes through the file's owner",
  none: "cannot be written",
};

function takeOverText({ takeOver, locks, cache }: Report): string {
  if (takeOver) return "yes: another host goes on when the owner's is gone";
  const untested = [locks.flock, locks.fcntl, cache.is].includes("unknown");
  const remedy = untested ? " A test may allow it: run this command on two hosts at once." : "";
  return `no: when the owner's host is gone, a file waits for it, or for "h5coord recover --force".${remedy}`;
}

function pairLines(pair: PairFindings): string[] {
  const findings = [
    ["flock keeps the other out", pair.flock],
    ["fcntl keeps the other out", pair.fcntl],
    ["changes show at once", pair.coherent],
    ["changes show past the cache", pair.bypassed],
    ["each connects to the other", pair.connected],
  ] as const;
  return [
    `tested with ${pair.other}`,
    ...findings.map(([finding, holds]) => `${finding}: ${holds ? "yes" : "no"}`),
    ...(pair.record ? [`recorded in ${pair.record}`] : []),
  ];
}

export function textOf(report: Report): string {
  const { mount, locks, cache, faults, data, pair } = report;
  const lock = (kind: LockKind): string => (faults[kind] ? `fails: ${faults[kind]}` : REACH[locks[kind]]);
  const mounted = mount && `${mount.source} on ${mount.point} type ${mount.type} (${mount.options.join()})`;
  const rows: [string, ...(string | undefined)[]][] = [
    ["folder", `${report.folder} on ${report.host}`],
    ["file system", report.fileSystem, mounted],
    ["locks", `flock ${lock("flock")}`, `fcntl ${lock("fcntl")}`, locks.why],
    ["syncs", faults.sync ? `fail: ${faults.sync}` : "succeed"],
    ["cache", CACHE[cache.is], cache.why],
    ["bulk data", `from another host than the owner's, it ${WAYS[data.way]}:`, data.why],
    ["take-over", takeOverText(report)],
    ["two hosts", ...(pair ? pairLines(pair) : ["no doctor ran on another host"]), report.ignoredRecord],
    ["problems", ...report.problems],
  ];
  return rows
    .flatMap(([label, ...lines]) =>
      lines
        .filter((line) => line !== undefined)
        .map((line, index) => (index === 0 ? label : "").padEnd(13) + printable(line)),
    )
    .join("\n");
}
