// Removing links, and the objects that are left without one.
import type { Context } from "../context.ts";
import { freeDatasetStorage } from "../datasets/extents.ts";
import { product } from "../datasets/selection.ts";
import { StoredDataset } from "../datasets/stored-dataset.ts";
import { removeLink } from "../structures/links.ts";
import { MessageType } from "../structures/messages.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import { unlinkObjects } from "../structures/unlink.ts";
import { usesHeap } from "../types/datatype.ts";
import { releaseAttributes } from "./attribute-values.ts";
import type { FollowUp } from "./hdf5-file.ts";
import { joinPath, local, notFound, parentOf, type Path, resolve } from "./paths.ts";
import type { Target } from "./target.ts";

/** What one commit frees, counted in small objects. */
const COMMIT_BUDGET = 512;
const CHUNKS_PER_OBJECT = 16;
const HEAP_VALUES_PER_OBJECT = 256;

async function releaseContents(header: ObjectHeader): Promise<void> {
  await releaseAttributes(header);
  // A copy that failed leaves datasets that have no storage yet.
  if (header.kind === "dataset" && header.find(MessageType.layout)) await freeDatasetStorage(header);
}

/** At most how much work freeing the object is. */
async function costOf(header: ObjectHeader): Promise<number> {
  if (header.kind !== "dataset" || !header.find(MessageType.layout)) return 1;
  const { shape, chunks, datatype } = await StoredDataset.load(header);
  const chunkCount = product(shape.map((length, axis) => Math.ceil(length / (chunks?.[axis] ?? Infinity))));
  return (
    1 + chunkCount / CHUNKS_PER_OBJECT + (usesHeap(datatype) ? product(shape) / HEAP_VALUES_PER_OBJECT : 0)
  );
}

/** Lowers an object's link count, and at zero frees it with all that it alone holds. */
export function unlink(ctx: Context, address: number): Promise<unknown> {
  return unlinkObjects(ctx, [address], releaseContents);
}

/** Gives the work that is left. An object that is over the budget by itself is freed only with `atLeastOne`. */
async function unlinkSome(
  ctx: Context,
  addresses: number[],
  atLeastOne: boolean,
): Promise<FollowUp | undefined> {
  let spent = 0;
  const left = await unlinkObjects(ctx, addresses, releaseContents, async (header) => {
    const isFirst = spent === 0;
    spent += await costOf(header);
    return (spent <= COMMIT_BUDGET && !ctx.tx.isFull) || (isFirst && atLeastOne);
  });
  return left.length === 0 ? undefined : (next) => unlinkSome(next, left, true);
}

/** Finds the group that holds the last name of a path. */
export async function holderOf(group: Target, ctx: Context, path: Path): Promise<ObjectHeader> {
  const shown = joinPath(group.path, path);
  const parent = local(await resolve(ctx, group.address, parentOf(path)), shown);
  if (parent?.kind !== "group") throw notFound(shown, group.file.path);
  return parent;
}

/** A large tree vanishes in this commit, and its space follows in others, unless there is no `followUp`. */
export async function deleteLink(
  ctx: Context,
  group: Target,
  path: Path,
  followUp: ((work: FollowUp) => void) | undefined,
): Promise<void> {
  const link = await removeLink(await holderOf(group, ctx, path), path.names[path.names.length - 1]);
  if (!link) throw notFound(joinPath(group.path, path), group.file.path);
  if (link.target.kind === "hard") await unlinkInSteps(ctx, link.target.address, followUp);
}

/** Leaves an object that has a link as it is. */
export async function deleteAnonymous(
  ctx: Context,
  address: number,
  followUp: ((work: FollowUp) => void) | undefined,
): Promise<void> {
  const header = await ObjectHeader.load(ctx, address);
  if (header.linkCount > 0) return;
  await header.setLinkCount(1);
  await unlinkInSteps(ctx, address, followUp);
}

async function unlinkInSteps(
  ctx: Context,
  address: number,
  followUp: ((work: FollowUp) => void) | undefined,
): Promise<void> {
  const rest = followUp && (await unlinkSome(ctx, [address], false));
  if (rest) followUp(rest);
  else if (!followUp) await unlink(ctx, address);
}
