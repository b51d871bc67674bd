// How new messages, and the header of a new object, are laid out before they have a place in the file.
import { H5CoordError } from "../../errors.ts";
import type { Sizes } from "../bytes/sizes.ts";
import {
  type Chunk,
  encodePrefix,
  HeaderFlag,
  type HeaderStyle,
  MAX_ROOM,
  messageSize,
} from "./header-chunks.ts";
import { type HeaderMessage, MAX_MESSAGE_SIZE, type NewMessage } from "./messages.ts";

/** Options for a new object header. */
export interface HeaderOptions {
  /** Room for later messages in the first chunk. */
  spare?: number;
  trackAttributeOrder?: boolean;
  trackTimes?: boolean;
}

/** The first chunk must be able to give way to a continuation message. */
const MIN_ROOM = 24;
export const ORDER_FLAGS = HeaderFlag.tracksOrder | HeaderFlag.indexesOrder;

/** A new version 2 header as one chunk that has no address yet. */
export function layOutHeader(
  sizes: Sizes & { readonly now?: () => number },
  messages: readonly NewMessage[],
  { spare = 0, trackAttributeOrder = false, trackTimes = false }: HeaderOptions,
): { style: HeaderStyle; chunk: Chunk } {
  const orderFlags = trackAttributeOrder ? ORDER_FLAGS : 0;
  const ordered: HeaderStyle = { version: 2, flags: orderFlags };
  let room = Math.min(spare, MAX_ROOM);
  for (const { body } of messages) room += messageSize(ordered, body.length);
  room = Math.max(room, MIN_ROOM);
  const flags = orderFlags | (trackTimes ? HeaderFlag.times : 0) | (room > 0xffff ? 2 : room > 0xff ? 1 : 0);
  const prefix = encodePrefix(sizes, flags, room, trackTimes ? sizes.now?.() : undefined);
  return {
    style: { version: 2, flags },
    chunk: {
      address: 0,
      size: prefix.length + room + 4,
      prefix,
      messages: messages.map(toMessage),
      stored: 0,
    },
  };
}

export function toMessage({ type, flags = 0, order = 0, body }: NewMessage): HeaderMessage {
  return { type, flags, order, body: toBody(body) };
}

export function toBody(body: Uint8Array): Buffer {
  if (body.length > MAX_MESSAGE_SIZE) {
    throw new H5CoordError(
      "LIMIT_EXCEEDED",
      `A header message of ${body.length} bytes is above HDF5's limit of ${MAX_MESSAGE_SIZE}. ` +
        "Use a smaller datatype, fill value or link target.",
    );
  }
  return Buffer.isBuffer(body) ? body : Buffer.from(body);
}
