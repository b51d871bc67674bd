import type { Channel, Clock } from "../environment.ts";
import { encodeFrame, encodeHead, type Message } from "./frame.ts";

const MESSAGES_PER_FRAME = 1024;
const BULK_PER_FRAME = 4 << 20;
const UNCOPIED_BYTES = 64 << 10;

/** Gathers the messages of one turn of the event loop into one frame. */
export class Outbox {
  private readonly clock: Clock;
  private readonly channel: Channel;
  private readonly onUnsendable: (message: Message, error: unknown) => void;
  private queue: Message[] = [];
  private bulk = 0;

  constructor(clock: Clock, channel: Channel, onUnsendable: (message: Message, error: unknown) => void) {
    this.clock = clock;
    this.channel = channel;
    this.onUnsendable = onUnsendable;
  }

  /** The message must not change afterwards, since it is encoded later. */
  send(message: Message): void {
    const { type, bytes } = message;
    // Copying these would cost a client as much as all else that it does for them.
    if (type === "io.write" && bytes && bytes.length >= UNCOPIED_BYTES && this.channel.sendUncopied) {
      this.flush();
      return this.channel.sendUncopied(encodeHead({ ...message, bytes }), bytes);
    }
    if (this.queue.length === 0) this.clock.soon(this.flush);
    this.queue.push(message);
    this.bulk += message.bytes?.length ?? 0;
    if (this.queue.length >= MESSAGES_PER_FRAME || this.bulk >= BULK_PER_FRAME) this.flush();
  }

  readonly flush = (): void => {
    const messages = this.queue;
    if (messages.length === 0) return;
    this.queue = [];
    this.bulk = 0;
    this.transmit(messages);
  };

  private transmit(messages: Message[]): void {
    let frame: Buffer;
    try {
      frame = encodeFrame(messages);
    } catch (error) {
      if (messages.length === 1) return this.onUnsendable(messages[0], error);
      this.transmit(messages.slice(0, messages.length >> 1));
      return this.transmit(messages.slice(messages.length >> 1));
    }
    this.channel.send(frame);
  }
}
