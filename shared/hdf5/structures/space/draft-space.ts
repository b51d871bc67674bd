// Where the edits that open and close a file get the little space that they need. Addresses are absolute.
import type { ClosingSpace } from "../../../dumper/file-format.ts";
import { alignDown, alignUp } from "../../../extents.ts";
import { type FreePiece, FreeSpace } from "../../../free-space.ts";
import { STAMP_BYTES } from "../../../protocol/owner.ts";
import type { DraftSpace } from "./draft.ts";

/** A hole that would have more than this left over is kept whole for raw data. */
const LARGE_HOLE_BYTES = 64 * 1024;

/** Takes from the file's end, and uses nothing again. */
export class SpaceAtEnd implements DraftSpace {
  end: number;
  private readonly pageSize: number;

  constructor(end: number, pageSize = 1) {
    this.end = end;
    this.pageSize = pageSize;
  }

  take(size: number): number {
    const address = alignUp(this.end, this.pageSize);
    this.end = address + size;
    return address;
  }

  give(): void {}
}

/** The free space of a file that is being closed. The stamp is not handed out, since a successor must still find it. */
export class SpaceAtClose implements DraftSpace {
  private readonly free: FreeSpace;
  private readonly stamp: number;
  /** All from here on is free, and not yet in the list. */
  private top: number;

  constructor(end: number, { pieces, stamp }: ClosingSpace, pageSize?: number) {
    this.free = new FreeSpace(pageSize);
    this.free.addPieces(pieces);
    this.stamp = stamp;
    this.top = end;
    this.growTo(stamp + STAMP_BYTES);
    this.free.include(stamp, STAMP_BYTES);
    this.free.remove(stamp, STAMP_BYTES);
  }

  take(size: number): number {
    const { free } = this;
    if (free.pageSize) {
      const found = free.takeInPages(size, size, "metadata");
      if (found) return found[0];
      this.growTo(this.top + size);
      return free.takeInPages(size, size, "metadata")![0];
    }
    let hole = free.smallest(size);
    if (hole && hole[1] > size + LARGE_HOLE_BYTES) {
      const last = free.before(this.stamp)!;
      hole = last[0] + last[1] === this.stamp && last[1] >= size ? last : undefined;
    }
    if (!hole) return (this.top += size) - size;
    free.remove(hole[0], size);
    return hole[0];
  }

  give(address: number, size: number): void {
    this.free.add(address, size);
  }

  /** The file's end and its free space, if no more is taken. */
  outcome(): { end: number; pieces: FreePiece[] } {
    const { free, stamp, top } = this;
    free.add(stamp, STAMP_BYTES);
    const [start, size] = free.before(top)!;
    const end = start + size === top ? top - alignDown(size, free.pageSize ?? 1) : top;
    const pieces = free.within(0, end).flatMap((extent) => free.piecesOf(...extent));
    free.remove(stamp, STAMP_BYTES);
    return { end, pieces };
  }

  private growTo(end: number): void {
    const top = Math.max(this.top, alignUp(end, this.free.pageSize ?? 1));
    this.free.add(this.top, top - this.top);
    this.top = top;
  }
}
