// The bytes of an object header's first chunk and continuation chunks, in both versions.
import { invariant } from "../../errors.ts";
import { storeChecksum, verifyChecksum } from "../bytes/checksum.ts";
import { corrupt, hasSignature, roundUp, setUint } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import { Writer } from "../bytes/writer.ts";
import {
  DEFAULT_MAX_COMPACT,
  type HeaderMessage,
  MAX_MESSAGE_SIZE,
  MessageType,
  NOTE_SIGNATURE,
} from "./messages.ts";

/** The flags of a version 2 header. The lowest two give the width of the first chunk's size. */
export const HeaderFlag = { tracksOrder: 0x04, indexesOrder: 0x08, phaseChange: 0x10, times: 0x20 } as const;

/** How a header stores its messages. */
export interface HeaderStyle {
  readonly version: 1 | 2;
  readonly flags: number;
}

/** What stands before the first message. */
export interface HeaderPrefix extends HeaderStyle {
  readonly size: number;
  /** Of the whole first chunk. */
  readonly chunkSize: number;
  readonly maxCompactAttributes: number;
}

/** One run of messages. Null messages are left out: they are whatever room remains. */
export interface Chunk {
  address: number;
  size: number;
  prefix: Buffer;
  messages: HeaderMessage[];
  /** How many messages the file holds here, null ones included. */
  stored: number;
  /** The continuation message that leads here. */
  link?: HeaderMessage;
  /** Whether the file holds a run of null messages here that is too long to be one, or what libhdf5 made of such a run. */
  hasBadNulls?: boolean;
  /** The body of a null message that the file holds here, if that starts with a note of ours. */
  note?: Buffer;
}

/**
 * The most room that a chunk may have. When libhdf5 writes, it joins adjacent null messages into one, and
 * stores the sum of their sizes in 16 bits whether or not it fits.
 */
export const MAX_ROOM = MAX_MESSAGE_SIZE;

/** No header is shorter than the first of these, and no prefix longer than the second. */
export const SHORTEST_HEADER = 32;
export const MAX_PREFIX = 34;

/** Whether `decodePrefix` needs more than the shortest header's bytes. */
export function hasLongPrefix(bytes: Buffer): boolean {
  return hasSignature(bytes, "OHDR") && (bytes[5] & 0x33) === 0x33;
}

export function decodePrefix(bytes: Buffer, sizes: Sizes, what: string): HeaderPrefix {
  const reader = new Reader(bytes, sizes, what);
  let maxCompactAttributes = DEFAULT_MAX_COMPACT;
  if (!hasSignature(bytes, "OHDR")) {
    reader.version(1);
    reader.skip(7);
    return { version: 1, flags: 0, size: 16, chunkSize: 16 + reader.u32(), maxCompactAttributes };
  }
  reader.skip(4);
  reader.version(2);
  const flags = reader.u8();
  if (flags & 0xc0) throw corrupt(what, "has unknown flags");
  if (flags & HeaderFlag.times) reader.skip(16);
  if (flags & HeaderFlag.phaseChange) {
    maxCompactAttributes = reader.u16();
    reader.skip(2);
  }
  const room = reader.uint(1 << (flags & 3));
  const size = reader.position;
  return { version: 2, flags, size, chunkSize: size + room + 4, maxCompactAttributes };
}

/** The prefix of a version 2 header whose first chunk has `room` bytes for messages. Any times are all `now`. */
export function encodePrefix(sizes: Sizes, flags: number, room: number, now = 0): Buffer {
  const writer = new Writer(sizes, 10).signature("OHDR").u8(2).u8(flags);
  if (flags & HeaderFlag.times) writer.u32(now).u32(now).u32(now).u32(now);
  return writer.uint(room, 1 << (flags & 3)).finish();
}

/** What a continuation chunk begins with. */
export function continuationPrefix({ version }: HeaderStyle): Buffer {
  return Buffer.from(version === 1 ? "" : "OCHK", "latin1");
}

function messageHeaderSize({ version, flags }: HeaderStyle): number {
  if (version === 1) return 8;
  return flags & HeaderFlag.tracksOrder ? 6 : 4;
}

/** The room that a message with a body of this size takes. */
export function messageSize(style: HeaderStyle, bodySize: number): number {
  return messageHeaderSize(style) + (style.version === 1 ? roundUp(bodySize, 8) : bodySize);
}

/** The room left in a chunk; negative if its messages do not fit. */
export function roomIn(style: HeaderStyle, chunk: Chunk): number {
  let room = chunk.size - chunk.prefix.length - (style.version === 1 ? 0 : 4);
  for (const { body } of chunk.messages) room -= messageSize(style, body.length);
  return room;
}

/** Cuts a chunk down to `size`. The size of a later chunk is in its continuation message, which the caller changes. */
export function truncateChunk(style: HeaderStyle, chunk: Chunk, size: number): void {
  const { prefix } = chunk;
  chunk.size = size;
  if (chunk.link) return;
  if (style.version === 1) return setUint(prefix, 8, 4, size - prefix.length);
  const width = 1 << (style.flags & 3);
  setUint(prefix, prefix.length - width, width, size - prefix.length - 4);
}

export function decodeChunk(
  style: HeaderStyle,
  address: number,
  bytes: Buffer,
  prefixSize: number,
  what: string,
): Chunk {
  const old = style.version === 1;
  if (!old) verifyChecksum(bytes, what);
  const end = bytes.length - (old ? 0 : 4);
  const headerSize = messageHeaderSize(style);
  const messages: HeaderMessage[] = [];
  let stored = 0;
  let nullsFrom = prefixSize;
  let hasBadNulls = false;
  let note: Buffer | undefined;
  for (let at = prefixSize; at + headerSize <= end; stored++) {
    const type = old ? bytes.readUInt16LE(at) : bytes[at];
    const fields = at + (old ? 2 : 1);
    const start = at + headerSize;
    at = start + bytes.readUInt16LE(fields);
    if (at > end) throw corrupt(what, "holds a message that runs past its end");
    if (type === MessageType.nil) {
      // After a size that has wrapped around, stray bytes are taken for flags, or end in a gap.
      const isMisread = !old && (bytes[fields + 2] !== 0 || (at < end && at + headerSize > end));
      hasBadNulls ||= isMisread || at - nullsFrom - headerSize > 0xffff;
      if (hasSignature(bytes, NOTE_SIGNATURE, start)) note = bytes.subarray(start, at);
      continue;
    }
    nullsFrom = at;
    const order = headerSize === 6 ? bytes.readUInt16LE(fields + 3) : 0;
    messages.push({ type, flags: bytes[fields + 2], order, body: bytes.subarray(start, at) });
  }
  return {
    address,
    size: bytes.length,
    prefix: bytes.subarray(0, prefixSize),
    messages,
    stored,
    hasBadNulls,
    note,
  };
}

/** Packs the messages at the front and one null message behind them, and counts them in `chunk.stored`. */
export function encodeChunk(style: HeaderStyle, chunk: Chunk): Buffer {
  const old = style.version === 1;
  const headerSize = messageHeaderSize(style);
  const typeWidth = old ? 2 : 1;
  const bytes = Buffer.allocUnsafe(chunk.size).fill(0);
  bytes.set(chunk.prefix);
  let at = chunk.prefix.length;
  for (const { type, flags, order, body } of chunk.messages) {
    const size = messageSize(style, body.length);
    setUint(bytes, at, typeWidth, type);
    setUint(bytes, at + typeWidth, 2, size - headerSize);
    bytes[at + typeWidth + 2] = flags;
    if (headerSize === 6) setUint(bytes, at + 4, 2, order);
    bytes.set(body, at + headerSize);
    at += size;
  }
  chunk.stored = chunk.messages.length;
  chunk.hasBadNulls = false;
  chunk.note = undefined;
  const room = chunk.size - (old ? 0 : 4) - at;
  invariant(room <= MAX_ROOM, "a chunk's room fits one null message");
  // libhdf5 allows a gap, shorter than a message header, only in a chunk with no null message.
  const last = chunk.messages.at(-1);
  if (last?.type === MessageType.nil) {
    // A note is the start of that null message.
    const size = messageSize(style, last.body.length);
    setUint(bytes, at - size + typeWidth, 2, size + room - headerSize);
  } else if (room >= headerSize) {
    setUint(bytes, at + typeWidth, 2, room - headerSize);
    chunk.stored++;
  }
  if (!old) storeChecksum(bytes);
  return bytes;
}
