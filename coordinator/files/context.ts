import type { LentFolder } from "../../shared/dumper/dumper.ts";
import type { Owner } from "../../shared/protocol/owner.ts";
import type { ServiceContext } from "../core/service.ts";

/** What the file service depends on. */
export interface FilesContext extends ServiceContext {
  readonly owner: () => Owner;
  /** A journal up to this size is not cut back after a dump. */
  readonly smallJournalBytes?: number;
  /** Dirty bytes past this are dumped, or written back, at once. */
  readonly dirtyThreshold?: number;
  /** Present where the coordinator can reach data files. */
  readonly access?: {
    /** Throws for a path that is off limits. */
    confine(path: string): void;
    journalBesideFile: boolean;
    /** Starts a dumper in this process. */
    startDumper(path: string): void;
    /** Undefined unless that dumper has the lease. */
    folderOf(path: string): LentFolder | undefined;
  };
}
