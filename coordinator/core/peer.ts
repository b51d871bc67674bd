import type { Channel, Clock, Description, ProcessId } from "../../shared/environment.ts";
import { toWireError } from "../../shared/errors.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { Message } from "../../shared/protocol/frame.ts";
import { Outbox } from "../../shared/protocol/outbox.ts";
import type { Access } from "../../shared/protocol/session.ts";
import type { Peer, Reply, Scope } from "./service.ts";

/** By which way a connection has come: from this process, by the coordinator's own socket, or by the port for guests. */
export type Entrance = "internal" | "main" | "guests";

/** The coordinator's end of one connection. Who it is gets filled in by the handshake. */
export class PeerConnection implements Peer {
  session = "";
  attempt = 0;
  name = "";
  process: ProcessId = { host: "", realm: "", pid: 0, started: "" };
  description?: Description;
  access: Access = "read";
  scope?: Scope;
  connected = true;
  silentMs = 0;
  toldToWait = false;
  ageMs = 0;
  pendingRequests = 0;
  readonly entrance: Entrance;
  private readonly channel: Channel;
  private readonly outbox: Outbox;
  private readonly onEnd: (reason: string) => void;
  private readonly clock: Clock;

  constructor(clock: Clock, channel: Channel, entrance: Entrance, onEnd: (reason: string) => void) {
    this.clock = clock;
    this.channel = channel;
    this.entrance = entrance;
    this.onEnd = onEnd;
    this.outbox = new Outbox(clock, channel, ({ id }, error) =>
      this.notify({ type: "error", id, ...toWireError(error) }),
    );
    channel.onClose = (reason) => this.drop(reason);
  }

  get internal(): boolean {
    return this.entrance === "internal";
  }

  notify(message: Message): void {
    if (!this.connected) return;
    if (this.channel.buffered() <= LIMITS.unreadBytes) return this.outbox.send(message);
    // Later, so that no service is told of it in the middle of its own work.
    this.clock.soon(() => this.drop(`it left over ${LIMITS.unreadBytes} bytes unread`));
  }

  /** A message with no id gets no answer. */
  replyTo(id: number | undefined): Reply<object> {
    let open = id !== undefined;
    if (open) this.pendingRequests++;
    const answer = (message: Message): void => {
      if (!open) return;
      open = false;
      this.pendingRequests--;
      this.notify(message);
    };
    return {
      ok: (result) => answer({ type: "ok", id, ...result }),
      fail: (error) => answer({ type: "error", id, ...toWireError(error) }),
    };
  }

  /** Says why, and ends the connection. */
  refuse(error: unknown, id?: number): void {
    const { code, message } = toWireError(error);
    this.toldToWait = code === "NOT_ACTIVE";
    this.notify({ type: "error", id, code, message });
    this.drop(message);
  }

  drop(reason: string): void {
    if (!this.connected) return;
    this.outbox.flush();
    this.connected = false;
    this.channel.close();
    this.onEnd(reason);
  }
}
