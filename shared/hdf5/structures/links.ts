// A group's members, in any style of storage. Link counts are the caller's.
import { H5CoordError, invariant } from "../../errors.ts";
import { Reader } from "../bytes/reader.ts";
import type { Sizes } from "../bytes/sizes.ts";
import type { Context, Extent } from "../context.ts";
import { listAttributes } from "./attributes.ts";
import { freeExtents } from "./blocks.ts";
import { decodeLink, encodeLink, type GroupLink, type LinkTarget } from "./link-message.ts";
import {
  DEFAULT_MAX_COMPACT,
  type HeaderMessage,
  MessageFlag,
  MessageType,
  type NewMessage,
} from "./messages.ts";
import { emptyInfo, infoMessage, type NamedKind, NamedStore, readInfo } from "./named-store.ts";
import { ObjectHeader } from "./object-header.ts";
import { SymbolTable } from "./symbol-table.ts";

export type { GroupLink, LinkTarget };

/** Options for a new group. */
export interface GroupHeaderOptions {
  trackOrder?: boolean;
  trackAttributeOrder?: boolean;
  trackTimes?: boolean;
  /** Further messages for the header, such as attributes. */
  extra?: readonly NewMessage[];
}

/** Room in a new group's header for its first few members. */
export const GROUP_SPARE = 120;

const LINKS: NamedKind = {
  messageType: MessageType.link,
  infoType: MessageType.linkInfo,
  infoOrderWidth: 8,
  recordOrderWidth: 8,
  heap: { idLength: 7, startSize: 512, offsetBits: 32 },
  names: { type: 5, size: 11, hash: 0, id: 4 },
  orders: { type: 6, size: 15, order: 0, id: 8 },
  keyOf: (ctx, { body }) => decodeLink(body, ctx).key,
  orderOf: (ctx, { body }) => decodeLink(body, ctx).order ?? 0,
  defaultInfo({ address }) {
    throw new H5CoordError("WRONG_KIND", `The object at address ${address} is not a group.`);
  },
  maxCompact(header) {
    const message = header.find(MessageType.groupInfo);
    if (!message) return DEFAULT_MAX_COMPACT;
    const reader = new Reader(message.body, header.ctx, "a group info message", 1);
    return reader.u8() & 1 ? reader.u16() : DEFAULT_MAX_COMPACT;
  },
};

/** The messages of an empty group. */
export function groupMessages(sizes: Sizes, trackOrder = false): NewMessage[] {
  return [
    infoMessage(LINKS, emptyInfo(trackOrder), sizes),
    { type: MessageType.groupInfo, flags: MessageFlag.constant, body: Buffer.from([0, 0]) },
  ];
}

/** Makes an empty group, with a link count of one. */
export function createGroup(ctx: Context, options: GroupHeaderOptions = {}): Promise<ObjectHeader> {
  const { trackOrder, trackAttributeOrder, trackTimes, extra = [] } = options;
  return ObjectHeader.create(ctx, [...groupMessages(ctx, trackOrder), ...extra], {
    spare: GROUP_SPARE,
    trackAttributeOrder,
    trackTimes,
  });
}

/** Makes a group that has no links, or no attributes, track their creation order. */
export async function startTrackingOrder(
  group: ObjectHeader,
  { links, attributes }: { links: boolean; attributes: boolean },
): Promise<void> {
  if (links && !tracksLinkOrder(group)) {
    invariant((await listLinks(group)).length === 0, "a group starts to track its links while it has none");
    await resetLinks(group, true);
  }
  if (attributes && !group.tracksAttributeOrder) {
    invariant(
      (await listAttributes(group)).length === 0,
      "a group starts to track attributes while it has none",
    );
    for (const message of group.all(MessageType.attributeInfo)) group.remove(message);
    await group.upgrade(true);
  }
}

export function tracksLinkOrder(group: ObjectHeader): boolean {
  return !symbolTableOf(group) && readInfo(LINKS, group).tracksOrder;
}

export async function findLink(group: ObjectHeader, name: string): Promise<GroupLink | undefined> {
  const store = heldStore(group) ?? (await openStore(group));
  if (store instanceof SymbolTable) return store.find(Buffer.from(name));
  const entry = await store.find(Buffer.from(name));
  return entry && decodeLink(entry.body, group.ctx);
}

/** In creation order if that is tracked, and otherwise by name. */
export async function listLinks(group: ObjectHeader): Promise<GroupLink[]> {
  const store = await openStore(group);
  if (store instanceof SymbolTable) return store.list();
  return (await store.list()).map(({ body }) => decodeLink(body, group.ctx));
}

export async function countLinks(group: ObjectHeader): Promise<number> {
  const store = await openStore(group);
  return store instanceof SymbolTable ? store.count() : store.count;
}

/** Gives false, and changes nothing, if the name is taken. */
export async function insertLink(
  group: ObjectHeader,
  name: string | Buffer,
  target: LinkTarget,
): Promise<boolean> {
  const isNew = await storeLink(group, name, target);
  if (isNew) group.touch();
  return isNew;
}

async function storeLink(group: ObjectHeader, name: string | Buffer, target: LinkTarget): Promise<boolean> {
  const { ctx, address } = group;
  const link = { key: Buffer.from(name), name: name.toString(), target };
  let store = heldStore(group) ?? (await openStore(group));
  if (store instanceof SymbolTable) {
    group.assertEditable();
    if (target.kind === "hard" || target.kind === "soft") return store.insert(link.key, target);
    if (await store.find(link.key)) return false;
    store = await modernize(group, store);
  }
  if (!(await insertInto(store, link, ctx))) return false;
  if (ctx.heldLinks) ctx.heldLinks.set(address, store);
  else await store.save();
  return true;
}

/** Runs work that adds many links, and writes each group's heap and indexes once, at its end. */
export async function holdingLinks<T>(ctx: Context, work: () => Promise<T>): Promise<T> {
  const held = (ctx.heldLinks = new Map<number, NamedStore>());
  try {
    const result = await work();
    for (const store of held.values()) await store.save();
    return result;
  } finally {
    ctx.heldLinks = undefined;
  }
}

export async function removeLink(group: ObjectHeader, name: string | Buffer): Promise<GroupLink | undefined> {
  const store = await openStore(group);
  group.assertEditable();
  group.touch();
  if (store instanceof SymbolTable) return store.remove(Buffer.from(name));
  const entry = await store.remove(Buffer.from(name));
  return entry && decodeLink(entry.body, group.ctx);
}

/** What a group's links take outside its header. With `verify`, its indexes are checked too. */
export async function linkExtents(group: ObjectHeader, verify = false): Promise<Extent[]> {
  const store = await openStore(group);
  if (verify) await store.verify();
  return store.extents();
}

function symbolTableOf(group: ObjectHeader): HeaderMessage | undefined {
  return group.find(MessageType.linkInfo) ? undefined : group.find(MessageType.symbolTable);
}

function heldStore({ ctx, address }: ObjectHeader): NamedStore | undefined {
  return ctx.heldLinks?.get(address) as NamedStore | undefined;
}

/** Reads the group's storage afresh, after writing what `holdingLinks` has kept back of it. */
async function openStore(group: ObjectHeader): Promise<SymbolTable | NamedStore> {
  const held = heldStore(group);
  if (held) {
    group.ctx.heldLinks?.delete(group.address);
    await held.save();
  }
  const table = symbolTableOf(group);
  return table ? SymbolTable.open(group, table) : NamedStore.open(group, LINKS);
}

function insertInto(store: NamedStore, { key, name, target }: GroupLink, sizes: Sizes): Promise<boolean> {
  return store.insert(key, (order) => encodeLink({ key, name, target, order }, sizes));
}

/** Replaces a symbol table, which holds hard and soft links only, as libhdf5 does. */
async function modernize(group: ObjectHeader, table: SymbolTable): Promise<NamedStore> {
  const links = await table.list();
  await resetLinks(group, false);
  const store = await NamedStore.open(group, LINKS);
  for (const link of links) await insertInto(store, link, group.ctx);
  return store;
}

/** Frees the storage of a group that has no compact links, and gives it the messages of an empty one. */
async function resetLinks(group: ObjectHeader, trackOrder: boolean): Promise<void> {
  freeExtents(group.ctx, group.address, await linkExtents(group));
  for (const type of [MessageType.symbolTable, MessageType.linkInfo, MessageType.groupInfo]) {
    for (const message of group.all(type)) group.remove(message);
  }
  for (const message of groupMessages(group.ctx, trackOrder)) await group.add(message);
}
