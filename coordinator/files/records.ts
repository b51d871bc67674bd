// The records of a file's journal. Each is one frame with one message, as on the wire.
import type { SpaceSettings } from "../../shared/allocation.ts";
import type { Description, ProcessId } from "../../shared/environment.ts";
import type { ExtentTuple } from "../../shared/extents.ts";
import type { Stamp } from "../../shared/protocol/dumps.ts";
import type { FormatName, Receipt } from "../../shared/protocol/files.ts";
import { decodeFrame, encodeFrame, type Message } from "../../shared/protocol/frame.ts";
import type { Frontier } from "../core/allocator.ts";

/** Version 1 is the same without `opening`, redirects, write-backs, held space, pages, `lock`, `describe` and `evict`, and with a bare `seal`. */
export const FILE_JOURNAL_VERSION = 2;

/** What is fixed for a file's open period, but that its durability can be raised. */
export interface FileFacts {
  /** The open period's id. */
  life: string;
  format: FormatName;
  inode: string;
  durability: "power" | "process";
  settings: SpaceSettings;
}

/** The first record. In a checkpoint, `part` and `receipt` records complete it. */
export interface FileRecord extends FileFacts {
  type: "file";
  version: number;
  frontier: Frontier;
  ready: boolean;
  /** Whether the first commit is the dumper's own, which writers wait for. */
  opening?: boolean;
  seq: number;
  dumped: number;
  forgotten: number;
  dumpNumber: number;
  /** The highest fencing token of the file's named locks. */
  lastToken?: number;
  stamp?: Stamp;
  /** The dump that has begun. */
  dumping?: { seq: number; stamp?: Stamp };
  end?: number;
}

export type PartName =
  | "free"
  | "live"
  | "stamps"
  | "dirty"
  | "freed"
  | "frozenDirty"
  | "frozenFreed"
  | "pinnedFreed"
  | "held"
  | "hidden"
  | "retired"
  | "reserved"
  | "pins";

/** Allocations are stored as what they took, so that replay does not depend on the allocator's policy. */
export type StateRecord =
  | { type: "part"; of: PartName; member?: string; pin?: number; bytes: Uint8Array }
  | { type: "receipt"; member: string; number: number; seq: number; value?: string }
  | { type: "ready"; inode: string }
  | { type: "join"; member: string; name: string; process: ProcessId; ack?: number }
  | { type: "describe"; member: string; description: Description }
  /** It is never admitted again. Its space stays reserved, since it may still write there. */
  | { type: "evict"; member: string }
  | { type: "leave"; member: string }
  | { type: "reserve"; member: string; taken: ExtentTuple[]; frontier: Frontier }
  | { type: "commit"; receipts: Receipt[]; bytes: Uint8Array }
  /** A grant of the file's named locks, or without `grant` its end. */
  | { type: "lock"; token: number; grant?: object }
  | { type: "releaseBlocks" }
  | { type: "grow"; eoa: number }
  | { type: "begin"; slot?: number }
  | { type: "freeze" }
  /** The durability is "power" from here on. */
  | { type: "power" }
  /** Space for the dumper's own use. It counts as freed in the frozen layer. */
  | { type: "scratch"; taken: ExtentTuple; frontier: Frontier }
  /** The change list has the freed space that snapshots hold, as claims, and the redirects to what was parked. */
  | { type: "dumped" | "writtenBack"; bytes?: Uint8Array }
  /** Held space that no snapshot uses any more. */
  | { type: "release"; bytes: Uint8Array }
  /** With `end`, the last writes may go to free space, and that is the length that they leave. */
  | { type: "seal"; bytes?: Uint8Array; end?: number };

export function encodeRecord(record: FileRecord | StateRecord): Uint8Array {
  return encodeFrame([record as Message]);
}

export function decodeRecord(bytes: Uint8Array): FileRecord | StateRecord {
  return decodeFrame(bytes)[0] as FileRecord | StateRecord;
}
