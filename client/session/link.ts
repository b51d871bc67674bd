// One connection: requests paired with their answers, and a heartbeat.
import type { Cancel, Channel, Clock } from "../../shared/environment.ts";
import { fromWireError, H5CoordError, messageOf, type WireError } from "../../shared/errors.ts";
import { decodeFrame, type Message } from "../../shared/protocol/frame.ts";
import { Outbox } from "../../shared/protocol/outbox.ts";
import { ignore } from "../../shared/wait.ts";

const BEAT_MS = 1000;

interface PendingRequest {
  resolve: (reply: Message) => void;
  reject: (error: unknown) => void;
  background: boolean;
}

export interface LinkListener {
  onEvent(event: Message): void;
  /** `silent` when the other side stopped answering, without closing. */
  onEnd(silent: boolean): void;
}

export class Link {
  ended = false;
  /** Counted in beats, like silence, so that a pause of this process adds to neither. */
  ageMs = 0;
  private readonly clock: Clock;
  private readonly channel: Channel;
  private readonly outbox: Outbox;
  private readonly patienceMs: number;
  private readonly listener: LinkListener;
  private readonly pending = new Map<number, PendingRequest>();
  private nextId = 1;
  private awaited = 0;
  private silentMs = 0;
  private unsent = 0;
  private stopBeating: Cancel;

  constructor(clock: Clock, channel: Channel, patienceMs: number, listener: LinkListener) {
    this.clock = clock;
    this.channel = channel;
    this.patienceMs = patienceMs;
    this.listener = listener;
    this.outbox = new Outbox(clock, channel, ({ id }, error) => this.take(id)?.reject(error));
    channel.onFrame = (frame) => this.receive(frame);
    channel.onClose = (reason) => this.end(lost(reason));
    channel.keepAlive(false);
    this.stopBeating = clock.after(BEAT_MS, () => this.beat(), true);
  }

  request(type: string, fields: object, background: boolean): Promise<Message> {
    return new Promise((resolve, reject) => {
      const id = this.nextId++;
      this.pending.set(id, { resolve, reject, background });
      if (!background && this.awaited++ === 0) this.channel.keepAlive(true);
      this.outbox.send({ type, id, ...fields });
    });
  }

  notify(type: string, fields: object): void {
    this.outbox.send({ type, ...fields });
  }

  /** Fails every unanswered request with `error`. */
  end(error: unknown, silent = false): void {
    if (this.ended) return;
    this.ended = true;
    this.stopBeating();
    this.outbox.flush();
    this.channel.close();
    this.listener.onEnd(silent);
    for (const { reject } of this.pending.values()) reject(error);
    this.pending.clear();
  }

  private take(id: number | undefined): PendingRequest | undefined {
    const pending = this.pending.get(id ?? 0);
    if (!pending) return undefined;
    this.pending.delete(id ?? 0);
    if (!pending.background && --this.awaited === 0) this.channel.keepAlive(false);
    return pending;
  }

  private receive(frame: Uint8Array): void {
    if (this.ended) return;
    this.silentMs = 0;
    let messages: Message[];
    try {
      messages = decodeFrame(frame);
    } catch (error) {
      return this.end(lost(messageOf(error)));
    }
    for (const message of messages) {
      if (this.ended) return;
      if (message.type === "ok") this.take(message.id)?.resolve(message);
      else if (message.type !== "error") this.listener.onEvent(message);
      else if (message.id === undefined) this.end(lost(String(message.message)));
      else this.take(message.id)?.reject(fromWireError(message as unknown as WireError));
    }
  }

  private beat(): void {
    this.ageMs += BEAT_MS;
    const unsent = this.channel.buffered();
    // A long frame that is still going out holds the ping back.
    this.silentMs = unsent < this.unsent ? 0 : this.silentMs + BEAT_MS;
    this.unsent = unsent;
    if (this.silentMs > this.patienceMs) return this.end(lost(`no answer for ${this.patienceMs} ms`), true);
    this.stopBeating = this.clock.after(BEAT_MS, () => this.beat(), true);
    this.request("ping", {}, true).catch(ignore);
  }
}

function lost(reason: string): H5CoordError {
  return new H5CoordError("CONNECTION_LOST", `The connection to the coordinator ended: ${reason}`);
}
