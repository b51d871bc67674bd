// A gzip chunk that is still being filled is kept "open": as a deflate stream of stored blocks, which any
// reader inflates, and in which a row can be patched together with the checksums. A filter mask that skipped
// gzip would be simpler, but libhdf5 keeps such a mask when it rewrites the chunk, and then reads garbage.
import type { ChunkRecord } from "../structures/chunk-btree.ts";
import { FILTER } from "./filters/codec.ts";
import { FLETCHER_MODULUS, fletcherOfSums, withFletcher32 } from "./filters/fletcher32.ts";
import type { Pipeline } from "./filters/pipeline.ts";
import { shuffle } from "./filters/shuffle.ts";
import { inParallel } from "./parallel.ts";
import { forEachRun, type Runs } from "./runs.ts";
import type { StoredDataset } from "./stored-dataset.ts";

const ZLIB_HEADER = [0x78, 0x01];
const BLOCK_HEADER_SIZE = 5;
const ADLER_SIZE = 4;
const ADLER_MODULUS = 65521;
/** Old bytes are read in pages, so that the next rows find them cached. */
const PAGE = 4096;
/** Whole pages, and a length that no compressor picks, which marks the stream as laid out by us. */
const BLOCK = 15 * PAGE;
const MAX_OPEN_BYTES = 2 ** 30;

/** Both sums of an Adler or Fletcher checksum, kept right while single values change. */
class RunningSums {
  first: number;
  second: number;
  readonly #count: number;
  readonly #modulus: number;

  constructor(checksum: number, count: number, modulus: number) {
    this.first = (checksum & 0xffff) % modulus;
    this.second = (checksum >>> 16) % modulus;
    this.#count = count;
    this.#modulus = modulus;
  }

  change(index: number, difference: number): void {
    const modulus = this.#modulus;
    const added = difference < 0 ? difference + modulus : difference;
    this.first = (this.first + added) % modulus;
    this.second = (this.second + added * (this.#count - index)) % modulus;
  }
}

function adler32(bytes: Uint8Array): number {
  let first = 1;
  let second = 0;
  for (let at = 0; at < bytes.length;) {
    // The sums of this many bytes stay below 2^31.
    for (const end = Math.min(bytes.length, at + 3800); at < end; at++) second += first += bytes[at];
    first %= ADLER_MODULUS;
    second %= ADLER_MODULUS;
  }
  return second * 0x10000 + first;
}

/** Where a byte of the data lies in the stream. */
function streamOffset(at: number): number {
  return ZLIB_HEADER.length + (Math.floor(at / BLOCK) + 1) * BLOCK_HEADER_SIZE + at;
}

export class OpenChunks {
  readonly #dataBytes: number;
  /** 1 where there is no shuffle. */
  readonly planes: number;
  readonly #fletcher: boolean;
  readonly #adlerAt: number;

  private constructor(dataBytes: number, planes: number, fletcher: boolean) {
    this.#dataBytes = dataBytes;
    this.planes = planes;
    this.#fletcher = fletcher;
    this.#adlerAt = streamOffset(dataBytes - 1) + 1;
  }

  /** Undefined unless the pipeline is gzip, with at most shuffle before it and fletcher32 after. */
  static of({ filters, chunkBytes }: Pipeline, elementSize: number): OpenChunks | undefined {
    const shuffled = filters[0]?.id === FILTER.shuffle && filters[0].parameters[0] === elementSize;
    const fletcher = filters.at(-1)?.id === FILTER.fletcher32;
    const rest = filters.slice(shuffled ? 1 : 0, fletcher ? -1 : undefined);
    if (rest.length !== 1 || rest[0].id !== FILTER.gzip || chunkBytes > MAX_OPEN_BYTES) return undefined;
    return new OpenChunks(chunkBytes, shuffled ? elementSize : 1, fletcher);
  }

  encode(elements: Uint8Array): Uint8Array {
    const data = shuffle(elements, this.planes);
    const parts: Uint8Array[] = [Buffer.from(ZLIB_HEADER)];
    for (let at = 0; at < data.length; at += BLOCK)
      parts.push(this.#blockHeader(at), data.subarray(at, at + BLOCK));
    const stream = Buffer.concat(parts, this.#adlerAt + ADLER_SIZE);
    stream.writeUInt32BE(adler32(data), this.#adlerAt);
    return this.#fletcher ? withFletcher32(stream) : stream;
  }

  async isOpen(
    { ctx, address: object }: StoredDataset,
    { address, size, filterMask }: ChunkRecord,
  ): Promise<boolean> {
    if (filterMask !== 0 || size !== this.#adlerAt + this.#trailerSize) return false;
    const start = await ctx.tx.read(object, address, streamOffset(0));
    return start.subarray(ZLIB_HEADER.length).equals(this.#blockHeader(0));
  }

  async patch(
    dataset: StoredDataset,
    { address }: ChunkRecord,
    runs: Runs,
    memory: Uint8Array,
  ): Promise<void> {
    const { tx } = dataset.ctx;
    const object = dataset.address;
    const trailer = await tx.read(object, address + this.#adlerAt, this.#trailerSize);
    const adler = new RunningSums(trailer.readUInt32BE(), this.#dataBytes, ADLER_MODULUS);
    const words = Math.ceil((this.#adlerAt + ADLER_SIZE) / 2);
    const fletcher =
      this.#fletcher && new RunningSums(trailer.readUInt32LE(ADLER_SIZE), words, FLETCHER_MODULUS);
    const changeStream = (at: number, difference: number): void => {
      if (fletcher) fletcher.change(at >> 1, at & 1 ? difference : difference * 256);
    };

    await inParallel(this.#editsByPage(runs, memory), async ([pageAt, edits]) => {
      const streamAt = streamOffset(pageAt);
      const page = await tx.read(object, address + streamAt, Math.min(PAGE, this.#dataBytes - pageAt));
      for (const { at, bytes } of edits) {
        for (let index = 0; index < bytes.length; index++) {
          const difference = bytes[index] - page[at + index];
          if (difference === 0) continue;
          adler.change(pageAt + at + index, difference);
          changeStream(streamAt + at + index, difference);
        }
        tx.write(object, address + streamAt + at, bytes);
      }
    });

    const before = Buffer.from(trailer);
    trailer.writeUInt32BE(adler.second * 0x10000 + adler.first);
    for (let at = 0; at < ADLER_SIZE; at++) changeStream(this.#adlerAt + at, trailer[at] - before[at]);
    if (fletcher) trailer.writeUInt32LE(fletcherOfSums(fletcher.first, fletcher.second), ADLER_SIZE);
    tx.write(object, address + this.#adlerAt, trailer);
  }

  get #trailerSize(): number {
    return this.#fletcher ? 2 * ADLER_SIZE : ADLER_SIZE;
  }

  #blockHeader(at: number): Buffer {
    const length = Math.min(BLOCK, this.#dataBytes - at);
    const isLast = at + length === this.#dataBytes;
    return Buffer.from([Number(isLast), length, length >> 8, ~length, ~length >> 8]);
  }

  /** The new bytes after shuffling, by the start of their page. */
  #editsByPage(runs: Runs, memory: Uint8Array): Map<number, { at: number; bytes: Uint8Array }[]> {
    const planes = this.planes;
    const count = runs.length / planes;
    const pages = new Map<number, { at: number; bytes: Uint8Array }[]>();
    forEachRun(runs, (storedAt, memoryAt) => {
      const shuffled = shuffle(memory.subarray(memoryAt, memoryAt + runs.length), planes);
      for (let plane = 0; plane < planes; plane++) {
        const start = (plane * this.#dataBytes + storedAt) / planes;
        for (let done = 0; done < count;) {
          const at = (start + done) % PAGE;
          const taken = Math.min(count - done, PAGE - at);
          const edits = pages.get(start + done - at) ?? [];
          pages.set(start + done - at, edits);
          edits.push({ at, bytes: shuffled.subarray(plane * count + done, plane * count + done + taken) });
          done += taken;
        }
      }
    });
    return pages;
  }
}
