// The free space of a file whose open period ends. What a vanished client has reserved or pinned is not a part of it.
import { ExtentSet, type ExtentTuple, gapsBetween } from "../../shared/extents.ts";
import { encodePieces, largest } from "../../shared/free-space.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Change, decodeChanges, encodeExtents } from "../../shared/protocol/changes.ts";
import type { DumpCalls } from "../../shared/protocol/dumps.ts";
import { STAMP_BYTES } from "../../shared/protocol/owner.ts";
import type { FileState } from "./state.ts";

const HOLES_PER_ANSWER = 2 ** 17;

export type ClosingOffer = DumpCalls["closingSpace"]["reply"];

/** As the seal would leave it. */
export function closingSpace(state: FileState): ClosingOffer {
  const used = state.usedExtents();
  const end = state.endOf(used);
  const pieces = gapsBetween(used, 0, end).flatMap((gap) => state.allocator.piecesOf(...gap));
  return { end, bytes: encodePieces(largest(pieces, LIMITS.storedPieces)) };
}

/** Whether a seal that was worked out from the offer still fits. A writer may have come and vanished since. */
export function stillHolds(offer: ClosingOffer | undefined, state: FileState): boolean {
  const { end, bytes } = closingSpace(state);
  return offer?.end === end && Buffer.compare(offer.bytes, bytes) === 0;
}

/** The free space of a sealed file that this open period may have written to. A successor must still find the stamp. */
export function holesOf(state: FileState): ExtentTuple[] {
  const { untouched, stamp, lastEdit, end = 0 } = state;
  const used = new ExtentSet(state.usedExtents());
  for (const { kind, address, length } of decodeChanges(lastEdit))
    if (kind === Change.free) used.subtract(address, length);
  const free = used.outside(0, end);
  const cuts = stamp ? [stamp.address, stamp.address + STAMP_BYTES] : [end, end];
  return free.flatMap(([address, size]) =>
    [
      [address, Math.min(address + size, end, cuts[0])],
      [Math.max(address, cuts[1]), Math.min(address + size, end)],
    ].flatMap(([start, stop]) => (start < stop ? untouched.outside(start, stop - start) : [])),
  );
}

export function pageOfHoles(holes: readonly ExtentTuple[], from: number): DumpCalls["holes"]["reply"] {
  const first = holes.findLastIndex(([address]) => address < from) + 1;
  const next = first + HOLES_PER_ANSWER;
  return { bytes: encodeExtents(holes.slice(first, next)), next: holes[next]?.[0] };
}
