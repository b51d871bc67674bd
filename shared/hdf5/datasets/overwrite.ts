// Changes the stored values of a contiguous dataset, atomically and where they lie. A few go inline in the commit.
// More go to fresh space, and the dataset's bytes are redirected there until a dump has copied them into place.
import {
  blockSize,
  copyToStored,
  forEachRun,
  repeatedBlocks,
  type Runs,
  runsOf,
  slabMapping,
  type Source,
  sourceRuns,
  splitRuns,
  storedSpan,
} from "./runs.ts";
import { product, type Slab, slabSize } from "./selection.ts";
import type { StoredDataset } from "./stored-dataset.ts";
import { INLINE_LIMIT, inlineRuns } from "./write-chunks.ts";

/** The redirects of one write. Past this, what lies between its runs is copied with them. */
export const MAX_REDIRECTS = 2 ** 18;
/** A redirect costs readers and the dumper about as much as copying this many bytes does. */
const REDIRECT_COST = 8 * 1024;
const MAX_INLINE_RUNS = 1024;

/** The runs' values lie packed at `source`, which is then given up. */
export function redirectRuns(
  { ctx, address: object }: StoredDataset,
  address: number,
  runs: Runs,
  source: number,
): void {
  forEachRun(runs, (storedAt, packedAt) =>
    ctx.tx.redirect(object, address + storedAt, runs.length, source + packedAt),
  );
  ctx.tx.free(object, source, product(runs.counts) * runs.length);
}

async function rewriteBand(
  dataset: StoredDataset,
  address: number,
  runs: Runs,
  memory: Uint8Array,
): Promise<void> {
  const { ctx, address: object } = dataset;
  const start = address + runs.stored.offset;
  const band = Buffer.allocUnsafeSlow(storedSpan(runs));
  await ctx.tx.readData(object, [{ address: start, into: band }]);
  copyToStored({ ...runs, stored: { ...runs.stored, offset: 0 } }, band, memory);
  const source = await ctx.tx.putStream(object, band.length, [band]);
  ctx.tx.redirect(object, start, band.length, source);
  ctx.tx.free(object, source, band.length);
}

/** `address` is that of the dataset's storage. */
export async function overwrite(
  dataset: StoredDataset,
  address: number,
  slab: Slab,
  source: Source,
): Promise<void> {
  const { ctx, shape, datatype } = dataset;
  const mapping = slabMapping(slab, shape, datatype.size);
  const size = slabSize(slab) * datatype.size;
  const packed = runsOf(mapping);
  const count = product(packed.counts);
  const isInline = size <= INLINE_LIMIT && count <= MAX_INLINE_RUNS && !ctx.tx.isFull;
  const isDense = count > 1 && packed.length < REDIRECT_COST && storedSpan(packed) < count * REDIRECT_COST;
  const fitsCommit = count === 1 || (count <= MAX_REDIRECTS && !ctx.tx.isFull);
  if (!isInline && !isDense && fitsCommit) {
    const pieces = source.broadcast ? repeatedBlocks(source.bytes, size) : [source.bytes];
    return redirectRuns(dataset, address, packed, await ctx.tx.putStream(dataset.address, size, pieces));
  }
  const { runs, memory } = sourceRuns(mapping, source);
  if (isInline) return inlineRuns(dataset, address, runs, memory);
  for (const band of splitRuns(runs, blockSize(datatype.size)))
    await rewriteBand(dataset, address, band, memory);
}
