// The opens of one file that are not answered yet.
import { TO_SUBFILE_HOSTS, wayOfOpener } from "../../shared/data-way.ts";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import type { FileCalls, OpenRequest } from "../../shared/protocol/files.ts";
import type { Peer, Reply } from "../core/service.ts";
import { admission, makesFile } from "./admission.ts";
import type { FilesContext } from "./context.ts";
import { DumperLease } from "./dumper-lease.ts";
import { DumperView } from "./dumper-view.ts";
import { BLOCKED_PATIENCE_MS, Dumps } from "./dumps.ts";
import type { Epoch } from "./epoch.ts";

export interface Opener {
  readonly peer: Peer;
  readonly request: OpenRequest;
  readonly reply: Reply<FileCalls["open"]["reply"]>;
  blockedMs: number;
}

/** What decides whether an open is admitted. */
export interface OpenedFile {
  readonly path: string;
  readonly epoch?: Epoch;
  readonly dumps: Dumps;
  readonly lease: DumperLease;
  readonly dumperView: DumperView;
  /** Whether a journal was replayed. */
  readonly recovered: boolean;
}

export class Openers {
  /** In the order of their arrival. */
  readonly waiting = new Set<Opener>();
  /** Admitted, and waiting for the journal. They have no session yet that `detached` could end. */
  private readonly joining = new Set<Opener>();
  private readonly context: FilesContext;
  private readonly owned: OpenedFile;

  constructor(context: FilesContext, owned: OpenedFile) {
    this.context = context;
    this.owned = owned;
  }

  /** Refuses those that have waited too long for a dump that is blocked. */
  tick(elapsedMs: number): void {
    const { blocker } = this.owned.dumps;
    for (const opener of this.waiting) {
      if (!blocker || (opener.blockedMs += elapsedMs) <= BLOCKED_PATIENCE_MS) continue;
      this.refuse(
        opener,
        blocker.code === "DUMP_BLOCKED" ? new H5CoordError("FILE_IN_USE", blocker.message) : blocker,
      );
    }
  }

  disconnected(peer: Peer): void {
    for (const opener of this.waiting) if (opener.peer === peer) this.waiting.delete(opener);
  }

  /** They would otherwise be the ones for whom the dumper takes the file next. */
  refuseGuests(error: H5CoordError): void {
    for (const opener of this.waiting) if (opener.peer.scope) this.refuse(opener, error);
  }

  failJoining(error: unknown): void {
    for (const { reply } of this.joining) reply.fail(error);
    this.joining.clear();
  }

  admit({ file, roster, creator, mount, scattered }: Epoch): void {
    const { path, dumps, lease, dumperView } = this.owned;
    roster.removeDead();
    // Only another program's lock is a reason to go ahead: a missing dumper or a failing disk is waited for, and then reported.
    const holdsWriters = file.state.isOpening && !(lease.peer && dumps.blocker?.code === "DUMP_BLOCKED");
    for (const opener of this.waiting) {
      const { peer, request, reply } = opener;
      try {
        if (!dumperView.agrees(request, dumps.blocker !== undefined)) {
          lease.hurry();
          continue;
        }
        const data =
          scattered && request.relays ? TO_SUBFILE_HOSTS : mount && wayOfOpener(path, mount, request);
        if (request.force) roster.writeOffAbsent();
        const when = admission(file.state, roster, request, creator);
        // Readers keep the file from being finished, and must not keep a writer out.
        if (when === "synced") dumps.wantsSyncs ||= roster.keepsOpen || dumps.blocker !== undefined;
        if (when !== "now") continue;
        if (request.mode !== "r" && holdsWriters) continue;
        // A reader would only be told to leave again.
        if (request.mode === "r" && !roster.keepsOpen && !dumps.blocker) continue;
        const joined = roster.join(peer, request);
        if (data) roster.setWay(roster.members.get(request.member)!, data);
        this.waiting.delete(opener);
        this.joining.add(opener);
        file.journal.whenDurable(() => {
          if (!this.joining.delete(opener)) return;
          this.context.log.info(
            { file: path, mode: request.mode, client: peer.name, ...peer.description },
            "file opened",
          );
          const engine = this.context.access !== undefined && file.state.facts.format === "hdf5";
          // The maker of a file was entered with its journal, and has had no answer before.
          const resumed = joined.resumed && !makesFile(request);
          reply.ok({ ...joined, resumed, recovered: this.owned.recovered, engine, data });
        });
      } catch (error) {
        if (!(error instanceof H5CoordError) || hasCode(error, "INTERNAL")) throw error;
        this.refuse(opener, error);
      }
    }
  }

  refuse(opener: Opener, error: H5CoordError): void {
    if (!this.waiting.delete(opener)) return;
    const { epoch } = this.owned;
    if (makesFile(opener.request) && epoch?.file.state.end === undefined)
      epoch?.roster.leave(opener.request.member);
    opener.reply.fail(error);
  }
}
