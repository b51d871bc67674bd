// Setting and removing attributes. One that goes may hold the last link to a committed datatype.
import type { Context } from "../context.ts";
import { encodeAttribute, type RawAttribute } from "./attribute-message.ts";
import { countedType, openAttributes, readAttribute } from "./attributes.ts";
import type { StoredEntry } from "./dense-store.ts";
import type { ObjectHeader } from "./object-header.ts";
import { useCommittedType } from "./shared-messages.ts";
import { unlinkObjects } from "./unlink.ts";

/** Frees the values in the attributes of a committed datatype that has lost its last user. */
type ReleaseValues = (type: ObjectHeader) => Promise<void>;

/** Adds an attribute, or replaces one in its place in creation order and gives that. */
export async function setAttribute(
  header: ObjectHeader,
  attribute: RawAttribute<Uint8Array>,
  releaseValues?: ReleaseValues,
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
  return replaced && release(ctx, replaced, releaseValues);
}

export async function removeAttribute(
  header: ObjectHeader,
  name: string,
  releaseValues?: ReleaseValues,
): Promise<RawAttribute | undefined> {
  const entry = await (await openAttributes(header)).remove(Buffer.from(name));
  if (entry) header.touch();
  return entry && release(header.ctx, entry, releaseValues);
}

async function release(
  ctx: Context,
  entry: StoredEntry,
  releaseValues?: ReleaseValues,
): Promise<RawAttribute> {
  const attribute = await readAttribute(ctx, entry);
  const type = countedType(entry, attribute);
  if (type !== undefined) await unlinkObjects(ctx, [type], releaseValues);
  return attribute;
}
