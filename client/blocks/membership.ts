// An open handle's place at the coordinator, kept through lost connections, restarts and changes of owner.
import { Attendance } from "../../shared/attendance.ts";
import type { Cancel } from "../../shared/environment.ts";
import {
  fromWireError,
  H5CoordError,
  hasCode,
  isInterruption,
  messageOf,
  type WireError,
} from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { FileCalls, Joined } from "../../shared/protocol/files.ts";
import { Reservation } from "../../shared/transactions/reservation.ts";
import { ignore } from "../../shared/wait.ts";
import type { Connection } from "../session/connection.ts";
import type { ClientEnvironment, LeftOpen } from "../session/environment.ts";
import { Cache } from "./cache.ts";
import type { Finder } from "./discovery.ts";
import { SHARED_WAIT_MS } from "./interface.ts";
import { type JoinTerms, OwnerConnection } from "./owner-connection.ts";
import { Session } from "./session.ts";

type MemberRequest<Type extends keyof FileCalls> = Omit<FileCalls[Type]["request"], "member">;

export class Membership {
  readonly env: ClientEnvironment;
  readonly id: string;
  readonly path: string;
  readonly writable: boolean;
  private readonly owner: OwnerConnection;
  private readonly attendance: Attendance;
  private terms: JoinTerms;
  private session?: Session;
  private joining?: Promise<Session | undefined>;
  private joiningSince = 0;
  /** Kept here too, since a later open period knows nothing of it. */
  private eviction?: H5CoordError;
  private lastNumber = 0;
  private isLeaving = false;
  /** In the order of their numbers. */
  private readonly unanswered = new Set<number>();

  constructor(env: ClientEnvironment, finder: Finder, terms: JoinTerms) {
    this.env = env;
    this.owner = new OwnerConnection(this, finder, (connection) => this.listen(connection));
    this.attendance = new Attendance(env, terms.path);
    this.terms = terms;
    this.id = terms.member ?? env.random.hex(16);
    this.path = terms.path;
    this.writable = terms.mode !== "r";
  }

  /** Whether an `open` has been sent. Until then, `drop` keeps it from ever being. */
  get asked(): boolean {
    return this.owner.asked;
  }

  get closed(): boolean {
    return this.owner.closed;
  }

  get current(): Session | undefined {
    return this.session?.ended ? undefined : this.session;
  }

  /** It may have ended. */
  get last(): Session | undefined {
    return this.session;
  }

  /** It can change with the file's owner. */
  get isRelayed(): boolean {
    return this.session?.isRelayed === true;
  }

  /** It can change with the file's open period. */
  get durability(): Joined["durability"] | undefined {
    return this.session?.joined.durability;
  }

  get hasEngine(): boolean {
    return this.session?.joined.engine === true;
  }

  get mayWrite(): boolean {
    return this.owner.connection?.access === "write";
  }

  /** Undefined for a reader, or for recovery, where nobody writes the file. */
  async tryJoin(isAwaited = (): boolean => true): Promise<Session | undefined> {
    if (this.current) return this.current;
    if (this.eviction) throw this.eviction;
    const now = this.env.clock.now();
    if (!this.joining) this.joiningSince = now;
    const isLate = now - this.joiningSince > SHARED_WAIT_MS;
    try {
      return await (this.joining ??= this.owner
        .open(this.terms, (connection, joined) => this.begin(connection, joined))
        .finally(() => (this.joining = undefined)));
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

  /** A writer waits until its commits are in the file. */
  async leave(timeoutMs?: number): Promise<FileCalls["close"]["reply"]> {
    try {
      this.isLeaving = true;
      await this.attendance.leave();
      if (this.writable) return await this.call("close", { timeoutMs });
      await this.current?.call("close", { member: this.id }).catch(ignore);
      return { flushed: true, finished: false };
    } catch (error) {
      // The answer to the last close was lost, and a stock writer has the file by now. The commits are safe.
      if (!hasCode(error, "FILE_IN_USE")) throw error;
      return { flushed: false, finished: false, blocker: messageOf(error) };
    } finally {
      this.drop();
    }
  }

  /** For a process that exits. Undefined where no other process could reach the coordinator now. */
  leftOpen(isWriting: boolean): LeftOpen | undefined {
    void this.attendance.leave();
    const { path, session } = this;
    const { connection } = this.owner;
    if (!session || !connection) return undefined;
    // A write that is under way may land after a close, in space that is no longer ours.
    const file = {
      path,
      inode: session.joined.inode,
      member: isWriting ? undefined : this.id,
      remote: this.terms.remote,
    };
    const { route, connected } = connection;
    if (route.starts || route.isInvited) return file;
    const endpoint = route.endpoint();
    return connected && endpoint.urls.length > 0 ? { ...file, endpoint } : undefined;
  }

  /** Without a word to the coordinator. */
  drop(): void {
    void this.attendance.leave();
    this.session?.end();
    this.owner.close();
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

  private begin(connection: Connection, joined: Joined): Session {
    const former = this.session;
    if (former && former.joined.inode !== joined.inode) {
      this.owner.dismiss(connection);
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
    if (this.writable) {
      const { durability, run: lostRun } = joined;
      this.terms = { ...this.terms, mode: "r+", force: undefined, durability, lostRun };
      if (!this.isLeaving) this.attendance.enter(joined.life);
    }
    return (this.session = new Session(connection, joined, cache, reservation));
  }

  private listen(connection: Connection): Cancel[] {
    // An idle writer comes back by itself, so that its commits are dumped and other programs stay out.
    const rejoin = (): void => {
      if (this.writable && this.session) this.tryJoin(() => false).catch(ignore);
    };
    return [
      connection.on("lost", () => {
        this.session?.end();
        if (connection.route.isInvited && !this.closed) rejoin();
      }),
      connection.on("connected", rejoin),
      connection.on("detached", ({ member, error }) => {
        if (member !== this.id) return;
        const fault = error ? fromWireError(error as WireError) : undefined;
        if (hasCode(fault, "EVICTED")) this.eviction = fault;
        // In one frame with the answer to `open`, it comes before the session has begun. The next request then fails.
        this.session?.end(fault);
        rejoin();
      }),
      connection.on("needDumper", ({ path }) => {
        if (path === this.path && !connection.route.isInvited)
          this.env.launcher.startDumper(connection.route.endpoint(), this.path);
      }),
    ];
  }
}
