// What `status` says of each open file.
import type { DataWay } from "../data-way.ts";
import type { Description } from "../environment.ts";

/** One open handle of a client. */
export interface MemberStatus extends Partial<Description> {
  client: string;
  host: string;
  pid: number;
  writable: boolean;
  connected: boolean;
  evicted?: boolean;
  /** Space that it holds for later commits. */
  reservedBytes: number;
  /** A writer's changes since the coordinator loaded the file. A batch or a transaction is one. */
  changes?: number;
  /** Which way its bulk bytes go, while it is connected. */
  data?: DataWay;
}

/** A group of locks on objects, which are named by their ids. */
export interface ObjectLockStatus {
  client: string;
  read: number[];
  write: number[];
  held: boolean;
  /** Since it was granted, or else asked for. */
  ageMs: number;
  /** The clients that a waiting group stands behind. */
  waitsFor: string[];
}

/** In bytes. The four parts add up to `eoa`. */
export interface FileSpaceStatus {
  eoa: number;
  /** The next free addresses in the metadata block and in the small-data block, or 0. */
  eoma: number;
  eosda: number;
  live: number;
  free: number;
  /** By clients, present or vanished. */
  reserved: number;
  /** Freed, and waiting for a dump. */
  held: number;
  /** The file in equal slices, each with the bytes in it that are not live. */
  map: { free: number; reserved: number; held: number }[];
}

export interface FileStatus {
  path: string;
  format: "hdf5" | "raw";
  durability: "power" | "process";
  members: MemberStatus[];
  locks: ObjectLockStatus[];
  /** Since the coordinator loaded the file. */
  commits: number;
  dirtyBytes: number;
  /** Confirmed since the file was opened. */
  dumps: number;
  /** The client that dumps, if one is attached. */
  dumper?: string;
  /** What keeps dumps from happening. */
  blocker?: string;
  journalBytes: number;
  space: FileSpaceStatus;
}
