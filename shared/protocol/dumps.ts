// The messages of a file's dumper. Clients import only the types.
import * as z from "zod";
import { format, type FormatName, mount, type OpenRequest, path, ranges, view } from "./files.ts";
import type { Owner } from "./owner.ts";
import { bytes, type Calls, count, name, processId, randomId, wireError } from "./session.ts";

/** The open period's id. Messages call it `life`. */
const openPeriod = z.string().regex(/^[0-9a-f]{32}$/);

export const dumpRequests = {
  /** Offers to be the dumper. One that was so before a lost connection may `resume` with no client there. */
  adopt: z.object({ path, resume: z.boolean() }),
  /** Loads the journal that the file's folder names. */
  loadJournal: z.object({ path, life: openPeriod }),
  /** Lets go of the loaded journal, and removes it if the file is finished. */
  dropJournal: z.object({ path, destroy: z.boolean() }),
  startJournal: z.object({
    path,
    life: openPeriod,
    format,
    inode: name,
    eoa: count,
    maxAddress: count,
    /** Only for a file that allocates in pages. */
    pageSize: count.min(1).optional(),
    stamped: z.boolean(),
    /** Who has made the file in mode "w" or "x". It stays open for that member, whose `open` may have to be answered again. */
    maker: z.object({ member: randomId, name, process: processId }).optional(),
    /**
     * A change list of writes and frees below `eoa`, which is dumped before writers are let in, unless the dump is blocked.
     * What it gives back is the free space that the file had stored.
     */
    bytes: bytes.optional(),
  }),
  /** The file carries the journal's stamp, so clients may join. `creator` is the member that made it. A dumper with no `mount` is too old. */
  ready: z.object({
    path,
    inode: name,
    creator: randomId.optional(),
    mount: mount.optional(),
    /** Whether its subfiles lie at concentrators. */
    scattered: z.boolean().optional(),
  }),
  /** Answered when there is work, or after some seconds. `view` is absent unless its file is still at the path. */
  nextTask: z.object({ path, view: view.optional() }),
  beginDump: z.object({ path }),
  /** Asked with the folder's lock held. A write-back changes nothing that a stock reader sees. */
  beginWriteBack: z.object({ path }),
  /** The writes of the dump or write-back, or the `saves` that must come before them. */
  dumpRanges: z.object({ path, from: count, saves: z.boolean().optional() }),
  confirmSaves: z.object({ path }),
  /** What lies over the file in the state that is being written back. */
  readFrozen: z.object({ path, ranges }),
  /** `bytes` is a change list of the writes that would make that state a plain file. */
  confirmWriteBack: z.object({ path, bytes: bytes.optional() }),
  /**
   * Asked with the exclusive lock or the folder's lock held: whether the sender is still the dumper, and with
   * `beforeDump` also whether it has all of the dump's ranges.
   */
  fence: z.object({ path, beforeDump: z.boolean().optional() }),
  /** Asked when another coordinator doubts this one. */
  reach: z.object({ path }),
  confirmDump: z.object({ path, exclusiveMs: z.number().nonnegative() }),
  /** With `canWriteBack`, only the exclusive lock is missing. */
  dumpFailed: z.object({ path, error: wireError, canWriteBack: z.boolean().optional() }),
  /** Asked before `seal`: where the file would end, and what would be free in it. */
  closingSpace: z.object({ path }),
  /**
   * Asked with the exclusive lock held: ends the file's open period, unless a writer has joined. `bytes` is a change list of
   * the last writes and frees, which may use the closing space and leave the file with the length `end`. Once the file is
   * sealed, each answer is the first one again.
   */
  seal: z.object({ path, bytes: bytes.optional(), end: count.optional() }),
  /** What is to be punched out of a sealed file, from that address on. */
  holes: z.object({ path, from: count }),
  /** The dumper leaves: the file is plain, or cannot be opened. */
  resign: z.object({ path, error: wireError.optional() }),
};

/** Where a stamp lies, and its dump's number. */
export interface Stamp {
  address: number;
  number: number;
}

/** What a journal knows of its file. */
export interface JournalFacts {
  /** The open period's id. */
  life: string;
  format: FormatName;
  inode: string;
  sync: boolean;
  /** The last confirmed one. Absent in a format with no stamps. */
  stamp?: Stamp;
  /** Whether clients were ever let in. */
  ready: boolean;
  /** Whether the opening writes are still to be dumped, so that the file has no guard yet. */
  opening: boolean;
  /** Whether no writer has got in yet, since the opening writes are still to be dumped. */
  unused: boolean;
  /** The file's final length, once it is sealed. */
  end?: number;
}

export interface Adoption {
  owner: Owner;
  /** If so, the dumper must have the term for as long as the journal is loaded. */
  journalBesideFile: boolean;
  /** The first open that waits. */
  intent?: OpenRequest;
  /** Who has sent it, if its mode is "w" or "x". */
  makingClient?: { name: string; process: z.output<typeof processId> };
}

interface DumpReplies {
  adopt: Adoption;
  loadJournal: { journal?: JournalFacts };
  dropJournal: object;
  startJournal: { journal: JournalFacts };
  ready: object;
  nextTask: { task: "dump" | "writeBack" | "finish" | "none" };
  beginDump: { stamp?: Stamp; saves: boolean };
  /** With `end`, snapshots are to be taken, and this is their length. With `sync`, the durability is to be raised. */
  beginWriteBack: { saves: boolean; end?: number; sync: boolean };
  confirmSaves: object;
  readFrozen: { bytes: Uint8Array };
  confirmWriteBack: object;
  /** A change list of writes, and of redirects whose bytes are to be copied. */
  dumpRanges: { bytes: Uint8Array; next?: number };
  fence: object;
  /** The epoch's id, if for some seconds no member on another host has been heard. */
  reach: { cutOffRun?: string };
  confirmDump: object;
  /** Whether to stop waiting, and ask for the next task. */
  dumpFailed: { giveWay: boolean };
  /** With `end` come the last writes, as a change list. */
  seal: { end?: number; bytes?: Uint8Array };
  /** A change list of free pieces. */
  closingSpace: { end: number; bytes: Uint8Array };
  holes: { bytes: Uint8Array; next?: number };
  resign: object;
}

export type DumpCalls = Calls<typeof dumpRequests, DumpReplies>;
