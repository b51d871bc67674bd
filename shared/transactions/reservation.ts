// Space that the coordinator has reserved for this handle, so that most allocations take no round trip.
import { alignmentFor, type SpaceKind, type SpaceSettings } from "../allocation.ts";
import { H5CoordError } from "../errors.ts";
import { alignUp, ExtentSet, type ExtentTuple, FreeList } from "../extents.ts";
import type { Ahead, FileCalls } from "../protocol/files.ts";

const MAX_AHEAD = { metadata: 2 ** 20, raw: 16 * 2 ** 20 };
const EARLY_BYTES = 64 * 1024;
/** What is left over at the close is a hole in the file, so it stays a small part of what was used. */
const AHEAD_SHARE = 32;
/** Pieces from this size up are reserved ahead only while they are all alike. */
const LARGE_BYTES = 16 * 1024;
/** Or the first hundred of them would cost a round trip each. */
const LARGE_AHEAD_SHARE = 16;

type Reserve = (
  fields: Omit<FileCalls["reserve"]["request"], "member">,
) => Promise<FileCalls["reserve"]["reply"]>;

class Stock {
  readonly free = new FreeList();
  used = 0;
  lastSize = 0;
  isSteady = false;
  /** Whether a request for more is under way. */
  ordered = false;
}

export class Reservation {
  private readonly settings: SpaceSettings;
  private readonly reserve: Reserve;
  /** In a paged file, blocks of a page or more have pages of their own, of whichever kind they are. */
  private readonly stocks = { metadata: new Stock(), raw: new Stock(), pages: new Stock() };
  private readonly abandoned = new ExtentSet();
  private closed = false;
  /** The end of the furthest piece that was taken. Where freed space is used again, `used` grows and this does not. */
  private reach = 0;

  constructor(settings: SpaceSettings, reserve: Reserve) {
    this.settings = settings;
    this.reserve = reserve;
  }

  /** The coordinator has forgotten the member, and this space with it. */
  close(): void {
    this.closed = true;
  }

  take(size: number, kind: SpaceKind): number | Promise<number> {
    if (!Number.isSafeInteger(size) || size <= 0) {
      throw new H5CoordError("INVALID_ARGUMENT", `A size must be a whole number from 1 up, not ${size}`);
    }
    this.assertOpen();
    const stock = this.stockFor(size, kind);
    const { pageSize } = this.settings;
    const isWhole = stock === this.stocks.pages;
    const needed = isWhole ? alignUp(size, pageSize!) : size;
    stock.isSteady = needed === stock.lastSize;
    stock.lastSize = needed;
    const alignment = isWhole ? pageSize! : pageSize ? 1 : alignmentFor(this.settings, size);
    const found = stock.free.take(needed, alignment, isWhole ? undefined : pageSize);
    const address = found ?? this.fetch(stock, needed, size, kind);
    stock.used += size;
    if (found !== undefined) this.taken(stock, found, needed, size);
    return address;
  }

  give(address: number, size: number, kind: SpaceKind): void {
    const stock = this.stockFor(size, kind);
    if (this.abandoned.count === 0) stock.free.add(address, size);
    else for (const part of this.abandoned.outside(address, size)) stock.free.add(...part);
    stock.used -= size;
  }

  /** A write to these extents may still land, so they stay reserved and are never used again. */
  abandon(extents: readonly ExtentTuple[]): void {
    for (const extent of extents) this.abandoned.include(...extent);
  }

  /** What the next commit should bring back. Each order must be passed to `receive`. */
  order(): Ahead[] | undefined {
    const { metadata, raw, pages } = this.stocks;
    const orders = [
      this.orderOf(metadata, "metadata"),
      this.orderOf(raw, "raw"),
      this.orderOf(pages, "raw"),
    ].filter((order) => order !== undefined);
    return orders.length > 0 ? orders : undefined;
  }

  receive({ kind, least }: Ahead, extents: readonly ExtentTuple[] = []): void {
    const stock = this.stockFor(least, kind);
    stock.ordered = false;
    for (const extent of extents) stock.free.add(...extent);
  }

  /** Gives up all that it holds, and starts as if new. */
  empty(): ExtentTuple[] {
    return Object.values(this.stocks).flatMap((stock) => {
      stock.used = stock.lastSize = 0;
      return stock.free.subtract(0, Infinity);
    });
  }

  private assertOpen(): void {
    if (this.closed) throw new H5CoordError("CONNECTION_LOST", "The reserved space has lapsed");
  }

  private stockFor(size: number, kind: SpaceKind): Stock {
    return this.stocks[size >= (this.settings.pageSize ?? Infinity) ? "pages" : kind];
  }

  /** The rest of a last page stays in stock, so that the pages are whole again if the block is given back. */
  private taken(stock: Stock, address: number, needed: number, size: number): void {
    stock.free.add(address + size, needed - size);
    this.reach = Math.max(this.reach, address + size);
  }

  private orderOf(stock: Stock, kind: SpaceKind): Ahead | undefined {
    const { lastSize: least } = stock;
    const used = Math.min(stock.used, this.reach);
    const isLarge = least >= LARGE_BYTES;
    if (stock.ordered || least === 0 || (isLarge && !stock.isSteady)) return undefined;
    const share = used / (isLarge ? LARGE_AHEAD_SHARE : AHEAD_SHARE);
    let total = Math.floor(Math.min(Math.max(Math.min(used, EARLY_BYTES), share), MAX_AHEAD[kind]));
    if (stock.isSteady || stock === this.stocks.pages) total -= total % least;
    if (total < (isLarge ? least : 2 * least) || stock.free.offers(total / 2, least)) return undefined;
    stock.ordered = true;
    return { kind, total, least };
  }

  private async fetch(stock: Stock, needed: number, size: number, kind: SpaceKind): Promise<number> {
    const ahead = this.orderOf(stock, kind);
    let extents: ExtentTuple[] | undefined;
    try {
      const reply = await this.reserve({ size: needed, kind, ahead });
      this.assertOpen();
      extents = reply.ahead;
      this.taken(stock, reply.address, needed, size);
      return reply.address;
    } finally {
      if (ahead) this.receive(ahead, extents);
    }
  }
}
