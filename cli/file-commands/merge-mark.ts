// What `merge` notes in its destination, in the comments of groups, which are standard HDF5 and no attributes.
// The root's tells a file that it has made from any other, such as the first source where the destination was left
// out. The last line of a source's group says which file that was.
import type { File } from "../../client/api/index.ts";
import type { Context } from "../../shared/hdf5/context.ts";
import { childPath, parsePath, resolve } from "../../shared/hdf5/objects/paths.ts";
import { listLinks } from "../../shared/hdf5/structures/links.ts";
import { MessageType } from "../../shared/hdf5/structures/messages.ts";
import { ObjectHeader } from "../../shared/hdf5/structures/object-header.ts";
import { isBlankFile, reading } from "./files.ts";
import { notMadeBy, parseRecord, type SourceRecord } from "./source-list.ts";

const MARK = "Made by h5coord merge";
const RECORD_START = "Merged from ";
const VERSION = 1;

export interface MergedSource extends SourceRecord {
  /** The path of its group. */
  readonly group: string;
}

function commentOf(header: ObjectHeader): Buffer | undefined {
  const body = header.find(MessageType.comment)?.body;
  return body?.includes(0) ? body.subarray(0, body.indexOf(0)) : body;
}

export function markAsMerged(file: File): Promise<void> {
  return file.binding.update(async (ctx) => {
    const root = await ObjectHeader.load(ctx, ctx.root);
    if (!commentOf(root)) await root.add({ type: MessageType.comment, body: Buffer.from(`${MARK}\0`) });
  });
}

/** For the commit that links the group. */
export async function recordSource(ctx: Context, group: string, record: SourceRecord): Promise<void> {
  const header = (await resolve(ctx, ctx.root, parsePath(group))) as ObjectHeader;
  const own = commentOf(header);
  const line = `${own ? "\n" : ""}${RECORD_START}${JSON.stringify({ version: VERSION, ...record })}\0`;
  const body = Buffer.concat([own ?? Buffer.alloc(0), Buffer.from(line)]);
  const message = header.find(MessageType.comment);
  await (message ? header.replace(message, body) : header.add({ type: MessageType.comment, body }));
}

/** It looks everywhere but inside the sources, since a group may have been moved. */
async function mergedSources(ctx: Context, destination: string): Promise<MergedSource[]> {
  const sources: MergedSource[] = [];
  const reached = new Map([[ctx.root, "/"]]);
  for (const [address, group] of reached) {
    const header = await ObjectHeader.read(ctx, address, address);
    if (header.kind !== "group") continue;
    const line = commentOf(header)?.toString().split("\n").at(-1) ?? "";
    const isRecord = address !== ctx.root && line.startsWith(RECORD_START);
    const record =
      isRecord && parseRecord<SourceRecord>(line.slice(RECORD_START.length), VERSION, destination);
    if (record) sources.push({ ...record, group });
    for (const { name, target } of record ? [] : await listLinks(header))
      if (target.kind === "hard" && !reached.has(target.address))
        reached.set(target.address, childPath(group, name));
  }
  return sources;
}

/** A blank file has nothing to lose, and is what a merge leaves that is killed before it has set its mark. */
export function readMerged(
  destination: string,
  mayBeAny: boolean,
): Promise<{ isBlank: boolean; merged: MergedSource[] }> {
  return reading(destination, async (file) => {
    await using snapshot = await file.snapshot();
    return await snapshot.binding.read(async (ctx) => {
      const isBlank = await isBlankFile(ctx);
      const isMarked = commentOf(await ObjectHeader.load(ctx, ctx.root))?.toString() === MARK;
      if (isBlank || isMarked || mayBeAny) return { isBlank, merged: await mergedSources(ctx, destination) };
      throw notMadeBy("merge", destination, " To write into it all the same, give --add.");
    });
  });
}
