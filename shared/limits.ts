const KIB = 1024;
const MIB = 1024 * KIB;

/** The bounds of the protocol. Each is far above real use, and passing one is refused at once. */
export const LIMITS = {
  frameBytes: 64 * MIB,
  /** The MessagePack part of a frame, which can decode to sixty times its size. */
  headerBytes: MIB,
  /** A frame before the handshake has succeeded. */
  helloBytes: 16 * KIB,
  /** What a client may leave unread before it is dropped. */
  unreadBytes: 128 * MIB,
  unauthenticatedConnections: 1024,
  connections: 16_384,
  /** Only clears away half-open connections. Locks have leases of their own, so a silent client delays nobody. */
  silenceMs: 600_000,
  /** Requests of one connection that wait for their answers. */
  pendingRequests: 65_536,
  nameLength: 1024,
  pathLength: 4096,
  /** The change list of one commit. */
  commitBytes: 32 * MIB,
  /** Committed bytes of one file that wait in memory. Commits pause until the dumper has made room. */
  dirtyBytes: 96 * MIB,
  /** Separate ranges of one file that wait on the disk for a stock reader to leave. */
  parkedRanges: 2 ** 20,
  /** Separate pieces of free space that a closed file keeps. The smallest beyond those stay unused. */
  storedPieces: 2 ** 16,
  /** Snapshots of one file. */
  snapshots: 4096,
  /** How long a snapshot's holder may be silent. */
  snapshotLeaseMs: 60_000,
  /** The ranges of one `readSnapshot`. */
  snapshotReadBytes: 16 * MIB,
  /** Files that one connection has open. */
  openFiles: 4096,
  /** Lock groups that one open file holds or waits for. */
  lockGroups: 4096,
  /** The longest that a transaction's locks are kept from others. */
  leaseMs: 64_000,
  /** Commits of one open file whose answers it has not acknowledged. */
  openCommits: 8192,
  /** Space that one request reserves ahead. */
  aheadBytes: 64 * MIB,
  /** One request for dirty bytes. */
  readBytes: 2 * MIB,
  rangesPerRead: 16_384,
  /** Coordinators that may end under one call before it is no longer sent, since it may be what ends them. */
  coordinatorsPerCall: 5,
} as const;

/** Those of concentrators. */
export const IO_LIMITS = {
  /** One read or write. */
  pieceBytes: MIB,
  rangesPerPiece: 4096,
  /** The reads and writes under way, which the busy connections share in equal windows. */
  budgetBytes: 16 * MIB,
  leastWindowBytes: 256 * KIB,
  mostWindowBytes: 8 * MIB,
  /** An idle connection's window is the least one again after this long. */
  windowMs: 1000,
  /** An unused handle on a subfile ends after this long. */
  subfileLeaseMs: 10_000,
} as const;

export const OPERATION_LIMITS = {
  /** Slabs, or chunks, in one message. */
  parts: 4096,
  /** The values in one answer. */
  valueBytes: 32 * MIB,
  /** The chunks that one `hdf5.locate` falls on. */
  located: 2 ** 17,
  /** The indices of the lists or points in one message. */
  indices: 2 ** 20,
  /** The indices that it takes to list the points or blocks of one region reference. */
  regionIndices: 2 ** 18,
  /** The chunks that one write falls on. */
  writtenChunks: 2 ** 18,
} as const;
