// What is known of the file system at a path, and why: from its kind, the options of its mount, and a recorded test.
import type { FileSystemTraits } from "../environment.ts";
import { isLocal, isSmb, type Kind, kindOf, type LockReach } from "./file-system-kinds.ts";
import { findHostTest, type FoundHostTest, type HostTest } from "./host-test.ts";
import { magicOf, type MountEntry, mountEntryOf } from "./mounts.ts";

/** For how long an answer is used again. A statfs(2) may ask every server of a cluster. */
const REMEMBERED_MS = 2000;
const MAX_REMEMBERED = 256;

export interface FileSystemFacts extends FileSystemTraits, Pick<Kind, "locks" | "cache"> {
  mount?: MountEntry;
  hostTest?: FoundHostTest;
}

/** What two hosts have seen goes before what the documents say. A short test may miss a stale cache, though. */
function tested(kind: Kind, test: HostTest): Kind {
  const why = `${test.hosts.map(({ name }) => name).join(" and ")} found so on ${test.testedAt.slice(0, 10)}.`;
  const reach = (lock: "flock" | "fcntl"): LockReach => {
    if (test[lock]) return "hosts";
    return kind.locks[lock] === "none" ? "none" : "host";
  };
  const locks = { flock: reach("flock"), fcntl: reach("fcntl"), why };
  if (test.coherent && (kind.cache.is === "coherent" || !test.bypassed) && kind.cache.is !== "bypassed")
    return { ...kind, locks, cache: { is: "coherent", why } };
  return { ...kind, locks, cache: { is: test.bypassed ? "bypassed" : "stale", why } };
}

export function factsFrom(magic: number, mount?: MountEntry, hostTest?: FoundHostTest): FileSystemFacts {
  const documented = kindOf(magic, mount?.options);
  const kind = hostTest?.test ? tested(documented, hostTest.test) : documented;
  return {
    ...kind,
    coherent: kind.cache.is === "coherent",
    bypassesCache: kind.cache.is === "bypassed",
    // Each of h5coord's locks is one of both kinds.
    sharesLocks: kind.locks.flock === "hosts" || kind.locks.fcntl === "hosts",
    mount,
    hostTest,
  };
}

/** All that is known, looked up afresh. */
export function examineFileSystem(folder: string): FileSystemFacts {
  const [magic, mount] = [magicOf(folder), mountEntryOf(folder)];
  return factsFrom(magic, mount, mount && !isLocal(magic) ? findHostTest(folder, mount) : undefined);
}

const remembered = new Map<string, { at: number; traits: FileSystemTraits }>();

export function fileSystemOf(folder: string): FileSystemTraits {
  const [known, now] = [remembered.get(folder), performance.now()];
  if (known && now - known.at < REMEMBERED_MS) return known.traits;
  const magic = magicOf(folder);
  const traits = isLocal(magic) ? factsFrom(magic) : examineFileSystem(folder);
  if (remembered.size >= MAX_REMEMBERED) remembered.clear();
  remembered.set(folder, { at: now, traits });
  return traits;
}

/** Where a `flock` is a record lock already, so that a second one would be in its own way. */
export function flockIsRecordLock(fd: number): boolean {
  if (process.platform !== "linux") return true;
  try {
    return isSmb(magicOf(`/proc/self/fd/${fd}`));
  } catch {
    return false;
  }
}
