// One session with a coordinator, over as many connections as it takes.
import { type Cancel, sleep } from "../../shared/environment.ts";
import { H5CoordError, hasCode, messageOf } from "../../shared/errors.ts";
import { type Message, PROTOCOL_VERSION } from "../../shared/protocol/frame.ts";
import type { Requester, SendRequest } from "../../shared/protocol/requester.ts";
import type { Access, Status, Welcome } from "../../shared/protocol/session.ts";
import { UntrustedServer } from "../../shared/untrusted-server.ts";
import { type Deferred, deferred, ignore } from "../../shared/wait.ts";
import type { ClientEnvironment } from "./environment.ts";
import { Link } from "./link.ts";
import type { Route } from "./route.ts";

export const DEFAULT_RECONNECT_MS = 60_000;
/** After this long, the user is told why a first connection takes its time. */
const NOTICE_MS = 1000;
const FIRST_PATIENCE_MS = 3000;
const MAX_PATIENCE_MS = 60_000;
const MAX_DIAL_MS = 12_000;
const MAX_PAUSE_MS = 400;

export interface ConnectionOptions {
  /** Shown in `status`. */
  name?: string;
  /** How long a call waits for a lost coordinator before it fails with `UNREACHABLE`. */
  reconnectTimeoutMs?: number;
  /** The same for the first connection to a `serve`, where that differs. With 0, each address is tried once. */
  firstWaitMs?: number;
}

interface Waiter extends Deferred<void> {
  leftMs: number;
}

export class Connection implements Requester {
  readonly env: ClientEnvironment;
  readonly route: Route;
  readonly session: string;
  readonly name: string;
  /** What the token allows, once connected. */
  access: Access = "read";
  /** That of a local coordinator, once connected. */
  build?: string;
  private readonly reconnectMs: number;
  private readonly firstWaitMs: number;
  private readonly listeners = new Map<string, Set<(event: Message) => void>>();
  private waiters: Waiter[] = [];
  private link?: Link;
  private connecting = false;
  private wasConnected = false;
  private closed = false;
  private attempt = 0;
  private nextUrl = 0;
  /** How long silence is borne. It grows, so that a slow link or a loaded coordinator gets its answer through. */
  private patienceMs = FIRST_PATIENCE_MS;
  /** How often no address has answered in time, since the last connection. */
  private slowRounds = 0;
  private lastWasSilent = false;
  private stopHolding?: Cancel;

  constructor(env: ClientEnvironment, route: Route, options: ConnectionOptions = {}) {
    this.env = env;
    this.route = route;
    this.session = env.random.hex(16);
    this.name = options.name ?? `${env.processes.self.host}:${env.processes.self.pid}`;
    this.reconnectMs = options.reconnectTimeoutMs ?? DEFAULT_RECONNECT_MS;
    this.firstWaitMs = route.starts ? this.reconnectMs : (options.firstWaitMs ?? this.reconnectMs);
  }

  get connected(): boolean {
    return this.link !== undefined;
  }

  /** Resolves when connected. Once it has been, it connects again by itself until it is closed, unless it was invited. */
  ready(): Promise<void> {
    if (this.closed) return Promise.reject(new H5CoordError("CLOSED", "The client is closed"));
    if (this.link) return Promise.resolve();
    const waiter = { ...deferred(), leftMs: this.wasConnected ? this.reconnectMs : this.firstWaitMs };
    this.waiters.push(waiter);
    this.holdProcess();
    void this.connect();
    return waiter.promise;
  }

  /**
   * Waits for a connection, and sends the request once. Fails with `CONNECTION_LOST` if the connection ends
   * first; the coordinator never acts on it after it has welcomed our next connection. A request in the
   * `background` does not keep the process alive.
   */
  request(type: string, fields: object, background = false): Promise<Message> {
    if (this.link) return this.link.request(type, fields, background);
    return this.ready().then(() => this.request(type, fields, background));
  }

  /** `request`, with the types of one part of the protocol. */
  calls<Calls extends Record<keyof Calls, { request: unknown; reply: unknown }>>(
    background = false,
  ): SendRequest<Calls> {
    return (type, fields) => this.request(type, fields as object, background);
  }

  /** Sends a message that gets no answer, if connected. */
  notify(type: string, fields: object): void {
    this.link?.notify(type, fields);
  }

  async status(): Promise<Status> {
    return JSON.parse(new TextDecoder().decode((await this.request("status", {})).bytes)) as Status;
  }

  /** Listens to the coordinator's events of one type, or to `connected` and `lost`. */
  on(type: string, listener: (event: Message) => void): Cancel {
    const listeners = this.listeners.get(type) ?? new Set();
    this.listeners.set(type, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  close(): void {
    this.closed = true;
    const error = new H5CoordError("CLOSED", "The client is closed");
    this.link?.end(error);
    this.settle(() => true, error);
  }

  /** How long one attempt to connect may take. */
  private get dialMs(): number {
    return Math.max(this.patienceMs, Math.min(FIRST_PATIENCE_MS * 2 ** this.slowRounds, MAX_DIAL_MS));
  }

  private emit(event: Message): void {
    for (const listener of Array.from(this.listeners.get(event.type) ?? [])) listener(event);
  }

  /** Reconnecting keeps the process alive only while someone waits for it. */
  private holdProcess(): void {
    this.stopHolding ??= this.env.clock.after(2 ** 31 - 1, ignore);
  }

  private settle(which: (waiter: Waiter) => boolean, error?: unknown): void {
    const all = this.waiters;
    this.waiters = all.filter((waiter) => !which(waiter));
    if (this.waiters.length === 0) {
      this.stopHolding?.();
      this.stopHolding = undefined;
    }
    for (const waiter of all.filter(which)) {
      if (error === undefined) waiter.resolve();
      else waiter.reject(error);
    }
  }

  private async connect(): Promise<void> {
    if (this.connecting) return;
    this.connecting = true;
    const { clock, random } = this.env;
    let noticeAt = this.wasConnected || this.route.starts ? Infinity : clock.now() + NOTICE_MS;
    for (
      let round = 0;
      !this.closed && !this.link && (this.wasConnected || this.waiters.length > 0);
      round++
    ) {
      const began = clock.now();
      const failure = await this.tryEachUrl();
      if (failure === undefined) continue;
      if (this.route.isInvited) {
        const { error, passing } = failure;
        const isOutOfReach = passing || hasCode(error, "UNAUTHORIZED");
        this.settle(() => true, isOutOfReach ? this.route.unreachable(messageOf(error)) : error);
        break;
      }
      if (!failure.passing) this.settle(() => true, failure.error);
      if (!this.wasConnected && this.waiters.length === 0) break;
      await sleep(clock, Math.min(MAX_PAUSE_MS, 10 * 2 ** round) * (0.5 + random.fraction()), true);
      // Capped, since a pause of our own is no reason to give up.
      const spent = Math.min(clock.now() - began, this.dialMs * this.route.size + 1000);
      for (const waiter of this.waiters) waiter.leftMs -= spent;
      const cause = messageOf(failure.error);
      const error = hasCode(failure.error, "NOT_ACTIVE")
        ? new H5CoordError("UNREACHABLE", `No coordinator is active: ${cause}`)
        : failure.error instanceof UntrustedServer
          ? UntrustedServer.refusal(cause)
          : this.route.unreachable(cause);
      this.settle((waiter) => waiter.leftMs <= 0, error);
      if (this.waiters.length === 0 || clock.now() < noticeAt) continue;
      noticeAt = Infinity;
      const { urls } = this.route.endpoint();
      this.env.warn(
        `Waiting up to ${this.firstWaitMs / 1000} s for the coordinator at ${urls.join(", ")} (${cause})`,
      );
    }
    this.connecting = false;
  }

  private async tryEachUrl(): Promise<{ error: unknown; passing: boolean } | undefined> {
    const errors: unknown[] = [];
    const began = this.env.clock.now();
    for (let tried = 0; tried < this.route.size && !this.closed; tried++) {
      try {
        await this.greet(this.nextUrl);
        return undefined;
      } catch (error) {
        errors.push(error);
        this.nextUrl = (this.nextUrl + 1) % this.route.size;
      }
    }
    const answered = errors.find((error) => hasCode(error, "NOT_ACTIVE", "CONNECTION_LOST"));
    const refusal = errors.find((error) => !hasCode(error, "NOT_ACTIVE", "CONNECTION_LOST", "UNREACHABLE"));
    if (answered) return { error: answered, passing: true };
    if (refusal) return { error: refusal, passing: false };
    // A missing coordinator refuses at once. A silent one may be busy with a crowd, which haste would only swell.
    if (this.env.clock.now() - began > this.dialMs / 2) this.slowRounds++;
    if (this.wasConnected || !errors.every((error) => error instanceof UntrustedServer))
      return { error: errors[0], passing: true };
    return { error: UntrustedServer.refusal(errors.map(messageOf).join("; ")), passing: false };
  }

  private async greet(urlIndex: number): Promise<void> {
    const { clock, processes } = this.env;
    const channel = await this.route.connect(urlIndex, this.dialMs);
    const link: Link = new Link(clock, channel, this.patienceMs, {
      onEvent: (event) => this.emit(event),
      onEnd: (silent) => this.lost(link, silent),
    });
    try {
      const welcome: unknown = await link.request(
        "hello",
        {
          protocol: PROTOCOL_VERSION,
          token: this.route.token(),
          name: this.name,
          session: this.session,
          attempt: ++this.attempt,
          process: processes.self,
          description: processes.describe?.(),
        },
        true,
      );
      if (this.closed || link.ended)
        throw new H5CoordError("CONNECTION_LOST", "The connection ended at once");
      ({ access: this.access, build: this.build } = welcome as Welcome);
    } catch (error) {
      link.end(error);
      throw error;
    }
    this.link = link;
    this.slowRounds = 0;
    this.wasConnected = true;
    this.emit({ type: "connected" });
    this.settle(() => true);
  }

  private lost(link: Link, silent: boolean): void {
    if (this.link !== link) return;
    this.link = undefined;
    const brief = link.ageMs < 4 * this.patienceMs;
    this.patienceMs =
      silent && brief && this.lastWasSilent
        ? Math.min(2 * this.patienceMs, MAX_PATIENCE_MS)
        : FIRST_PATIENCE_MS;
    this.lastWasSilent = silent;
    // A silent member of a group may be paused, so the others are asked first.
    if (silent) this.nextUrl = (this.nextUrl + 1) % this.route.size;
    this.emit({ type: "lost" });
    if (!this.closed && !this.route.isInvited) this.env.clock.after(0, () => void this.connect(), true);
  }
}
