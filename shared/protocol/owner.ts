import type { ProcessId } from "../environment.ts";

/** How a coordinator is named in the folders of the files that it owns. */
export type Owner =
  | {
      kind: "local";
      home: string;
      process: ProcessId;
      /** Present if it answers knocks. `network` is its `Network.id`. */
      guests?: { id: string; network: string };
    }
  | {
      kind: "serve";
      /** The same after a restart, and for all members of a group on etcd. */
      name: string;
      /** Where it, or each member of its group, listens. */
      urls: string[];
      /** Where a client of the same user finds its token. */
      stateFolder?: string;
    };

/** The folder that stands beside a file while a coordinator owns it. */
export function ownerFolder(path: string): string {
  return `${path}.coord`;
}

/** The record in that folder, which names the coordinator and the journal. */
export const RECORD_NAME = "owner.json";

export function ownerRecordPath(path: string): string {
  return `${ownerFolder(path)}/${RECORD_NAME}`;
}

/** The name of a file's journal, in that folder or in the coordinator's own store. */
export function journalName(openPeriod: string): string {
  return `journal-${openPeriod}`;
}

/** The length of a stamp, and its alignment, so that it never spans two sectors. */
export const STAMP_BYTES = 32;
