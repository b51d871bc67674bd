// Where one file's journals are kept, and the order in which they are opened and closed.
import { companionDisk } from "../../shared/companions.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { ownerFolder, ownerRecordPath } from "../../shared/protocol/owner.ts";
import type { Reply } from "../core/service.ts";
import type { JournalStore } from "../journal/journal.ts";
import { folderJournals } from "../journal/local.ts";
import type { FilesContext } from "./context.ts";
import { epochEnded, folderRemoved } from "./epoch.ts";

export class FileJournals {
  private readonly path: string;
  private readonly context: FilesContext;
  /** A journal whose creation failed, and may have left something behind. */
  halfMade?: string;
  /** Journals are opened and closed one step at a time. */
  private steps: Promise<void> = Promise.resolve();
  private pendingSteps = 0;

  constructor(context: FilesContext, path: string) {
    this.context = context;
    this.path = path;
  }

  /** Beside the file, a journal is bound to the term in which it is opened. */
  get store(): JournalStore {
    const { context, path } = this;
    if (!context.access?.journalBesideFile) return context.journals;
    const lent = context.access.folderOf(path);
    if (!lent) throw epochEnded(path);
    const env = { ...context.env, disk: companionDisk(context.env.disk, path) };
    return folderJournals(env, ownerFolder(path), {
      path: ownerRecordPath(path),
      restore: () => lent.restore?.() ?? Promise.reject(folderRemoved(path)),
      term: lent.term(),
    });
  }

  get isIdle(): boolean {
    return this.pendingSteps === 0;
  }

  /** Resolves when no journal is being opened or closed. */
  get settled(): Promise<void> {
    return this.steps;
  }

  step<Result>(reply: Reply<Result>, work: () => Promise<Result>): void {
    this.pendingSteps++;
    this.steps = this.steps.then(async () => {
      try {
        reply.ok(await work());
      } catch (error) {
        if (error instanceof H5CoordError && error.code !== "INTERNAL") reply.fail(error);
        else this.context.onFatal(error);
      }
      this.pendingSteps--;
    });
  }
}
