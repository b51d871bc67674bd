// Sessions: the handshake, and the way of each message to its service.
import type { Cancel, Channel } from "../../shared/environment.ts";
import { H5CoordError, invariant } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { decodeFrame, type Message, PROTOCOL_VERSION } from "../../shared/protocol/frame.ts";
import { type Access, evict, hello, type Status, type Welcome } from "../../shared/protocol/session.ts";
import { Evictions } from "./evictions.ts";
import { type Entrance, PeerConnection } from "./peer.ts";
import {
  type GuestPass,
  type Handler,
  handler,
  parser,
  type Scope,
  type Service,
  type ServiceContext,
} from "./service.ts";

const TICK_MS = 100;
/** A longer gap between ticks is a pause of our own, which is nobody else's fault. */
const MAX_TICK_MS = 500;
const HANDSHAKE_MS = 10_000;
/** The connections that guests leave to the coordinator's own user. */
const RESERVED_CONNECTIONS = 1024;

export interface CoordinatorOptions extends Pick<ServiceContext, "env" | "log" | "onFatal"> {
  services: readonly Service[];
  /** What a token allows. Undefined refuses it. */
  authorize: (token: string | undefined) => Access | undefined;
  /** The same on the port for guests. */
  authorizeGuest?: (token: string | undefined) => GuestPass | undefined;
  /** Makes it refuse with `NOT_ACTIVE` every client that wants more than its status, and says why. */
  standby?: () => string;
  /** For the welcome. */
  build?: string;
}

const parseHello = parser(hello);

/** A guest that names another's session must not end that one's connection. */
function sessionKey({
  session,
  access,
  scope,
}: Pick<PeerConnection, "session" | "access" | "scope">): string {
  return scope ? `${session} ${access} ${scope.path}` : session;
}

export class Coordinator {
  private readonly options: CoordinatorOptions;
  private readonly handlers = new Map<string, Handler>();
  private readonly guestRequests: Set<string>;
  private readonly strangers = new Set<PeerConnection>();
  /** By `sessionKey`. */
  private readonly sessions = new Map<string, PeerConnection>();
  private readonly evictions: Evictions;
  private readonly startedAt: number;
  private phase: "new" | "serving" | "draining" | "stopped" = "new";
  private stopTicking?: Cancel;

  constructor(options: CoordinatorOptions) {
    this.options = options;
    this.startedAt = options.env.clock.now();
    const forGuests = options.services.flatMap((service) => service.servesGuests ?? []);
    this.guestRequests = new Set(["ping", "status", "evict", ...forGuests]);
    this.handlers.set("ping", { access: "read", handle: (_peer, _message, reply) => reply.ok({}) });
    this.handlers.set("status", {
      access: "read",
      // As JSON in the bulk part, since it can outgrow the MessagePack part.
      handle: ({ scope }, _message, reply) =>
        reply.ok({ bytes: Buffer.from(JSON.stringify(this.status(scope))) }),
    });
    this.evictions = new Evictions(options.services, options.log);
    this.handlers.set(
      "evict",
      handler(evict, "write", (peer, request, reply) => {
        this.evictions.evict(peer, [...this.sessions.values()], request).then(reply.ok, reply.fail);
      }),
    );
    for (const service of options.services) {
      for (const [type, own] of Object.entries(service.handlers)) {
        invariant(!this.handlers.has(type), `one handler for "${type}"`);
        this.handlers.set(type, own);
      }
    }
  }

  async start(): Promise<void> {
    for (const service of this.options.services) await service.start?.();
    if (this.phase !== "new") return;
    this.phase = "serving";
    this.scheduleTick();
  }

  /** An internal channel needs no token. */
  accept(channel: Channel, entrance: Entrance = "main"): void {
    const peer: PeerConnection = new PeerConnection(this.options.env.clock, channel, entrance, (reason) =>
      this.guard(() => this.ended(peer, reason)),
    );
    channel.onFrame = (frame) => this.guard(() => this.receive(peer, frame));
    this.strangers.add(peer);
    if (this.strangers.size > LIMITS.unauthenticatedConnections) {
      // The oldest goes, so that idle strangers cannot lock real clients out.
      const [oldest] = this.strangers;
      const limit = LIMITS.unauthenticatedConnections;
      oldest.refuse(
        new H5CoordError("LIMIT_EXCEEDED", `Over ${limit} connections have not finished their handshake`),
      );
    }
  }

  /** Whether no other process is connected and no service has work left. */
  idle(): boolean {
    // Anybody can connect to the port for guests.
    const strangers = [...this.strangers].filter(({ entrance }) => entrance !== "guests");
    const peers = [...strangers, ...this.sessions.values()];
    return peers.every((peer) => peer.internal) && this.options.services.every((service) => service.idle());
  }

  /** With a `scope`, only what bears on that file. */
  status(scope?: Scope): Status {
    const { env, services } = this.options;
    const peers = [...this.sessions.values()].filter((peer) => !scope || peer.scope?.path === scope.path);
    return {
      pid: env.processes.self.pid,
      host: env.processes.self.host,
      uptimeMs: Math.round(env.clock.now() - this.startedAt),
      clients: peers.map(({ name, process, access, ageMs, silentMs }) => ({
        name,
        host: process.host,
        pid: process.pid,
        access,
        connectedMs: Math.round(ageMs),
        silentMs: Math.round(silentMs),
      })),
      ...Object.fromEntries(
        services.map((service) => [service.name, scope ? service.statusFor?.(scope) : service.status()]),
      ),
    };
  }

  /** A graceful stop dumps first. The other kind is for a coordinator that has been deposed. */
  async stop({ graceful }: { graceful: boolean }): Promise<void> {
    const { services } = this.options;
    if (graceful && this.phase === "serving") {
      this.phase = "draining";
      await Promise.all(services.map(async (service) => service.drain?.()));
    }
    if (this.phase === "stopped") return;
    this.phase = "stopped";
    this.stopTicking?.();
    for (const peer of [...this.strangers, ...this.sessions.values()]) peer.drop("the coordinator stopped");
    await Promise.all(services.map((service) => service.stop()));
  }

  private guard(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.options.onFatal(error);
    }
  }

  private scheduleTick(): void {
    const { clock } = this.options.env;
    const since = clock.now();
    const tick = (): void => {
      this.scheduleTick();
      this.guard(() => this.tick(Math.min(clock.now() - since, MAX_TICK_MS)));
    };
    this.stopTicking = clock.after(TICK_MS, tick, true);
  }

  private tick(elapsedMs: number): void {
    for (const peer of this.strangers) {
      if ((peer.ageMs += elapsedMs) > HANDSHAKE_MS) peer.drop("no handshake");
    }
    for (const peer of this.sessions.values()) {
      peer.ageMs += elapsedMs;
      if ((peer.silentMs += elapsedMs) > LIMITS.silenceMs) peer.drop("silence");
      // The answer to a last close comes after the epoch has ended.
      if (peer.scope?.isCurrent() === false && peer.pendingRequests === 0) peer.drop("its file was let go");
    }
    for (const service of this.options.services) service.tick(elapsedMs);
  }

  private receive(peer: PeerConnection, frame: Uint8Array): void {
    if (!peer.connected) return;
    peer.silentMs = 0;
    if (this.strangers.has(peer) && frame.length > LIMITS.helloBytes) {
      return peer.refuse(
        new H5CoordError("LIMIT_EXCEEDED", `A handshake may have ${LIMITS.helloBytes} bytes`),
      );
    }
    let messages: Message[];
    try {
      messages = decodeFrame(frame);
    } catch (error) {
      return peer.refuse(error);
    }
    for (const message of messages) {
      if (!peer.connected) return;
      if (peer.session === "") this.greet(peer, message);
      else this.dispatch(peer, message);
    }
  }

  private greet(peer: PeerConnection, message: Message): void {
    let identity: ReturnType<Coordinator["identify"]>;
    try {
      identity = this.identify(peer, message);
    } catch (error) {
      return peer.refuse(error, message.id);
    }
    this.sessions.get(sessionKey(identity))?.drop("it connected again");
    Object.assign(peer, identity);
    this.strangers.delete(peer);
    this.sessions.set(sessionKey(peer), peer);
    this.options.log.info(
      { client: peer.name, host: peer.process.host, clientPid: peer.process.pid },
      "client connected",
    );
    const { build } = this.options;
    const welcome: Welcome = { protocol: PROTOCOL_VERSION, access: peer.access, ...(build && { build }) };
    peer.replyTo(message.id).ok(welcome);
  }

  private identify(
    peer: PeerConnection,
    message: Message,
  ): Pick<PeerConnection, "session" | "attempt" | "name" | "process" | "description" | "access" | "scope"> {
    if (message.type !== "hello") throw new H5CoordError("PROTOCOL", 'The first message must be "hello"');
    if (message.protocol !== PROTOCOL_VERSION) {
      const theirs = typeof message.protocol === "number" ? message.protocol : "none";
      throw new H5CoordError(
        "PROTOCOL",
        `The coordinator speaks protocol version ${PROTOCOL_VERSION} and the client ${theirs}. Upgrade the older one.`,
      );
    }
    const { token, session, attempt, name, process, description, statusOnly } = parseHello(message);
    const { access, scope } = this.authorize(peer, token);
    if (this.options.standby && !statusOnly) throw new H5CoordError("NOT_ACTIVE", this.options.standby());
    if (this.phase !== "serving")
      throw new H5CoordError("NOT_ACTIVE", "The coordinator is starting or stopping");
    const older = this.sessions.get(sessionKey({ session, access, scope }));
    if (older && (older.attempt >= attempt || older.access !== access)) {
      throw new H5CoordError("CONNECTION_LOST", "The session has a newer connection");
    }
    const limit = LIMITS.connections - (scope ? RESERVED_CONNECTIONS : 0);
    if (!older && !peer.internal && this.sessions.size >= limit)
      throw new H5CoordError("LIMIT_EXCEEDED", `The coordinator has ${limit} clients already`);
    return { session, attempt, name, process, description, access, scope };
  }

  private authorize({ entrance }: PeerConnection, token?: string): { access: Access; scope?: Scope } {
    if (entrance === "guests") {
      const pass = this.options.authorizeGuest?.(token);
      if (pass) return pass;
      throw new H5CoordError("UNAUTHORIZED", "The coordinator knows no such invitation");
    }
    const access = entrance === "internal" ? "write" : this.options.authorize(token);
    if (access) return { access };
    const what = token === undefined ? "The coordinator needs a token" : "The coordinator refused the token";
    throw new H5CoordError(
      "UNAUTHORIZED",
      `${what}. Set H5COORD_URL and H5COORD_TOKEN, or pass its URL with the option "token".`,
    );
  }

  private dispatch(peer: PeerConnection, message: Message): void {
    const { type } = message;
    // Left unanswered: the client sends it again to whoever serves next.
    if (this.phase === "draining" && !this.servedWhileDraining(type)) return;
    const reply = peer.replyTo(message.id);
    try {
      const found = this.handlers.get(type);
      if (!found) {
        throw new H5CoordError(
          "PROTOCOL",
          `This coordinator does not know the message ${JSON.stringify(type.slice(0, 80))}`,
        );
      }
      if (peer.scope) this.assertInScope(peer.scope, type);
      this.evictions.assertServed(peer, type);
      if (found.access === "write" && peer.access !== "write") {
        const what = peer.scope ? "The file's permissions allow" : "The token allows";
        throw new H5CoordError("READ_ONLY", `${what} reading only, not "${type}"`);
      }
      if (peer.pendingRequests > LIMITS.pendingRequests) {
        throw new H5CoordError(
          "LIMIT_EXCEEDED",
          `A client may have ${LIMITS.pendingRequests} unanswered requests`,
        );
      }
      found.handle(peer, message, reply);
    } catch (error) {
      if (!(error instanceof H5CoordError) || error.code === "INTERNAL") throw error;
      reply.fail(error);
    }
  }

  private assertInScope(scope: Scope, type: string): void {
    if (!this.guestRequests.has(type))
      throw new H5CoordError("UNAUTHORIZED", `An invitation opens one file, and does not allow "${type}"`);
    if (!scope.isCurrent())
      throw new H5CoordError("CONNECTION_LOST", "The coordinator has let go of the file");
  }

  private servedWhileDraining(type: string): boolean {
    if (type === "ping" || type === "status") return true;
    return this.options.services.some((service) => service.servesWhileDraining?.includes(type));
  }

  private ended(peer: PeerConnection, reason: string): void {
    if (this.strangers.delete(peer)) {
      // During a failover every client asks a standby several times a second.
      // A guest tries several addresses at once, and uses the first.
      if (!peer.toldToWait && peer.entrance !== "guests" && this.phase !== "stopped")
        this.options.log.warn({ reason }, "connection ended before its handshake");
      return;
    }
    this.sessions.delete(sessionKey(peer));
    this.options.log.info({ client: peer.name, reason }, "client disconnected");
    if (this.phase !== "stopped") for (const service of this.options.services) service.disconnected(peer);
  }
}
