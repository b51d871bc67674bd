// A frame is a 32-bit little-endian length, that many bytes of MessagePack (an array of messages), and then
// the bulk bytes of those messages in order. On the wire, a message's `bytes` field holds their count.
import { Packr } from "msgpackr";
import { H5CoordError, messageOf } from "../errors.ts";
import { LIMITS } from "../limits.ts";

export const PROTOCOL_VERSION = 1;

export interface Message {
  type: string;
  /** Pairs a request with its answer. */
  id?: number;
  bytes?: Uint8Array;
  [field: string]: unknown;
}

// A constant of its own, since msgpackr's types lack `skipValues`.
const PACKING = {
  useRecords: false,
  variableMapSize: true,
  int64AsType: "number",
  skipValues: [undefined],
} as const;
const packr = new Packr(PACKING);

function malformed(why: string): H5CoordError {
  return new H5CoordError("PROTOCOL", `Malformed frame: ${why}`);
}

/** What comes before the bulk bytes, in the frame of one message that is known to fit. */
export function encodeHead(message: Message & { bytes: Uint8Array }): Buffer {
  const header = packr.pack([{ ...message, bytes: message.bytes.length }]);
  const head = Buffer.concat([Buffer.alloc(4), header]);
  head.writeUInt32LE(header.length);
  return head;
}

/** Throws `LIMIT_EXCEEDED` when the messages do not fit one frame. */
export function encodeFrame(messages: readonly Message[]): Buffer {
  let bulk = 0;
  const header = packr.pack(
    messages.map((message) => {
      if (message.bytes === undefined) return message;
      bulk += message.bytes.length;
      return { ...message, bytes: message.bytes.length };
    }),
  );
  let at = 4 + header.length;
  if (header.length > LIMITS.headerBytes || at + bulk > LIMITS.frameBytes) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `A message may have ${LIMITS.headerBytes} bytes of fields and ${LIMITS.frameBytes} in all, not ${header.length} and ${at + bulk}`,
    );
  }
  const frame = Buffer.allocUnsafe(at + bulk);
  frame.writeUInt32LE(header.length);
  frame.set(header, 4);
  for (const { bytes } of messages) {
    if (bytes === undefined) continue;
    frame.set(bytes, at);
    at += bytes.length;
  }
  return frame;
}

/** The messages' `bytes` are views of the frame. Only the envelope is checked. */
export function decodeFrame(input: Uint8Array): Message[] {
  const frame = Buffer.from(input.buffer, input.byteOffset, input.length);
  if (frame.length < 4) throw malformed("it is shorter than its length field");
  let at = 4 + frame.readUInt32LE(0);
  if (at > frame.length) throw malformed("it is shorter than its length field says");
  if (at - 4 > LIMITS.headerBytes)
    throw malformed(`its MessagePack part is over ${LIMITS.headerBytes} bytes`);
  let messages: unknown;
  try {
    messages = packr.unpack(frame.subarray(4, at));
  } catch (error) {
    throw malformed(messageOf(error).slice(0, 80));
  }
  if (!Array.isArray(messages)) throw malformed("it holds no array of messages");
  for (const message of messages as (Record<string, unknown> | null)[]) {
    if (typeof message?.type !== "string") throw malformed("a message has no type");
    if (message.id !== undefined && !Number.isSafeInteger(message.id))
      throw malformed("an id is no whole number");
    const count = message.bytes;
    if (count === undefined) continue;
    if (typeof count !== "number" || !Number.isInteger(count) || count < 0 || at + count > frame.length) {
      throw malformed("a message claims bytes that are not there");
    }
    message.bytes = frame.subarray(at, (at += count));
  }
  if (at !== frame.length) throw malformed("it has bytes that no message claims");
  return messages as Message[];
}
