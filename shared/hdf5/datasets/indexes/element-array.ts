// What the fixed array and the extensible array share: runs of entries, in blocks or in pages of them.
import { corrupt } from "../../bytes/fields.ts";
import { Reader } from "../../bytes/reader.ts";
import type { Extent } from "../../context.ts";
import type { ObjectHeader } from "../../structures/object-header.ts";

export const CHECKSUM_SIZE = 4;
/** A signature, a version and a kind of entry. */
export const PREFIX_SIZE = 6;
/** Far above what libhdf5 makes. It bounds what a damaged size can cost. */
const MAX_BLOCK_SIZE = 64 * 1024 * 1024;

/** The entries from `first` on. `bytes` is absent where none was ever set. */
export interface EntryRun {
  readonly first: number;
  readonly count: number;
  readonly bytes?: Buffer;
}

export interface ElementArray {
  readonly entrySize: number;
  /** No entry from here on is set. */
  readonly length: number;
  runAt(index: number): Promise<EntryRun>;
  extents(): Promise<Extent[]>;
}

/** Reads an array's blocks, each once, and verifies their checksums. */
export class BlockSource {
  readonly #owner: ObjectHeader;
  readonly what: string;
  readonly #blocks = new Map<number, Buffer>();

  constructor(owner: ObjectHeader, what: string) {
    this.#owner = owner;
    this.what = what;
  }

  /** The reader stands after the prefix. A page has no signature and no prefix. */
  async read(address: number, size: number, signature?: string): Promise<Reader> {
    const { ctx } = this.#owner;
    if (!(size <= MAX_BLOCK_SIZE)) throw corrupt(this.what, "has an impossibly large block");
    let bytes = this.#blocks.get(address);
    if (bytes?.length !== size) {
      bytes = await ctx.tx.read(this.#owner.address, address, size);
      new Reader(bytes, ctx, this.what, size - CHECKSUM_SIZE).checksum();
      this.#blocks.set(address, bytes);
    }
    const reader = new Reader(bytes, ctx, this.what);
    if (signature) {
      reader.signature(signature).version(0);
      reader.skip(1);
    }
    return reader;
  }
}

/** A data block's entries follow its head, or else lie in pages that follow the head's checksum. */
export class DataBlock {
  readonly count: number;
  readonly #entrySize: number;
  readonly #pageLength: number;
  /** 0 for a block that holds its entries itself. */
  readonly pages: number;

  constructor(count: number, entrySize: number, pageBits: number) {
    this.count = count;
    this.#entrySize = entrySize;
    this.#pageLength = 2 ** pageBits;
    this.pages = count > this.#pageLength ? Math.ceil(count / this.#pageLength) : 0;
  }

  get bitmapSize(): number {
    return Math.ceil(this.pages / 8);
  }

  size(headSize: number): number {
    return headSize + this.count * this.#entrySize + (1 + this.pages) * CHECKSUM_SIZE;
  }

  /** The run that holds the block's entry `index`. `hasPage` tells whether a page was ever written. */
  async runAt(
    source: BlockSource,
    block: { address: number; signature: string; headSize: number },
    index: number,
    hasPage: (page: number) => boolean,
  ): Promise<EntryRun> {
    const { address, signature, headSize } = block;
    if (this.pages === 0) {
      const { buffer } = await source.read(address, this.size(headSize), signature);
      return { first: 0, count: this.count, bytes: buffer.subarray(headSize) };
    }
    const page = Math.floor(index / this.#pageLength);
    const first = page * this.#pageLength;
    const count = Math.min(this.#pageLength, this.count - first);
    if (!hasPage(page)) return { first, count };
    const at = address + headSize + first * this.#entrySize + (1 + page) * CHECKSUM_SIZE;
    return { first, count, bytes: (await source.read(at, count * this.#entrySize + CHECKSUM_SIZE)).buffer };
  }
}

export function hasBit(bitmap: Uint8Array, bit: number): boolean {
  return (bitmap[Math.floor(bit / 8)] & (0x80 >> (bit % 8))) !== 0;
}
