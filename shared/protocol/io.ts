// The messages of concentrators, which do raw I/O for clients. They travel on connections of their own, each of which
// has one file or subfile open. Clients import only the types.
import * as z from "zod";
import type { FileStat } from "../environment.ts";
import { IO_LIMITS } from "../limits.ts";
import type { Stripes } from "../storage/storage.ts";
import type { SubfilePlace } from "../storage/striped/subfile-hosts.ts";
import { format, path } from "./files.ts";
import { bytes, type Calls, count, name, randomId } from "./session.ts";

const ranges = z.array(z.tuple([count, count.max(IO_LIMITS.pieceBytes)])).max(IO_LIMITS.rangesPerPiece);
/** The folder of a set, and the name that the subfile would have beside its stub. */
const subfile = name.regex(/^[0-9a-f]{16}\/[^/]+\.subfile_\d+_\d+_of_\d+$/);

export const ioRequests = {
  /** For a client that does not have the coordinator's files. */
  "io.find": z.object({ path }),
  /** A reader's `member` is one that has joined the file, if any has. */
  "io.open": z.object({ path, inode: name.optional(), member: randomId, writes: z.boolean() }),
  /** With `dumper`, it ends the handle of any earlier dumper. */
  "io.openSubfile": z.object({
    subfile,
    flag: z.enum(["read", "write", "replace"]),
    dumper: z.boolean().optional(),
  }),
  "io.removeSubfile": z.object({ subfile }),
  "io.read": z.object({ ranges }),
  /** Answered when it is as durable as the file's commits. `run` is the epoch in which the member has joined. */
  "io.write": z.object({ run: randomId.optional(), ranges, bytes }),
  "io.size": z.object({}),
  "io.truncate": z.object({ size: count }),
  "io.punch": z.object({ address: count, size: count }),
  /** Keeps a file at rest from changing. `unjoined` says that an `open` has just found no writers. */
  "io.hold": z.object({ format, unjoined: z.boolean() }),
  /** Fails unless the hold has lasted until now. */
  "io.confirm": z.object({ hold: randomId, release: z.boolean() }),
  /** Writers who come during a hold make the folder first, and may then write past the file's end. */
  "io.hasFolder": z.object({}),
};

/** How many bytes of reads and writes the connection may have under way. */
export interface Paced {
  window: number;
}

export interface OpenedFile {
  inode: string;
  stripes?: Stripes;
  /** Where the client itself can reach the subfiles, with the same token. */
  places?: SubfilePlace[];
}

interface IoReplies {
  "io.find": { realPath: string; kind?: FileStat["kind"] };
  "io.open": OpenedFile;
  "io.openSubfile": object;
  "io.removeSubfile": object;
  /** `bytes` has each range in full. `counts` says how many of the leading bytes of each exist. */
  "io.read": Paced & { counts: number[]; bytes: Uint8Array };
  "io.write": Paced;
  "io.size": { size: number };
  "io.truncate": object;
  "io.punch": { punched: boolean };
  /** No `hold` for a file that has an owner. */
  "io.hold": { hold?: string };
  "io.confirm": object;
  "io.hasFolder": { hasFolder: boolean };
}

export type IoCalls = Calls<typeof ioRequests, IoReplies>;

export interface ConcentratorStatus {
  connections: number;
  readBytes: number;
  writtenBytes: number;
  /** Of the reads and writes that it holds now. */
  pendingBytes: number;
}
