// The free space of a file, which may be one that allocates in pages. libhdf5's page buffer relies on three rules there:
//
// 1. A block that is smaller than a page lies within one page.
// 2. A larger block starts a page, and shares its last page with nothing.
// 3. A page of small blocks has metadata or raw data, and not both.
//
// So a free part of a page is used only while that page is known to be for small blocks of one kind.
import type { SpaceKind } from "./allocation.ts";
import { alignDown, alignUp, ExtentSet, type ExtentTuple, FreeList, gapsBetween } from "./extents.ts";
import { Change, type ChangeEntry, ChangeWriter } from "./protocol/changes.ts";

/** A free extent. It has a kind if it lies in pages for small blocks. */
export type FreePiece = [address: number, size: number, kind?: SpaceKind];

/** How the kind of a piece is stored and sent. */
export const PIECE_KINDS = [undefined, "metadata", "raw"] as const;

const KINDS = ["metadata", "raw"] as const;

export class FreeSpace extends FreeList {
  readonly pageSize: number | undefined;
  /** The pages for small blocks. One that becomes all free is no longer among them. */
  private readonly pages = { metadata: new ExtentSet(), raw: new ExtentSet() };
  /** What is free in those pages. */
  private readonly fragments = { metadata: new FreeList(), raw: new FreeList() };

  constructor(pageSize?: number) {
    super();
    this.pageSize = pageSize;
  }

  override add(address: number, size: number): void {
    super.add(address, size);
    if (!this.pageSize || size === 0) return;
    const [start, merged] = this.before(address + 1)!;
    const first = alignUp(start, this.pageSize);
    const whole = alignDown(start + merged, this.pageSize) - first;
    for (const kind of KINDS) {
      for (const part of this.pages[kind].within(address, size)) this.fragments[kind].add(...part);
      for (const part of this.pages[kind].subtract(first, whole)) this.fragments[kind].remove(...part);
    }
  }

  override remove(address: number, size: number): void {
    super.remove(address, size);
    if (this.pageSize) for (const kind of KINDS) this.fragments[kind].subtract(address, size);
  }

  addPieces(pieces: readonly FreePiece[]): void {
    for (const [address, size, kind] of pieces) if (kind) this.dedicate(address, size, kind);
    for (const [address, size] of pieces) this.add(address, size);
  }

  /** Cuts any extent where the kind of its pages changes. */
  piecesOf(address: number, size: number): FreePiece[] {
    const known = KINDS.flatMap((kind) =>
      this.pages[kind].within(address, size).map((part): FreePiece => [...part, kind]),
    ).sort(byAddress);
    return known.length === 0
      ? [[address, size]]
      : known.concat(gapsBetween(known, address, size)).sort(byAddress);
  }

  /**
   * For a paged file: takes room for one block of `least` bytes, and up to `most` bytes for more of its like. The rest
   * of a large block's last page stays here.
   */
  takeInPages(least: number, most: number, kind: SpaceKind): ExtentTuple | undefined {
    const page = this.pageSize!;
    const isSmall = least < page;
    let found = isSmall ? this.fragments[kind].find(least, 1, page) : undefined;
    const isFresh = !found;
    found ??= this.find(alignUp(least, page), page);
    if (!found) return undefined;
    const taken: ExtentTuple = [found[0], Math.min(most, isFresh ? alignDown(found[1], page) : found[1])];
    if (isSmall && isFresh) this.dedicate(...taken, kind);
    this.remove(...taken);
    return taken;
  }

  /** Makes the pages that the range touches ones for small blocks, unless they are already. */
  private dedicate(address: number, size: number, kind: SpaceKind): void {
    if (!this.pageSize) return;
    const start = alignDown(address, this.pageSize);
    for (const [at, length, known] of this.piecesOf(start, alignUp(address + size, this.pageSize) - start)) {
      if (known) continue;
      this.pages[kind].add(at, length);
      for (const part of this.within(at, length)) this.fragments[kind].add(...part);
    }
  }
}

export function byAddress(
  one: readonly [number, ...unknown[]],
  other: readonly [number, ...unknown[]],
): number {
  return one[0] - other[0];
}

/** The `count` largest, in address order. */
export function largest(pieces: readonly FreePiece[], count: number): FreePiece[] {
  const kept =
    pieces.length > count ? pieces.toSorted((one, other) => other[1] - one[1]).slice(0, count) : pieces;
  return kept.toSorted(byAddress);
}

/** In a change list, pieces are given back, and the object is the number of their kind. */
export function encodePieces(pieces: readonly FreePiece[], out = new ChangeWriter()): Buffer {
  for (const [address, size, kind] of pieces)
    out.add(Change.giveBack, PIECE_KINDS.indexOf(kind), address, size);
  return out.finish();
}

export function piecesIn(entries: readonly ChangeEntry[]): FreePiece[] {
  return entries
    .filter(({ kind }) => kind === Change.giveBack)
    .map(({ object, address, length }) => [address, length, PIECE_KINDS[object]]);
}
