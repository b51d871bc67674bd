// Reads a hyperslab's stored elements into memory.
import type { ChunkRecord } from "../structures/chunk-btree.ts";
import { asBuffer } from "../types/numbers.ts";
import { allocateElements } from "./allocate-elements.ts";
import { type ChunkPart, windowsOf } from "./chunk-grid.ts";
import { ChunkStore } from "./chunk-store.ts";
import { type ExternalAccess, withExternalFiles } from "./external-files.ts";
import type { ChunkedLayout } from "./messages/layout.ts";
import { copyToMemory, forEachRun, type Runs, runsOf, slabMapping } from "./runs.ts";
import { type Slab, slabSize } from "./selection.ts";
import { blankOf, signatureOf, type StoredDataset } from "./stored-dataset.ts";
import { type ReadBytes, runTransfers, type Transfer, transfersOf } from "./transfers.ts";

/** A shorter read is over before another round trip, to narrow it, would be. */
const NARROW_FROM = 256 * 1024;
/** The chunks that wait to be read after the narrowing. Any before them are read first, to bound the memory. */
const MAX_DEFERRED_CHUNKS = 2 ** 16;

type StoredPiece = readonly [ChunkPart, ChunkRecord];

export interface ReadSettings {
  /** Whether a long read may stop depending on the header. Nothing else can be read in the attempt after that. */
  readonly last?: boolean;
  readonly external?: ExternalAccess;
  readonly willFill?: (bytes: Uint8Array) => void;
}

function fillRuns(dataset: StoredDataset, runs: Runs, memory: Buffer): void {
  const blank = blankOf(dataset) ?? 0;
  forEachRun(runs, (_, at) => memory.fill(blank, at, at + runs.length));
}

function storedBytes({ ctx, address }: StoredDataset): ReadBytes {
  return (requests) => ctx.tx.readData(address, requests);
}

/** Python reads a chunk that is larger than its messages in several, all in one transaction. */
const LARGE_CHUNK_BYTES = 8 << 20;
/** By transaction, the last such chunk. */
const lastDecoded = new WeakMap<
  object,
  { signature: number; stored: Uint8Array; filterMask: number; chunk: Uint8Array }
>();

async function decodeOnce(
  { ctx, description }: StoredDataset,
  stored: Uint8Array,
  filterMask: number,
): Promise<Uint8Array> {
  const last = lastDecoded.get(ctx.tx);
  const signature = signatureOf(description);
  if (
    last?.signature === signature &&
    last.filterMask === filterMask &&
    Buffer.compare(last.stored, stored) === 0
  )
    return last.chunk;
  const chunk = await description.pipeline.decode(stored, filterMask);
  lastDecoded.set(ctx.tx, { signature, stored, filterMask, chunk });
  return chunk;
}

async function readChunked(
  dataset: StoredDataset,
  layout: ChunkedLayout,
  slab: Slab,
  memory: Buffer,
  narrow: boolean,
): Promise<void> {
  const store = await ChunkStore.open(dataset, layout);
  const { pipeline } = store;

  function* transfers(pieces: readonly StoredPiece[]): Generator<Transfer> {
    for (const [piece, record] of pieces) {
      const runs = runsOf(piece);
      if (pipeline.filters.length === 0) yield* transfersOf(record.address, runs, memory);
      else {
        yield {
          address: record.address,
          into: Buffer.allocUnsafe(record.size),
          weight: pipeline.chunkBytes,
          async finish(stored) {
            const { offset } = runs.memory;
            const whole = runs.length === pipeline.chunkBytes;
            const into = whole ? memory.subarray(offset, offset + runs.length) : undefined;
            const chunk = await (!whole && pipeline.chunkBytes > LARGE_CHUNK_BYTES
              ? decodeOnce(dataset, stored, record.filterMask)
              : pipeline.decode(stored, record.filterMask, into));
            if (chunk !== into) copyToMemory(runs, chunk, memory);
          },
        };
      }
    }
  }

  const read = (pieces: readonly StoredPiece[]): Promise<void> =>
    runTransfers(transfers(pieces), storedBytes(dataset));
  const deferred: StoredPiece[] = [];
  for (const pieces of windowsOf(slab, layout.chunks, layout.elementSize)) {
    const records = await store.find(pieces.map((piece) => piece.offset));
    const now = deferred.length >= MAX_DEFERRED_CHUNKS ? deferred.splice(0) : [];
    pieces.forEach((piece, index) => {
      const record = records[index];
      if (!record) fillRuns(dataset, runsOf(piece), memory);
      // Appends patch and move the growing chunks without touching the guard, so those are read before narrowing.
      else (narrow && !store.isGrowing(piece.offset) ? deferred : now).push([piece, record]);
    });
    await read(now);
  }
  if (narrow) await dataset.ctx.tx.narrow(dataset.guard);
  await read(deferred);
}

/** Gives the elements packed in C order, in `into` if there is one. */
export async function readElements(
  dataset: StoredDataset,
  slab: Slab,
  { last = false, external, willFill }: ReadSettings = {},
  into?: Uint8Array,
): Promise<Uint8Array> {
  const { datatype, shape } = dataset;
  const layout = dataset.readSources ? undefined : dataset.storage();
  const result = into ?? allocateElements(slabSize(slab) * datatype.size);
  if (result.length === 0) return result;
  willFill?.(result);
  const memory = asBuffer(result);
  if (!layout) {
    await dataset.readSources?.(slab, memory);
    return result;
  }
  const narrow = last && memory.length >= NARROW_FROM;
  if (layout.kind === "chunked" && layout.address === undefined) {
    memory.fill(blankOf(dataset) ?? 0);
    return result;
  }
  if (layout.kind === "chunked") {
    await readChunked(dataset, layout, slab, memory, narrow);
    return result;
  }
  const runs = runsOf(slabMapping(slab, shape, datatype.size));
  if (layout.kind === "compact") copyToMemory(runs, layout.data, memory);
  else if (dataset.isExternal) {
    await withExternalFiles(dataset.header, external, (read) =>
      runTransfers(transfersOf(0, runs, memory), read),
    );
  } else if (layout.address === undefined) fillRuns(dataset, runs, memory);
  else {
    if (narrow) await dataset.ctx.tx.narrow(dataset.guard);
    await runTransfers(transfersOf(layout.address, runs, memory), storedBytes(dataset));
  }
  return result;
}
