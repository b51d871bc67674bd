import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import type { Channel } from "../environment.ts";
import { LIMITS } from "../limits.ts";
import { ignore } from "../wait.ts";

/** For both ends. Every frame is binary, so there is no text to validate. */
export const WEB_SOCKET_OPTIONS = {
  maxPayload: LIMITS.frameBytes,
  perMessageDeflate: false,
  skipUTF8Validation: true,
} as const;

/** How long what was sent before `close` gets to arrive. */
const LINGER_MS = 1000;
const NORMAL_CLOSURE = 1000;
export const MESSAGE_TOO_BIG = 1009;

export class SocketChannel implements Channel {
  onFrame: Channel["onFrame"] = ignore;
  onClose: (reason: string) => void = ignore;
  protected readonly webSocket: WebSocket;
  protected readonly socket: Socket;
  protected open = true;

  constructor(webSocket: WebSocket, socket: Socket) {
    this.webSocket = webSocket;
    this.socket = socket;
    webSocket.on("message", (frame: Buffer) => {
      if (this.open) this.onFrame(frame);
    });
    webSocket.on("error", (error) => this.close(NORMAL_CLOSURE, error.message));
    webSocket.on("close", (code, reason) => {
      const standard =
        code === MESSAGE_TOO_BIG ? `a frame may have ${LIMITS.frameBytes} bytes` : "the other side left";
      this.ended(reason.toString() || standard);
    });
  }

  send(frame: Uint8Array): void {
    if (this.open) this.webSocket.send(frame);
  }

  buffered(): number {
    return this.webSocket.bufferedAmount;
  }

  keepAlive(on: boolean): void {
    if (on && this.open) this.socket.ref();
    else this.socket.unref();
  }

  close(code = NORMAL_CLOSURE, reason = "closed"): void {
    if (!this.open) return;
    this.webSocket.close(code, code === NORMAL_CLOSURE ? undefined : reason);
    this.socket.unref();
    const timer = setTimeout(() => this.webSocket.terminate(), LINGER_MS).unref();
    this.webSocket.once("close", () => clearTimeout(timer));
    this.ended(reason);
  }

  private ended(reason: string): void {
    if (!this.open) return;
    this.open = false;
    setImmediate(() => this.onClose(reason));
  }
}

/** A whole binary message, masked, with a length of 64 bits. */
const LONG_MESSAGE = [0x82, 0xff];

export class ClientChannel extends SocketChannel {
  /** For 64 KiB or more. `ws` takes a message only in one piece, and writes each at once, so this keeps their order. */
  sendUncopied(head: Uint8Array, bulk: Uint8Array): void {
    const { webSocket, socket } = this;
    if (!this.open || webSocket.readyState !== webSocket.OPEN) return;
    // The last four bytes are the masking key, whose zeros change nothing.
    const framing = Buffer.alloc(14);
    framing.set(LONG_MESSAGE);
    framing.writeUInt32BE(head.length + bulk.length, 6);
    socket.cork();
    for (const part of [framing, head, bulk]) socket.write(part);
    socket.uncork();
  }
}
