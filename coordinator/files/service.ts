// The way of each file message to its file, and the checks of who may send it.
import type { z } from "zod";
import { H5CoordError, hasCode } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { type DumpCalls, dumpRequests } from "../../shared/protocol/dumps.ts";
import type { FileStatus } from "../../shared/protocol/file-status.ts";
import {
  type CommitRequest,
  type FileCalls,
  fileRequests,
  type OpenRequest,
} from "../../shared/protocol/files.ts";
import type { Access } from "../../shared/protocol/session.ts";
import { type Deferred, deferred } from "../../shared/wait.ts";
import {
  type Eviction,
  type Handler,
  handler,
  type Party,
  type Peer,
  type Reply,
  type Scope,
  type Service,
} from "../core/service.ts";
import { type FilesContext } from "./context.ts";
import { dumperHandlers } from "./dumper-requests.ts";
import { BLOCKED_PATIENCE_MS } from "./dumps.ts";
import { type Epoch, epochEnded } from "./epoch.ts";
import type { Member } from "./loaded-file.ts";
import { OwnedFile } from "./owned-file.ts";
import { fileStatus } from "./status.ts";

/** Where a member's request goes. */
export interface MemberPlace extends Pick<Epoch, "file" | "roster"> {
  epoch: Epoch;
  owned: OwnedFile;
  member: Member;
}

type MemberCall = Exclude<keyof FileCalls, "open" | "commit">;

export class FileService implements Service {
  readonly name = "files";
  readonly handlers: Record<string, Handler> = {};
  readonly servesWhileDraining = Object.keys(dumpRequests);
  /** But for `open`, each names a member of its own connection. */
  readonly servesGuests = Object.keys(fileRequests);
  private readonly context: FilesContext;
  private readonly files = new Map<string, OwnedFile>();
  /** The paths that each connection has opened, by member. */
  private readonly paths = new Map<Peer, Map<string, string>>();
  private drained?: Deferred<void> & { leftMs: number };

  constructor(context: FilesContext) {
    this.context = context;
    this.handlers.open = handler(fileRequests.open, "read", (...call) => this.open(...call));
    this.handlers.commit = handler(
      fileRequests.commit,
      "write",
      (peer, request, reply: Reply<FileCalls["commit"]["reply"]>) => {
        const place = this.place(peer, request.receipts[0].member, "write");
        this.serve(place, reply, (answer) => this.commit(place, request, answer));
      },
    );
    this.serveMembers();
    this.handlers.adopt = handler(
      dumpRequests.adopt,
      "write",
      (peer, { path, resume }, reply: Reply<DumpCalls["adopt"]["reply"]>) => {
        const owned = this.owned(path);
        if (owned.unused && !resume) {
          this.files.delete(path);
          throw new H5CoordError("NOT_FOUND", `Nobody has opened ${path}`);
        }
        reply.ok(owned.adopt(peer));
      },
    );
    Object.assign(
      this.handlers,
      dumperHandlers((path) => this.find(path)),
    );
  }

  /** Resolves when the journal of that file is not in the middle of being closed. */
  async settled(path: string): Promise<void> {
    await this.files.get(path)?.settled;
  }

  all(): OwnedFile[] {
    return [...this.files.values()];
  }

  find(path: string): OwnedFile | undefined {
    return this.files.get(path);
  }

  hasMember(peer: Peer, id: string): boolean {
    return this.files.get(this.paths.get(peer)?.get(id) ?? "")?.epoch?.roster.members.get(id)?.peer === peer;
  }

  leave(peer: Peer, id: string): void {
    const { owned, roster } = this.place(peer, id, "read");
    this.paths.get(peer)?.delete(id);
    roster.leave(id);
    owned.advance();
  }

  /** A request that is never answered would keep its client's process alive. */
  tracked<Result>({ unanswered }: Member, reply: Reply<Result>): Reply<Result> {
    unanswered.add(reply);
    return {
      ok(result) {
        if (unanswered.delete(reply)) reply.ok(result);
      },
      fail(error) {
        if (unanswered.delete(reply)) reply.fail(error);
      },
    };
  }

  disconnected(peer: Peer): void {
    this.paths.delete(peer);
    for (const owned of this.files.values()) {
      owned.disconnected(peer);
      owned.advance();
    }
  }

  tick(elapsedMs: number): void {
    for (const owned of this.files.values()) {
      owned.tick(elapsedMs);
      owned.advance();
      if (owned.unused) this.files.delete(owned.path);
    }
    if (this.drained && ((this.drained.leftMs -= elapsedMs) < 0 || this.isDrained())) this.drained.resolve();
  }

  status(): FileStatus[] {
    return [...this.files.values()].flatMap((owned) => (owned.epoch ? [fileStatus(owned, owned.epoch)] : []));
  }

  statusFor({ path }: Scope): FileStatus[] {
    const owned = this.files.get(path);
    return owned?.epoch ? [fileStatus(owned, owned.epoch)] : [];
  }

  parties(scope?: Scope): Party[] {
    return this.within(scope).flatMap(({ epoch }) => [...(epoch?.roster.parties().values() ?? [])]);
  }

  async evict({ isOf, scope }: Eviction): Promise<{ files: string[] }> {
    const paths = this.within(scope).map(async (owned) => ((await owned.evict(isOf)) ? [owned.path] : []));
    return { files: (await Promise.all(paths)).flat() };
  }

  private within(scope: Scope | undefined): OwnedFile[] {
    return this.all().filter(({ path }) => !scope || path === scope.path);
  }

  idle(): boolean {
    return [...this.files.values()].every((owned) => owned.unused);
  }

  async drain(): Promise<void> {
    for (const { epoch } of this.files.values()) epoch?.rollCall?.requestLast();
    if (this.isDrained()) return;
    this.drained = { ...deferred(), leftMs: BLOCKED_PATIENCE_MS };
    for (const owned of this.files.values()) {
      owned.draining = true;
      owned.advance();
    }
    // The ticks alone would not keep the process alive.
    await this.drained.promise.finally(
      this.context.env.clock.after(2 * BLOCKED_PATIENCE_MS, this.drained.resolve),
    );
  }

  async stop(): Promise<void> {
    await Promise.all(Array.from(this.files.values(), (owned) => owned.stop()));
  }

  private isDrained(): boolean {
    return [...this.files.values()].every(({ epoch, lease, dumps }) => {
      if (!lease.peer || dumps.blocker) return true;
      return (
        epoch?.roster.keepsOpen &&
        !epoch.rollCall?.isPending &&
        epoch.file.state.seq === epoch.file.state.dumped
      );
    });
  }

  private owned(path: string): OwnedFile {
    let owned = this.files.get(path);
    if (!owned) {
      this.context.access?.confine(path);
      this.files.set(path, (owned = new OwnedFile(this.context, path)));
    }
    return owned;
  }

  open(peer: Peer, asked: OpenRequest, reply: Reply<FileCalls["open"]["reply"]>): void {
    const { scope } = peer;
    // A guest only joins. It never has a file made, replaced or loaded with this user's rights.
    if (scope && !scope.isCurrent()) throw epochEnded(asked.path);
    const request = scope ? { ...asked, path: scope.path } : asked;
    const { path, member, mode, force } = request;
    if (peer.access !== "write" && (mode !== "r" || force)) {
      if (scope)
        throw new H5CoordError(
          "PERMISSION_DENIED",
          `Cannot open ${asked.path} for writing: permission denied`,
        );
      throw new H5CoordError(
        "READ_ONLY",
        `The token allows reading only, so ${path} cannot be opened for writing`,
      );
    }
    const paths = this.paths.get(peer) ?? new Map<string, string>();
    if (!paths.has(member) && paths.size >= LIMITS.openFiles) {
      throw new H5CoordError("LIMIT_EXCEEDED", `A client may have ${LIMITS.openFiles} files open`);
    }
    const owned = this.owned(path);
    // Loading the journal changes the file, and such a client could not start a dumper either.
    if (peer.access !== "write" && owned.unused) return reply.ok({ joined: false });
    this.paths.set(peer, paths.set(member, path));
    // Only a coordinator that reaches the file has a concentrator for it.
    if (!this.context.access) request.relays = undefined;
    owned.open(peer, request, {
      ok(result) {
        if (!result.joined) paths.delete(member);
        reply.ok(result);
      },
      fail(error) {
        paths.delete(member);
        reply.fail(error);
      },
    });
    owned.advance();
  }

  /** Throws unless the connection has that member, with that access. */
  place(peer: Peer, id: string, access: Access): MemberPlace {
    const path = this.paths.get(peer)?.get(id);
    const owned = this.files.get(path ?? "");
    const member = owned?.epoch?.roster.members.get(id);
    if (!owned?.epoch || member?.peer !== peer) throw epochEnded(path ?? "the file");
    if (access === "write" && !member.writable)
      throw new H5CoordError("READ_ONLY", `${path} is open for reading`);
    return { owned, epoch: owned.epoch, file: owned.epoch.file, roster: owned.epoch.roster, member };
  }

  private serve<Result>(
    place: MemberPlace,
    untracked: Reply<Result>,
    handle: (reply: Reply<Result>) => void,
  ): void {
    const reply = this.tracked(place.member, untracked);
    try {
      handle(reply);
    } catch (error) {
      if (!hasCode(error, "INVALID_EXTENT", "OUT_OF_SPACE")) {
        place.member.unanswered.delete(untracked);
        throw error;
      }
      // Who has which space may rest on records that are not durable yet.
      place.file.journal.whenDurable(() => reply.fail(error));
    }
    place.owned.advance();
  }

  private commit(
    { owned, file, member }: MemberPlace,
    request: CommitRequest,
    reply: Reply<FileCalls["commit"]["reply"]>,
  ): void {
    const { peer } = member;
    const { state } = file;
    if (file.answerAgain(request.receipts[0], reply)) return;
    file.assertMayCommit(request.receipts[0]);
    if (request.bytes.length > LIMITS.commitBytes) {
      throw new H5CoordError("LIMIT_EXCEEDED", `A commit may have ${LIMITS.commitBytes} bytes`);
    }
    if (!state.isFull) file.commit(member, request, reply);
    else {
      file.locks.release(member.tickets.get(request.ticket ?? -1));
      owned.waitForRoom(peer, { ok: () => reply.ok({ status: "outdated" }), fail: reply.fail });
    }
  }

  private serveMembers(): void {
    const on = <Type extends MemberCall>(
      type: Type,
      access: Access,
      handle: (
        place: MemberPlace,
        request: z.output<(typeof fileRequests)[Type]>,
        reply: Reply<FileCalls[Type]["reply"]>,
      ) => void,
    ): void => {
      this.handlers[type] = handler(
        fileRequests[type],
        access,
        (peer, request, reply: Reply<FileCalls[Type]["reply"]>) => {
          const place = this.place(peer, (request as { member: string }).member, access);
          this.serve(place, reply, (answer) =>
            handle(place, request as z.output<(typeof fileRequests)[Type]>, answer),
          );
        },
      );
    };
    const frontiers = ({ file }: MemberPlace, reply: Reply<FileCalls["getEoa"]["reply"]>): void => {
      const [eoa, eoma, , eosda] = file.state.allocator.frontier;
      file.answerWhenDurable(reply, { eoa, eoma, eosda });
    };
    on("refresh", "read", ({ file }, { object, asOf }, reply) => reply.ok(file.refresh([[object, asOf]])));
    on("read", "read", ({ file }, { ranges }, reply) => reply.ok({ bytes: file.read(ranges) }));
    on("snapshot", "read", ({ file, member }, { snapshot }, reply) =>
      file.snapshots.request(member, snapshot, reply),
    );
    on("readSnapshot", "read", ({ file, member }, { snapshot, ranges }, reply) => {
      const bytes = file.snapshots.read(member.id, snapshot, ranges);
      // A successor may have used its space again.
      file.confirmLeadership(() => reply.ok({ bytes }));
    });
    on("endSnapshot", "read", ({ file, member }, { snapshot }, reply) => {
      file.snapshots.end(member.id, snapshot);
      reply.ok({});
    });
    on("lock", "read", ({ file, member }, request, reply) => file.lock(member, request, reply));
    on("unlock", "read", ({ file, member }, { ticket }, reply) => {
      file.locks.release(member.tickets.get(ticket));
      reply.ok({});
    });
    on("validate", "read", ({ file, member }, request, reply) => file.validate(member, request, reply));
    on("watch", "read", ({ file }, request, reply) => file.watch(request, reply));
    on("reserve", "write", ({ file, member }, request, reply) =>
      file.answerWhenDurable(reply, file.reserve(member.id, request)),
    );
    on("receipt", "write", ({ file, member }, { number }, reply) => {
      const receipt = file.state.writer(member.id).receipts.get(number);
      file.answerWhenDurable(reply, { at: receipt?.seq, value: receipt?.value });
    });
    on("getEoa", "read", (place, _request, reply) => frontiers(place, reply));
    on("setEoa", "write", (place, { eoa }, reply) => {
      place.file.setEoa(eoa);
      frontiers(place, reply);
    });
    on("releaseAggregators", "write", (place, _request, reply) => {
      place.file.record({ type: "releaseBlocks" });
      frontiers(place, reply);
    });
    on("flush", "write", ({ owned, file, member: { peer } }, { timeoutMs }, reply) =>
      owned.dumps.wait({
        peer,
        seq: file.state.seq,
        timeoutMs,
        done: () => file.answerWhenDurable(reply, {}),
        fail: (error) => reply.fail(error),
      }),
    );
    on("close", "read", (place, { timeoutMs }, reply) => this.close(place, timeoutMs, reply));
  }

  private close(
    { owned, epoch, file, roster, member }: MemberPlace,
    timeoutMs: number | undefined,
    reply: Reply<FileCalls["close"]["reply"]>,
  ): void {
    const { peer, id, writable } = member;
    this.paths.get(peer)?.delete(id);
    roster.leave(id);
    if (!writable) return reply.ok({ flushed: true, finished: false });
    roster.removeDead();
    epoch.rollCall?.request();
    if (timeoutMs === 0) return reply.ok({ flushed: file.state.seq === file.state.dumped, finished: false });
    owned.dumps.wait({
      peer,
      seq: file.state.seq,
      closing: true,
      timeoutMs,
      done: (finished) => reply.ok({ flushed: true, finished }),
      fail(error) {
        if (hasCode(error, "DUMP_BLOCKED", "TIMEOUT"))
          reply.ok({ flushed: false, finished: false, blocker: error.message });
        else reply.fail(error);
      },
    });
  }
}
