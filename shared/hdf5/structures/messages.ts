/** The types of object header messages. */
export const MessageType = {
  nil: 0x00,
  dataspace: 0x01,
  linkInfo: 0x02,
  datatype: 0x03,
  oldFillValue: 0x04,
  fillValue: 0x05,
  link: 0x06,
  externalFiles: 0x07,
  layout: 0x08,
  bogus: 0x09,
  groupInfo: 0x0a,
  filters: 0x0b,
  attribute: 0x0c,
  comment: 0x0d,
  oldModificationTime: 0x0e,
  sharedTable: 0x0f,
  continuation: 0x10,
  symbolTable: 0x11,
  modificationTime: 0x12,
  btreeK: 0x13,
  driverInfo: 0x14,
  attributeInfo: 0x15,
  linkCount: 0x16,
  fileSpaceInfo: 0x17,
  cacheImage: 0x18,
} as const;

/** The flags of an object header message. */
export const MessageFlag = {
  constant: 0x01,
  shared: 0x02,
  neverShare: 0x04,
  failIfUnknownAndWriting: 0x08,
  markIfUnknown: 0x10,
  wasUnknown: 0x20,
  shareable: 0x40,
  failIfUnknown: 0x80,
} as const;

/** The largest body that fits a message in both header versions. */
export const MAX_MESSAGE_SIZE = 0xfff8;

/** How many links, and how many attributes, stay in a header unless it says otherwise. */
export const DEFAULT_MAX_COMPACT = 8;

/** A message in a header. Only `ObjectHeader` changes it. The body may end in padding. */
export interface HeaderMessage {
  readonly type: number;
  flags: number;
  /** An attribute's creation order, in headers that track it. */
  readonly order: number;
  body: Buffer;
}

/** A message to be added to a header. */
export interface NewMessage {
  readonly type: number;
  readonly body: Uint8Array;
  readonly flags?: number;
  readonly order?: number;
}

/** Whether the format specification gives this type a meaning in real files. */
export function isKnownType(type: number): boolean {
  return type <= MessageType.cacheImage && type !== MessageType.bogus;
}

/** What keeps libhdf5 from writing a file that we have open. Its body tells it from another program's use of the type. */
export const GUARD_MESSAGE = {
  type: 0xc5,
  flags: MessageFlag.failIfUnknownAndWriting,
  body: Buffer.from("h5coord\x01", "latin1"),
} as const;

/** What the body of a null message starts with, if it says where the record of free space is. */
export const NOTE_SIGNATURE = "h5coordF";

export function isGuard({ type, body }: HeaderMessage): boolean {
  return type === GUARD_MESSAGE.type && body.equals(GUARD_MESSAGE.body);
}

/** Whether a message is unknown to us, and says that those who do not know it must not write. */
export function forbidsWriting(message: HeaderMessage): boolean {
  const { type, flags } = message;
  return !isKnownType(type) && (flags & MessageFlag.failIfUnknownAndWriting) !== 0 && !isGuard(message);
}
