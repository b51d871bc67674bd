// The mount that holds a path, as statfs(2) and proc_pid_mountinfo(5) show it.
import { realpathSync, statfsSync, statSync } from "node:fs";
import { readProc } from "./flock.ts";

export interface MountEntry {
  /** Where it is mounted. */
  point: string;
  /** Such as `nfs4` or `fuse.sshfs`. */
  type: string;
  source: string;
  /** Those of the file system, without those of the mount point, such as `noatime`. */
  options: string[];
}

/** 0 on other systems, which number their file systems in their own ways. */
export function magicOf(path: string): number {
  if (process.platform !== "linux") return 0;
  return Number(BigInt.asUintN(32, statfsSync(path, { bigint: true }).type));
}

function unescaped(field: string): string {
  return field.replaceAll(/\\([0-7]{3})/g, (_, octal: string) =>
    String.fromCharCode(Number.parseInt(octal, 8)),
  );
}

/** Of two mounts at one point, the later one covers the earlier. Subvolumes have devices that no mount shows. */
export function findMount(mountInfo: string, realPath: string, device: string): MountEntry | undefined {
  const holders = mountInfo.split("\n").flatMap((line) => {
    const [before, after] = line.split(" - ").map((part) => part.split(" ").map(unescaped));
    if (!after || !`${realPath}/`.startsWith(before[4].replace(/\/?$/, "/"))) return [];
    const [type, source, options = ""] = after;
    return [{ device: before[2], mount: { point: before[4], type, source, options: options.split(",") } }];
  });
  holders.sort((one, other) => one.mount.point.length - other.mount.point.length);
  return (holders.findLast((holder) => holder.device === device) ?? holders.at(-1))?.mount;
}

/** Undefined where /proc does not show it. */
export function mountEntryOf(path: string): MountEntry | undefined {
  const { dev } = statSync(path, { bigint: true });
  const device = `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xfff00n)}`;
  return findMount(readProc("self/mountinfo"), realpathSync.native(path), device);
}
