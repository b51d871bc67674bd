// Whether a change list fits a file's space, and what it moves between the live and the reserved.
import { H5CoordError } from "../../shared/errors.ts";
import type { ExtentSet, ExtentTuple } from "../../shared/extents.ts";
import { Change, type ChangeEntry, malformedChanges, sourceOf } from "../../shared/protocol/changes.ts";
import type { WriterState } from "./writers.ts";

export function assertDumpersEdit(entries: readonly ChangeEntry[]): void {
  if (entries.some(({ kind }) => kind !== Change.write && kind !== Change.free))
    throw malformedChanges("a dumper may only write and free");
}

export function assertWithin(
  space: ExtentSet | undefined,
  { address, length }: ChangeEntry,
  what: string,
): asserts space {
  if (length === 0 || !space?.contains(address, length))
    throw new H5CoordError("INVALID_EXTENT", `The ${length} bytes at ${address} are not all ${what}`);
}

/** Claims, gives back and frees what the entries say. It changes nothing when it fails. */
export function moveSpace(
  live: ExtentSet,
  writers: readonly WriterState[],
  list: Uint8Array,
  entries: readonly ChangeEntry[],
): void {
  const moves: [from: ExtentSet, to: ExtentSet | undefined, ...ExtentTuple][] = [];
  try {
    for (const entry of entries) {
      const { kind, object, address, length } = entry;
      if (
        kind === Change.redirect &&
        ![address, sourceOf(list, entry)].every((at) => live.contains(at, length))
      )
        throw new H5CoordError(
          "INVALID_EXTENT",
          `The ${length} bytes at ${address}, or their source, are not all allocated`,
        );
      if (kind === Change.version || kind === Change.since) throw malformedChanges("it holds a refresh");
      const reserving = kind === Change.claim || kind === Change.giveBack;
      // What was stored in place may have been freed meanwhile, so that is not checked.
      if (!reserving && kind !== Change.write && kind !== Change.pin && kind !== Change.free) continue;
      const from = reserving ? writers[object]?.reserved : live;
      assertWithin(from, entry, reserving ? "reserved by this client" : "allocated");
      if (!reserving && kind !== Change.free) continue;
      const to = kind === Change.claim ? live : undefined;
      from.remove(address, length);
      to?.add(address, length);
      moves.push([from, to, address, length]);
    }
  } catch (error) {
    for (const [from, to, address, length] of moves.reverse()) {
      to?.remove(address, length);
      from.add(address, length);
    }
    throw error;
  }
}
