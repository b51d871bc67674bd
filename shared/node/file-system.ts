// What kind of file system holds a path, from statfs(2) and the options of its mount.
import { readFileSync, statfsSync, statSync } from "node:fs";
import type { FileSystemTraits } from "../environment.ts";

/** Those that one kernel has to itself, by their magic numbers. */
const LOCAL = new Map([
  [0xef53, "ext4"],
  [0x58465342, "XFS"],
  [0x9123683e, "Btrfs"],
  [0x2fc12fc1, "ZFS"],
  [0xca451a4e, "bcachefs"],
  [0xf2f52010, "F2FS"],
  [0x3153464a, "JFS"],
  [0x52654973, "ReiserFS"],
  [0x3434, "NILFS"],
  [0x01021994, "tmpfs"],
  [0x858458f6, "ramfs"],
  [0x794c7630, "overlayfs"],
  [0x4d44, "FAT"],
  [0x2011bab0, "exFAT"],
  [0x5346544e, "NTFS"],
  [0x7366746e, "NTFS"],
]);

interface Shared {
  name: string;
  coherent: boolean;
  sharesLocks: (path: string) => boolean;
}

const always = (): boolean => true;
const never = (): boolean => false;
const SMB: Shared = { name: "SMB", coherent: false, sharesLocks: never };

const SHARED = new Map<number, Shared>([
  // Its flock is local to a host, but its fcntl locks are not.
  [0x47504653, { name: "GPFS", coherent: true, sharesLocks: always }],
  [0x00c36400, { name: "CephFS", coherent: true, sharesLocks: always }],
  [
    0x0bd00bd0,
    { name: "Lustre", coherent: true, sharesLocks: (path) => mountOptions(path)?.includes("flock") === true },
  ],
  [
    0x01161970,
    {
      name: "GFS2",
      coherent: true,
      sharesLocks: (path) => mountOptions(path)?.includes("localflocks") === false,
    },
  ],
  [0x7461636f, { name: "OCFS2", coherent: true, sharesLocks: never }],
  // Linux widens a write to the whole page that it has cached, and so puts back what another host has replaced.
  [0x6969, { name: "NFS", coherent: false, sharesLocks: never }],
  [0x19830326, { name: "BeeGFS", coherent: false, sharesLocks: never }],
  [0x65735546, { name: "FUSE", coherent: false, sharesLocks: never }],
  [0x01021997, { name: "9P", coherent: false, sharesLocks: never }],
  [0xff534d42, SMB],
  [0xfe534d42, SMB],
]);

/** Other systems number their file systems in their own ways. */
function magicOf(path: string): number | undefined {
  if (process.platform !== "linux") return undefined;
  return Number(BigInt.asUintN(32, statfsSync(path, { bigint: true }).type));
}

/** Undefined where /proc does not show them. */
function mountOptions(path: string): string[] | undefined {
  const { dev } = statSync(path, { bigint: true });
  const device = `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xfff00n)}`;
  try {
    const mounts = readFileSync("/proc/self/mountinfo", "utf8").split("\n");
    const fields = mounts.map((line) => line.split(" ")).find((mount) => mount[2] === device);
    return fields?.at(-1)?.split(",");
  } catch {
    return undefined;
  }
}

/** A kind that is not known here is trusted with nothing. */
export function fileSystemOf(path: string): FileSystemTraits {
  const magic = magicOf(path) ?? 0;
  const local = LOCAL.get(magic);
  if (local !== undefined) return { name: local, local: true, coherent: true, sharesLocks: true };
  const unknown = magic === 0 ? "an unknown file system" : `a file system of type 0x${magic.toString(16)}`;
  const { name = unknown, coherent = false, sharesLocks = never } = SHARED.get(magic) ?? {};
  return { name, local: false, coherent, sharesLocks: sharesLocks(path) };
}

/** Where a `flock` is a record lock already, so that a second one would be in its own way. */
export function flockIsRecordLock(fd: number): boolean {
  if (process.platform !== "linux") return true;
  try {
    return SHARED.get(magicOf(`/proc/self/fd/${fd}`) ?? 0) === SMB;
  } catch {
    return false;
  }
}
