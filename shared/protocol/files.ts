// The messages of clients that have a file open. Clients import only the types.
import * as z from "zod";
import type { SpaceSettings } from "../allocation.ts";
import type { DataWay } from "../data-way.ts";
import type { ExtentTuple } from "../extents.ts";
import { LIMITS } from "../limits.ts";
import { bytes, type Calls, count, name, randomId } from "./session.ts";

const size = z.int().positive();
const kind = z.enum(["metadata", "raw"]);
/** Chosen by the client for each open handle. */
const member = randomId;
/** Names one group of locks of a member. */
const ticket = count;
export const ranges = z.array(z.tuple([count, count])).max(LIMITS.rangesPerRead);
/** The client chooses the snapshot's id. */
const snapshot = { member, snapshot: randomId };
const patience = { member, timeoutMs: z.number().nonnegative().optional() };

export const path = z.string().min(1).max(LIMITS.pathLength).startsWith("/");
export const format = z.enum(["hdf5", "raw"]);
export const durability = z.enum(["power", "process"]);

export const view = z.object({
  kernel: name,
  device: name,
  folder: name,
  file: name.optional(),
  writable: z.boolean(),
});
/** All ones means "no change" to the system. */
const id = count.max(2 ** 32 - 2);
export const origin = z.object({
  view: view.optional(),
  account: z
    .object({ uid: id, gid: id, groups: z.array(id).max(2 ** 16), umask: count.max(0o777) })
    .optional(),
  limits: z.record(name, z.number().nonnegative()).optional(),
});

/** From where a process sees a file. */
export const mount = z.object({
  host: z.object({ name, boot: name }),
  fileSystem: name,
  coherent: z.boolean(),
  local: z.boolean().optional(),
  bypassesCache: z.boolean().optional(),
});

/** Space for requests still to come: up to `total` bytes, in extents of at least `least`. */
const ahead = z.object({ kind, total: size.max(LIMITS.aheadBytes), least: size });

/** Makes a commit answerable again. The member has seen the answers to all its numbers below `ack`. */
const receipt = z.object({ member, number: count, ack: count });

const checked = {
  /** The epoch that its versions belong to. */
  run: randomId,
  /** Locks that it holds, and releases. */
  ticket: ticket.optional(),
  /** If it is refused, the answer waits for these locks on all that it named. */
  retry: z.object({ ticket, leaseMs: size.max(LIMITS.leaseMs) }).optional(),
  bytes,
};

export const fileRequests = {
  open: z.object({
    path,
    member,
    mode: z.enum(["r", "r+", "a", "w", "x"]),
    /** Absent for recovery, which takes what it finds. */
    format: format.optional(),
    /** Absent to take that of the other writers. */
    durability: durability.optional(),
    settings: z
      .object({
        metaBlockSize: count,
        smallDataBlockSize: count,
        alignment: size,
        threshold: size,
        maxAddress: size,
      })
      .partial(),
    stripes: z.object({ count: size, size }).partial().optional(),
    /** The opener's `H5FD_SUBFILING_*` environment variables, which the dumper takes for its own. */
    subfiling: z.record(name, z.string().max(LIMITS.pathLength)).optional(),
    /** Gives up a journal that does not fit the file, or a stamp that has no journal. */
    force: z.boolean().optional(),
    /** Of an opener that will read or write the file by itself. */
    mount: mount.optional(),
    /** Whether the opener can use the coordinator's concentrator. With no `mount`, it must. */
    relays: z.boolean().optional(),
    origin: origin.optional(),
    /** The epoch that the member was last joined to. Its owner may be replaced if it runs and hears no other host. */
    lostRun: randomId.optional(),
  }),
  close: z.object(patience),
  flush: z.object(patience),
  refresh: z.object({ member, object: count, asOf: count }),
  read: z.object({ member, ranges }),
  snapshot: z.object(snapshot),
  /** Asked after the ranges were read from the file. It also renews the lease. */
  readSnapshot: z.object({ ...snapshot, ranges }),
  endSnapshot: z.object(snapshot),
  lock: z.object({
    member,
    ticket,
    replaces: ticket.optional(),
    leaseMs: size.max(LIMITS.leaseMs),
    wait: z.boolean(),
    bytes,
  }),
  unlock: z.object({ member, ticket }),
  validate: z.object({ member, ...checked }),
  commit: z.object({
    receipts: z.tuple([receipt]),
    ahead: z.array(ahead).max(3).optional(),
    ...checked,
  }),
  /** Asked on a new connection, where the change can no longer happen if it has not. */
  receipt: z.object({ member, number: count }),
  reserve: z.object({ member, kind, size, ahead: ahead.optional() }),
  watch: z.object({ member, object: count, from: count }),
  getEoa: z.object({ member }),
  setEoa: z.object({ member, eoa: count }),
  releaseAggregators: z.object({ member }),
};

export type OpenRequest = z.output<typeof fileRequests.open>;
export type CommitRequest = z.output<typeof fileRequests.commit>;
export type ValidateRequest = z.output<typeof fileRequests.validate>;
/** For the engine's changes, `value` is their outcome as JSON. */
export type Receipt = z.output<typeof receipt> & { value?: string };
export type Ahead = z.output<typeof ahead>;
export type FormatName = z.output<typeof format>;

/** The number of the last commit, and of the last one that the file holds. */
export interface Progress {
  seq: number;
  dumped: number;
}

export interface Joined extends Progress {
  joined: true;
  /** The open period's id, and the journal's. It lasts from the first open to the last close. */
  life: string;
  /** The epoch's id. An epoch lasts from loading the journal to dropping it, and versions count within one. */
  run: string;
  inode: string;
  durability: z.output<typeof durability>;
  settings: SpaceSettings;
  /** Whether the member was known, so that its reserved space and its receipts still hold. */
  resumed: boolean;
  /** Whether the file had been left open by processes that are gone. */
  recovered: boolean;
  /** Whether the coordinator runs HDF5 operations on the file. */
  engine?: boolean;
  /** Which way the member's own reads and writes must go. */
  data?: DataWay;
}

/** A change list that brings cached objects up to `seq`. */
export interface Refresh extends Progress {
  bytes: Uint8Array;
  /** Retirements up to this commit may have been forgotten. */
  forgotten: number;
}

export interface Accepted extends Progress {
  status: "accepted";
  /** The commit's own number. For a validation, the last one's. */
  at: number;
  /** For a resend: its receipt's value. */
  value?: string;
  /** Whether others wait for what it locked. */
  contended?: boolean;
  /** Whether dirty bytes lie over the pinned space, so that a dump would undo a write there. */
  drain?: boolean;
  /** One list for each entry of `ahead`. */
  ahead?: ExtentTuple[][];
}

export interface Refused extends Refresh {
  status: "refused";
  /** Whether the locks of `retry` are now held. */
  granted: boolean;
  /** Whether its lease had run out. */
  expired: boolean;
}

/** The end of the allocated space, and the next free addresses in the metadata and small-data blocks. */
export interface Frontiers {
  eoa: number;
  eoma: number;
  eosda: number;
}

interface FileReplies {
  /** A reader is not joined when nobody writes the file. */
  open: Joined | { joined: false };
  close: { flushed: boolean; finished: boolean; blocker?: string };
  flush: object;
  refresh: Refresh;
  read: { bytes: Uint8Array };
  /** The last commit that it shows, and the length of the plain file that it amounts to. */
  snapshot: { seq: number; end: number };
  /** A change list: writes, redirects, and frees for bytes that read as zeros. */
  readSnapshot: { bytes: Uint8Array };
  endSnapshot: object;
  lock: Refresh & { granted: boolean };
  unlock: object;
  validate: Accepted | Refused | { status: "outdated" };
  commit: Accepted | Refused | { status: "outdated" };
  /** `at` is absent if there has been no such commit. */
  receipt: { at?: number; value?: string };
  reserve: { address: number; ahead: ExtentTuple[] };
  watch: object;
  getEoa: Frontiers;
  setEoa: Frontiers;
  releaseAggregators: Frontiers;
}

export type FileCalls = Calls<typeof fileRequests, FileReplies>;
