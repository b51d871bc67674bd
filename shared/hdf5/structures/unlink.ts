import { corrupt } from "../bytes/fields.ts";
import type { Context, Extent } from "../context.ts";
import { attributeExtents, attributeTypes } from "./attributes.ts";
import { freeExtents } from "./blocks.ts";
import { linkExtents, listLinks } from "./links.ts";
import { ObjectHeader } from "./object-header.ts";
import { committedTypeOf } from "./shared-messages.ts";

/**
 * Lowers the objects' link counts. At zero an object is deleted, and all that it links to is unlinked in
 * turn. `releaseValues` frees what each one has beyond its header, links and attribute storage. It stops at an
 * object that `mayDelete` refuses, and gives the addresses that are still to be unlinked.
 *
 * A committed datatype is never deleted. JLD2 does not count its uses, and nothing in a file says whether they are
 * counted. No walk could find them all either, since JLD2's values are objects that no link leads to.
 */
export async function unlinkObjects(
  ctx: Context,
  addresses: readonly number[],
  releaseValues?: (header: ObjectHeader) => Promise<void>,
  mayDelete?: (header: ObjectHeader) => Promise<boolean>,
): Promise<number[]> {
  const deleted = new Set<number>();
  const pending = [...addresses];
  for (const [index, next] of pending.entries()) {
    const header = deleted.has(next) ? undefined : await ObjectHeader.load(ctx, next);
    if (header?.kind === "datatype" && header.linkCount <= 1) continue;
    if (!header || header.linkCount === 0 || (next === ctx.root && header.linkCount === 1)) {
      throw corrupt(`the object at ${next}`, "has more links than it counts");
    }
    if (header.linkCount > 1) {
      await header.setLinkCount(header.linkCount - 1);
      continue;
    }
    header.assertEditable();
    for (const message of header.messages) header.assertDetached(message);
    if (mayDelete && !(await mayDelete(header))) return pending.slice(index);
    for (const type of await usedTypes(header)) pending.push(type);
    for (const { target } of header.kind === "group" ? await listLinks(header) : []) {
      if (target.kind === "hard") pending.push(target.address);
    }
    await releaseValues?.(header);
    freeExtents(ctx, next, await structureExtents(header));
    ctx.tx.retire(next);
    ctx.headers.delete(next);
    deleted.add(next);
  }
  return [];
}

/** The committed datatypes whose link counts this object holds, once for each use. */
export async function usedTypes(header: ObjectHeader): Promise<number[]> {
  const own = committedTypeOf(header);
  return (await attributeTypes(header)).concat(own ?? []);
}

/** An object's header, links and attribute storage. With `verify`, their indexes are checked too. */
export async function structureExtents(header: ObjectHeader, verify = false): Promise<Extent[]> {
  const links = header.kind === "group" ? await linkExtents(header, verify) : [];
  return header.extents().concat(links, await attributeExtents(header, verify));
}
