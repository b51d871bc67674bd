// The record of what two hosts found when `h5coord doctor` tested them against each other. It lies in the tested
// folder, and counts for that folder and those below it, on hosts that mount it as one of the two did.
import { closeSync, constants, fstatSync, openSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../errors.ts";
import type { MountEntry } from "./mounts.ts";
import { refreshName } from "./past-cache.ts";

export const HOST_TEST_NAME = ".h5coord-hosts.json";
export const HOST_TEST_VERSION = 1;
const MAX_BYTES = 64 * 1024;
const STICKY = 0o1000;
/** Options that differ between hosts or users, and change nothing that is tested. */
const INCIDENTAL = /^(r[ow]$|(client|mount)?addr=|mountport=|port=|user_id=|group_id=|fd=)/;

/** A finding is true only if it held in both directions. */
export interface HostTest {
  version: typeof HOST_TEST_VERSION;
  /** The tested folder's real path. A record that was copied elsewhere does not count. */
  folder: string;
  /** In ISO 8601. */
  testedAt: string;
  /** `type` and `options` are those of each host's `MountEntry`. */
  hosts: { name: string; type: string; options: string[] }[];
  /** Whether one host's lock of that kind kept the other out. */
  flock: boolean;
  fcntl: boolean;
  /** Whether plain reads, sizes and names showed the other host's changes at once, and no write undid one. */
  coherent: boolean;
  /** The same with unaligned `O_DIRECT` transfers, `refreshName` and `refreshAttributes`. */
  bypassed: boolean;
}

export interface FoundHostTest {
  path: string;
  /** Absent if the record does not count. */
  test?: HostTest;
  /** Why it does not. */
  ignored?: string;
}

function isWhole({ testedAt, hosts, flock, fcntl, coherent, bypassed }: HostTest): boolean {
  const isHost = (host: HostTest["hosts"][number] | undefined): boolean =>
    typeof host?.name === "string" && typeof host.type === "string" && Array.isArray(host.options);
  return (
    typeof testedAt === "string" &&
    Array.isArray(hosts) &&
    hosts.length >= 2 &&
    hosts.every(isHost) &&
    [flock, fcntl, coherent, bypassed].every((finding) => typeof finding === "boolean")
  );
}

function mountedAs({ type, options }: Pick<MountEntry, "type" | "options">): string {
  return [type, ...options.filter((option) => !INCIDENTAL.test(option)).sort()].join();
}

/** Throws the reason why it does not count. */
function read(folder: string, mount: MountEntry): HostTest {
  const fd = openSync(
    join(folder, HOST_TEST_NAME),
    constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK,
  );
  let test: HostTest;
  try {
    const [record, holder] = [fstatSync(fd), statSync(folder)];
    if (!record.isFile() || record.size > MAX_BYTES) throw new Error("it is no such record");
    // Elsewhere, whoever can put a record there could as well replace the files that it speaks for.
    if (holder.mode & STICKY && ![0, holder.uid, process.geteuid?.()].includes(record.uid))
      throw new Error("another user has put it in a folder that is open to many");
    test = JSON.parse(readFileSync(fd, "utf8")) as HostTest;
  } finally {
    closeSync(fd);
  }
  if (test?.version > HOST_TEST_VERSION) throw new Error("it is from a newer release");
  if (test?.version !== HOST_TEST_VERSION || !isWhole(test)) throw new Error("it is damaged");
  if (test.folder !== folder) throw new Error(`it was made in ${test.folder}`);
  if (!test.hosts.some((host) => mountedAs(host) === mountedAs(mount)))
    throw new Error("this host mounts the folder in another way than the tested ones");
  return test;
}

/** The nearest record that counts, from the folder up to its mount point. Else the nearest that does not. */
export function findHostTest(start: string, mount: MountEntry): FoundHostTest | undefined {
  let nearest: FoundHostTest | undefined;
  for (let folder = realpathSync.native(start); ; folder = dirname(folder)) {
    const path = join(folder, HOST_TEST_NAME);
    try {
      refreshName(path);
      return { path, test: read(folder, mount) };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") nearest ??= { path, ignored: messageOf(error) };
    }
    if (folder.length <= mount.point.length) return nearest;
  }
}
