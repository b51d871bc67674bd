// Sessions: the handshake, and the way of each message to its service.
import type { Cancel, Channel } from "../../shared/environment.ts";
import { H5CoordError, invariant } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import { decodeFrame, type Message, PROTOCOL_VERSION } from "../../shared/protocol/frame.ts";
import { type Access, hello, type Status, type Welcome } from "../../shared/protocol/session.ts";
import { PeerConnection } from "./peer.ts";
import { type Handler, parser, type Service, type ServiceContext } from "./service.ts";

const TICK_MS = 100;
/** A longer gap between ticks is a pause of our own, which is nobody else's fault. */
const MAX_TICK_MS = 500;
const HANDSHAKE_MS = 10_000;

export interface CoordinatorOptions extends Pick<ServiceContext, "env" | "log" | "onFatal"> {
  services: readonly Service[];
  /** What a token allows. Undefined refuses it. */
  authorize: (token: string | undefined) => Access | undefined;
  /** Makes it refuse with `NOT_ACTIVE` every client that wants more than its status, and says why. */
  standby?: () => string;
  /** For the welcome. */
  build?: string;
}

const parseHello = parser(hello);

export class Coordinator {
  private readonly options: CoordinatorOptions;
  private readonly handlers = new Map<string, Handler>();
  private readonly strangers = new Set<PeerConnection>();
  private readonly sessions = new Map<string, PeerConnection>();
  private readonly startedAt: number;
  private phase: "new" | "serving" | "draining" | "stopped" = "new";
  private stopTicking?: Cancel;

  constructor(options: CoordinatorOptions) {
    this.options = options;
    this.startedAt = options.env.clock.now();
    this.handlers.set("ping", { access: "read", handle: (_peer, _message, reply) => reply.ok({}) });
    this.handlers.set("status", {
      access: "read",
      // As JSON in the bulk part, since it can outgrow the MessagePack part.
      handle: (_peer, _message, reply) => reply.ok({ bytes: Buffer.from(JSON.stringify(this.status())) }),
    });
    for (const service of options.services) {
      for (const [type, handler] of Object.entries(service.handlers)) {
        invariant(!this.handlers.has(type), `one handler for "${type}"`);
        this.handlers.set(type, handler);
      }
    }
  }

  async start(): Promise<void> {
    for (const service of this.options.services) await service.start?.();
    if (this.phase !== "new") return;
    this.phase = "serving";
    this.scheduleTick();
  }

  /** An `internal` channel comes from this process, and needs no token. */
  accept(channel: Channel, internal = false): void {
    const peer: PeerConnection = new PeerConnection(this.options.env.clock, channel, internal, (reason) =>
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
    const peers = [...this.strangers, ...this.sessions.values()];
    return peers.every((peer) => peer.internal) && this.options.services.every((service) => service.idle());
  }

  status(): Status {
    const { env, services } = this.options;
    return {
      pid: env.processes.self.pid,
      host: env.processes.self.host,
      uptimeMs: Math.round(env.clock.now() - this.startedAt),
      clients: Array.from(this.sessions.values(), ({ name, process, access, ageMs, silentMs }) => ({
        name,
        host: process.host,
        pid: process.pid,
        access,
        connectedMs: Math.round(ageMs),
        silentMs: Math.round(silentMs),
      })),
      ...Object.fromEntries(services.map((service) => [service.name, service.status()])),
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
    this.sessions.get(identity.session)?.drop("it connected again");
    Object.assign(peer, identity);
    this.strangers.delete(peer);
    this.sessions.set(peer.session, peer);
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
  ): Pick<PeerConnection, "session" | "attempt" | "name" | "process" | "access"> {
    if (message.type !== "hello") throw new H5CoordError("PROTOCOL", 'The first message must be "hello"');
    if (message.protocol !== PROTOCOL_VERSION) {
      const theirs = typeof message.protocol === "number" ? message.protocol : "none";
      throw new H5CoordError(
        "PROTOCOL",
        `The coordinator speaks protocol version ${PROTOCOL_VERSION} and the client ${theirs}. Upgrade the older one.`,
      );
    }
    const { token, session, attempt, name, process, statusOnly } = parseHello(message);
    const access = peer.internal ? "write" : this.options.authorize(token);
    if (access === undefined) {
      const what =
        token === undefined ? "The coordinator needs a token" : "The coordinator refused the token";
      throw new H5CoordError("UNAUTHORIZED", `${what}. Set H5COORD_TOKEN, or pass the option "token".`);
    }
    if (this.options.standby && !statusOnly) throw new H5CoordError("NOT_ACTIVE", this.options.standby());
    if (this.phase !== "serving")
      throw new H5CoordError("NOT_ACTIVE", "The coordinator is starting or stopping");
    const older = this.sessions.get(session);
    if (older && (older.attempt >= attempt || older.access !== access)) {
      throw new H5CoordError("CONNECTION_LOST", "The session has a newer connection");
    }
    if (!older && !peer.internal && this.sessions.size >= LIMITS.connections) {
      throw new H5CoordError("LIMIT_EXCEEDED", `The coordinator has ${LIMITS.connections} clients already`);
    }
    return { session, attempt, name, process, access };
  }

  private dispatch(peer: PeerConnection, message: Message): void {
    const { type } = message;
    // Left unanswered: the client sends it again to whoever serves next.
    if (this.phase === "draining" && !this.servedWhileDraining(type)) return;
    const reply = peer.replyTo(message.id);
    try {
      const handler = this.handlers.get(type);
      if (!handler) {
        throw new H5CoordError(
          "PROTOCOL",
          `This coordinator does not know the message ${JSON.stringify(type.slice(0, 80))}`,
        );
      }
      if (handler.access === "write" && peer.access !== "write") {
        throw new H5CoordError("READ_ONLY", `The token allows reading only, not "${type}"`);
      }
      if (peer.pendingRequests > LIMITS.pendingRequests) {
        throw new H5CoordError(
          "LIMIT_EXCEEDED",
          `A client may have ${LIMITS.pendingRequests} unanswered requests`,
        );
      }
      handler.handle(peer, message, reply);
    } catch (error) {
      if (!(error instanceof H5CoordError) || error.code === "INTERNAL") throw error;
      reply.fail(error);
    }
  }

  private servedWhileDraining(type: string): boolean {
    if (type === "ping" || type === "status") return true;
    return this.options.services.some((service) => service.servesWhileDraining?.includes(type));
  }

  private ended(peer: PeerConnection, reason: string): void {
    if (this.strangers.delete(peer)) {
      // During a failover every client asks a standby several times a second.
      if (!peer.toldToWait && this.phase !== "stopped")
        this.options.log.warn({ reason }, "connection ended before its handshake");
      return;
    }
    this.sessions.delete(peer.session);
    this.options.log.info({ client: peer.name, reason }, "client disconnected");
    if (this.phase !== "stopped") for (const service of this.options.services) service.disconnected(peer);
  }
}
