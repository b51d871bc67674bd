// What all structures share in reaching the file.
import { corrupt } from "../bytes/fields.ts";
import { Reader } from "../bytes/reader.ts";
import type { Context, Extent } from "../context.ts";

/** No single block of metadata is larger, so a damaged size cannot exhaust memory. */
export const MAX_BLOCK_SIZE = 128 * 2 ** 20;

/** Reads a block whose size came from the file. */
export function readBlock(
  ctx: Context,
  object: number,
  address: number,
  size: number,
  what: string,
): Promise<Buffer> {
  if (size <= 0 || size > MAX_BLOCK_SIZE) throw corrupt(what, `has the impossible size ${size}`);
  return ctx.tx.read(object, address, size);
}

/** Reads a block that begins with a signature and version 0, and ends in a checksum. */
export async function readChecked(
  ctx: Context,
  object: number,
  { address, size }: Extent,
  signature: string,
  what: string,
): Promise<Reader> {
  const reader = new Reader(await readBlock(ctx, object, address, size, what), ctx, what);
  reader.signature(signature).version(0);
  const fields = reader.position;
  reader.position = size - 4;
  reader.checksum();
  reader.position = fields;
  return reader;
}

/** Frees all these extents of one object. */
export function freeExtents(ctx: Context, object: number, extents: readonly Extent[]): void {
  for (const { address, size } of extents) ctx.tx.free(object, address, size);
}

/** Notes a block as seen by a walk, which thus ends on any cycle. */
export function visitOnce(seen: Set<number>, address: number, what: string): void {
  if (seen.has(address)) throw corrupt(what, `leads to address ${address} twice`);
  seen.add(address);
}

/** Where something is in a sorted run, or would be. */
export interface Position {
  readonly index: number;
  readonly found: boolean;
}

/**
 * The first index below `count` whose entry is not less than what is sought. `compare` gives the sign of
 * (what is sought) - (the entry); only if it gives a promise does this.
 */
export function search(
  count: number,
  compare: (index: number) => number | Promise<number>,
  first = 0,
): Position | Promise<Position> {
  let low = first;
  let high = count;
  while (low < high) {
    const middle = (low + high) >>> 1;
    const outcome = compare(middle);
    if (typeof outcome !== "number") {
      return outcome.then((sign) => {
        if (sign === 0) return { index: middle, found: true };
        return sign < 0 ? search(middle, compare, low) : search(high, compare, middle + 1);
      });
    }
    if (outcome === 0) return { index: middle, found: true };
    if (outcome < 0) high = middle;
    else low = middle + 1;
  }
  return { index: low, found: false };
}
