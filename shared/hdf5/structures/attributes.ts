// An object's attributes, compact or dense, with their datatypes and values still encoded.
import type { Sizes } from "../bytes/sizes.ts";
import type { Context, Extent } from "../context.ts";
import { attributeKey, decodeAttribute, encodeAttribute, type RawAttribute } from "./attribute-message.ts";
import type { StoredEntry } from "./dense-store.ts";
import {
  DEFAULT_MAX_COMPACT,
  MAX_MESSAGE_SIZE,
  MessageFlag,
  MessageType,
  type NewMessage,
} from "./messages.ts";
import { emptyInfo, infoMessage, type NamedKind, NamedStore } from "./named-store.ts";
import type { ObjectHeader } from "./object-header.ts";
import { resolveShared } from "./shared-messages.ts";

export type { RawAttribute };

/** A version 1 header has no dense storage, so beyond this many attributes it becomes version 2. */
const MAX_IN_OLD_HEADER = 128;

const ATTRIBUTES: NamedKind = {
  messageType: MessageType.attribute,
  infoType: MessageType.attributeInfo,
  infoOrderWidth: 2,
  recordOrderWidth: 4,
  heap: { idLength: 8, startSize: 1024, offsetBits: 40 },
  names: { type: 8, size: 17, id: 0, flags: 8, order: 9, hash: 13 },
  orders: { type: 9, size: 13, id: 0, flags: 8, order: 9 },
  keyOf: async (ctx, entry) => attributeKey(await bodyOf(ctx, entry), ctx),
  orderOf: (_, { order }) => order,
  defaultInfo: (header) => emptyInfo(header.tracksAttributeOrder, header.indexesAttributeOrder),
  maxCompact: (header) => (header.version === 1 ? MAX_IN_OLD_HEADER : header.maxCompactAttributes),
};

/**
 * The messages that give a new header, which does not track their order, these attributes at once; or
 * undefined if they have to be set one by one. Their names must differ.
 */
export function attributeMessages(
  attributes: readonly RawAttribute<Uint8Array>[],
  sizes: Sizes,
): NewMessage[] | undefined {
  if (attributes.length === 0) return [];
  const fits = ({ data, committedType }: RawAttribute<Uint8Array>): boolean =>
    committedType === undefined && data.length < MAX_MESSAGE_SIZE;
  if (attributes.length > DEFAULT_MAX_COMPACT || !attributes.every(fits)) return undefined;
  const bodies = attributes.map((attribute) => encodeAttribute(attribute, sizes));
  if (bodies.some(({ length }) => length > MAX_MESSAGE_SIZE)) return undefined;
  const messages = bodies.map((body) => ({ type: MessageType.attribute, body }));
  return [infoMessage(ATTRIBUTES, emptyInfo(false), sizes), ...messages];
}

export function openAttributes(header: ObjectHeader): Promise<NamedStore> {
  return NamedStore.open(header, ATTRIBUTES);
}

export async function findAttribute(
  header: ObjectHeader,
  name: string | Buffer,
): Promise<RawAttribute | undefined> {
  const entry = await (await openAttributes(header)).find(Buffer.from(name));
  return entry && readAttribute(header.ctx, entry);
}

/** In creation order if that is tracked, and otherwise by name. */
export async function listAttributes(header: ObjectHeader): Promise<RawAttribute[]> {
  const attributes: RawAttribute[] = [];
  for (const entry of await (await openAttributes(header)).list()) {
    attributes.push(await readAttribute(header.ctx, entry));
  }
  return attributes;
}

/** The committed datatypes whose link counts the object's attributes hold, once for each use. */
export async function attributeTypes(header: ObjectHeader): Promise<number[]> {
  const types: number[] = [];
  for (const entry of await (await openAttributes(header)).list()) {
    const type = countedType(entry, await readAttribute(header.ctx, entry));
    if (type !== undefined) types.push(type);
  }
  return types;
}

/** What the attributes take outside the header. With `verify`, their indexes are checked too. */
export async function attributeExtents(header: ObjectHeader, verify = false): Promise<Extent[]> {
  const store = await openAttributes(header);
  if (verify) await store.verify();
  return store.extents();
}

function bodyOf(ctx: Context, { flags, body }: StoredEntry): Buffer | Promise<Buffer> {
  return flags & MessageFlag.shared ? resolveShared(ctx, MessageType.attribute, body) : body;
}

export async function readAttribute(ctx: Context, entry: StoredEntry): Promise<RawAttribute> {
  return decodeAttribute(await bodyOf(ctx, entry), ctx);
}

/** An attribute in the shared message table stays there, and so does its use of a datatype. */
export function countedType({ flags }: StoredEntry, { committedType }: RawAttribute): number | undefined {
  return flags & MessageFlag.shared ? undefined : committedType;
}
