// What this process has inherited that bears on files: its ids, its umask, its limits and its mounts.
import { accessSync, constants, readFileSync, readlinkSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { hostname } from "node:os";
import { dirname } from "node:path";
import type { Account, Limits, PathView } from "../environment.ts";
import { buildId } from "./build-id.ts";

/** The limits that can stop a coordinator: each one's line in /proc/self/limits, and its number in setrlimit(2). */
const RESOURCES = {
  cpu: ["cpu time", 0],
  fsize: ["file size", 1],
  data: ["data size", 2],
  nofile: ["open files", 7],
  as: ["address space", 9],
} as const;
const UNLIMITED = 2n ** 64n - 1n;

/** Empty where there is no /proc. */
function fromProc(read: (path: string, encoding: "latin1") => string, name: string): string {
  try {
    return read(`/proc/${name}`, "latin1");
  } catch {
    return "";
  }
}

export function ownAccount(): Account {
  // The call reads the mask by setting it, which other threads could notice.
  const shown = /^Umask:\s*(\d+)/m.exec(fromProc(readFileSync, "self/status"));
  return {
    uid: process.geteuid?.() ?? 0,
    gid: process.getegid?.() ?? 0,
    groups: process.getgroups?.() ?? [],
    umask: shown ? Number.parseInt(shown[1], 8) : process.umask(),
  };
}

function readLimits(): { name: string; resource: number; soft: string; hard: string }[] {
  const text = fromProc(readFileSync, "self/limits");
  return Object.entries(RESOURCES).flatMap(([name, [line, resource]]) => {
    const found = new RegExp(`^Max ${line} +(\\w+) +(\\w+)`, "m").exec(text);
    return found ? [{ name, resource, soft: found[1], hard: found[2] }] : [];
  });
}

export function hardLimits(): Limits {
  const finite = readLimits().filter(({ hard }) => hard !== "unlimited");
  return Object.fromEntries(finite.map(({ name, hard }) => [name, Number(hard)]));
}

/** For a process that works for others than its starter. */
export function liftSoftLimits(): void {
  for (const { resource, soft, hard } of readLimits()) {
    if (soft === hard) continue;
    const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
    const value = hard === "unlimited" ? UNLIMITED : BigInt(hard);
    const prlimit = koffi.load(null).func("int prlimit64(int pid, int resource, void *limits, void *old)");
    prlimit(0, resource, BigUint64Array.of(value, value), null);
  }
}

/** Equal for processes with the same build, mounts, ids and limits, which therefore try the same auxiliary coordinators. */
export function auxiliaryName(number: number): string {
  const { uid, gid, groups } = ownAccount();
  const mounts = [fromProc(readlinkSync, "self/ns/mnt"), statSync("/").ino];
  const { createHash } = createRequire(import.meta.url)("node:crypto") as typeof import("node:crypto");
  const surroundings = [number, buildId(), mounts, uid, gid, groups, hardLimits()];
  const hash = createHash("sha256").update(JSON.stringify(surroundings));
  return `aux-${hash.digest("hex").slice(0, 6)}`;
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

let kernel: string | undefined;

function kernelId(): string {
  return (kernel ??= fromProc(readFileSync, "sys/kernel/random/boot_id").trim() || hostname());
}

export function networkId(): string {
  return `${kernelId()} ${fromProc(readlinkSync, "self/ns/net")}`;
}

/** Undefined where the path has no folder. */
export function viewOf(path: string): PathView | undefined {
  const options = { bigint: true, throwIfNoEntry: false } as const;
  const folder = statSync(dirname(path), options);
  if (!folder?.isDirectory()) return undefined;
  const file = statSync(path, options);
  const decimal = (value: bigint): string => String(BigInt.asUintN(64, value));
  return {
    kernel: kernelId(),
    device: decimal(folder.dev),
    folder: decimal(folder.ino),
    file: file && decimal(file.ino),
    writable: isWritable(dirname(path)),
  };
}
