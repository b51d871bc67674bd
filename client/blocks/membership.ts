// An open handle's place at the coordinator, kept through lost connections, restarts and changes of owner.
import { type Cancel, sleep } from "../../shared/environment.ts";
import {
  fromWireError,
  H5CoordError,
  hasCode,
  isInterruption,
  messageOf,
  type WireError,
} from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { type Origin, originOf } from "../../shared/origin.ts";
import type { CommitRequest, FileCalls, Joined, OpenRequest } from "../../shared/protocol/files.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import { ignore } from "../../shared/wait.ts";
import { type Connection, DEFAULT_RECONNECT_MS } from "../session/connection.ts";
import type { ClientEnvironment, LeftOpen } from "../session/environment.ts";
import { Cache } from "./cache.ts";
import type { ConnectionUse, Finder } from "./discovery.ts";
import { SHARED_WAIT_MS } from "./interface.ts";
import { Session } from "./session.ts";

/** How long two coordinators may take to agree which of them owns a file. */
const OWNER_PATIENCE_MS = 3000;
const MAX_PAUSE_MS = 250;

export type JoinTerms = Omit<OpenRequest, "member" | "origin"> & { member?: string };
export type CommitFields = Omit<CommitRequest, "receipts">;
export type CommitReply = FileCalls["commit"]["reply"];
type MemberRequest<Type extends keyof FileCalls> = Omit<FileCalls[Type]["request"], "member">;

export class Membership {
  readonly env: ClientEnvironment;
  readonly id: string;
  readonly path: string;
  readonly writable: boolean;
  /** Whether an `open` has been sent. Until then, `drop` keeps it from ever being. */
  asked = false;
  private readonly finder: Finder;
  private terms: JoinTerms;
  private line?: ConnectionUse;
  private listeners: Cancel[] = [];
  private session?: Session;
  private joining?: Promise<Session | undefined>;
  private joiningSince = 0;
  private closed = false;
  private lastNumber = 0;
  /** In the order of their numbers. */
  private readonly unanswered = new Set<number>();

  constructor(env: ClientEnvironment, finder: Finder, terms: JoinTerms) {
    this.env = env;
    this.finder = finder;
    this.terms = terms;
    this.id = terms.member ?? env.random.hex(16);
    this.path = terms.path;
    this.writable = terms.mode !== "r";
  }

  get current(): Session | undefined {
    return this.session?.ended ? undefined : this.session;
  }

  /** It can change with the file's open period. */
  get durability(): Joined["durability"] | undefined {
    return this.session?.joined.durability;
  }

  get hasEngine(): boolean {
    return this.session?.joined.engine === true;
  }

  get mayWrite(): boolean {
    return this.line?.connection.access === "write";
  }

  /** Undefined for a reader, or for recovery, where nobody writes the file. */
  async tryJoin(isAwaited = (): boolean => true): Promise<Session | undefined> {
    if (this.current) return this.current;
    const now = this.env.clock.now();
    if (!this.joining) this.joiningSince = now;
    const isLate = now - this.joiningSince > SHARED_WAIT_MS;
    try {
      return await (this.joining ??= this.enter().finally(() => (this.joining = undefined)));
    } catch (error) {
      if (isLate && hasCode(error, "UNREACHABLE") && isAwaited()) return this.tryJoin(isAwaited);
      throw error;
    }
  }

  async join(isAwaited?: () => boolean): Promise<Session> {
    const session = await this.tryJoin(isAwaited);
    if (!session) throw new H5CoordError("CONNECTION_LOST", `Nobody writes ${this.path} any more`);
    return session;
  }

  /** For requests that may be repeated. With `cache`, it fails with `CONNECTION_LOST` once that epoch is over. */
  async call<Type extends keyof FileCalls>(
    type: Type,
    fields: MemberRequest<Type>,
    cache?: Cache,
  ): Promise<FileCalls[Type]["reply"]> {
    for (;;) {
      const session = this.current ?? (await this.join());
      if (cache && session.cache !== cache)
        throw new H5CoordError("CONNECTION_LOST", "The coordinator has started afresh");
      try {
        return await session.call(type, { ...fields, member: this.id } as FileCalls[Type]["request"]);
      } catch (error) {
        if (session.fault) throw session.fault;
        if (!isInterruption(error)) throw error;
      }
    }
  }

  /** Whatever becomes of it, the lock is no longer held. */
  unlock(ticket: number): void {
    this.current?.call("unlock", { member: this.id, ticket }).catch(ignore);
  }

  nextNumber(): number {
    this.unanswered.add(++this.lastNumber);
    return this.lastNumber;
  }

  /** The member has seen the answers to all its numbers below this. */
  get ack(): number {
    return this.unanswered.values().next().value ?? this.lastNumber + 1;
  }

  /** It will not be sent again. */
  settle(number: number): void {
    this.unanswered.delete(number);
  }

  /** Sends it until it is answered. With any error but `OUTCOME_UNKNOWN`, it was not applied. */
  async commit(number: number, fields: CommitFields, reservation: Reservation): Promise<CommitReply> {
    let fault: H5CoordError | undefined;
    try {
      for (let sent = false; ; sent = true) {
        const session = this.current ?? (await (sent ? this.join().catch(this.unknownOutcome) : this.join()));
        if (session.reservation !== reservation)
          return sent ? this.unknownOutcome("The file was closed meanwhile") : { status: "outdated" };
        const receipt = { member: this.id, number, ack: this.ack };
        try {
          const reply = await session.call("commit", { receipts: [receipt], ...fields });
          if (fault && reply.status === "outdated") throw fault;
          return reply;
        } catch (error) {
          if (hasCode(error, "CLOSED") && (session.ended || this.closed)) this.unknownOutcome(error);
          if (!isInterruption(error)) throw error;
          fault ??= session.fault;
        }
      }
    } finally {
      this.settle(number);
    }
  }

  /** A writer waits until its commits are in the file. */
  async leave(timeoutMs?: number): Promise<FileCalls["close"]["reply"]> {
    try {
      if (this.writable) return await this.call("close", { timeoutMs });
      await this.current?.call("close", { member: this.id }).catch(ignore);
      return { flushed: true, finished: false };
    } finally {
      this.drop();
    }
  }

  /** Undefined where no other process could reach the coordinator now. */
  leftOpen(isWriting: boolean): LeftOpen | undefined {
    const { path, session, line } = this;
    if (!session || !line) return undefined;
    // A write that is under way may land after a close, in space that is no longer ours.
    const file = { path, inode: session.joined.inode, member: isWriting ? undefined : this.id };
    const { route, connected } = line.connection;
    if (route.starts) return file;
    const endpoint = route.endpoint();
    return connected && endpoint.urls.length > 0 ? { ...file, endpoint } : undefined;
  }

  /** Without a word to the coordinator. */
  drop(): void {
    this.closed = true;
    this.session?.end();
    this.useLine(undefined);
  }

  readonly unknownOutcome = (cause: unknown): never => {
    const message = `A change to ${this.path} was sent and not answered, so it happened once or not at all. ${messageOf(cause)}`;
    throw new H5CoordError("OUTCOME_UNKNOWN", message, { cause });
  };

  /** For a call that is no longer sent, since it may be what ends its coordinators. */
  keepsEnding(): H5CoordError {
    const what = `The coordinator of ${this.path} ended ${LIMITS.coordinatorsPerCall} times during one call`;
    return new H5CoordError("UNREACHABLE", `${what}, which has not happened. Its log may say why.`);
  }

  private async enter(): Promise<Session | undefined> {
    const { clock } = this.env;
    let refusedView: string | undefined;
    for (let round = 0, waitedMs = 0; ; round++) {
      let origin: Origin | undefined;
      try {
        this.assertOpen();
        const line = await this.finder.find();
        this.useLine(line);
        this.assertOpen();
        if (!line.connection.connected) await line.connection.ready();
        origin = await originOf(this.env, this.path, line.moveOn !== undefined);
        this.assertOpen();
        this.asked = true;
        const reply = await line.connection.calls<FileCalls>()("open", {
          ...this.terms,
          member: this.id,
          origin,
        });
        // Or it would keep the file open for as long as others use the connection.
        if (this.closed && reply.joined) this.dismiss(line.connection);
        this.assertOpen();
        if (!reply.joined) return undefined;
        if (line.connection.connected) return this.begin(line.connection, reply);
      } catch (error) {
        const isContested =
          !this.finder.fixed && hasCode(error, "OWNED_ELSEWHERE") && waitedMs < OWNER_PATIENCE_MS;
        if (hasCode(error, "PATH_MISMATCH")) {
          // The file may have been replaced after we looked, so a refusal counts when it is repeated.
          const view = JSON.stringify(origin?.view);
          if (view !== refusedView) refusedView = view;
          else if (this.line?.moveOn) this.line.moveOn();
          else throw error;
        } else if (!isContested && !isInterruption(error)) throw error;
        if (waitedMs > DEFAULT_RECONNECT_MS) {
          throw new H5CoordError("UNREACHABLE", `No coordinator can serve ${this.path}: ${messageOf(error)}`);
        }
      }
      const pauseMs = Math.min(2 ** round, MAX_PAUSE_MS);
      waitedMs += pauseMs;
      await sleep(clock, pauseMs);
    }
  }

  private assertOpen(): void {
    if (!this.closed) return;
    this.useLine(undefined);
    throw new H5CoordError("CLOSED", `${this.path} has been closed`);
  }

  private dismiss(connection: Connection): void {
    connection.request("close", { member: this.id }, true).catch(ignore);
  }

  private begin(connection: Connection, joined: Joined): Session {
    const former = this.session;
    if (former && former.joined.inode !== joined.inode) {
      this.dismiss(connection);
      throw new H5CoordError("FILE_CHANGED", `${this.path} was replaced while it was open. Open it again.`);
    }
    const cache = former?.joined.run === joined.run ? former.cache : new Cache(joined);
    cache.learn(joined);
    // A later open period knows the member too, if the answer to its first open there was lost.
    const reservation =
      former?.joined.life === joined.life && joined.resumed
        ? former.reservation
        : new Reservation(joined.settings, (fields) => this.call("reserve", fields));
    if (former && former.reservation !== reservation) former.reservation.close();
    if (this.writable)
      this.terms = { ...this.terms, mode: "r+", force: undefined, durability: joined.durability };
    return (this.session = new Session(connection, joined, cache, reservation));
  }

  private useLine(line: ConnectionUse | undefined): void {
    for (const cancel of this.listeners) cancel();
    this.line?.release();
    this.line = line;
    this.listeners = line ? this.listen(line.connection) : [];
  }

  private listen(connection: Connection): Cancel[] {
    // An idle writer comes back by itself, so that its commits are dumped and other programs stay out.
    const rejoin = (): void => {
      if (this.writable && this.session) this.tryJoin(() => false).catch(ignore);
    };
    return [
      connection.on("lost", () => this.session?.end()),
      connection.on("connected", rejoin),
      connection.on("detached", ({ member, error }) => {
        if (member !== this.id) return;
        // In one frame with the answer to `open`, it comes before the session has begun. The next request then fails.
        this.session?.end(error ? fromWireError(error as WireError) : undefined);
        rejoin();
      }),
      connection.on("needDumper", ({ path }) => {
        if (path === this.path) this.env.launcher.startDumper(connection.route.endpoint(), this.path);
      }),
    ];
  }
}
