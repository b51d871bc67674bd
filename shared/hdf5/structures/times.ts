// The times in an object's header, in seconds since 1970. Version 2 has four in its prefix, and version 1 a message.
import { Reader } from "../bytes/reader.ts";
import { type Chunk, HeaderFlag, type HeaderStyle } from "./header-chunks.ts";
import { type HeaderMessage, MessageType } from "./messages.ts";

export interface HeaderTimes {
  /** A version 1 header does not keep it. */
  readonly created: number | null;
  readonly changed: number;
}

const [ACCESS_AT, CHANGE_AT, BIRTH_AT] = [6, 14, 18];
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
