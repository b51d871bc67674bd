import { alignmentFor, type SpaceKind, type SpaceSettings } from "../../shared/allocation.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { alignUp, type ExtentTuple } from "../../shared/extents.ts";
import { type FreePiece, FreeSpace } from "../../shared/free-space.ts";

/** The end of allocated space, and what is left of the metadata block and of the small-data block. */
export type Frontier = [
  eoa: number,
  eoma: number,
  metadataLeft: number,
  eosda: number,
  smallDataLeft: number,
];

const KINDS = ["metadata", "raw"] as const;
const MAX_EXTENTS_AHEAD = 64;

/**
 * Hands out addresses: from the free list, else from a block for small requests, else from the end.
 * Journals store what it decided (the extents and the frontier), so that replay does not depend on its policy.
 */
export class Allocator {
  readonly settings: SpaceSettings;
  private readonly freeList: FreeSpace;
  private readonly blocks: Record<SpaceKind, ExtentTuple> = { metadata: [0, 0], raw: [0, 0] };
  private end = 0;

  constructor(
    settings: SpaceSettings,
    frontier: Frontier = [0, 0, 0, 0, 0],
    free: readonly ExtentTuple[] = [],
  ) {
    this.settings = settings;
    this.freeList = new FreeSpace(settings.pageSize);
    this.setFrontier(frontier);
    for (const extent of free) this.freeList.add(...extent);
  }

  get eoa(): number {
    return this.end;
  }

  get frontier(): Frontier {
    return [this.end, ...this.blocks.metadata, ...this.blocks.raw];
  }

  get freeBytes(): number {
    return this.freeList.total + this.blocks.metadata[1] + this.blocks.raw[1];
  }

  get freeExtentCount(): number {
    return this.freeList.count;
  }

  /** The free list, without the two blocks. */
  freeExtents(): ExtentTuple[] {
    return this.freeList.toArray();
  }

  /** Cuts an extent where the kind of its pages changes. Journals do not have the kinds, so a replay knows none. */
  piecesOf(address: number, size: number): FreePiece[] {
    return this.freeList.piecesOf(address, size);
  }

  /** For what an earlier open period has left free. */
  inherit(pieces: readonly FreePiece[]): void {
    this.freeList.addPieces(pieces);
  }

  /** Changes nothing when it fails with `OUT_OF_SPACE`. */
  allocate(size: number, kind: SpaceKind): number {
    if (this.settings.pageSize) return this.allocateInPages(size, size, kind)[0];
    const alignment = alignmentFor(this.settings, size);
    const reused = this.freeList.take(size, alignment);
    if (reused !== undefined) return reused;
    const blockSize = kind === "metadata" ? this.settings.metaBlockSize : this.settings.smallDataBlockSize;
    if (size >= blockSize || alignment > 1) return this.extend(size, alignment);
    const block = this.blocks[kind];
    if (block[1] < size && !this.refill(block, blockSize)) return this.extend(size, alignment);
    block[0] += size;
    block[1] -= size;
    return block[0] - size;
  }

  /** Up to `total` bytes for requests still to come, in extents of at least `least`. Never fails. */
  allocateAhead(total: number, least: number, kind: SpaceKind): ExtentTuple[] {
    const extents: ExtentTuple[] = [];
    const { pageSize } = this.settings;
    let wanted = total;
    while (wanted >= least && extents.length < MAX_EXTENTS_AHEAD) {
      const extent = this.takeFree(least, wanted, kind);
      if (!extent) break;
      extents.push(extent);
      wanted -= extent[1];
    }
    // Near the limit, what is left stays for requests that are certain.
    const room = this.settings.maxAddress - this.end - 2 * (pageSize ?? 0) - this.settings.alignment;
    if (wanted >= least && wanted <= room / 16)
      extents.push(
        pageSize ? this.allocateInPages(least, wanted, kind) : [this.allocate(wanted, kind), wanted],
      );
    return extents;
  }

  /** Space at the very end. */
  extend(size: number, alignment: number, limit = this.settings.maxAddress): number {
    const address = alignUp(this.end, alignment);
    if (size > limit - address) {
      throw new H5CoordError(
        "OUT_OF_SPACE",
        `There is no room for ${size} bytes below the highest address, ${this.settings.maxAddress}`,
      );
    }
    this.freeList.add(this.end, address - this.end);
    this.end = address + size;
    return address;
  }

  /** Whether all of the extent was handed out and has not come back. */
  isAllocated(address: number, size: number): boolean {
    const clearOf = ([start, left]: ExtentTuple): boolean =>
      left === 0 || start + left <= address || address + size <= start;
    return (
      size <= this.end - address &&
      !this.freeList.overlaps(address, size) &&
      KINDS.every((kind) => clearOf(this.blocks[kind]))
    );
  }

  /** Free space at the end lowers the EOA. */
  free(address: number, size: number): void {
    if (!this.isAllocated(address, size)) {
      throw new H5CoordError(
        "INVALID_EXTENT",
        `The ${size} bytes at ${address} cannot be freed: not all are allocated`,
      );
    }
    this.freeList.add(address, size);
    this.trim();
  }

  /** Gives back what is left of both blocks. */
  releaseBlocks(): void {
    this.dissolveBlocks();
    this.trim();
  }

  /** Repeats allocations that took these extents and left this frontier. */
  replay(taken: readonly ExtentTuple[], frontier: Frontier): void {
    this.dissolveBlocks();
    const [eoa] = frontier;
    if (eoa > this.end) this.freeList.add(this.end, eoa - this.end);
    else this.freeList.remove(eoa, this.end - eoa);
    this.setFrontier(frontier);
    for (const extent of [...taken, this.blocks.metadata, this.blocks.raw]) this.freeList.remove(...extent);
  }

  /** From `least` to `most` bytes of the free list. */
  private takeFree(least: number, most: number, kind: SpaceKind): ExtentTuple | undefined {
    if (this.settings.pageSize) return this.freeList.takeInPages(least, most, kind);
    const free = this.freeList.smallest(least + alignmentFor(this.settings, least) - 1);
    if (!free) return undefined;
    const extent: ExtentTuple = [free[0], Math.min(free[1], most)];
    this.freeList.remove(...extent);
    return extent;
  }

  private allocateInPages(least: number, most: number, kind: SpaceKind): ExtentTuple {
    const reused = this.freeList.takeInPages(least, most, kind);
    if (reused) return reused;
    const pageSize = this.settings.pageSize!;
    // The rest of a large block's last page is left for a stamp, which would else take a page of its own.
    if (least >= pageSize) return [this.extend(most, pageSize), most];
    const size = alignUp(most, pageSize);
    this.freeList.add(this.extend(size, pageSize), size);
    return this.freeList.takeInPages(least, most, kind)!;
  }

  private setFrontier([eoa, eoma, metadataLeft, eosda, smallDataLeft]: Frontier): void {
    this.end = eoa;
    this.blocks.metadata = [eoma, metadataLeft];
    this.blocks.raw = [eosda, smallDataLeft];
  }

  private refill(block: ExtentTuple, blockSize: number): boolean {
    if (blockSize > this.settings.maxAddress - this.end) return false;
    if (block[0] + block[1] !== this.end) {
      this.freeList.add(...block);
      block[0] = this.end;
      block[1] = 0;
    }
    block[1] += blockSize;
    this.end += blockSize;
    return true;
  }

  private dissolveBlocks(): void {
    for (const kind of KINDS) {
      this.freeList.add(...this.blocks[kind]);
      this.blocks[kind] = [0, 0];
    }
  }

  private trim(): void {
    const last = this.freeList.before(this.end);
    if (!last || last[0] + last[1] !== this.end) return;
    const end = Math.min(alignUp(last[0], this.settings.pageSize ?? 1), this.end);
    this.freeList.remove(end, this.end - end);
    this.end = end;
  }
}
