// The times in an object's header, in seconds since 1970. Version 2 has four in its prefix, and version 1 a message.
import { Reader } from "../bytes/reader.ts";
import { type Chunk, HeaderFlag, type HeaderStyle } from "./header-chunks.ts";
import { type HeaderMessage, MessageType } from "./messages.ts";

export interface HeaderTimes {
  /** A version 1 header does not keep it. */
  readonly created: number | null;
  readonly changed: number;
}

const [ACCESS_AT, CHANGE_AT, BIRTH_AT, TIMES_END] = [6, 14, 18, 22];
const MESSAGE_TIME_AT = 4;
const SIZES = { offsetSize: 8, lengthSize: 8 };

function findMessage(chunks: readonly Chunk[]): [Chunk, HeaderMessage] | undefined {
  for (const chunk of chunks) {
    for (const message of chunk.messages)
      if (message.type === MessageType.modificationTime) return [chunk, message];
  }
  return undefined;
}

function timeIn({ body }: HeaderMessage): number {
  const reader = new Reader(body, SIZES, "a modification time");
  reader.version(1);
  reader.skip(MESSAGE_TIME_AT - 1);
  return reader.u32();
}

/** Undefined for a header that does not track its times. */
export function readTimes({ flags }: HeaderStyle, chunks: readonly Chunk[]): HeaderTimes | undefined {
  const [{ prefix }] = chunks;
  if (flags & HeaderFlag.times)
    return { created: prefix.readUInt32LE(BIRTH_AT), changed: prefix.readUInt32LE(CHANGE_AT) };
  const found = findMessage(chunks);
  return found && { created: null, changed: timeIn(found[1]) };
}

/** HDF5 1.4 wrote the digits of a date in UTC, from the year down to the second. */
function oldTimeIn(chunks: readonly Chunk[]): number | undefined {
  const message = chunks
    .flatMap(({ messages }) => messages)
    .find(({ type }) => type === MessageType.oldModificationTime);
  const [, ...digits] =
    /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)/.exec(message?.body.toString("latin1") ?? "") ?? [];
  const [year, month, ...rest] = digits.map(Number);
  return digits.length > 0 ? (Date.UTC(year, month - 1, ...rest) / 1000) >>> 0 : undefined;
}

/** All four times as version 2 stores them, with the values that libhdf5 reads. Undefined where there are none. */
export function storedTimes(style: HeaderStyle, chunks: readonly Chunk[]): Buffer | undefined {
  const bytes = Buffer.alloc(TIMES_END - ACCESS_AT);
  if (style.flags & HeaderFlag.times) return bytes.fill(chunks[0].prefix.subarray(ACCESS_AT, TIMES_END));
  const changed = readTimes(style, chunks)?.changed ?? oldTimeIn(chunks);
  if (changed === undefined) return undefined;
  bytes.writeUInt32LE(changed, CHANGE_AT - ACCESS_AT);
  return bytes;
}

/** For a version 2 header that tracks its times. Gives the chunk that has to be written. */
export function setStoredTimes([first]: readonly Chunk[], times: Buffer): Chunk {
  times.copy(first.prefix, ACCESS_AT);
  return first;
}

/** Sets the times that libhdf5 sets on a change, and gives the chunk that has to be written, if any. */
export function noteChange(
  style: HeaderStyle,
  chunks: readonly Chunk[],
  now: () => number,
): Chunk | undefined {
  const times = readTimes(style, chunks);
  const seconds = times && now();
  if (seconds === undefined || seconds === times?.changed) return undefined;
  const found = style.flags & HeaderFlag.times ? undefined : findMessage(chunks);
  if (found) found[1].body.writeUInt32LE(seconds, MESSAGE_TIME_AT);
  else for (const at of [ACCESS_AT, CHANGE_AT]) chunks[0].prefix.writeUInt32LE(seconds, at);
  return found?.[0] ?? chunks[0];
}
