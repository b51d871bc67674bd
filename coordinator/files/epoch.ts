// An epoch of a file lasts from loading its journal to dropping it. Versions count within one.
import { H5CoordError } from "../../shared/errors.ts";
import type { Mount } from "../../shared/hosts.ts";
import type { JournalFacts } from "../../shared/protocol/dumps.ts";
import { ownerFolder } from "../../shared/protocol/owner.ts";
import { LoadedFile } from "./loaded-file.ts";
import type { RollCall } from "./roll-call.ts";
import { Roster } from "./roster.ts";

export interface Epoch {
  readonly file: LoadedFile;
  readonly roster: Roster;
  /** Only at a local coordinator. */
  readonly rollCall?: RollCall;
  /** Whether a dumper has found that the journal fits the file. */
  verified: boolean;
  creator?: string;
  /** From where that dumper sees the file. */
  mount?: Mount;
  /** Whether the file's subfiles lie at concentrators. */
  scattered?: boolean;
  /** Is called when the file could be finished. If it has started work, that is put off until after the next dump. */
  startTidying?: () => boolean;
  /** Is called when the epoch ends. */
  onRelease?: () => void;
}

/** What a dumper is told of the journal. */
export function journalFacts({ file }: Epoch): JournalFacts {
  const { facts, stamp, ready, end, isOpening, seq, writers } = file.state;
  return {
    life: facts.life,
    format: facts.format,
    inode: facts.inode,
    sync: facts.durability === "power",
    stamp,
    ready,
    opening: isOpening,
    unused: isOpening && seq === 1 && writers.size === 0,
    end,
  };
}

/** Makes a client open the file again, as a lost connection does. */
export function epochEnded(path: string): H5CoordError {
  return new H5CoordError("CONNECTION_LOST", `The coordinator has let go of ${path}`);
}

export function folderRemoved(path: string): H5CoordError {
  return new H5CoordError("FILE_CHANGED", `${ownerFolder(path)} was removed while the file was open`);
}
