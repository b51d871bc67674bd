// The dumper's own edits of a file, and the change lists in which the journal keeps them.
import { H5CoordError } from "../errors.ts";
import { alignDown } from "../extents.ts";
import { encodePieces, type FreePiece } from "../free-space.ts";
import { Change, ChangeWriter, decodeChanges, sourceOf, writtenBytes } from "../protocol/changes.ts";
import type { Redirect } from "../redirect-map.ts";
import type { Storage, WriteRequest } from "../storage/storage.ts";
import type { FileEdit, FileFormat } from "./file-format.ts";

/** Commits leave this much of a format's addresses unused, so that a file which they have filled can be guarded again. */
const GUARD_ROOM = 256;

export interface AddressSpace {
  eoa: number;
  maxAddress: number;
  /** Whether it has no stamp. Else writers of a lost open period may have a part of the stored free space. */
  wasClosed: boolean;
}

export function encodeEdit({ writes, freed }: FileEdit, pieces: readonly FreePiece[] = []): Uint8Array {
  const list = new ChangeWriter();
  for (const { address, bytes } of writes) list.write(0, address, bytes);
  for (const extent of freed) list.add(Change.free, 0, ...extent);
  return encodePieces(pieces, list);
}

/** None of them overlap. The bytes of `copies` are to be had from their sources. */
export interface PlannedWrites {
  writes: WriteRequest[];
  copies: Redirect[];
}

export function decodeWrites(
  list: Uint8Array,
  into: PlannedWrites = { writes: [], copies: [] },
): PlannedWrites {
  for (const entry of decodeChanges(list)) {
    const { kind, address, length } = entry;
    if (kind === Change.redirect) into.copies.push([address, length, sourceOf(list, entry)]);
    else if (kind === Change.write) into.writes.push({ address, bytes: writtenBytes(list, entry) });
  }
  return into;
}

/** How a journal begins: with the writes that put the guard in, and the space that is then left. */
export async function opening(
  { guard }: FileFormat,
  storage: Storage,
  path: string,
  { eoa, maxAddress, wasClosed }: AddressSpace,
): Promise<{ eoa: number; maxAddress: number; pageSize?: number; bytes?: Uint8Array }> {
  if (!guard) return { eoa, maxAddress };
  const edit = await guard.add(storage, eoa, wasClosed);
  if (edit.end > eoa && edit.end > maxAddress) {
    throw new H5CoordError(
      "OUT_OF_SPACE",
      `${path} has used up its addresses. \`h5coord cp\` it to a new file to get one that can be changed.`,
    );
  }
  const { end, pageSize, pieces } = edit;
  const limit = alignDown(maxAddress - GUARD_ROOM, pageSize ?? 1);
  return { eoa: end, maxAddress: limit, pageSize, bytes: encodeEdit(edit, pieces) };
}
