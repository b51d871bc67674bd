// Free space between open periods. It is in libhdf5's managers if the file has persistent free space, and else in a
// record of our own. The edit that opens a file takes either out, so that no open file has one that could grow stale.
import { hasCode } from "../../../errors.ts";
import type { ExtentTuple } from "../../../extents.ts";
import { byAddress, type FreePiece, largest } from "../../../free-space.ts";
import { LIMITS } from "../../../limits.ts";
import { corrupt } from "../../bytes/fields.ts";
import { managerHeaderSize } from "../fractal-free-space.ts";
import { FILE_OBJECT } from "../shared-messages.ts";
import { highestAddress } from "../superblock-fields.ts";
import type { Draft } from "./draft.ts";
import type { SpaceAtClose } from "./draft-space.ts";
import { noteFor, readRecord, recordSize, type StoredSpace, writeRecord } from "./free-record.ts";
import {
  listSize,
  type ManagerPlace,
  readManagers,
  sectionsOf,
  takesManagers,
  writeManager,
} from "./managers.ts";
import { readSpaceInfo, setManagers, type SpaceInfo } from "./space-info.ts";

/** Less is not worth a record. */
const MIN_RECORDED_BYTES = 1024;
/** Taking the space for a record and its note can cut this many more pieces. */
const SPARE_PIECES = 4;
/** The managers' sizes depend on where they lie. After this many tries, a few bytes too many are accepted. */
const EXACT_TRIES = 4;
/** Room for what a record needs besides its pieces: a header's chunk, or three managers, and the stamp before them. */
const OVERHEAD_BYTES = 1024;

function shifted(pieces: readonly FreePiece[], by: number): FreePiece[] {
  return pieces.map(([address, size, kind]) => [address + by, size, kind]);
}

/** Fails with `CORRUPT` if what is stored is damaged, or does not fit the file. */
export async function readStoredSpace({
  ctx,
  superblock,
  header,
  extension,
}: Pick<Draft, "ctx" | "superblock" | "header" | "extension">): Promise<StoredSpace> {
  const info = readSpaceInfo(extension);
  const end = (superblock.end ?? 0) - ctx.base;
  const parts = info ? [await readManagers(ctx, info, end)] : [];
  for (const note of header?.notes ?? []) parts.push(await readRecord(ctx, note));
  const pieces = parts.flatMap((part) => part.pieces);
  const blocks = parts.flatMap((part) => part.blocks).filter(([, size]) => size > 0);
  if (pieces.length + blocks.length === 0) return { pieces, blocks };
  const known = (header?.extents() ?? []).map(({ address, size }): ExtentTuple => [address, size]);
  let reach = superblock.bytes.length;
  for (const [address, size] of [...pieces, ...blocks, ...known].sort(byAddress)) {
    if (address < reach || size === 0 || address + size > end)
      throw corrupt("the stored free space", `cannot have the ${size} bytes at ${address}`);
    reach = address + size;
  }
  return { pieces, blocks };
}

async function unlessDamaged(reading: Promise<StoredSpace>): Promise<StoredSpace | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (hasCode(error, "CORRUPT")) return undefined;
    throw error;
  }
}

/** Takes it out of the file, and gives its pieces by absolute address. What is damaged or not trusted stays unused. */
export async function takeStoredSpace(draft: Draft, isTrusted: boolean): Promise<FreePiece[]> {
  const stored = isTrusted ? await unlessDamaged(readStoredSpace(draft)) : undefined;
  draft.header?.withdrawNotes();
  await dropManagers(draft, draft.superblock.end ?? 0);
  for (const block of stored?.blocks ?? []) draft.ctx.tx.free(FILE_OBJECT, ...block);
  return shifted(largest(stored?.pieces ?? [], LIMITS.storedPieces), draft.ctx.base);
}

/**
 * For a file that libhdf5 has not closed. Its managers may list space that it has used since, and its end may be set
 * below what our record lists. The root's header is left alone, since no journal covers these writes.
 */
export async function spoilStoredSpace(draft: Draft): Promise<void> {
  const { ctx, header, superblock } = draft;
  for (const note of header?.notes ?? []) {
    const record = await unlessDamaged(readRecord(ctx, note));
    if (record) ctx.tx.write(FILE_OBJECT, record.blocks[0][0], Uint8Array.of(0));
  }
  await dropManagers(draft, superblock.end ?? 0);
}

/** Leaves a file with persistent free space as one that has none, and ends at the absolute address `end`. */
export async function dropManagers({ extension, ctx }: Draft, end: number): Promise<void> {
  const info = readSpaceInfo(extension);
  if (info?.managers.length) await setManagers(extension!, info, new Map(), Math.max(0, end - ctx.base));
}

/** Gives the file's final length. */
export async function storeSpace(draft: Draft, space: SpaceAtClose): Promise<number> {
  const { ctx, superblock } = draft;
  const info = readSpaceInfo(draft.extension);
  const { pieces, end } = space.outcome();
  const count = Math.min(pieces.length + SPARE_PIECES, LIMITS.storedPieces);
  const isWorthIt = pieces.reduce((sum, [, size]) => sum + size, 0) >= MIN_RECORDED_BYTES;
  const most = 2 * recordSize(count) + OVERHEAD_BYTES + 8 * (info?.pageSize ?? 0);
  const isStored = isWorthIt && end + most <= highestAddress(superblock);
  if (isStored && info && takesManagers(info, ctx)) return storeManagers(draft, info, space);
  if (isStored) {
    const block: ExtentTuple = [await ctx.tx.allocate(recordSize(count), "metadata"), recordSize(count)];
    await draft.insert(noteFor(ctx, block));
    writeRecord(ctx, block, shifted(largest(space.outcome().pieces, count), -ctx.base));
  }
  const length = isStored ? space.outcome().end : end;
  await dropManagers(draft, length);
  return length;
}

async function storeManagers(
  { ctx, extension }: Draft,
  info: SpaceInfo,
  space: SpaceAtClose,
): Promise<number> {
  const { tx, base } = ctx;
  const sizes = new Map<number, number>();
  for (let tries = 1; ; tries++) {
    const places: ManagerPlace[] = [];
    for (const [slot, size] of sizes) {
      const header = await tx.allocate(managerHeaderSize(ctx), "metadata");
      places.push({ slot, header, list: await tx.allocate(size, "metadata") });
    }
    const { pieces, end } = space.outcome();
    const managers = sectionsOf(shifted(pieces, -base), info.pageSize);
    const needed = new Map([...managers].map(([slot, sections]) => [slot, listSize(ctx, sections)]));
    const fits = [...needed].every(([slot, size]) => size <= (sizes.get(slot) ?? 0));
    if (fits && (tries > EXACT_TRIES || [...sizes].every(([slot, size]) => size === needed.get(slot)))) {
      const used = places.filter(({ slot }) => managers.has(slot));
      for (const place of used) writeManager(ctx, place, managers.get(place.slot)!, !!info.pageSize);
      await setManagers(
        extension!,
        info,
        new Map(used.map(({ slot, header }) => [slot, header])),
        end - base,
      );
      return end;
    }
    for (const { slot, header, list } of places) {
      tx.free(FILE_OBJECT, header, managerHeaderSize(ctx));
      tx.free(FILE_OBJECT, list, sizes.get(slot)!);
    }
    if (tries < EXACT_TRIES) sizes.clear();
    for (const [slot, size] of needed) sizes.set(slot, Math.max(size, sizes.get(slot) ?? 0));
  }
}
