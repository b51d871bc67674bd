// What each kind of file system gives by its own documents or source. A kind that is not here is trusted with nothing.

/** Whom a lock keeps out: the processes of all hosts, those of this host, or nobody, since the call fails. */
export type LockReach = "hosts" | "host" | "none" | "unknown";

/** Each fact comes with the reason for it, as a sentence. */
export interface Kind {
  name: string;
  /** Whether this host's kernel has it to itself. */
  local: boolean;
  locks: { flock: LockReach; fcntl: LockReach; why: string };
  /**
   * `coherent` where hosts see each other's writes at once. `bypassed` where they do once all use `O_DIRECT`, at any
   * alignment, and ask the server for names and sizes.
   */
  cache: { is: "coherent" | "bypassed" | "stale" | "unknown"; why: string };
}

/** By their magic numbers. */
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

const SMB_MAGICS = [0xff534d42, 0xfe534d42];

type Locks = Kind["locks"];

interface SharedKind {
  name: string;
  /** Is given undefined where the mount's options cannot be read. */
  locks: (options: readonly string[] | undefined) => Locks;
  cache: Kind["cache"];
}

const both = (reach: LockReach, why: string): Locks => ({ flock: reach, fcntl: reach, why });
const UNREAD = both("unknown", "The mount's options, which decide how far locks reach, cannot be read.");
const COHERENT: Kind["cache"] = {
  is: "coherent",
  why: "The file system keeps the caches of its hosts coherent.",
};
const UNKNOWN_CACHE: Kind["cache"] = {
  is: "unknown",
  why: "Each host may have a cache that misses the others' writes.",
};

/** mount.lustre(8). */
function lustreLocks(options: readonly string[] | undefined): Locks {
  if (options?.includes("flock")) return both("hosts", "It is mounted with flock.");
  if (options?.includes("localflock")) return both("host", "It is mounted with localflock.");
  return options?.includes("noflock") ? both("none", "It is mounted with noflock.") : UNREAD;
}

/** nfs(5). The kernel shows `local_lock` on every mount, and as `all` under `nolock`. */
function nfsLocks(options: readonly string[] | undefined): Locks {
  const shown = options?.includes("nolock")
    ? "nolock"
    : options?.find((each) => each.startsWith("local_lock="));
  if (shown === undefined) return UNREAD;
  return {
    flock: ["local_lock=none", "local_lock=posix"].includes(shown) ? "hosts" : "host",
    fcntl: ["local_lock=none", "local_lock=flock"].includes(shown) ? "hosts" : "host",
    why: `It is mounted with ${shown}.`,
  };
}

function unlessLocalFlocks(otherwise: Locks): SharedKind["locks"] {
  return (options) => {
    if (!options) return UNREAD;
    return options.includes("localflocks") ? both("host", "It is mounted with localflocks.") : otherwise;
  };
}

function untold(name: string, why: string): SharedKind {
  return { name, locks: () => both("unknown", why), cache: UNKNOWN_CACHE };
}

const SMB: SharedKind = {
  name: "SMB",
  locks: (options) =>
    options?.includes("nobrl")
      ? both("host", "It is mounted with nobrl.")
      : both("unknown", "Its locks depend on the server, and on the kernel's version."),
  cache: UNKNOWN_CACHE,
};

const SHARED = new Map<number, SharedKind>([
  [
    0x47504653,
    {
      name: "GPFS",
      locks: () => ({
        flock: "host",
        fcntl: "hosts",
        why: "GPFS passes on record locks, and leaves flock to each host.",
      }),
      cache: COHERENT,
    },
  ],
  [
    0x00c36400,
    { name: "CephFS", locks: () => both("hosts", "Its metadata server holds the locks."), cache: COHERENT },
  ],
  [0x0bd00bd0, { name: "Lustre", locks: lustreLocks, cache: COHERENT }],
  [
    0x01161970,
    {
      name: "GFS2",
      locks: unlessLocalFlocks(both("hosts", "It is mounted without localflocks.")),
      cache: COHERENT,
    },
  ],
  [
    0x7461636f,
    {
      name: "OCFS2",
      locks: unlessLocalFlocks({
        flock: "hosts",
        fcntl: "unknown",
        why: "It is mounted without localflocks. Its record locks depend on the cluster stack.",
      }),
      cache: COHERENT,
    },
  ],
  [
    0x6969,
    {
      name: "NFS",
      locks: nfsLocks,
      cache: {
        is: "bypassed",
        why: "Each host has a cache, and writes back whole pages of it. O_DIRECT goes past that to the server.",
      },
    },
  ],
  [
    0x19830326,
    untold("BeeGFS", "Its locks reach other hosts only with tuneUseGlobalFileLocks, which no mount shows."),
  ],
  [0x65735546, untold("FUSE", "Its locks reach other hosts only if its daemon passes them on.")],
  [0x01021997, untold("9P", "Its locks reach other hosts only if its server holds them.")],
  ...SMB_MAGICS.map((magic) => [magic, SMB] as const),
]);

export function isLocal(magic: number): boolean {
  return LOCAL.has(magic);
}

export function isSmb(magic: number): boolean {
  return SMB_MAGICS.includes(magic);
}

export function kindOf(magic: number, options: readonly string[] | undefined): Kind {
  const local = LOCAL.get(magic);
  if (local !== undefined) {
    return {
      name: local,
      local: true,
      locks: both("hosts", "One kernel holds all its locks, for every container."),
      cache: { is: "coherent", why: "One kernel has its only cache." },
    };
  }
  const unknown = magic === 0 ? "an unknown file system" : `a file system of type 0x${magic.toString(16)}`;
  const { name, locks, cache } = SHARED.get(magic) ?? untold(unknown, "Nothing is known of its locks.");
  return { name, local: false, locks: locks(options), cache };
}
