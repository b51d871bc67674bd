// Setting and removing attributes. One that uses a committed datatype counts among its links.
import type { Context } from "../context.ts";
import { encodeAttribute, type RawAttribute } from "./attribute-message.ts";
import { countedType, openAttributes, readAttribute } from "./attributes.ts";
import type { StoredEntry } from "./dense-store.ts";
import type { ObjectHeader } from "./object-header.ts";
import { useCommittedType } from "./shared-messages.ts";
import { unlinkObjects } from "./unlink.ts";

/** Adds an attribute, or replaces one in its place in creation order and gives that. */
export async function setAttribute(
  header: ObjectHeader,
  attribute: RawAttribute<Uint8Array>,
): Promise<RawAttribute | undefined> {
  const { ctx } = header;
  const key = attribute.key ?? Buffer.from(attribute.name);
  const body = encodeAttribute(attribute, ctx);
  if (attribute.committedType !== undefined) await useCommittedType(ctx, attribute.committedType);
  const store = await openAttributes(header);
  const replaced = await store.replace(key, body);
  if (!replaced) await store.insert(key, () => body);
  await store.save();
  header.touch();
  return replaced && release(ctx, replaced);
}

export async function removeAttribute(header: ObjectHeader, name: string): Promise<RawAttribute | undefined> {
  const entry = await (await openAttributes(header)).remove(Buffer.from(name));
  if (entry) header.touch();
  return entry && release(header.ctx, entry);
}

async function release(ctx: Context, entry: StoredEntry): Promise<RawAttribute> {
  const attribute = await readAttribute(ctx, entry);
  const type = countedType(entry, attribute);
  if (type !== undefined) await unlinkObjects(ctx, [type]);
  return attribute;
}
