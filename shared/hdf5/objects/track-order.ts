// Makes a new file track creation order. netCDF writes only to files in which every group does.
import type { Context } from "../context.ts";
import { listAttributes } from "../structures/attributes.ts";
import {
  insertLink,
  listLinks,
  removeLink,
  startTrackingOrder,
  tracksLinkOrder,
} from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { Hdf5File } from "./hdf5-file.ts";

/** Keeps the change well within one commit. A file with more is not taken for new. */
const MAX_LINKS = 10_000;

/** The open files whose mode has created them. */
export const createdFiles = new WeakSet<Hdf5File>();

/** A file is new if it has no dataset yet, or this handle has created it. Members so far keep their sorted order. */
export async function trackOrderIfNew(file: Hdf5File, ctx: Context): Promise<void> {
  if (tracksLinkOrder(await ObjectHeader.load(ctx, ctx.root))) return;
  const reached = new Set([ctx.root]);
  const groups: ObjectHeader[] = [];
  let links = 0;
  for (const address of reached) {
    const header = await ObjectHeader.load(ctx, address);
    if (header.kind === "dataset" && !createdFiles.has(file)) return;
    if (header.kind !== "group") continue;
    groups.push(header);
    for (const { name, target } of await listLinks(header)) {
      // A name that is not UTF-8 could not be written back.
      if (++links > MAX_LINKS || name.includes("\uFFFD")) return;
      if (target.kind === "hard") reached.add(target.address);
    }
  }
  for (const group of groups) {
    const members = tracksLinkOrder(group) ? [] : await listLinks(group);
    for (const { name } of members) await removeLink(group, name);
    await startTrackingOrder(group, { links: true, attributes: (await listAttributes(group)).length === 0 });
    for (const { name, target } of members) await insertLink(group, name, target);
  }
}
